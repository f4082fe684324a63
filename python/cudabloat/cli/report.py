"""Show where the bytes are, and what each kernel uses."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from cudabloat.cli.options import reading, running, selecting, writing
from cudabloat.errors import CudaBloatError, Exit
from cudabloat.files import printable
from cudabloat.program import complain

if TYPE_CHECKING:
    from cudabloat.inputs import Input
    from cudabloat.render.overview import View
    from cudabloat.table.rows import Table

_CUBLOATY_SORTS = {"file": "file_size", "size": "unpacked_size"}
_INCOMPLETE = "INCOMPLETE: the figures cover only what could be read"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    reading.add_inputs(parser)
    selecting.add_grouping(parser)
    selecting.add_filters(parser)
    running.add_traces(parser)
    parser.add_argument(
        "-s",
        "--sort",
        metavar="METRIC",
        help="rank by a metric; 'file' is file_size and 'size' unpacked_size",
    )
    parser.add_argument("--mangled", action="store_true", help="show symbols in place of names")
    writing.add_output(parser)
    parser.add_argument(
        "--manifest",
        type=Path,
        metavar="FILE",
        help="write the manifest, reusing unchanged images from FILE; alone, it prints one line",
    )


def run(options: argparse.Namespace) -> int:
    from cudabloat.table.metrics import metric
    from cudabloat.table.rows import Table

    selecting.resolve_grouping(options)
    options.sort = options.sort and metric(_CUBLOATY_SORTS.get(options.sort, options.sort))
    inputs = (
        _write_manifest(options)
        if options.manifest
        else reading.read_inputs(options.inputs, options)
    )
    table = Table([artifact for _, artifact in inputs])
    running.join([table], options)
    damaged = any(item.damage for item in inputs)
    if options.manifest and not (options.format or options.output or options.by or options.show):
        from cudabloat.render.verdicts import summary_line

        if not damaged:
            print(summary_line(table))
    else:
        as_tree = options.by or options.format == "csv"
        render = _html if options.format == "html" else _tree if as_tree else _overview
        writing.emit(render(table, _view(table, options), inputs, options), options)
    return reading.report_damage(inputs) if damaged else Exit.FINE


def _write_manifest(options: argparse.Namespace) -> "list[Input]":
    from cudabloat.manifest import read_for_reuse, write_manifest

    destination = options.manifest
    if destination.exists() and any(destination.samefile(path) for path in options.inputs):
        raise CudaBloatError(f"{destination}: the manifest would replace an input")
    inputs = reading.read_inputs(options.inputs, options, read_for_reuse(destination))
    if len(inputs) > 1:
        raise CudaBloatError(f"a manifest describes one file, and the inputs are {len(inputs)}")
    if not inputs[0].damage:
        write_manifest(inputs[0].artifact, destination)
    return inputs


def _view(table: "Table", options: argparse.Namespace) -> "View":
    from cudabloat.render.overview import View
    from cudabloat.table.metrics import METRICS

    rows, named = selecting.filtered_rows(table, options)
    if not named.any():
        complain("warning", "nothing matches the filters")
    sort = options.sort or (options.show[0] if options.show else METRICS["file_size"])
    return View(rows, named, sort, options.show, options.top, options.full_names, options.mangled)


def _overview(
    table: "Table", view: "View", inputs: "list[Input]", options: argparse.Namespace
) -> str:
    if options.format == "json":
        from cudabloat.render.cubloaty import report_document

        file = printable(", ".join(map(str, options.inputs)))
        return _json(report_document(table, view, file), inputs)
    from cudabloat.render.overview import overview

    page = overview(table, view)
    page.heading += [_INCOMPLETE] * any(item.damage for item in inputs)
    return writing.render_page(page, options)


def _tree(table: "Table", view: "View", inputs: "list[Input]", options: argparse.Namespace) -> str:
    from cudabloat.render import data, sheets
    from cudabloat.table.dimensions import ARCH, KERNEL, SYMBOL
    from cudabloat.table.metrics import METRICS
    from cudabloat.table.query import query

    by = [SYMBOL if one is KERNEL and view.mangled else one for one in options.by or [KERNEL, ARCH]]
    shown = view.show or [METRICS["file_size"], METRICS["unpacked_size"]]
    total = query(table, view.named, by, list(dict.fromkeys([view.sort, *shown])))
    names = [metric.name for metric in shown]
    if options.format == "csv":
        return data.tree_csv(data.prune(total, view.top), by, names)
    if options.format == "json":
        return _json(data.tree_document(data.prune(total, view.top), by, names), inputs)
    sheet = sheets.tree_sheet(total, by, shown, writing.top(options), view.full_names)
    heading = [_INCOMPLETE] * any(item.damage for item in inputs)
    return writing.render_page(sheets.Page(heading, [sheet], sheets.unknown_notes(total)), options)


def _html(table: "Table", view: "View", inputs: "list[Input]", options: argparse.Namespace) -> str:
    report = writing.report_of(inputs, table, view.named, options)
    report.group(options.by, [view.sort, *view.show] if options.sort or view.show else [])
    return report.to_html()


def _json(document: dict[str, object], inputs: "list[Input]") -> str:
    from cudabloat.render.data import to_json

    problems = [printable(damage) for item in inputs if (damage := item.damage)]
    return to_json({**document, "incomplete": problems} if problems else document)
