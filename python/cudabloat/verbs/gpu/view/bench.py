"""Shows the result of `cudabloat bench`: each kernel's time, beside its code and its bytes."""

from collections import Counter
from dataclasses import astuple, dataclass, fields

from cudabloat.base.short_names import ShortLabels
from cudabloat.base.units import format_amount, format_duration
from cudabloat.library.table.dimensions import KERNEL
from cudabloat.output.launches import launch_label, notes_by_kernel, varies_within_a_kernel
from cudabloat.output.printout import Printout, Sheet, display_labels
from cudabloat.output.view import Rows, Style, View
from cudabloat.profilers.events import Gpu, Setup
from cudabloat.verbs.gpu.result import Bench, BenchRow

_FIGURES = ["launches", "median", "minimum", "spread", "code_size", "registers", "shared", "spills"]
_SPEEDS = ["GB/s", "of peak"]
_SEE_NOTE = "see note"


@dataclass
class BenchView(View):
    """One table, in which a figure that is left out points to a note."""

    bench: Bench
    has_binaries: bool
    """Whether the user has named binaries. Each row then says why it has no code."""

    def printout(self, style: Style) -> Printout:
        rows = self._ranked(style)
        shown = rows[: style.top_for_people]
        sheet = Sheet(["kernel", "launch", "GPU"], _FIGURES + _SPEEDS)
        short = ShortLabels(row.kernel for row in rows)
        names = display_labels(KERNEL, [row.kernel for row in shown], style.full_names, short)
        launches = [
            launch_label(Setup(row.grid, row.block, row.registers, row.shared)) for row in shown
        ]
        for name, launch, row in zip(names, launches, shown):
            sheet.rows.append([name, launch, row.gpu or "", *_figures(row)])
        if all(row.bytes is None for row in rows):
            sheet.drop(*_SPEEDS)
        if not varies_within_a_kernel((row.kernel, row.shared) for row in shown):
            sheet.drop("shared")
        if len(self.bench.gpus) < 2:
            sheet.drop("GPU")

        rows_per_name = Counter(names)
        notes = notes_by_kernel(
            (name if rows_per_name[name] == 1 else f"{name} ({launch})", note)
            for name, launch, row in zip(names, launches, shown)
            for note in row.notes
        )
        if any(row.total_ns and row.median_ns is None for row in shown):
            notes.append("Where a kernel has several sizes, --range takes one NVTX range of them.")
        if not self.has_binaries and all(row.code_size is None for row in rows):
            notes.append("Sizes are unknown; --input names the binary or the JIT cache that ran.")
        return Printout(list(map(_gpu_line, self.bench.gpus)), [sheet.cut_from(len(rows))], notes)

    def rows(self, style: Style) -> Rows:
        rows = self._ranked(style)[: style.top]
        cells = ([*astuple(row)[:-1], "; ".join(row.notes) or None] for row in rows)
        return Rows([field.name for field in fields(BenchRow)], cells)

    def _ranked(self, style: Style) -> list[BenchRow]:
        """Return the rows in the order of their launches, or the longest first if some are cut."""
        rows = self.bench.rows
        if len(rows) <= style.top_for_people:
            return rows
        return sorted(rows, key=lambda row: -row.total_ns)


def _gpu_line(gpu: Gpu) -> str:
    peak = f", peak {gpu.memory_bandwidth / 1e9:,.0f} GB/s" if gpu.memory_bandwidth else ""
    return f"{gpu.name}, {gpu.arch}{peak}"


def _figures(row: BenchRow) -> list[str]:
    no_rate = "" if row.bytes is None else _SEE_NOTE
    return [
        f"{row.launches:,}",
        _SEE_NOTE if row.median_ns is None else format_duration(row.median_ns),
        "" if row.minimum_ns is None else format_duration(row.minimum_ns),
        _percent(row.spread_percent),
        _size(row.code_size),
        str(row.registers),
        _size(row.shared),
        _size(row.spills),
        no_rate if row.gb_per_s is None else f"{row.gb_per_s:,.0f}",
        _percent(row.percent_of_peak) or no_rate,
    ]


def _size(size: int | None) -> str:
    return "unknown" if size is None else format_amount(size, "bytes")


def _percent(value: float | None) -> str:
    return "" if value is None else f"{value:.1f}%"
