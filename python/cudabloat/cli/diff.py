"""Show what grew, and whose code changed, from OLD to NEW."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from cudabloat.cli.options import reading, selecting, writing
from cudabloat.errors import CudaBloatError, Exit
from cudabloat.program import complain

if TYPE_CHECKING:
    from cudabloat.render.changes import Comparison
    from cudabloat.table.code import Code

# GitHub takes 65,536 characters; the rest is for what a workflow adds.
_LONGEST_COMMENT = 65_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name in ("old", "new"):
        parser.add_argument(name, type=Path, metavar=name.upper(), help=reading.INPUT_HELP)
    reading.add_reading(parser)
    selecting.add_grouping(parser)
    parser.add_argument("--sass", action="store_true", help="show the changed instructions")
    reading.add_cache(parser)
    writing.add_output(parser)


def run(options: argparse.Namespace) -> int:
    from cudabloat.analysis.diff import Side, align_sources
    from cudabloat.analysis.settings import other_settings
    from cudabloat.render import data
    from cudabloat.render.changes import Comparison
    from cudabloat.render.sheets import Page
    from cudabloat.table.code import Code
    from cudabloat.table.dimensions import ARCH, KERNEL
    from cudabloat.table.query import select

    selecting.resolve_grouping(options)
    if options.sass and (options.by or options.show or options.format == "html"):
        raise CudaBloatError("--sass lists instructions, and takes no --by, --show or HTML")
    inputs = [reading.read_inputs([path], options) for path in (options.old, options.new)]
    if status := reading.report_damage([*inputs[0], *inputs[1]]):
        return status
    align_sources([artifact for side in inputs for _, artifact in side])
    near = reading.compiler_folder([options.new])
    codes = [Code.of(side, near, options.cached) for side in inputs]
    old, new = (Side(code.table, select(code.table, options.where)) for code in codes)
    comparison = Comparison(old, new, other_settings(old.table, new.table), options.show)

    # Without a function to compare, equal sizes would read as "the same".
    if not comparison.total.status and not any(
        (s.table.body[s.rows] >= 0).any() for s in (old, new)
    ):
        what = "the selection" if options.where else "either"
        raise CudaBloatError(
            f"could not tell if {options.old} and {options.new} differ: "
            f"there is no device function in {what}, and the sizes are equal"
        )

    names = (
        side[0].artifact.file if len(side) == 1 else str(path)
        for side, path in zip(inputs, (options.old, options.new))
    )
    title = " -> ".join(dict.fromkeys(names))
    section = comparison.section(options.by) if options.by else None
    if options.sass:
        text = _sass(codes, comparison, title, options)
    elif options.format == "csv":
        section = section or comparison.section([KERNEL, ARCH])
        text = data.to_csv(section.header(), section.cells(options.top))
        for note in comparison.notes:
            complain("note", note)
    elif options.format == "html":
        from cudabloat.render.html.document import Report

        report = Report(title, [old, new], comparison=comparison)
        report.group(options.by, options.show)
        report.advice = writing.advice_for(inputs[1], options)
        text = report.to_html()
    elif options.format == "json":
        text = data.to_json(comparison.document(options.top, section))
    elif section:
        sheet = section.sheet(writing.top(options), options.full_names)
        text = writing.render_page(
            Page(comparison.heading(title), [sheet], []), options, _LONGEST_COMMENT
        )
    else:
        page = comparison.page(title, options.top, options.full_names)
        text = writing.render_page(page, options, _LONGEST_COMMENT)
    writing.emit(text, options)
    return Exit.FINE


def _sass(
    codes: "list[Code]", comparison: "Comparison", title: str, options: argparse.Namespace
) -> str:
    from cudabloat.analysis.code_diff import compare_code
    from cudabloat.render import code_changes, data

    for_programs = options.format in ("csv", "json")
    top = options.top if for_programs else writing.top(options)
    old, new = zip(codes, (side.rows for side in comparison.sides))
    found = compare_code(old, new, top, options.jobs)
    if not found.changes and not found.others.total():
        raise CudaBloatError(f"there is no SASS to compare in {options.old} and {options.new}")
    if options.format == "csv":
        return data.to_csv(code_changes.HEADER, code_changes.code_rows(found))
    if options.format == "json":
        return data.to_json(code_changes.code_document(found))
    page = code_changes.code_page(found, comparison.heading(title), options.full_names)
    return writing.render_page(page, options, _LONGEST_COMMENT)
