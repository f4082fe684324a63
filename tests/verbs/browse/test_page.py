"""The HTML page, in Chromium and Firefox."""

import re
from functools import partial
from itertools import groupby
from urllib.parse import urlencode

import pytest

from cudabloat.base.units import format_change
from cudabloat.library.table.metrics import METRICS
from support import REPORTS, released, samples
from support.browser import expect
from support.cli import cudabloat, output, records, table
from support.pages import listed, measured, rows_of, shown
from support.project import BUDGET, Project
from support.toolchain import KERNELS, compiled, gencode, source

HOSTILE = """</script><img src=x onerror="alert('1')"><!-- $style ${script} &amp; %41#"""


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tree") / "build"
    measured(released.library("nvjpeg13.so"), folder, "nvjpeg")
    measured(samples.library(), folder, "small")
    return folder


@pytest.mark.nvcc
@pytest.mark.download
def test_a_failure_comes_first_and_leads_to_its_kernels(show, build):
    page = show(build)
    expect(page.locator(".target h3 a")).to_have_text(["small", "nvjpeg"])
    expect(page.locator(".failure")).to_contain_text("<b>No spills</b>")
    for part in page.locator(".failure, .target, .meter").all():
        expect(part).to_be_in_viewport()
    sizes = table(build, by="target", show="file_size")
    expect(page.locator(".target .size")).to_have_text(
        [shown(sizes[name], "file_size") for name in ("small", "nvjpeg")]
    )
    used, bar = (page.locator(part).last.bounding_box()["width"] for part in (".used", ".meter"))
    assert used / bar == pytest.approx(sizes["nvjpeg"] / 10 / 1024**2, abs=0.01)

    page.get_by_role("link", name="Show the kernels behind it").click()
    spills = table(build, by="kernel", show="spills", target="small", arch="sm_90")
    expected = sorted(filter(None, spills.values()), reverse=True)
    assert expected
    assert [row[-1] for row in rows_of(page, ".kernels")] == [shown(n, "spills") for n in expected]


@pytest.mark.nvcc
@pytest.mark.download
def test_the_terminal_has_the_same_overview(build):
    lines = [re.split(r" {2,}", line) for line in output(build).splitlines()]
    first, second, failure, *_ = (line for line in lines if line[0] in ("small", "nvjpeg"))
    assert (first[:2], second[:2]) == (
        ["small", "1 budget failed, 1 met"],
        ["nvjpeg", "1 budget met"],
    )
    assert failure[:4] == ["small", "spills where arch=sm_90", "FAILED", "pyproject.toml:5"]
    (usage,) = (line[-2] for line in lines if line[-1] == "[######....]")
    assert re.fullmatch(r"5\.\d+ MiB of 10 MiB, 4\.\d+ MiB free", usage)


@pytest.mark.nvcc
@pytest.mark.download
def test_figures_equal_the_command_lines(show, build):
    page = show(build, fragment="view=treemap")
    metrics = [name for name in METRICS if name != "images"]
    for by in ("arch", "source", "namespace", "template"):
        expected = table(build, by=by, show=",".join(metrics))
        page.get_by_label("Group by").select_option(by)
        for column, metric in list(enumerate(metrics))[:: 1 if by == "arch" else 5]:
            page.get_by_label("Metric").select_option(metric)
            expect(page.locator("aside .stat")).to_have_attribute("data-metric", metric)
            figures = listed(page)
            assert len(figures) == min(len(expected), 100)
            assert figures == {label: shown(expected[label][column], metric) for label in figures}


@pytest.mark.nvcc
@pytest.mark.download
def test_zoom_back_and_links(show, visit, build, tmp_path):
    page = show(build, fragment="view=treemap&by=arch&then=nothing")
    crumbs, total = page.locator(".crumbs a"), page.locator("aside .stat .figure")
    sizes = table(build, by="arch", show="device_size")
    area = {
        label: (box := page.locator(".tile", has_text=label).bounding_box())["width"]
        * box["height"]
        for label in ("sm_80", "sm_120")
    }
    assert area["sm_80"] / area["sm_120"] == pytest.approx(sizes["sm_80"] / sizes["sm_120"], 0.02)

    page.locator(".tile a", has_text="sm_80").click()
    expect(total).to_have_text(shown(sizes["sm_80"], "device_size"))
    page.locator(".tile.parent > a", has_text="subsample_chroma_kernel").click()
    expect(crumbs).to_have_text(["Everything", re.compile("sm_80"), re.compile("subsample")])
    before = listed(page)
    assert listed(visit(tmp_path / "page.html", page.url.partition("#")[2])) == before

    page.go_back()
    expect(total).to_have_text(shown(sizes["sm_80"], "device_size"))
    crumbs.first.click()
    expect(total).to_have_text(shown(sum(sizes.values()), "device_size"))


