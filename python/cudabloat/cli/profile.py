"""Run a command under Nsight Compute, and show the metrics of its kernels."""

import argparse
from pathlib import Path

from cudabloat.base.errors import CudaBloatError, Exit
from cudabloat.cli.options import reading, running, selecting, values, writing
from cudabloat.output import formats
from cudabloat.profilers.reports import NCU_SUFFIXES


class Options(running.Profiling, selecting.Kernels, reading.Caching):
    offered = formats.FOR_TABLES
    report_suffixes = NCU_SUFFIXES
    metrics: list[str]
    set: list[str]
    by: list[str]
    range: str | None
    skip: int
    count: int | None
    clock_control: str
    lines: int | None
    raw: bool


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "report", nargs="?", type=Path, metavar="FILE", help="a .ncu-rep or .ncu-repz file to read"
    )
    for flag, metavar, text in (
        ("--metrics", "NAMES", "ncu's names, such as dram__bytes_read.sum"),
        (
            "--set",
            "NAMES",
            "memory (the default), bounds, occupancy, stalls, instructions, access or lines",
        ),
        ("--by", "NAMES", "range, kernel (the default), launch, and line or inlined"),
    ):
        parser.add_argument(
            flag, type=values.names, action="extend", default=[], metavar=metavar, help=text
        )
    selecting.add_kernel(parser)
    parser.add_argument("--range", metavar="NAME", help="only the launches in this NVTX range")
    parser.add_argument(
        "--skip", type=values.count, default=0, metavar="N", help="pass over N of those launches"
    )
    parser.add_argument(
        "--count", type=values.positive, metavar="N", help="only the first N launches"
    )
    parser.add_argument(
        "--clock-control",
        default="none",
        metavar="MODE",
        help="for ncu, such as base (default: none)",
    )
    parser.add_argument(
        "--lines",
        type=values.count,
        metavar="N",
        help="with --by line or inlined, N lines of each kernel (default: as --top)",
    )
    parser.add_argument("--raw", action="store_true", help="also list the counters of a summary")
    running.add_command(parser)
    reading.add_cache(parser)
    writing.add_output(parser, Options.offered)


def run(options: Options) -> int:
    from cudabloat.profilers.counter_sets import BOUNDS, SUMMED_UP
    from cudabloat.profilers.ncu import ProfileRequest
    from cudabloat.verbs.gpu import api
    from cudabloat.verbs.gpu.hot_lines import hot_kernels
    from cudabloat.verbs.gpu.profile import INLINED, LINE, grouped, parse_groupings
    from cudabloat.verbs.gpu.view.hot_lines import HotLinesView
    from cudabloat.verbs.gpu.view.profile import ProfileView

    running.expect_one_source(options)
    by, sets = parse_groupings(options.by), options.set
    has_lines = LINE in by or INLINED in by
    if options.lines is not None and not has_lines:
        raise CudaBloatError("--lines needs --by line or --by inlined")
    if options.raw and has_lines:
        raise CudaBloatError(
            "--raw lists the counters of whole launches; --metrics adds some to lines"
        )
    if not options.report and has_lines:
        sets = ["lines", *(sets or ["access"])]
    elif not (options.report or sets or options.metrics):
        sets = ["memory"]
    profile = api.profile(
        options.report or options.command or [],
        options.metrics,
        sets=sets,
        kernel=options.kernel,
        range=options.range,
        skip=options.skip,
        count=options.count,
        clock_control=options.clock_control,
        env=dict(options.env),
        inputs=options.depends,
        cache=options.cached,
        save=running.take_report_path(options),
    )
    if has_lines:
        outer = [name for name in by if name not in (LINE, INLINED, "kernel")]
        groups = hot_kernels(profile, outer, options.metrics, INLINED in by)
        view = HotLinesView(groups, outer, options.metrics, options.lines, INLINED in by)
        writing.write(view, options)
    else:
        shows_summary = BOUNDS in sets or not (sets or options.metrics)
        others = [name for name in sets if name not in SUMMED_UP]
        listed = profile.metrics if options.raw else []
        if not options.raw and (others or options.metrics):
            listed = ProfileRequest(options.metrics, others).narrow(profile).metrics
        writing.write(
            ProfileView(profile, grouped(profile, by), by, shows_summary, listed), options
        )
    return Exit.FINE
