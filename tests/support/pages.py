"""These helpers make inputs for the tests of the HTML page, and read its screens."""

import pytest

from cudabloat import check
from cudabloat.base.units import format_amount, format_change
from cudabloat.binary.manifest import read_manifest, write_manifest
from cudabloat.binary.model import Build
from cudabloat.library.table.metrics import metric
from support.cli import output
from support.toolchain import KERNELS, compiled, gencode

BUDGETS = """
[[tool.cudabloat.budget]]
max = { file_size = "10 MiB" }

[[tool.cudabloat.budget]]
target = "small"
where = { arch = "sm_90" }
max = { spills = 0 }
reason = "<b>No spills</b>"
"""


def measured(binary, folder, target, edit=lambda artifact: None, budgets=BUDGETS):
    """Write a binary's manifest as a build does, with its target and its verdicts."""
    manifest, config = folder / f"{target}.cudabloat.json", folder.parent / "pyproject.toml"
    config.write_text(budgets)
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


def next_release():
    """Compile the sample library under another name, unoptimised, without sm_80 and two sources."""
    options = (*gencode("sm_90", "compute_90"), "-Xcompiler=-fPIC", "-Xptxas=-O0")
    return compiled("libnext.so", "-shared", *options, KERNELS / "resources.cu")


def shown(value, name):
    return "" if value is None else format_amount(value, metric(name).unit)


def shown_change(old, new, name):
    """Return a figure of a diff as the page shows it, with its arrow."""
    if old is None or new is None or old == new:
        return shown(new, name)
    change = format_change(new - old, metric(name).unit)
    return f"{shown(new, name)}{'▲' if new > old else '▼'} {change}"


def rows_of(page, selector):
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    page.locator(f"{selector} tbody tr").first.wait_for()
    return page.locator(f"{selector} tbody tr").evaluate_all(script)


def listed(page):
    """Return the figure of each group beside the treemap."""
    script = "links => links.map(a => [a.title, a.querySelector('.number').textContent])"
    return dict(page.locator("aside .bars a").evaluate_all(script))


def cut_off(page, selector):
    """Return the text of the elements that are clipped, or leave their card or the window."""
    script = """elements => elements.filter(element => {
        const box = element.getBoundingClientRect();
        const card = element.closest(".card").getBoundingClientRect();
        const isClipped =
          element instanceof HTMLElement && element.scrollWidth > element.clientWidth + 1;
        const right = Math.min(card.right, innerWidth);
        return box.width && (isClipped || box.left < card.left || box.right > right);
    }).map(element => element.textContent)"""
    page.locator(selector).first.wait_for(state="attached")
    return page.locator(selector).evaluate_all(script)
