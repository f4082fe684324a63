"""Show the source lines and inlined calls behind a kernel's bytes and spills."""

import argparse
import re
from pathlib import Path

from cudabloat.base.errors import QueryError
from cudabloat.base.program import print_diagnostic
from cudabloat.cli.options import reading, selecting, values, writing
from cudabloat.output import formats

_DEFAULT_TOP = 5


class Options(reading.Inputs, selecting.Filters, writing.Output):
    offered = formats.FOR_TABLES
    against: Path | None
    profile: Path | None
    loops: bool
    lines: int | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    reading.add_inputs(parser)
    selecting.add_where(parser)
    selecting.add_filters(parser)
    parser.add_argument(
        "--against", type=Path, metavar="INPUT", help="show which lines grew since this other build"
    )
    parser.add_argument(
        "--profile",
        type=Path,
        metavar="FILE",
        help="rank the kernels, lines and lint findings by what ran in this report of ncu",
    )
    parser.add_argument(
        "--loops",
        action="store_true",
        help="show each loop with its lines, instruction mix, spills and live registers",
    )
    parser.add_argument(
        "--lines",
        type=values.count,
        metavar="N",
        help="the N worst lines of each kernel (default: 8, and all in JSON and CSV)",
    )
    reading.add_cache(parser)
    writing.add_output(parser, Options.offered, f"the N worst kernels (default: {_DEFAULT_TOP})")


def run(options: Options) -> int:
    from cudabloat.library.table.query import parse_filter
    from cudabloat.verbs.explain import api
    from cudabloat.verbs.explain.view.lines import ExplanationView

    if options.kernel and options.filter:
        raise QueryError("--kernel and --filter exclude each other")
    parse_filter(options.patterns)
    library = reading.read(options.inputs, options)
    selecting.require_archs(options, library.table)
    regex = options.filter
    if regex and (names := selecting.functions_by_label(library.table, regex)):
        regex = f"^(?:{'|'.join(map(re.escape, names))})$"
    result = api.explain(
        library,
        kernel=f"re:(?i){regex}" if regex else options.kernel,
        where=options.patterns,
        against=options.against and reading.read_old_side(options.against, options, library),
        profile=options.profile,
        loops=options.loops,
        top=_DEFAULT_TOP if options.top is None else options.top,
        jobs=options.jobs,
        on_compile=lambda source: print_diagnostic(
            "note", f"compiling {source} again with line info"
        ),
    )
    view = ExplanationView(
        result, bool(options.against), options.lines, bool(options.profile), options.loops
    )
    writing.write(view, options)
    for problem in result.problems:
        print_diagnostic("error", problem)
    return result.status
