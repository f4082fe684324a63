"""Headless Chromium, on pages from disk."""

LAPTOP = {"width": 1366, "height": 768}


def launch(playwright, program):
    return playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


def visit(page, url):
    page.goto(url)
    page.locator("main[data-view]").wait_for()
    return page