@pytest.mark.nvcc
@pytest.mark.download
def test_search_sort_and_pages(show, build):
    page = show(build, fragment="view=kernels")
    kernels = table(build, by="kernel", show="registers,kernels")
    expect(page.get_by_role("status")).to_contain_text(f"{sum(n for _, n in kernels.values())} ke")
    page.get_by_role("link", name="registers").click()
    expect(page.locator("th[aria-sort=descending]")).to_contain_text("registers")
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_text("page 2 of")).to_be_visible()
    ranking = sorted((n for n, _ in kernels.values() if n), reverse=True)
    assert [int(row[4]) for row in rows_of(page, ".kernels")] == ranking[50:100]
    page.locator("td.wide a").first.click()
    page.locator(".signature").wait_for()
    page.keyboard.press("Escape")
    expect(page.get_by_text("page 2 of")).to_be_visible()

    page.get_by_role("searchbox").press_sequentially("ROI ycbcr")
    wanted = [n for name, (n, _) in kernels.items() if "roi" in name and "ycbcr" in name]
    assert [int(row[4]) for row in rows_of(page, ".kernels")] == sorted(wanted, reverse=True)[:50]
    page.locator("td.wide a").first.click()
    expect(page.locator(".signature")).to_contain_text("roi")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("ROI ycbcr")


def test_a_cleared_search_stays_cleared(show, library):
    page = show(library, fragment="view=kernels&q=nothing")
    page.get_by_role("searchbox").fill("")
    for tab in ("treemap", "kernels"):
        page.locator(f"#tab-{tab}").click()
        expect(page.locator("main")).to_have_attribute("data-view", tab)
    expect(page.get_by_role("searchbox")).to_have_value("")


@pytest.mark.parametrize("start", ["kernels", "treemap"])
def test_an_old_search_hides_no_kernel_of_the_treemap(show, library, start):
    page = show(library, fragment=f"view={start}&q=nothing")
    page.locator("#tab-treemap").click()
    page.get_by_role("link", name="List these kernels").click()
    assert len(rows_of(page, ".kernels")) == len(
        table(library, by="kernel", show="copies", kernel="*")
    )


def test_back_returns_to_where_the_reader_was(show, library):
    page = show(library, fragment="view=kernels")
    page.set_viewport_size({"width": 390, "height": 400})
    last = page.locator("td.wide a").last
    last.scroll_into_view_if_needed()
    offset = page.evaluate("scrollY")
    assert offset > 100
    last.click()
    page.locator(".signature").wait_for()
    assert page.evaluate("scrollY") == 0
    page.go_back()
    expect(page.locator("html")).to_have_js_property("scrollTop", offset)


@pytest.mark.parametrize(
    ("budget", "first"),
    [
        ("max = { spills = 0 }", "failed"),
        ('max = { file_size = "1 GiB" }', "File size"),
        ('when = { config = "Debug" }\nmax = { spills = 0 }', "Nothing is guarded"),
        (None, "Nothing is guarded"),
    ],
)
def test_the_overview_leads_with_what_to_do(show, library, tmp_path, budget, first):
    if budget:
        library = measured(library, tmp_path / "build", "small", budgets=BUDGET + budget)
    expect(show(library).locator(".view > *").first).to_contain_text(first)


def test_equal_verdicts_share_a_card(show, library, tmp_path):
    bounds = "growth = { device_size = 0, spills = 0 }", "max = { spills = 0, registers = 255 }"
    budgets = "".join(f"{BUDGET}{bound}\n" for bound in bounds)
    for target in "ab":
        rename = partial(renamed, file=f"lib{target}.so")
        measured(library, tmp_path / "build", target, rename, budgets)
    page = show(tmp_path / "build")
    expect(page.locator(".failure h2")).to_contain_text("a, b: spills")
    expect(page.locator(".failure .button")).to_contain_text(["of a", "of b"])
    expect(page.locator(".failures + .unchecked")).to_contain_text("not checked for a, b.")
    expect(page.locator(".budgets b")).to_have_text("1 budget failed, 1 not checked")

    page = show("diff", tmp_path / "build", tmp_path / "build")
    expect(page.locator(".view > *").first).to_contain_text("File size")
    expect(page.locator(".columns + .origin")).to_contain_text("the new side's last build")
    expect(page.locator(".origin ~ .unchecked")).to_contain_text("That build had no baseline")


