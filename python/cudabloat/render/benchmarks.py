"""Each kernel's time beside what the compiler made of it."""

from dataclasses import dataclass

from cudabloat.analysis.bench import Bench, Row
from cudabloat.files import printable
from cudabloat.labels import ShortLabels
from cudabloat.render.sheets import Printout, Sheet, display_all
from cudabloat.render.view import Rows, Style, View
from cudabloat.runtime.events import Gpu
from cudabloat.table.dimensions import KERNEL
from cudabloat.units import format_amount, format_duration

_FIGURES = ["launches", "median", "minimum", "spread", "code_size", "registers", "spills"]
_SPEEDS = ["GB/s", "of peak"]


@dataclass
class BenchView(View):
    bench: Bench

    def printout(self, style: Style) -> Printout:
        rows = self._ranked(style)
        shown = rows[: style.top_for_people]
        sheet = Sheet(["kernel", "launch"], _FIGURES + _SPEEDS)
        short = ShortLabels(row.kernel for row in rows)
        names = display_all(KERNEL, [row.kernel for row in shown], style.full_names, short)
        for name, row in zip(names, shown):
            sheet.rows.append([name, f"{row.grid} of {row.block}", *_figures(row)])
        if all(row.gb_per_s is None for row in rows):
            sheet.drop(*_SPEEDS)

        notes = []
        if any(not row.launches for row in shown):
            notes.append("A kernel that ran only in its warm-up has no time.")
        if any(row.code_size is None for row in shown):
            notes.append(
                "Sizes are unknown where no SASS of the kernel was found; --input names a binary."
            )
        return Printout(list(map(_gpu_line, self.bench.gpus)), [sheet.cut_from(len(rows))], notes)

    def rows(self, style: Style) -> Rows:
        return Rows(Row._fields, self._ranked(style)[: style.top])

    def _ranked(self, style: Style) -> list[Row]:
        """Where the list may be cut, those that took longest come first."""
        rows = self.bench.rows
        if len(rows) <= style.top_for_people:
            return rows
        return [row for row, _ in sorted(zip(rows, self.bench.total_times), key=lambda p: -p[1])]


def _gpu_line(gpu: Gpu) -> str:
    peak = f", peak {gpu.memory_bandwidth / 1e9:,.0f} GB/s" if gpu.memory_bandwidth else ""
    return printable(f"{gpu.name}, {gpu.arch}{peak}")


def _figures(row: Row) -> list[str]:
    return [
        f"{row.launches:,}",
        _time(row.median_ns),
        _time(row.minimum_ns),
        _percent(row.spread_percent),
        _size(row.code_size),
        str(row.registers),
        _size(row.spills),
        "" if row.gb_per_s is None else f"{row.gb_per_s:,.0f}",
        _percent(row.percent_of_peak),
    ]


def _time(nanoseconds: float | None) -> str:
    return "unknown" if nanoseconds is None else format_duration(nanoseconds)


def _size(size: int | None) -> str:
    return "unknown" if size is None else format_amount(size, "bytes")


def _percent(value: float | None) -> str:
    return "" if value is None else f"{value:.1f}%"
