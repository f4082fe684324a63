"""Show where the bytes are, and what each kernel uses."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from cudabloat.base.errors import CudaBloatError
from cudabloat.base.program import print_diagnostic, print_line
from cudabloat.cli.options import reading, running, selecting, writing
from cudabloat.output import formats

if TYPE_CHECKING:
    from cudabloat.library.library import Library
    from cudabloat.library.table.metrics import Metric
    from cudabloat.output.view import View
    from cudabloat.verbs.report.result import ReportRequest

_CUBLOATY_SORTS = {"file": "file_size", "size": "unpacked_size"}


class Options(
    reading.Inputs, selecting.Grouping, selecting.Filters, running.Traces, writing.Output
):
    offered = formats.FOR_LIBRARIES
    sort: str | None
    mangled: bool
    manifest: Path | None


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
    writing.add_output(parser, Options.offered)
    parser.add_argument(
        "--manifest",
        type=Path,
        metavar="FILE",
        help="write the manifest, reusing unchanged images from FILE; alone, it prints one line",
    )


def run(options: Options) -> int:
    by, show = selecting.parse_grouping(options)
    sort = _sort_metric(options.sort) if options.sort else None
    if options.manifest:
        library = _write_manifest(options.manifest, options)
    else:
        library = reading.read(options.inputs, options)

    if not options.manifest or options.format or options.output or by or show:
        from cudabloat.library.api import load
        from cudabloat.library.table.query import parse_filter
        from cudabloat.verbs.report.result import ReportRequest

        library = load(library, allow_incomplete=True, traces=options.trace)
        where = parse_filter(options.patterns)
        library = library.for_dimensions([*by, *where])
        rows, filtered = selecting.filtered_rows(library.table, options)
        if not filtered.any():
            print_diagnostic("warning", "nothing matches the filters")
        request = ReportRequest(rows, filtered, by, show, sort, options.mangled, where)
        writing.write(_view(library, request, options), options)
    elif not library.problems:
        from cudabloat.library.file_summary import summarize_file
        from cudabloat.output.file_summary import measured_line

        print_line(measured_line(summarize_file(library)))
    return reading.report_damage(library)


def _sort_metric(name: str) -> "Metric":
    from cudabloat.library.table.metrics import metric

    return metric(_CUBLOATY_SORTS.get(name, name))


def _view(library: "Library", request: "ReportRequest", options: Options) -> "View":
    """Make the kind of report that the chosen format shows, and return its view."""
    from cudabloat.output.view import PageView
    from cudabloat.verbs.report import api
    from cudabloat.verbs.report.view import BreakdownView, CubloatyView, OverviewView

    form = writing.chosen_form(options)
    if form == "page":
        return PageView(api.report_page(library, request, options.jobs))
    if request.by or form == "rows":
        return BreakdownView(api.breakdown(library, request))
    if form == "document":
        return CubloatyView(api.cubloaty_report(library, request))
    return OverviewView(api.overview(library, request))


def _write_manifest(destination: Path, options: Options) -> "Library":
    """Read the one input, reusing what the old manifest has, and write its manifest."""
    from cudabloat.binary.manifest import read_for_reuse, write_manifest

    library = reading.read(options.inputs, options, read_for_reuse(destination))
    if (count := len(library.inputs)) > 1:
        raise CudaBloatError(f"a manifest describes one file, and the inputs are {count}")
    if not library.problems:
        write_manifest(library.artifact, destination)
    return library
