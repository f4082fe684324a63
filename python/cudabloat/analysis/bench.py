"""Each kernel's time, joined with what the compiler made of it and the bytes that it moved."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from cudabloat.analysis.launched import bodies_of, taken_places
from cudabloat.errors import NotMeasured, QueryError
from cudabloat.library import Library
from cudabloat.patterns import Pattern
from cudabloat.runtime.counters import Profile
from cudabloat.runtime.events import Gpu, Launch, Trace
from cudabloat.runtime.timing import Timing, timings
from cudabloat.table.metrics import METRICS
from cudabloat.table.query import query
from cudabloat.table.rows import Mask

TRAFFIC = ("dram__bytes_read.sum", "dram__bytes_write.sum")
"""The counters that tell the bytes of a launch."""

_COMPILED = [METRICS["code_size"], METRICS["spills"]]


class Row(NamedTuple):
    """None is unknown."""

    kernel: str
    grid: str
    block: str
    launches: int
    median_ns: float | None
    minimum_ns: int | None
    spread_percent: float | None
    code_size: int | None
    registers: int
    spills: int | None
    bytes: int | None
    gb_per_s: float | None
    percent_of_peak: float | None


class Bench(NamedTuple):
    rows: list[Row]
    """In the order of their first launches."""
    total_times: list[int]
    """For each row."""
    gpus: list[Gpu]


def timed_kernels(trace: Trace, warmup: int, kernel: Pattern) -> list[Timing]:
    found = [one for one in timings(trace, warmup) if kernel.matches(one.example.kernel)]
    if not any(timing.durations for timing in found):
        cause = "none ran after its warm-up; --warmup 0 counts all" if found else "it launched none"
        raise NotMeasured(f"{trace.origin}: no kernel has a time: {cause}")
    return found


def declared_bytes(
    found: Sequence[Timing], declared: Sequence[tuple[Pattern, int]]
) -> list[int | None]:
    """Return, for each timing, the size of the first pattern that matches its kernel."""
    names = [timing.example.names for timing in found]
    for pattern, _ in declared:
        if not any(map(pattern.matches_any, names)):
            raise QueryError(f"--bytes: no kernel that ran matches '{pattern.text}'")
    return [
        next((size for pattern, size in declared if pattern.matches_any(one)), None)
        for one in names
    ]


def measured_bytes(found: Sequence[Timing], profile: Profile) -> list[int | None]:
    """Return, for each timing, the mean over the profiled launches of the same shape."""
    traffic: dict[object, list[int]] = defaultdict(list)
    for launch in profile.launches:
        grid, block = (
            tuple(launch[f"launch__{name}_dim_{axis}"] for axis in "xyz")
            for name in ("grid", "block")
        )
        traffic[launch.symbol, grid, block].append(sum(int(launch[name]) for name in TRAFFIC))
    sizes = (traffic[one.example.symbol, one.example.grid, one.example.block] for one in found)
    return [sum(some) // len(some) if some else None for some in sizes]


def bench(found: Sequence[Timing], library: Library, moved: Sequence[int | None]) -> Bench:
    """Join the timings with the library's code. `moved` has the bytes of one launch of each."""
    table = library.table

    @cache
    def loaded(gpu: int) -> Mask:
        return taken_places(table, [gpu])[table.place_of_body]

    def compiled(launch: Launch) -> tuple[int | None, int | None]:
        bodies = bodies_of(table, [launch]) & loaded(launch.gpu.arch.number if launch.gpu else 0)
        if not bodies.any():
            return None, None
        node = query(table, table.body == bodies.argmax(), [], _COMPILED)
        # PTX has no SASS until the driver has compiled it.
        return node["code_size"] or None, node["spills"]

    rows = [_row(timing, *compiled(timing.example), size) for timing, size in zip(found, moved)]
    gpus = dict.fromkeys(filter(None, (timing.example.gpu for timing in found)))
    return Bench(rows, [sum(timing.durations) for timing in found], list(gpus))


def _shape(sizes: tuple[int, int, int]) -> str:
    return "x".join(map(str, sizes)).removesuffix("x1").removesuffix("x1")


def _row(timing: Timing, code_size: int | None, spills: int | None, moved: int | None) -> Row:
    launch, gpu = timing.example, timing.example.gpu
    speed = moved / timing.median if moved is not None and timing.median else None
    peak = gpu.memory_bandwidth if gpu else None
    return Row(
        launch.kernel,
        grid=_shape(launch.grid),
        block=_shape(launch.block),
        launches=len(timing.durations),
        median_ns=timing.median,
        minimum_ns=timing.minimum,
        spread_percent=None if timing.spread is None else round(100 * timing.spread, 2),
        code_size=code_size,
        registers=launch.registers,
        spills=spills,
        bytes=moved,
        gb_per_s=None if speed is None else round(speed, 1),
        percent_of_peak=round(100e9 * speed / peak, 1) if speed is not None and peak else None,
    )
