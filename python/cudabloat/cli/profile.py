"""Run a command under Nsight Compute, and show the metrics of its kernels."""

import argparse
from pathlib import Path

from cudabloat.cli.options import reading, running, values, writing
from cudabloat.errors import Exit
from cudabloat.render import formats


class Options(running.Profiling, reading.Caching):
    offered = formats.FOR_TABLES
    metrics: list[str]
    set: list[str]
    by: list[str]
    kernel: str | None
    range: str | None
    count: int | None
    clock_control: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "report", nargs="?", type=Path, metavar="FILE", help="a .ncu-rep file to read"
    )
    for flag, metavar, text in (
        ("--metrics", "NAMES", "ncu's names, such as dram__bytes_read.sum"),
        ("--set", "NAMES", "memory (the default), occupancy, stalls or instructions"),
        ("--by", "NAMES", "range, kernel (the default) and launch"),
    ):
        parser.add_argument(
            flag, type=values.names, action="extend", default=[], metavar=metavar, help=text
        )
    parser.add_argument("--kernel", metavar="REGEX", help="only the kernels whose name has a match")
    parser.add_argument("--range", metavar="NAME", help="only the launches in this NVTX range")
    parser.add_argument(
        "--count", type=values.positive, metavar="N", help="only the first N launches"
    )
    parser.add_argument(
        "--clock-control",
        default="none",
        metavar="MODE",
        help="for ncu, such as base (default: none)",
    )
    running.add_command(parser)
    reading.add_cache(parser)
    writing.add_output(parser, Options.offered)


def run(options: Options) -> int:
    from cudabloat.analysis.profiles import grouped, parse_groupings
    from cudabloat.render.profiles import ProfileView
    from cudabloat.runtime import ncu
    from cudabloat.runtime.ncu_file import read_report

    running.expect_one_source(options)
    by, sets = parse_groupings(options.by), options.set
    if not (sets or options.metrics or options.report):
        sets = ["memory"]
    request = ncu.Request(
        options.metrics, sets, options.kernel, options.range, options.count, options.clock_control
    )
    save = running.take_report_path(options, [ncu.SUFFIX])
    profile = (
        request.narrow(read_report(options.report, str(options.report), request.wanted))
        if options.report
        else ncu.record_profile(running.workload(options), request, options.cached, save)
    )
    writing.write(ProfileView(grouped(profile, by), by, profile.metrics), options)
    return Exit.FINE
