"""The HTML page, in Chromium."""

import re
from urllib.parse import urlencode

import pytest

from cudabloat import check
from cudabloat.manifest import read_manifest, write_manifest
from cudabloat.model import Build
from cudabloat.table.metrics import METRICS
from cudabloat.units import format_amount, format_change
from support import REPORTS, released, samples
from support.browser import expect
from support.cli import cudabloat, output, records, table
from support.toolchain import KERNELS, compiled, gencode, source

BUDGETS = """
[[tool.cudabloat.budget]]
max = { file_size = "10 MiB" }

[[tool.cudabloat.budget]]
target = "small"
where = { arch = "sm_90" }
max = { spills = 0 }
reason = "<b>No spills</b>"
"""
HOSTILE = """</script><img src=x onerror="alert('1')"><!-- $style ${script} &amp; %41#"""


def measured(binary, folder, target, edit=lambda artifact: None):
    """A manifest as a build writes it."""
    manifest, config = folder / f"{target}.cudabloat.json", folder.parent / "pyproject.toml"
    config.write_text(BUDGETS)
    output(binary, "--manifest", manifest)
    artifact = read_manifest(manifest)
    artifact.build = Build(target, "Release")
    edit(artifact)
    write_manifest(artifact, manifest)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(config.parent)
        artifact.verdicts = check(manifest).verdicts
    write_manifest(artifact, manifest)
    return manifest


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tree") / "build"
    measured(released.library("nvjpeg13.so"), folder, "nvjpeg")
    measured(samples.library(), folder, "small")
    return folder


def shown(value, metric):
    return "" if value is None else format_amount(value, METRICS[metric].unit)


def rows_of(page, selector):
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    page.locator(f"{selector} tbody tr").first.wait_for()
    return page.locator(f"{selector} tbody tr").evaluate_all(script)


def listed(page):
    """The figure of each group beside the treemap."""
    script = "links => links.map(a => [a.title, a.querySelector('.number').textContent])"
    return dict(page.locator("aside .bars a").evaluate_all(script))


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
    assert (first[:2], second[:2]) == (["small", "1 FAILED, 1 met"], ["nvjpeg", "1 met"])
    assert failure[:4] == ["small", "spills where arch=sm_90", "FAILED", "pyproject.toml:5"]
    assert ["5.8 MiB of 10.0 MiB, 4.2 MiB free", "[######....]"] in [line[-2:] for line in lines]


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
            found = listed(page)
            assert len(found) == min(len(expected), 100)
            assert found == {label: shown(expected[label][column], metric) for label in found}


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

    page.get_by_role("searchbox").press_sequentially("ROI ycbcr")
    wanted = [n for name, (n, _) in kernels.items() if "roi" in name and "ycbcr" in name]
    assert [int(row[4]) for row in rows_of(page, ".kernels")] == sorted(wanted, reverse=True)[:50]
    page.locator("td.wide a").first.click()
    expect(page.locator(".signature")).to_contain_text("roi")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("ROI ycbcr")


def test_a_kernels_view(show, library):
    copies = table(library, by="kernel", show="copies")
    name = max(copies, key=lambda label: copies[label])
    page = show(library, fragment=urlencode({"view": "kernel", "kernel": name}))
    expect(page.locator("[data-dimension=source] a")).to_have_text(["first.cu", "second.cu"])
    metrics = ["file_size", "code_size", "copies", "registers", "stack", "spills", "shared"]
    expected = table(library, by="arch", show=",".join(metrics), kernel=name)
    rows = rows_of(page, ".card:has(.occupancy)")
    assert {row[0]: row[1:-1] for row in rows} == {
        arch: list(map(shown, values, metrics)) for arch, values in expected.items()
    }
    assert rows[0][-1] == "100% not limited 8 blocks of 256 threads (assumed)"
    mix = rows_of(page, ".opcodes")
    opcodes = ",".join(f"op.{row[0]}" for row in mix)
    counts = table(library, by="arch", show=f"instructions,{opcodes}", kernel=name)
    for column, arch in enumerate(("sm_80", "sm_90"), 1):
        found = [int(row[column] or 0) for row in mix]
        assert (sum(found), *found) == counts[arch]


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
    page.keyboard.press("Escape")
    expect(page.locator(".crumbs a")).to_have_count(1)
    page.keyboard.press("/")
    page.keyboard.type("no such name")
    expect(page.locator(".empty")).to_be_visible()


@pytest.mark.nvcc
@pytest.mark.download
def test_light_and_dark_on_a_laptop(show, build):
    page = show(build)
    for view in ("Overview", "Treemap", "Kernels", "Advice"):
        page.locator("header").get_by_role("link", name=view).click()
        expect(page.locator("main")).to_have_attribute("data-view", view.lower())
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).not_to_have_css("background-color", light)


@pytest.mark.nvcc
def test_a_diff_shows_growth_in_colour_and_in_signs(show):
    old = samples.object_file("first")
    new = compiled("first.o", "-c", *gencode("sm_80", "sm_100"), KERNELS / "first.cu")
    page = show("diff", old, new, "--by=arch", "--show=code_size")
    page.locator(".tile").first.wait_for()
    found = listed(page)
    for row in records("diff", old, new, "--by=arch", "--show=code_size"):
        growth = int(row["code_size_new"]) - int(row["code_size_old"])
        assert not growth or found[row["arch"]].endswith(format_change(growth, "bytes"))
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
    expect(show("advise", library, "--gpu=sm_75").locator(".sheet")).to_contain_text("nothing")


@pytest.mark.download
def test_unknown_is_marked(show):
    page = show(released.library("nvjpeg11.so"), fragment="view=treemap&by=arch&metric=spills")
    expect(page.locator("aside .stat .figure")).to_have_text("unknown")
    expect(page.locator("aside .note")).to_contain_text("does not mark spills")
    assert {"unknown", "0 B"} & set(listed(page).values())


def test_a_damaged_file_gives_a_page_that_says_so(visit, library, tmp_path):
    (tmp_path / "cut.so").write_bytes(library.read_bytes()[:-9000])
    assert cudabloat("browse", tmp_path / "cut.so", "-o", tmp_path / "a.html").status == 2
    expect(visit(tmp_path / "a.html").locator(".banner.failed")).to_contain_text("truncated")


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
