"""The arguments and the plumbing of the verbs that run a program or read its trace."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from cudabloat.cli.options import values
from cudabloat.errors import CudaBloatError

if TYPE_CHECKING:
    from cudabloat.runtime.events import Trace
    from cudabloat.runtime.workload import Workload
    from cudabloat.table.rows import Table


def add_command(parser: argparse.ArgumentParser) -> None:
    """`main` puts what follows `--` in `command`."""
    parser.epilog = "The command to run follows --."
    parser.set_defaults(command=None, takes_command=True)
    parser.add_argument(
        "--env",
        type=values.assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="add to the command's environment",
    )
    parser.add_argument(
        "--depends",
        type=Path,
        action="append",
        default=[],
        metavar="PATH",
        help="a file or folder that the command reads, for the cache",
    )


def add_traces(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trace",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="reports of nsys, which tell what was launched",
    )


def workload(options: argparse.Namespace) -> "Workload":
    from cudabloat.runtime.workload import Workload

    return Workload.of(options.command, None, dict(options.env), options.depends)


def expect_one_source(file: object, options: argparse.Namespace) -> None:
    if bool(file) == (options.command is not None):
        raise CudaBloatError("give either a report, or a command after --")


def take_report_path(options: argparse.Namespace, suffixes: Sequence[str]) -> Path | None:
    """An output that is named like a report is to be the profiler's own file."""
    if not options.output or options.output.suffix not in suffixes:
        return None
    if options.command is None:
        raise CudaBloatError(f"{options.output}: only the report of a command can be saved")
    path, options.output = options.output, None
    return Path(path)


def read_traces(options: argparse.Namespace) -> "list[Trace]":
    if not options.trace:
        return []
    from cudabloat.runtime.nsys import load_trace

    return list(map(load_trace, options.trace))


def join(tables: "Sequence[Table]", options: argparse.Namespace) -> None:
    if traces := read_traces(options):
        from cudabloat.analysis.launched import join_traces

        join_traces(tables, traces)
