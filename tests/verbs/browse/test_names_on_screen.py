"""Names that can be told apart, however little room they have."""

import pytest

from cudabloat.base.short_names import ShortLabels
from support.browser import expect
from support.cli import table
from support.toolchain import compiled, source

pytestmark = pytest.mark.nvcc

LONG = "a_kernel_whose_name_takes_more_room_than_any_tile_or_narrow_column_has"
TYPES = "Policy<unsigned long long, unsigned long long>, Policy<double, unsigned short>"
_READ = "names => names.map(name => [name.textContent, name.scrollWidth <= name.clientWidth])"


@pytest.fixture(scope="module")
def cubin():
    text = f"""template <class, class> struct Policy;
        template <class, class, class, int N> __global__ void {LONG}(int* x) {{ *x = N; }}
        __global__ void overloaded(int*) {{}}
        __global__ void overloaded(float*) {{}}"""
    for kind in ("int", "float", "char"):
        text += "".join(
            f"template __global__ void {LONG}<{TYPES}, {kind}, {n}>(int*);" for n in (1, 2)
        )
    return compiled("alike.cubin", "-cubin", source("alike.cu", text))


def test_the_labels_are_the_command_lines(show, cubin):
    names = table(cubin, by="kernel", show="copies", kernel="*")
    labels = {name: ShortLabels(names)[name] for name in names}
    page = show(cubin, fragment="view=kernels")
    script = "links => links.map(a => [a.title, a.querySelector('.name').dataset.name])"
    assert dict(page.locator("td.wide a").evaluate_all(script)) == labels


@pytest.mark.parametrize("width", [1280, 380])
def test_names_fit_and_differ(show, cubin, width):
    page = show(cubin, fragment="view=treemap&by=kernel&in=content:kernels and functions")
    page.set_viewport_size({"width": width, "height": 700})
    for tab, selector in (("treemap", ".tile"), ("treemap", ".bars"), ("kernels", ".kernels")):
        page.locator(f"#tab-{tab}").click()
        expect(page.locator(f"{selector} .name")).to_have_count(8)
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        texts, fits = zip(*page.locator(f"{selector} .name").evaluate_all(_READ))
        assert len(set(texts)) == len(texts)
        assert all(fits)


def test_a_templates_kernels_go_by_what_differs(show, cubin):
    page = show(cubin, fragment="view=treemap&by=template&then=nothing")
    page.locator("aside").get_by_title(LONG).click()
    expected = sorted(f"{kind}, {n}" for kind in ("int", "float", "char") for n in (1, 2))
    for selector in (".tile", ".bars", ".kernels"):
        if selector == ".kernels":
            page.get_by_role("link", name="List these kernels").click()
        expect(page.locator(f"{selector} .name")).to_have_count(6)
        assert sorted(page.locator(f"{selector} .name").all_inner_texts()) == expected


def test_a_kernels_view_is_headed_by_its_own_label(show, cubin):
    page = show(cubin, fragment=f"view=kernels&q={LONG} char")
    label = page.locator("td.wide .name").first.get_attribute("data-name")
    page.locator("td.wide a").first.click()
    expect(page.locator("h1")).to_have_text(label)


def test_a_tooltip_has_the_whole_name(show, tmp_path):
    name, ptx = "k" * 1500, tmp_path / "long.ptx"
    ptx.write_text(
        f".version 8.0\n.target sm_90\n.address_size 64\n.entry {name}()\n{{\nret;\n}}\n"
    )
    page = show(ptx, fragment="view=treemap&by=kernel")
    expect(page.locator(f".tile a[title$={name}], .bars a[title={name}]")).to_have_count(2)
    page.locator("#tab-kernels").click()
    expect(page.locator("td.wide a")).to_have_attribute("title", name)


def test_a_tile_shows_a_whole_figure_or_none(show, library):
    page = show(library, fragment="view=treemap&by=template&then=arch")
    page.set_viewport_size({"width": 380, "height": 700})
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
    assert page.locator(".parent > a .value.cut").count()
    assert all(fits for _, fits in page.locator(".tile .value:visible").evaluate_all(_READ))


def test_search_finds_a_name_as_it_is_shown(show, cubin):
    page = show(cubin, fragment="view=kernels")
    for name in page.locator("td.wide a").all():
        page.get_by_role("searchbox").fill("")
        title = name.get_attribute("title")
        page.get_by_role("searchbox").fill(name.locator(".name").text_content())
        expect(page.get_by_title(title, exact=True)).to_be_visible()
