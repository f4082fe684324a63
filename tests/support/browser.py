"""Headless Chromium, on pages from disk."""

from support.needs import need

LAPTOP = {"width": 1366, "height": 768}


def launch(playwright, program):
    need("browser")
    return playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


def visit(page, url):
    page.goto(url)
    page.locator("main[data-view]").wait_for()
    return page


def expect(subject):
    # `--fast` collects the page's tests without playwright.
    from playwright import sync_api

    return sync_api.expect(subject)
