"""The chart of `cudabloat history`."""

import re

import pytest

from cudabloat.library.table.metrics import metric
from cudabloat.output.printout import Sheet
from cudabloat.verbs.history.view.page import Chart, HistoryPage, Point
from support.pages import cut_off
from support.repositories import commit, git, isolate_git, record

SUBJECT = "</title><img src=x onerror=alert(1)> $body é"


def test_the_chart(show, tmp_path, monkeypatch):
    isolate_git(monkeypatch, tmp_path)
    git("init", "--quiet", tmp_path / "project")
    monkeypatch.chdir(tmp_path / "project")
    builds = [{}, {"growth": 4096}, {"growth": 3072}, {"sample": "lto_only"}, {}]
    for number, build in enumerate(builds):
        commit(SUBJECT if number == 1 else "Work")
        record(tmp_path, target="<i>k</i>", **build)
    page = show("history", "--show=code_size,kernels", "--moves=3")
    sizes, kernels = page.locator(".chart").all()
    assert sizes.locator("h2").inner_text().startswith("<i>k</i>: code_size")
    assert page.locator("img, i, script").count() == 0

    heights = [-dot.bounding_box()["y"] for dot in sizes.locator(".point circle").all()]
    assert heights[1] > heights[2] > heights[0] == heights[4] > heights[3]
    assert sizes.locator(".point title").nth(1).text_content().endswith(SUBJECT)
    # The commit whose kernels are unknown breaks the line, and has no dot.
    assert [kernels.locator(part).count() for part in (".line", ".missing", "circle")] == [2, 1, 4]
    assert "unknown kernels" in page.locator(".banner").inner_text()

    page.set_viewport_size({"width": 390, "height": 700})
    assert cut_off(page, ".chart text, .chart circle, .chart .line, td") == []

    sizes.locator(".move", has_text=SUBJECT).click()
    assert SUBJECT in page.locator(":target h2").inner_text()
    assert "plain" in page.locator(":target tbody").inner_text()
    assert page.locator("#commits tbody tr").count() == 5


@pytest.mark.parametrize(
    ("name", "of_rise", "of_fall"),
    [
        ("registers", "grew", "shrank"),
        ("occupancy", "shrank", "grew"),
        ("max_block", "shrank", "grew"),
    ],
)
def test_a_change_for_the_worse_has_the_colour_of_growth(name, of_rise, of_fall):
    chart = Chart(name, "64", "+32", metric(name), [Point(0, 64, "", "", None)], 1)
    commits = Sheet(["commit"], ["change"], [["abc", "-16"]])
    html = HistoryPage(name, metric(name), [chart], [], commits, []).to_html()
    assert re.findall(r'class="change (\w+)"', html) == [of_rise, of_fall]
