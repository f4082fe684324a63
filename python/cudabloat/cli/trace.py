"""Run a command under Nsight Systems, and show its launches, API calls, copies and ranges."""

import argparse
from itertools import islice
from pathlib import Path

from cudabloat.cli.options import reading, running, writing
from cudabloat.errors import Exit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "report", nargs="?", type=Path, metavar="FILE", help="a .nsys-rep or .sqlite file to read"
    )
    parser.add_argument("--range", metavar="NAME", help="only what is inside this NVTX range")
    running.add_command(parser)
    reading.add_cache(parser)
    writing.add_output(parser, has_page=False)


def run(options: argparse.Namespace) -> int:
    from cudabloat.render import traces
    from cudabloat.runtime import nsys

    running.expect_one_source(options.report, options)
    save = running.take_report_path(options, nsys.SUFFIXES)
    trace = (
        nsys.load_trace(options.report)
        if options.report
        else nsys.record_trace(running.workload(options), options.cached, save)
    )
    scope = trace.range(options.range) if options.range else trace
    text = writing.render_rows(
        traces.HEADER, islice(traces.event_rows(scope), options.top), options
    )
    if text is None:
        page = traces.trace_page(trace, scope, writing.top(options), options.full_names)
        text = writing.render_page(page, options)
    writing.emit(text, options)
    return Exit.FINE
