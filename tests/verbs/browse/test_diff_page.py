"""A diff has one meaning on every tab of its page."""

import pytest

import cudabloat as api
from support.browser import expect
from support.pages import cut_off, measured, next_release, rows_of, shown_change
from support.toolchain import compiled, source

pytestmark = pytest.mark.nvcc


def figures_by_kernel(page, metric):
    script = """(rows, metric) => rows.map(row => [
        row.querySelector("a").title, row.querySelector(`[data-metric=${metric}]`).textContent
    ])"""
    page.locator(".kernels").wait_for()
    return dict(page.locator(".kernels tbody tr").evaluate_all(script, metric))


def test_files_of_different_names_are_one_target(show, library):
    page, total = show("diff", library, next_release()), api.diff(library, next_release()).total
    page.locator(".target h3 a").click()
    expected = shown_change(total.old["device_size"], total.new["device_size"], "device_size")
    expect(page.locator("aside .stat")).to_contain_text(expected)


def test_a_pair_is_one_kernel_with_an_old_side(show, library):
    names = "plain", "spilling"
    page = show("diff", library, "--pair", *names, "--where=arch=sm_90", fragment="view=kernels")
    old, new = (api.load(library).kernel(name, arch="sm_90").registers for name in names)
    assert figures_by_kernel(page, "registers") == {"spilling": shown_change(old, new, "registers")}


def test_the_kernels_behind_a_failure_have_an_old_side(show, library, tmp_path):
    old, new = (measured(library, tmp_path / side, "small") for side in ("old", "new"))
    page = show("diff", old, new)
    page.get_by_role("link", name="Show the kernels behind it").click()
    assert rows_of(page, ".kernels")
    expect(page.locator(".kernels .change, .kernels .added")).to_have_count(0)


def test_a_dropped_architecture_is_no_change_of_its_kernels(show, library):
    page = show("diff", library, next_release(), fragment="view=kernels")
    expect(page.locator(".uncompared a")).to_have_text(["sm_80 removed"])
    for metric in ("file_size", "registers"):
        rows = (
            api.diff(library, next_release(), metrics=[metric]).overview().sections["kernel"].rows
        )
        expected = {
            r.labels["kernel"]: shown_change(r.old[metric], r.new[metric], metric) for r in rows
        }
        assert expected
        assert expected.items() <= figures_by_kernel(page, metric).items()


def test_kernels_are_filtered_by_status(show, library):
    rows = api.diff(library, next_release()).overview().sections["kernel"].rows
    page = show("diff", library, next_release())
    page.locator(".statuses a", has_text="removed").click()
    for status in ("removed", "changed"):
        page.locator("#status").select_option(status)
        expect(page.locator(".kernels .badge").first).to_have_text(status)
        expected = {row.labels["kernel"] for row in rows if row.status == status}
        assert set(figures_by_kernel(page, "file_size")) == expected


def test_a_list_leads_on_to_all_its_rows(show):
    text = "template <int N> __global__ void fill(int* x) { for (int n = SIZE; n--;) x[n] = N; }"
    text += "".join(f"template __global__ void fill<{n}>(int*);" for n in range(60))
    sides = [
        compiled("fill.cubin", "-cubin", f"-DSIZE={n}", source("fill.cu", text)) for n in (1, 32)
    ]
    page, rows = show("diff", *sides), api.diff(*sides).overview().sections["kernel"].rows
    more = page.locator(".sheet", has_text="By kernel").locator(".more")
    expect(more).to_contain_text(f"and {len(rows) - 8} more")
    more.click()
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_text("page 2 of")).to_be_visible()
    first = page.locator(".sheet td.wide a").first
    expect(first).to_have_attribute("title", rows[50].labels["kernel"])
    first.click()
    total = shown_change(rows[50].old["file_size"], rows[50].new["file_size"], "file_size")
    expect(page.locator(".total [data-metric=file_size]")).to_have_text(total)


def test_a_kernel_shows_its_old_occupancy(show):
    text = "__global__ void __launch_bounds__(64) stage(int* x) {"
    text += "__shared__ volatile int s[SIZE]; s[*x] = 1; *x = s[x[1]]; }"
    sides = [
        compiled("stage.cubin", "-cubin", f"-DSIZE={n}", source("stage.cu", text))
        for n in (8, 12_000)
    ]
    (step,) = api.diff(*sides).occupancy_steps
    page = show("diff", *sides)
    steps = page.locator(".sheet", has_text="Occupancy steps")
    expect(steps.locator(".change.grew")).to_contain_text("-")
    steps.locator("td a").click()
    pair = f"{step.old['occupancy']}% → {step.new['occupancy']}%"
    expect(page.locator("td.occupancy")).to_contain_text(pair)
    assert cut_off(page, "td.occupancy") == []


@pytest.mark.parametrize("width", [1280, 400])
def test_no_figure_is_off_the_screen(show, library, tmp_path, width):
    page = show("diff", next_release(), measured(library, tmp_path / "new", "small"))
    page.set_viewport_size({"width": width, "height": 700})
    for link, view in (("#tab-overview", "overview"), (".failure .button", "kernels")):
        page.locator(link).first.click()
        page.locator(f".{view}-view td.number").first.wait_for()
        assert cut_off(page, "td.number") == []
