"""Follow every link, two levels deep, and hold each figure equal to the matching query."""

import json

import numpy as np
import pytest

import cudabloat as api
from cudabloat.library.table.dimensions import ARCH, OF_HOST, dimension, table_for
from cudabloat.library.table.metrics import metric
from cudabloat.library.table.query import query
from cudabloat.verbs.browse.cube import CONTENT
from support.browser import expect
from support.cli import table
from support.pages import next_release, rows_of, shown, shown_change
from support.project import Project

pytestmark = pytest.mark.nvcc

_OF_FUNCTIONS = {"source", "namespace", "template", "kernel"}
_TREE = """
    add_library(objects OBJECT a.cu)
    add_library(archive STATIC b.cu)
    add_library(whole SHARED $<TARGET_OBJECTS:objects> calls.cpp)
    target_link_libraries(whole PRIVATE archive)
    add_library(other SHARED c.cu)
"""
# A figure beside a link is of what that link selects, and any other of what the screen does.
_READ_SCREEN = """async (fragment) => {
  location.hash = fragment;
  await new Promise((done) => addEventListener("hashchange", done, { once: true }));
  const map = document.querySelector(".treemap");
  if (map) await new Promise((done) => new ResizeObserver(done).observe(map));
  const selection = (hash) => {
    const state = new URLSearchParams(hash.slice(1));
    const kernel = state.get("view") === "kernel" ? [`kernel:${state.get("kernel")}`] : [];
    const steps = [...state.getAll("in"), ...kernel].flatMap(parsedStep);
    return steps.map(({ dimension, label }) => [dimension, label]);
  };
  const all = (selector) => [...document.querySelectorAll(selector)];
  const textOf = (parent, selector) =>
    [...parent.querySelectorAll(selector)].map((element) => element.textContent).join("");
  const zoom = document.querySelector(".crumbs") ? fragment : "";
  const metric = document.querySelector("aside .stat")?.dataset.metric ?? "file_size";
  const figures = [
    ...all(".bars a").map((a) => [selection(a.hash), metric, a.lastChild.textContent]),
    ...all(".tile > a:not(.tile)").map((a) =>
      [selection(a.hash), metric, textOf(a, ".value:not(.count)")]),
    ...all("[data-metric]").map((cell) => {
      const row = cell.closest("tr"), link = row?.querySelector("a");
      const isOfArch = row?.querySelector(".occupancy");
      const arch = isOfArch ? [["arch", row.firstChild.firstChild.data]] : [];
      const text = textOf(cell, ".figure, .change");
      return [[...selection(link?.hash ?? zoom), ...arch], cell.dataset.metric, text];
    }),
  ];
  return { figures, links: all("main a[href], header nav a").map((a) => a.hash) };
}"""
_READ_SCREENS = f"""async (fragments) => {{
  const screens = [];
  for (const fragment of fragments) screens.push(await ({_READ_SCREEN})(fragment));
  return JSON.stringify(screens);
}}"""


@pytest.fixture(scope="module")
def tree(tmp_path_factory, shared_folder):
    project = Project(tmp_path_factory.mktemp("parts"), shared_folder / "detected")
    project.create(_TREE, "a", "b", "c")
    project.write({"calls.cpp": "void run_b(); void call() { run_b(); }"})
    project.configure()
    project.build()
    return project.build_dir


def walk(page):
    """Return each figure that is at most two clicks from the overview, with its selection."""
    seen, figures, fragments = set(), set(), {"#view=overview"}
    for _ in range(3):
        seen |= fragments
        screens = json.loads(page.evaluate(_READ_SCREENS, sorted(fragments)))
        for selection, name, text in (row for screen in screens for row in screen["figures"]):
            figures.add((frozenset(map(tuple, selection)), name, text))
        fragments = {link for screen in screens for link in screen["links"]} - seen
    return figures


def rows_with(table_, selection):
    rows = np.ones(len(table_), bool)
    for name, label in selection:
        labels = CONTENT.labels(table_) if name == "content" else dimension(name).labels(table_)
        rows &= labels.equal(label) if label else labels.codes == 0
    return rows


def value_of(table_, rows, name):
    return query(table_, rows, [], [metric(name)])[name]


# Hundreds of screens in a row take Firefox minutes.
in_chromium = pytest.mark.parametrize("engine", ["chromium"], indirect=True)


@in_chromium
@pytest.mark.cmake
def test_a_tree(show, tree):
    table_, figures = table_for(api.load(tree).table, OF_HOST), walk(show(tree))
    assert len(figures) > 200
    for selection, name, text in figures:
        expected = value_of(table_, rows_with(table_, selection), name)
        assert text == shown(expected, name), (selection, name)


@in_chromium
@pytest.mark.matrix
def test_a_diff(show, library):
    diff, figures = api.diff(library, next_release()), walk(show("diff", library, next_release()))
    tables = [table_for(side.table, OF_HOST) for side in diff.sides]
    assert len(figures) > 200
    for selection, name, text in figures:
        sides = [rows_with(side, (s for s in selection if s[0] != "target")) for side in tables]
        common = [ARCH.labels(side).equal("sm_90", "compute_90") for side in tables]
        common = [rows & wanted for rows, wanted in zip(sides, common)]
        if _OF_FUNCTIONS & dict(selection).keys() and any(rows.any() for rows in common):
            sides = common
        old, new = (value_of(side, rows, name) for side, rows in zip(tables, sides))
        assert text == shown_change(old, new, name), (selection, name)


@pytest.mark.cmake
def test_parts_are_marked_and_have_no_tile(show, tree):
    page = show(tree)
    expect(page.get_by_role("heading", name="2 targets and 2 parts")).to_be_visible()
    expect(page.locator(".target .part")).to_have_text(["part of whole"] * 2)
    page.locator("#tab-treemap").click()
    expect(page.locator(".treemap > .tile > a .name")).to_have_text(["whole", "other"])
    page.locator("aside a:has(.part)", has_text="archive").click()
    expect(page.locator(".crumbs a").last).to_have_text("partarchive")


@pytest.mark.cmake
def test_a_diff_marks_parts_in_its_table_by_target(show, tree):
    page = show("diff", next(tree.glob("libother.so.*json")), tree)
    sheet = page.locator(".sheet", has_text="By target")
    assert sorted(sheet.locator("tr:has(.part) .name").all_inner_texts()) == ["archive", "objects"]


@pytest.mark.cmake
def test_compile_time_stands_beside_size(show, tree, library):
    costs = table(tree, by="source", show="file_size,compile_time", source="*")
    sizes, times = map(sum, zip(*costs.values()))
    ranking = sorted(costs, key=lambda name: -costs[name][0] / sizes - costs[name][1] / times)
    assert rows_of(show(tree), ".costs") == [
        [name, *map(shown, costs[name], ("file_size", "compile_time"))] for name in ranking
    ]
    expect(show(library).locator("[data-metric=compile_time]")).to_have_count(0)
