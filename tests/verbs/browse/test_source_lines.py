"""The annotated source in the page's view of a kernel."""

import base64
import re
import shutil
import zlib
from urllib.parse import urlencode

import pytest

import cudabloat as api
from support.browser import expect
from support.cli import output
from support.pages import cut_off
from support.project import BUDGET, Project
from support.spilling import FILES, HEADER, HOT_LINE
from support.toolchain import compiled, nvcc, source

pytestmark = pytest.mark.nvcc

VIEW = urlencode({"view": "kernel", "kernel": "filter(float*, int)"})


@pytest.fixture(scope="module")
def cubin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("annotated")
    for name, text in FILES.items():
        (folder / name).write_text(text)
    nvcc("-cubin", "-lineinfo", "-arch=sm_90", folder / "filter.cu", "-o", folder / "k.cubin")
    return folder / "k.cubin"


def test_a_kernel_shows_its_lines(cubin, visit, tmp_path):
    output("browse", cubin, "--no-open", "-o", tmp_path / "page.html")
    page, worst = visit(tmp_path / "page.html", VIEW), api.explain(cubin).kernels[0].lines[0]
    row = page.locator(".source tr", has_text="<b>hot</b>")
    figures = [f"{worst.code_size:,} B", f"{worst.spills:,} B", str(HOT_LINE)]
    expect(row.locator("td, th")).to_have_text([*figures, HEADER.splitlines()[HOT_LINE - 1]])
    expect(page.locator(".cap")).to_contain_text("__launch_bounds__(512, 4) leaves 32")


@pytest.mark.parametrize("width", [1000, 390])
def test_a_long_line_can_be_read_to_its_end(visit, tmp_path, width):
    line = f"__global__ void filter(float* x, int n) {{ *x = n; }}  // {'and so on, ' * 40}the end"
    cubin = compiled("long.cubin", "-cubin", "-lineinfo", source("long.cu", line))
    output("browse", cubin, "--no-open", "-o", tmp_path / "page.html")
    page = visit(tmp_path / "page.html", VIEW)
    page.set_viewport_size({"width": width, "height": 700})
    expect(page.locator(".source td.text")).to_have_text(line)
    assert cut_off(page, "td") == []


@pytest.mark.cmake
@pytest.mark.matrix
def test_every_target_that_holds_a_kernel_has_its_lines(show, tmp_path, shared_folder):
    targets = """
        add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:-lineinfo>)
        add_library(objects OBJECT a.cu)
        add_library(archive STATIC $<TARGET_OBJECTS:objects>)
        foreach(name one two)
          add_library(${name} SHARED calls.cpp)
          target_link_libraries(${name} PRIVATE archive)
        endforeach()
    """
    project = Project(tmp_path, shared_folder / "detected")
    project.create(targets, "a", toml=f'{BUDGET}target = "two"\nmax = {{ shared = 0 }}')
    project.write({"calls.cpp": "void run_a(); void call() { run_a(); }"})
    project.configure("-DCUDABLOAT_MODE=warn")
    project.build()
    page = show(project.build_dir)
    page.locator(".failure td a").first.click()
    expect(page.locator(".source")).to_have_count(1)
    for target in ("objects", "archive", "one", "two"):
        view = urlencode({"view": "kernel", "kernel": "a(float*)", "in": f"target:{target}"})
        page.evaluate("view => { location.hash = view; }", view)
        expect(page.locator("[data-dimension=target] a")).to_have_text([target])
        expect(page.locator(".source")).to_have_count(1)


def test_equal_copies_share_their_lines_and_others_have_their_own(show, cubin, tmp_path):
    first, twin, other = (tmp_path / f"{name}.fatbin" for name in ("first", "twin", "other"))
    for path, taps in ((first, 4), (other, 8)):
        options = ("-fatbin", "-lineinfo", "-arch=sm_90", f"-DTAPS={taps}")
        nvcc(*options, cubin.with_name("filter.cu"), "-o", path)
    shutil.copy(first, twin)
    page = show(first, twin, other, fragment=VIEW)
    expect(page.locator(".card:has(.source) h2")).to_have_text(
        [
            f"Source lines for sm_90 in {names}"
            for names in (f"{first.name}, {twin.name}", other.name)
        ]
    )


@pytest.mark.parametrize(
    ("command", "has_text"),
    [("browse --no-open", True), ("browse --no-open --no-source", False), ("report", False)],
)
def test_only_browse_quotes_the_sources(command, has_text, cubin, tmp_path):
    output(*command.split(), cubin, "-o", tmp_path / "page.html")
    packed = re.search(r'id="cells"[^>]*>([^<]*)', (tmp_path / "page.html").read_text())[1]
    data = zlib.decompress(base64.b64decode(packed))
    assert b"mix.cuh" in data
    assert bytes(cubin.parent) not in data
    assert (b"taps[i]" in data) == has_text
