"""Time each kernel of a command, beside its size, registers and spills."""

import argparse
from pathlib import Path

from cudabloat.cli.options import reading, running, values, writing
from cudabloat.errors import CudaBloatError, Exit
from cudabloat.patterns import Pattern
from cudabloat.render import formats
from cudabloat.units import parse_amount


class Options(running.Profiling, reading.Reading):
    offered = formats.FOR_TABLES
    input: list[Path]
    kernel: str | None
    warmup: int
    bytes: list[tuple[str, str]]
    measure_bytes: bool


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
    writing.add_output(parser, Options.offered)


def run(options: Options) -> int:
    from cudabloat.analysis import bench
    from cudabloat.render.benchmarks import BenchView
    from cudabloat.runtime import ncu, nsys
    from cudabloat.runtime.workload import has_device_code

    running.expect_one_source(options)
    if options.measure_bytes and options.report:
        raise CudaBloatError("--measure-bytes needs a command after --")
    declared = [(Pattern(text), parse_amount(size, "bytes")) for text, size in options.bytes]
    wanted = Pattern(f"re:{options.kernel or ''}")
    binaries = options.input
    if not binaries and not options.report:
        binaries = list(filter(has_device_code, running.workload(options).binaries() or ()))
    library = reading.read(binaries, options)
    library.refuse_damage()

    if options.report:
        trace = nsys.load_trace(options.report)
    else:
        trace = nsys.record_trace(running.workload(options), cached=False)
    timings = bench.timed_kernels(trace, options.warmup, wanted)
    moved = bench.declared_bytes(timings, declared)
    if options.measure_bytes:
        request = ncu.Request(bench.TRAFFIC, kernel=options.kernel)
        profile = ncu.record_profile(running.workload(options), request)
        measured = bench.measured_bytes(timings, profile)
        moved = [theirs if size is None else size for size, theirs in zip(moved, measured)]
    writing.write(BenchView(bench.bench(timings, library, moved)), options)
    return Exit.FINE
