"""Each kernel's time beside what the compiler made of it."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from cudabloat.analysis.launched import bodies_of, taken_places
from cudabloat.files import printable
from cudabloat.render.sheets import Page, Sheet, display_all
from cudabloat.runtime.events import Launch
from cudabloat.runtime.timing import Timing
from cudabloat.table.dimensions import KERNEL
from cudabloat.table.metrics import METRICS
from cudabloat.table.query import query
from cudabloat.table.rows import Mask, Table
from cudabloat.units import format_amount, format_duration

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


def bench_rows(timings: Sequence[Timing], table: Table, moved: Sequence[int | None]) -> list[Row]:
    """`moved` has the bytes of one launch, for each of `timings`."""

    @cache
    def loaded(gpu: int) -> Mask:
        return taken_places(table, [gpu])[table.place_of_body]

    def compiled(launch: Launch) -> tuple[int | None, int | None]:
        found = bodies_of(table, [launch]) & loaded(launch.gpu.arch.number if launch.gpu else 0)
        if not found.any():
            return None, None
        node = query(table, table.body == found.argmax(), [], _COMPILED)
        # PTX has no SASS until the driver has compiled it.
        return node["code_size"] or None, node["spills"]

    return [_row(timing, *compiled(timing.example), size) for timing, size in zip(timings, moved)]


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


def bench_page(rows: Sequence[Row], timings: Sequence[Timing], top: int, full_names: bool) -> Page:
    gpus = dict.fromkeys(timing.example.gpu for timing in timings)
    heading = [
        f"{gpu.name}, {gpu.arch}"
        + (f", peak {peak / 1e9:,.0f} GB/s" if (peak := gpu.memory_bandwidth) else "")
        for gpu in gpus
        if gpu
    ]
    shown, has_speeds = rows[:top], any(row.gb_per_s is not None for row in rows)
    figures = ["launches", "median", "minimum", "spread", "code_size", "registers", "spills"]
    sheet = Sheet(["kernel", "launch"], figures + ["GB/s", "of peak"] * has_speeds)
    for name, row in zip(display_all(KERNEL, [row.kernel for row in shown], full_names), shown):
        times = (
            format_duration(t) if t is not None else "unknown"
            for t in (row.median_ns, row.minimum_ns)
        )
        size, spills = (
            format_amount(n, "bytes") if n is not None else "unknown"
            for n in (row.code_size, row.spills)
        )
        speeds = [
            "" if row.gb_per_s is None else f"{row.gb_per_s:,.0f}",
            _percent(row.percent_of_peak),
        ]
        cells = [
            f"{row.launches:,}",
            *times,
            _percent(row.spread_percent),
            size,
            str(row.registers),
            spills,
        ]
        sheet.rows.append([name, f"{row.grid} of {row.block}", *cells, *speeds * has_speeds])
    notes = {
        "A kernel that ran only in its warm-up has no time.": any(
            not row.launches for row in shown
        ),
        "Sizes are unknown where no SASS of the kernel was found; --input names a binary.": any(
            row.code_size is None for row in shown
        ),
    }
    return Page(
        list(map(printable, heading)),
        [sheet.cut_from(len(rows))],
        [n for n, due in notes.items() if due],
    )


def _percent(value: float | None) -> str:
    return "" if value is None else f"{value:.1f}%"