def renamed(artifact, file):
    artifact.file = file


def test_a_kernels_view_follows_the_breadcrumbs(show, library):
    copies = table(library, by="kernel", show="copies")
    name = max(copies, key=lambda label: copies[label])
    page = show(library, fragment="view=kernels&in=source:first.cu")
    page.get_by_title(name, exact=True).click()
    mnemonic, *counts = rows_of(page, ".opcodes")[0]
    expected = table(library, by="arch", show=f"op.{mnemonic}", kernel=name, source="first.cu")
    assert list(map(int, counts)) == [expected["sm_80"], expected["sm_90"]]
    expect(page.locator("[data-dimension=source] a")).to_have_text(["first.cu"])


@pytest.mark.parametrize(
    ("bound", "column"),
    [('max = { "op.STL" = 0 }', "op.STL"), ('forbid = ["STL"]', "STL")],
)
def test_a_failure_leads_to_its_own_column(show, library, tmp_path, bound, column):
    budgets = f"[[tool.cudabloat.budget]]\n{bound}"
    page = show(measured(library, tmp_path / "build", "small", budgets=budgets))
    page.get_by_role("link", name="Show the kernels behind it").click()
    expect(page.locator("th[aria-sort=descending]")).to_contain_text(column)
    counts = table(library, by="kernel", show=f"op.{column.removeprefix('op.')}", kernel="*")
    expected = sorted(filter(None, counts.values()), reverse=True)
    assert [row[-1] for row in rows_of(page, ".kernels")] == [f"{n:,}" for n in expected]


@pytest.mark.nvcc
@pytest.mark.cmake
def test_a_column_may_need_a_disassembly(show, tmp_path, shared_folder, nvdisasm):
    project = Project(tmp_path, shared_folder / "detected")
    toml = f'{BUDGET}where = {{ kernel = "a(float*)" }}\nforbid = ["STG.E"]'
    project.create("add_library(both STATIC a.cu b.cu)", "a", "b", toml=toml)
    project.configure()
    project.build(succeeds=False)
    page, counts = show(project.build_dir), table(project.build_dir, by="kernel", show="op.STG.E")
    page.get_by_role("link", name="Show the kernels behind it").click()
    assert [row[-1] for row in rows_of(page, ".kernels")] == [str(counts["a(float*)"])]
    page.get_by_role("link", name="Everything").click()
    expect(page.locator(".kernels tr", has_text="unknown").locator(".name")).to_have_text("b")


@pytest.mark.nvcc
def test_a_low_occupancy_has_a_reason(show):
    text = "__global__ void __launch_bounds__(1024) wide(int* x) { *x = 1; }"
    page = show(compiled("wide.cubin", "-cubin", "-arch=sm_86", source("wide.cu", text)))
    page.locator("#tab-kernels").click()
    page.locator("td.wide a").click()
    expect(page.locator(".occupancy")).to_contain_text("66% limited by the size of a block")


@pytest.mark.nvcc
def test_bytes_outside_functions_are_not_one_grey_tile(show):
    text = "__device__ int data[1 << 16] = {1}; __global__ void read(int* x) { *x = data[*x]; }"
    page = show(compiled("data.cubin", "-cubin", source("data.cu", text)), fragment="view=treemap")
    expect(page.locator(".tile").first).to_contain_text("common device data")


def test_a_kernels_view(show, library):
    copies = table(library, by="kernel", show="copies")
    name = max(copies, key=lambda label: copies[label])
    page = show(library, fragment=urlencode({"view": "kernel", "kernel": name}))
    expect(page.locator("[data-dimension=source] a")).to_have_text(["first.cu", "second.cu"])
    metrics = [
        "file_size",
        "code_size",
        "copies",
        "registers",
        "stack",
        "spills",
        "shared",
        "max_block",
    ]
    expected = table(library, by="arch", show=",".join(metrics), kernel=name)
    *rows, _ = rows_of(page, ".card:has(.occupancy)")
    assert {row[0]: row[1:-1] for row in rows} == {
        arch: list(map(shown, values, metrics)) for arch, values in expected.items()
    }
    assert rows[0][-1] == "100% not limited 8 blocks of 256 threads (assumed)"
    mix = rows_of(page, ".opcodes")
    opcodes = ",".join(f"op.{row[0]}" for row in mix)
    counts = table(library, by="arch", show=f"instructions,{opcodes}", kernel=name)
    for column, arch in enumerate(("sm_80", "sm_90"), 1):
        mnemonics = [int(row[column] or 0) for row in mix]
        assert (sum(mnemonics), *mnemonics) == counts[arch]


