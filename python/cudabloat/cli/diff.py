"""Show what changed from OLD to NEW, which are two builds, two traces or two profiles."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from cudabloat.base.errors import CudaBloatError, Exit
from cudabloat.cli.options import reading, selecting, values, writing
from cudabloat.output import formats

if TYPE_CHECKING:
    from cudabloat.output.view import View
    from cudabloat.verbs.diff.builds import Diff


class Options(reading.InputOptions, selecting.Grouping, writing.Output):
    offered = formats.FOR_LIBRARIES
    old: Path
    new: Path | None
    pair: list[str] | None
    sass: bool
    all: bool
    binaries: list[Path] | None
    range: str | None
    warmup: int | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = f"{reading.INPUT_HELP}; or a report of nsys or ncu"
    parser.add_argument("old", type=Path, metavar="OLD", help=text)
    parser.add_argument(
        "new", type=Path, nargs="?", metavar="NEW", help="the same; with --pair, OLD by default"
    )
    reading.add_reading(parser)
    selecting.add_grouping(parser)
    parser.add_argument(
        "--pair", nargs=2, metavar="KERNEL", help="compare only this old kernel with this new one"
    )
    parser.add_argument(
        "--sass", action="store_true", help="show the changed instructions, the main loop first"
    )
    parser.add_argument(
        "--all",
        action="store_true",
        help="show every list, or with --sass every changed instruction",
    )
    parser.add_argument(
        "--binaries",
        type=Path,
        nargs=2,
        metavar="INPUT",
        help="for two runs: the old and the new build, to show each kernel's change of code",
    )
    parser.add_argument("--range", metavar="NAME", help="for two runs: only this NVTX range")
    parser.add_argument(
        "--warmup",
        type=values.count,
        metavar="N",
        help="for two runs: launches to drop (default: 1 of a trace, and none of a profile)",
    )
    reading.add_cache(parser)
    writing.add_output(parser, Options.offered)


def run(options: Options) -> int:
    from cudabloat.library.api import is_trace_or_profile
    from cudabloat.verbs.diff import api

    if not options.new and not options.pair:
        raise CudaBloatError("give a second input, or name two kernels of the first with --pair")
    if options.all and options.by:
        raise CudaBloatError("--all is not for --by; to see more rows, raise --top")
    if any(map(is_trace_or_profile, filter(None, (options.old, options.new)))):
        return _compare_runs(options)
    if options.binaries or options.range or options.warmup is not None:
        raise CudaBloatError("--binaries, --range and --warmup are for two traces or two profiles")
    selecting.parse_grouping(options)
    is_table = writing.chosen_format(options) in formats.FOR_TABLES
    if options.sass and (options.by or options.show or not is_table):
        raise CudaBloatError("--sass lists instructions, and takes no --by, --show or HTML")
    new = reading.read([options.new or options.old], options)
    old = reading.read_old_side(options.old, options, new) if options.new else new
    if options.arch:
        selecting.require_archs(options, old.table, new.table)
    pair = (options.pair[0], options.pair[1]) if options.pair else None
    diff = api.diff(
        old,
        new,
        kernel=options.kernel,
        pair=pair,
        by=options.by,
        where=options.patterns,
        metrics=options.show,
    )
    writing.write(_view_of_builds(diff, options), options)
    return Exit.FINE


def _view_of_builds(diff: "Diff", options: Options) -> "View":
    """Work out as much of the diff as the chosen format shows, and return the view of that."""
    from cudabloat.output.view import PageView, Style
    from cudabloat.verbs.advise.pages import advice_of
    from cudabloat.verbs.diff.page import diff_page
    from cudabloat.verbs.diff.view.builds import DiffOverviewView, GroupedDiffView
    from cudabloat.verbs.diff.view.instructions import InstructionDiffView

    form = writing.chosen_form(options)
    if options.sass:
        top = Style(options.top).top_for_people if form == "printout" else options.top
        return InstructionDiffView(diff.instructions(top, options.jobs), shows_all=options.all)
    if form == "page":
        return PageView(diff_page(diff, advice_of(diff.libraries[1], options.jobs)))
    if options.by or form == "rows":
        return GroupedDiffView(diff.grouped())
    return DiffOverviewView(diff.overview(), shows_all=options.all)


def _compare_runs(options: Options) -> int:
    from cudabloat.verbs.diff import api
    from cudabloat.verbs.diff.view.runs import RunDiffView

    if options.sass or options.by or writing.chosen_format(options) not in formats.FOR_TABLES:
        raise CudaBloatError("two runs are compared by kernel, and take no --by, --sass or HTML")
    if options.all:
        raise CudaBloatError("--all is for builds; to see more rows, raise --top")
    if options.pair or not options.new:
        raise CudaBloatError("--pair takes its kernels from builds, and not from runs")
    binaries = None
    if options.binaries:
        new = reading.read(options.binaries[1:], options)
        binaries = reading.read_old_side(options.binaries[0], options, new), new
    diff = api.diff(
        options.old,
        options.new,
        kernel=options.kernel,
        where=options.patterns,
        metrics=options.show,
        binaries=binaries,
        range=options.range,
        warmup=options.warmup,
    )
    writing.write(RunDiffView(diff, has_code=bool(binaries)), options)
    return Exit.FINE
