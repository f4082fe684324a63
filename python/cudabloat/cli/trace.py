"""Run a command under Nsight Systems, and show its launches, API calls, copies and ranges."""

import argparse
from pathlib import Path

from cudabloat.base.errors import Exit
from cudabloat.cli.options import reading, running, selecting, writing
from cudabloat.output import formats
from cudabloat.profilers.reports import NSYS_SUFFIXES


class Options(running.Profiling, selecting.Kernels, reading.Caching):
    offered = formats.FOR_TABLES
    report_suffixes = NSYS_SUFFIXES
    range: str | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "report", nargs="?", type=Path, metavar="FILE", help="a .nsys-rep or .sqlite file to read"
    )
    selecting.add_kernel(parser)
    parser.add_argument("--range", metavar="NAME", help="only what is inside this NVTX range")
    running.add_command(parser)
    reading.add_cache(parser)
    writing.add_output(parser, Options.offered)


def run(options: Options) -> int:
    from cudabloat.base.kernel_search import refuse_variants
    from cudabloat.profilers import nsys
    from cudabloat.verbs.gpu.trace import summarize_trace
    from cudabloat.verbs.gpu.view.trace import TraceView

    running.expect_one_source(options)
    refuse_variants(options.kernel)
    save = running.take_report_path(options)
    trace = (
        nsys.load_trace(options.report)
        if options.report
        else nsys.record_trace(running.workload(options), options.cached, save)
    )
    in_range = trace.within(options.range) if options.range else trace
    summary = summarize_trace(in_range, options.kernel)
    writing.write(TraceView(summary), options)
    return Exit.FINE
