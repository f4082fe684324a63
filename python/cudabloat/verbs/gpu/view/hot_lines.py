"""Shows the result of `cudabloat profile --by line` and `--by inlined`: a table for each kernel."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass

from cudabloat.base.units import plural
from cudabloat.library.table.dimensions import KERNEL
from cudabloat.output.launches import notes_by_kernel
from cudabloat.output.printout import NO_LABEL, Printout, Sheet, display_labels
from cudabloat.output.view import Rows, Style, View
from cudabloat.verbs.explain.result import Activity
from cudabloat.verbs.explain.view.activity import (
    ACTIVITY_COLUMNS,
    activity_sheet,
    collapse_spaces,
    count_cell,
    launches_and_time,
    lines_to_show,
)
from cudabloat.verbs.gpu.result import HotKernel, HotLine

# By call site, people are shown only the lines with this share of a kernel's samples.
_LEAST_SHARE = 0.01

_PlacedLine = tuple[tuple[HotLine, ...], HotLine]
"""A line, after the lines at which it is inlined."""


@dataclass
class HotLinesView(View):
    """The kernels of each group of launches, whose labels are those of the groupings `by`."""

    groups: Mapping[tuple[str, ...], Sequence[HotKernel]]
    by: Sequence[str]
    metrics: Sequence[str]
    most_lines: int | None
    is_inlined: bool

    @property
    def caveats(self) -> list[str]:
        kernels = [kernel for _, kernel in self._kernels()]
        names = display_labels(KERNEL, [kernel.name for kernel in kernels], full_names=False)
        return notes_by_kernel(
            (name, note) for name, kernel in zip(names, kernels) for note in kernel.notes
        )

    def printout(self, style: Style) -> Printout:
        kernels, top = self._kernels(), style.top_for_people
        names = display_labels(KERNEL, [kernel.name for _, kernel in kernels], style.full_names)[
            :top
        ]
        sheets = []
        for name, (labels, kernel) in zip(names, kernels):
            group = [f"{by} {label or NO_LABEL}" for by, label in zip(self.by, labels)]
            launches = launches_and_time(kernel.launches, kernel.duration_ns)
            title = f"{', '.join([*group, name])}: {launches}, {kernel.registers} registers"
            sheets.append(self._sheet(kernel, top if self.most_lines is None else self.most_lines))
            sheets[-1].title = title
        notes = self.caveats
        if len(kernels) > top:
            notes.append(f"and {plural(len(kernels) - top, 'more kernel')}; --top shows them")
        return Printout([], sheets, notes)

    def rows(self, style: Style) -> Rows:
        header = [*self.by, "kernel", "registers", "launches", "line", "function"]
        header += [*ACTIVITY_COLUMNS, *self.metrics, "file", "text"]
        header += ["depth", "inlined_at"] if self.is_inlined else []
        return Rows(header, self._cells(style.top if self.most_lines is None else self.most_lines))

    def _cells(self, top: int | None) -> Iterator[list[str | float | None]]:
        for labels, kernel in self._kernels():
            for callers, line in _walk(kernel.lines, lambda lines: lines[:top]):
                cells: list[str | float | None] = [*labels, kernel.name, kernel.registers]
                cells += kernel.launches, line.label, line.function, *astuple(line.activity)
                cells += map(line.counters.__getitem__, self.metrics)
                cells += line.file, collapse_spaces(line.text)
                if self.is_inlined:
                    cells += len(callers), callers[-1].label if callers else None
                yield cells

    def _kernels(self) -> list[tuple[tuple[str, ...], HotKernel]]:
        return [(labels, kernel) for labels, kernels in self.groups.items() for kernel in kernels]

    def _sheet(self, kernel: HotKernel, top: int) -> Sheet:
        if self.is_inlined:
            placed, count = _call_sites(kernel, top)
        else:
            placed, count = (
                [((), line) for line in lines_to_show(kernel.lines, top)],
                len(kernel.lines),
            )
        rows = [
            ("  " * len(callers) + _label(line), _text(line), line.activity)
            for callers, line in placed
        ]
        sheet = activity_sheet(rows, kernel.activity)
        sheet.figures += self.metrics
        for row, (_, line) in zip(sheet.rows, placed):
            row += (count_cell(line.counters[name]) for name in self.metrics)
        return sheet.cut_from(count)


def _walk(
    lines: list[HotLine],
    chosen: Callable[[list[HotLine]], list[HotLine]],
    opens: Callable[[HotLine], bool] = lambda line: True,
    callers: tuple[HotLine, ...] = (),
) -> Iterator[_PlacedLine]:
    """Yield the `chosen` lines, each before those that are inlined at it, if it `opens`."""
    for line in chosen(lines):
        yield callers, line
        if opens(line):
            yield from _walk(line.inlined, chosen, opens, (*callers, line))


def _call_sites(kernel: HotKernel, most: int) -> tuple[list[_PlacedLine], int]:
    """Return the `most` outermost lines that are worth showing, and how many are worth it.

    A call is opened only where its time divides. So a chain of helpers that ends in one
    instruction stays one row, at the line that calls the first of them.
    """

    def weight(activity: Activity) -> int:
        return (activity.samples if kernel.activity.samples else activity.executed) or 0

    least = _LEAST_SHARE * weight(kernel.activity)

    def notable(lines: list[HotLine]) -> list[HotLine]:
        return [line for line in lines if weight(line.activity) >= least]

    def divides(line: HotLine) -> bool:
        return any(
            weight(line.activity) - weight(inner.activity) >= least or divides(inner)
            for inner in notable(line.inlined)
        )

    placed = list(_walk(kernel.lines, notable, divides))
    ranked = sorted(placed, key=lambda row: (len(row[0]), -weight(row[1].activity)))
    kept = {id(line) for _, line in ranked[:most]}
    return [row for row in placed if id(row[1]) in kept], len(placed)


def _text(line: HotLine) -> str | None:
    """Return a line's text, or else the function that most of its time goes to."""
    return line.text or (f"({line.inlined[0].function})" if line.inlined else None)


def _label(line: HotLine) -> str:
    """Label a line, or code without one by its function."""
    return line.label or (f"({line.function})" if line.function else NO_LABEL)