@pytest.mark.nvcc
def test_a_long_name_is_broken_and_whole(show):
    nested = "Pair<Pair<unsigned long long, double>, Pair<unsigned short, float const*>>"
    text = f"""template <class, class> struct Pair;
        template <class...> __global__ void wide(float*, int) {{}}
        template __global__ void wide<{nested}, {nested}, Pair<{nested}, {nested}>>(float*, int);"""
    cubin = compiled("wide.cubin", "-cubin", source("wide.cu", text))
    page = show(cubin, fragment="view=kernels")
    page.locator("td.wide a").click()
    lines = page.locator(".signature").inner_text().splitlines()
    (name,) = filter(None, table(cubin, by="kernel", show="copies"))
    assert "".join("".join(lines).split()) == "".join(name.split())
    assert lines[:2] == ["wide<", f"  {nested},"]


@pytest.mark.nvcc
@pytest.mark.download
def test_by_keyboard_alone(show, build):
    page = show(build, fragment="view=treemap&by=arch&then=nothing")
    page.locator(".tile").first.wait_for()
    focus = page.locator(".tile a:focus")
    for _ in range(5):
        page.keyboard.press("Tab")
    first = focus.inner_text()
    page.keyboard.press("ArrowRight")
    label = focus.locator(".name").inner_text()
    assert label not in first
    page.keyboard.press("Enter")
    expect(page.locator(".crumbs a").last).to_contain_text(label)
    page.locator(".tile").first.wait_for()
    page.keyboard.press("ArrowRight")
    expect(focus).to_have_count(1)
    page.keyboard.press("Escape")
    expect(page.locator(".crumbs a")).to_have_count(1)
    expect(page.locator("#by")).to_have_value("arch")
    expect(page.locator("#then")).to_have_value("nothing")
    page.keyboard.press("/")
    page.keyboard.type("no such name")
    expect(page.locator(".empty")).to_be_visible()


@pytest.mark.nvcc
@pytest.mark.download
@pytest.mark.parametrize("width", [1280, 380])
def test_every_view_fits_any_width(show, build, width):
    page = show(build)
    page.set_viewport_size({"width": width, "height": 700})
    for view in ("Overview", "Treemap", "Kernels", "Advice"):
        tab = page.locator("header").get_by_role("link", name=view)
        assert tab.evaluate("tab => tab.getBoundingClientRect().right <= innerWidth")
        tab.click()
        expect(page.locator("main")).to_have_attribute("data-view", view.lower())
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


# Playwright cannot change the colour scheme of a stock Firefox.
@pytest.mark.parametrize("engine", ["chromium"], indirect=True)
def test_light_and_dark(show, library):
    page = show(library)
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).not_to_have_css("background-color", light)


@pytest.mark.nvcc
def test_a_diff_shows_growth_in_colour_and_in_signs(show):
    old = samples.object_file("first")
    new = compiled("first.o", "-c", *gencode("sm_80", "sm_100"), KERNELS / "first.cu")
    page = show("diff", old, new, "--by=arch", "--show=code_size")
    page.locator(".tile").first.wait_for()
    figures = listed(page)
    for row in records("diff", old, new, "--by=arch", "--show=code_size"):
        growth = int(row["code_size_new"]) - int(row["code_size_old"])
        assert not growth or figures[row["arch"]].endswith(format_change(growth, "bytes"))
    expect(page.locator(".treemap > .grew > a")).to_contain_text(re.compile(r"sm_100.*▲ \+"))
    expect(page.locator(".treemap > .shrank > a")).to_contain_text(re.compile("sm_90.*▼ -"))
    expect(page.locator(".treemap > .none > a")).to_contain_text("sm_80")
    page.get_by_role("link", name="Overview").click()
    expect(page.locator(".sheet").first).to_contain_text("sm_90removed")


