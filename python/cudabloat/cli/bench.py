"""Time each kernel of a command, beside its size, registers and spills."""

import argparse
from pathlib import Path

from cudabloat.base.errors import Exit
from cudabloat.cli.options import reading, running, selecting, values, writing
from cudabloat.output import formats
from cudabloat.profilers.reports import NSYS_SUFFIXES


class Options(running.Profiling, selecting.Kernels, reading.InputOptions):
    offered = formats.FOR_TABLES
    report_suffixes = NSYS_SUFFIXES
    input: list[Path]
    range: str | None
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
    selecting.add_kernel(parser)
    parser.add_argument("--range", metavar="NAME", help="only the launches in this NVTX range")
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
    from cudabloat.profilers import nsys
    from cudabloat.verbs.gpu.bench import Benchmark
    from cudabloat.verbs.gpu.view.bench import BenchView

    running.expect_one_source(options)
    workload = None if options.report else running.workload(options)
    binaries = options.input or (workload.device_binaries() if workload else [])
    sizes: dict[str, str] = {}
    for pattern, size in options.bytes:
        sizes.setdefault(pattern, size)  # Of two equal patterns, the first counts.
    benchmark = Benchmark(
        workload, options.kernel, options.range, options.warmup, sizes, options.measure_bytes
    )
    save = running.take_report_path(options)
    trace = (
        nsys.load_trace(options.report)
        if options.report
        else nsys.record_trace(running.workload(options), False, save)
    )
    # The binaries are read only now, as the command may have filled a JIT cache.
    library = reading.read(binaries, options) if binaries else None
    bench = benchmark.evaluate(trace, library, options.cached)
    writing.write(BenchView(bench, has_binaries=bool(options.input)), options)
    return Exit.FINE
