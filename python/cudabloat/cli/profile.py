"""Run a command under Nsight Compute, and show the metrics of its kernels."""

import argparse
from pathlib import Path

from cudabloat.cli.options import reading, running, values, writing
from cudabloat.errors import Exit, QueryError, unknown_name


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
    writing.add_output(parser, has_page=False)


def run(options: argparse.Namespace) -> int:
    from cudabloat.render import data, profiles
    from cudabloat.runtime import ncu
    from cudabloat.runtime.ncu_file import read_report

    running.expect_one_source(options.report, options)
    by = list(dict.fromkeys(options.by)) or ["kernel"]
    for name in by:
        if name not in profiles.GROUPINGS:
            raise QueryError(unknown_name("grouping", name, profiles.GROUPINGS))
    sets = options.set or ["memory"] * (not options.metrics and not options.report)
    request = ncu.Request(
        options.metrics, sets, options.kernel, options.range, options.count, options.clock_control
    )
    save = running.take_report_path(options, [ncu.SUFFIX])
    profile = (
        request.narrow(read_report(options.report, str(options.report), request.wanted))
        if options.report
        else ncu.record_profile(running.workload(options), request, options.cached, save)
    )
    groups = profiles.grouped(profile, by)
    if options.format == "json":
        text = data.to_json(profiles.profile_document(groups, by)[: options.top])
    elif options.format == "csv":
        rows = list(profiles.profile_rows(groups))[: options.top]
        text = data.to_csv([*by, "launches", *profile.metrics], rows)
    else:
        page = profiles.profile_page(groups, by, writing.top(options), options.full_names)
        text = writing.render_page(page, options)
    writing.emit(text, options)
    return Exit.FINE
