"""Time each kernel of a command, beside its size, registers and spills."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from cudabloat.cli.options import reading, running, values, writing
from cudabloat.errors import CudaBloatError, Exit, NotMeasured, QueryError
from cudabloat.patterns import Pattern
from cudabloat.units import parse_amount

if TYPE_CHECKING:
    from cudabloat.runtime.timing import Timing
    from cudabloat.runtime.workload import Workload

_TRAFFIC = ("dram__bytes_read.sum", "dram__bytes_write.sum")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("report", nargs="?", type=Path, metavar="FILE", help="a trace to read")
    parser.add_argument(
        "--input",
        type=Path,
        action="append",
        default=[],
        help="where the kernels are (default: the program and the libraries that it links)",
    )
    parser.add_argument("--kernel", metavar="REGEX", help="only the kernels whose name has a match")
    parser.add_argument(
        "--warmup", type=values.count, default=1, metavar="N", help="launches to drop (default: 1)"
    )
    parser.add_argument(
        "--bytes",
        type=values.assignment,
        action="append",
        default=[],
        metavar="PATTERN=SIZE",
        help="what one launch of these kernels reads and writes, for GB/s",
    )
    parser.add_argument(
        "--measure-bytes", action="store_true", help="take the others' bytes from a run under ncu"
    )
    running.add_command(parser)
    reading.add_reading(parser)
    writing.add_output(parser, has_page=False)


def run(options: argparse.Namespace) -> int:
    from cudabloat.render.benchmarks import Row, bench_page, bench_rows
    from cudabloat.runtime import nsys
    from cudabloat.runtime.timing import timings
    from cudabloat.runtime.workload import has_device_code
    from cudabloat.table.rows import Table

    running.expect_one_source(options.report, options)
    if options.measure_bytes and options.report:
        raise CudaBloatError("--measure-bytes needs a command after --")
    declared = [(Pattern(text), parse_amount(size, "bytes")) for text, size in options.bytes]
    wanted = Pattern(f"re:{options.kernel or ''}")
    workload = None if options.report else running.workload(options)
    binaries = options.input or list(
        filter(has_device_code, (workload and workload.binaries()) or ())
    )
    inputs = reading.read_inputs(binaries, options)
    if status := reading.report_damage(inputs):
        return status

    trace = (
        nsys.record_trace(workload, cached=False) if workload else nsys.load_trace(options.report)
    )
    found = [one for one in timings(trace, options.warmup) if wanted.matches(one.example.kernel)]
    if not any(timing.durations for timing in found):
        cause = "none ran after its warm-up; --warmup 0 counts all" if found else "it launched none"
        raise NotMeasured(f"{trace.origin}: no kernel has a time: {cause}")
    if len(found) > writing.top(options):
        found.sort(key=lambda timing: -sum(timing.durations))
    moved = _declared(declared, found)
    if workload and options.measure_bytes:
        measured = _measured(workload, found, options.kernel)
        moved = [theirs if size is None else size for size, theirs in zip(moved, measured)]

    table = Table([artifact for _, artifact in inputs])
    rows = bench_rows(found, table, moved)
    text = writing.render_rows(Row._fields, rows[: options.top], options)
    if text is None:
        text = writing.render_page(
            bench_page(rows, found, writing.top(options), options.full_names), options
        )
    writing.emit(text, options)
    return Exit.FINE


def _declared(sizes: Sequence[tuple[Pattern, int]], found: "Sequence[Timing]") -> list[int | None]:
    names = [timing.example.names for timing in found]
    for pattern, _ in sizes:
        if not any(map(pattern.matches_any, names)):
            raise QueryError(f"--bytes: no kernel that ran matches '{pattern.text}'")
    return [
        next((size for pattern, size in sizes if pattern.matches_any(one)), None) for one in names
    ]


def _measured(
    workload: "Workload", found: "Sequence[Timing]", kernel: str | None
) -> list[int | None]:
    """The mean over the launches of the same shape."""
    from cudabloat.runtime.ncu import Request, record_profile

    traffic: dict[object, list[int]] = {}
    for launch in record_profile(workload, Request(_TRAFFIC, kernel=kernel)).launches:
        grid, block = (
            tuple(launch[f"launch__{n}_dim_{axis}"] for axis in "xyz") for n in ("grid", "block")
        )
        traffic.setdefault((launch.symbol, grid, block), []).append(
            sum(int(launch[m]) for m in _TRAFFIC)
        )
    sizes = (traffic.get((t.example.symbol, t.example.grid, t.example.block)) for t in found)
    return [sum(some) // len(some) if some else None for some in sizes]