def test_advice(show, library):
    expected = records("advise", library)
    cards = show("advise", library).locator(".advice")
    expect(cards.locator("h2")).to_contain_text([row["finding"] for row in expected])
    expect(cards.locator(".figure").first).to_have_text(shown(int(expected[0]["saving"]), "stack"))
    page = show("advise", library, "--gpu=sm_75")
    expect(page.locator(".sheet")).to_contain_text("nothing")
    expect(page.locator(".banner")).to_have_text(re.compile("^sm_75 gets"))


@pytest.mark.download
def test_unknown_is_marked(show):
    page = show(released.library("nvjpeg11.so"), fragment="view=treemap&by=arch&metric=spills")
    expect(page.locator("aside .stat .figure")).to_have_text("unknown")
    expect(page.locator("aside .note")).to_contain_text("does not mark spills")
    assert {"unknown", "0 B"} & set(listed(page).values())


@pytest.mark.download
def test_what_is_unknown_follows_the_known_figures_and_is_no_zero(show):
    page = show(released.library("nvjpeg11.so"), fragment="view=treemap&by=arch")
    page.get_by_label("Metric").select_option("instructions")
    expect(page.locator("aside .stat")).to_have_attribute("data-metric", "instructions")
    kinds = [text if text in ("unknown", "0") else "known" for text in listed(page).values()]
    assert [kind for kind, _ in groupby(kinds)] == ["known", "unknown", "0"]

    page.locator("#tab-kernels").click()
    page.locator("td.wide a").first.click()
    _, oldest, *_, newest = rows_of(page, ".opcodes")[0]
    assert oldest == "unknown" and newest.replace(",", "").isdecimal()


def test_a_damaged_file_gives_a_page_that_says_so(visit, library, tmp_path):
    (tmp_path / "cut.so").write_bytes(library.read_bytes()[:-9000])
    assert cudabloat("browse", tmp_path / "cut.so", "-o", tmp_path / "a.html").status == 2
    page = visit(tmp_path / "a.html")
    expect(page.locator(".banner.failed")).to_contain_text("truncated")
    page.get_by_role("link", name="Advice").click()
    expect(page.locator(".advice-view")).to_contain_text("A damaged file gets no advice")


def test_names_stay_text(show, library, tmp_path):
    def rename(artifact):
        artifact.file = artifact.build.target = HOSTILE
        artifact.symbols = [f"{HOSTILE.replace('$', '')}{n}" for n in range(len(artifact.symbols))]
        for fatbin in artifact.members[0].fatbins:
            fatbin.source = HOSTILE

    manifest = measured(library, tmp_path / "build", "t", rename)
    page = show(manifest.rename(tmp_path / "<i>$x&'\".json"))
    expect(page).to_have_title("<i>$x&'\".json - CudaBloat")
    for click in (".target h3 a", "aside .button", "td.wide a", ".chip", "#tab-advice"):
        expect(page.locator("main")).to_contain_text(HOSTILE)
        assert not page.locator("img, i").count()
        page.locator(click).first.click()


@pytest.mark.parametrize(
    "fragment",
    [
        "view=constructor",
        "view=kernel&kernel=gone",
        "view=treemap&in=constructor:x&by=x&metric=x&failure=9.9",
        "view=kernels&in=arch:sm_1&page=-3&sort=x&failure=length",
    ],
)
def test_a_stale_link_still_opens(show, library, fragment):
    expect(show(library, fragment=fragment).locator("footer")).to_be_attached()


@pytest.mark.nvcc
def test_a_file_without_device_code(show):
    page = show(compiled("empty.o", "-c", source("empty.c", "int x;"), compiler="cc"))
    for view in ("Treemap", "Kernels"):
        page.get_by_role("link", name=view, exact=True).click()
        expect(page.locator(f".{view.lower()}-view .empty")).to_be_visible()


@pytest.mark.nvcc
def test_launched_is_a_grouping(show):
    arguments = (samples.workload(), "--trace", REPORTS / "workload.sqlite")
    page = show("unused", *arguments)
    sizes = {row["launched"]: int(row["file_size"]) for row in records(*arguments, "--by=launched")}
    assert listed(page)["no"] == shown(sizes["no"], "file_size")
    page.locator("aside").get_by_role("link", name="never launched").click()
    page.get_by_role("link", name="List these kernels").click()
    assert [row[0] for row in rows_of(page, ".kernels")] == ["never", "scale<double>"]
    expect(page.locator("main")).to_contain_text("these workloads only")
