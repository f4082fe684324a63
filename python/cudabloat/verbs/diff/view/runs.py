"""A diff of two runs is shown with a row for each kernel, and then the counters that changed."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, fields

from cudabloat.base.short_names import ShortLabels
from cudabloat.base.units import format_amount, format_change, format_duration, plural
from cudabloat.library.table.dimensions import KERNEL
from cudabloat.output.launches import launch_label, notes_by_kernel, varies_within_a_kernel
from cudabloat.output.printout import Printout, Sheet, arrow, display_labels
from cudabloat.output.view import LONGEST_COMMENT, Rows, Style, View
from cudabloat.profilers.events import Setup
from cudabloat.verbs.diff.result_of_runs import FigureChange, KernelRun, RunChange, RunDiff

_FIGURE_COLUMNS = ["old", "new", "change"]
_CODE_COLUMNS = ["code", "code_size", "spills"]
_RUN_COLUMNS = ("kernel", "launches", *Setup._fields, "code_size", "spills")


@dataclass
class RunDiffView(View):
    """The changes of two traces or two profiles."""

    diff: RunDiff
    has_code: bool
    """Whether binaries were given, so that the table has columns for the code."""

    longest_markdown = LONGEST_COMMENT

    @property
    def caveats(self) -> list[str]:
        return list(self.diff.notes)

    def printout(self, style: Style) -> Printout:
        diff, top = self.diff, style.top_for_people
        shown = diff.kernels[:top]
        short = ShortLabels(
            run.kernel for change in diff.kernels for run in (change.old, change.new) if run
        )
        names = display_labels(KERNEL, [change.kernel for change in shown], style.full_names, short)
        sheets = [self._overview(names, shown).cut_from(len(diff.kernels))]
        sheets += filter(None, (_counters(name, change, top) for name, change in zip(names, shown)))
        notes = notes_by_kernel(
            (name, note)
            for name, change in zip(names, shown)
            for note in (change.figures[0].cause, *change.notes)
            if note
        )
        gpus = " and ".join(filter(None, dict.fromkeys(diff.gpus)))
        heading = [" -> ".join(diff.origins), ", on ".join(filter(None, (_summary(diff), gpus)))]
        return Printout(heading, sheets, [*notes, *self.caveats])

    def rows(self, style: Style) -> Rows:
        header = [
            "kernel",
            *(field.name for field in fields(FigureChange)),
            *(f"{side}_{name}" for name in _RUN_COLUMNS for side in ("old", "new")),
            "same_code",
        ]
        return Rows(
            header, (row for change in self.diff.kernels[: style.top] for row in _rows(change))
        )

    def document(self, style: Style) -> object:
        def side(run: KernelRun | None) -> dict[str, object] | None:
            return dict(zip(_RUN_COLUMNS, _run_cells(run))) if run else None

        kernels = [
            vars(change) | {"old": side(change.old), "new": side(change.new)}
            for change in self.diff.kernels[: style.top]
        ]
        return {"version": 1, **vars(self.diff), "kernels": kernels}

    def _overview(self, names: list[str], shown: list[RunChange]) -> Sheet:
        sheet = Sheet(
            ["kernel", "launch"], [*_FIGURE_COLUMNS, "registers", "shared", *_CODE_COLUMNS]
        )
        for name, change in zip(names, shown):
            sheet.rows.append(
                [
                    name,
                    _old_and_new(change, lambda run: launch_label(run.setup)),
                    *_figure_cells(change.figures[0]),
                    _old_and_new(change, lambda run: str(run.setup.registers)),
                    _old_and_new(change, lambda run: _size(run.setup.shared)),
                    *_code_cells(change),
                ]
            )
        if not self.has_code:
            sheet.drop(*_CODE_COLUMNS)
        runs = (run for change in shown for run in (change.old, change.new) if run)
        if not varies_within_a_kernel((run.kernel, run.setup.shared) for run in runs):
            sheet.drop("shared")
        sheet.drop_empty()
        sheet.title = f"{self.diff.kernels[0].figures[0].metric} of one launch"
        return sheet


def _summary(diff: RunDiff) -> str:
    """Count the kernels by what has happened to them."""
    changed = Counter(change.figures[0].status for change in diff.changed)
    rest = Counter(change.figures[0].status for change in diff.kernels if not change.has_changed)
    parts = {
        "changed": changed.total() - changed["added"] - changed["removed"],
        "added": changed["added"],
        "removed": changed["removed"],
        "with no change": rest["no change"],
        "unknown": rest["unknown"],
    }
    counts = ", ".join(f"{number:,} {what}" for what, number in parts.items() if number)
    return f"{plural(len(diff.kernels), 'kernel')}: {counts}"


def _counters(name: str, change: RunChange, top: int) -> Sheet | None:
    """Show a kernel's further metrics that grew or fell, the largest factor first."""

    def ratio(figure: FigureChange) -> float:
        low, high = sorted((abs(figure.old or 0), abs(figure.new or 0)))
        # Adding the spread keeps the growth of a tiny count from leading.
        return (low + (figure.spread or 0)) / (high + (figure.spread or 0))

    counters = change.figures[1:]
    moved = sorted((figure for figure in counters if figure.status in ("grew", "fell")), key=ratio)
    if not moved or not change.new:
        return None
    sheet = Sheet(
        ["metric"], list(_FIGURE_COLUMNS), title=f"{name}, {launch_label(change.new.setup)}"
    )
    sheet.rows += ([figure.metric, *_figure_cells(figure)] for figure in moved[:top])
    if unknown := sum(figure.status == "unknown" for figure in counters):
        sheet.footer = f"the change of {plural(unknown, 'metric')} is unknown"
    return sheet.cut_from(len(moved))


def _rows(change: RunChange) -> Iterator[list[str | float | None]]:
    sides = [cell for pair in zip(_run_cells(change.old), _run_cells(change.new)) for cell in pair]
    same_code = None if change.same_code is None else int(change.same_code)
    for figure in change.figures:
        yield [change.kernel, *astuple(figure), *sides, same_code]


def _run_cells(run: KernelRun | None) -> list[str | int | None]:
    if not run:
        return [None] * len(_RUN_COLUMNS)
    code = (run.code.code_size, run.code.spills) if run.code else (None, None)
    return [run.kernel, run.launches, *run.setup, *code]


def _old_and_new(change: RunChange, cell: Callable[[KernelRun], str]) -> str:
    return arrow(*(cell(run) for run in (change.old, change.new) if run))


def _code_cells(change: RunChange) -> tuple[str, str, str]:
    def growth(before: int | None, after: int | None) -> str:
        if before is None or after is None:
            return "unknown"
        return format_change(after - before, "bytes") if after != before else ""

    if not change.old or not change.new:
        return "", "", ""
    if not (old := change.old.code) or not (new := change.new.code):
        return "unknown", "", ""
    status = "same" if change.same_code else "changed"
    return status, growth(old.code_size, new.code_size), growth(old.spills, new.spills)


def _figure_cells(figure: FigureChange) -> tuple[str, str, str]:
    change = figure.status if figure.change_percent is None else f"{figure.change_percent:+,.1f}%"
    return _value(figure.old, figure.unit), _value(figure.new, figure.unit), change


def _value(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    if unit == "ns":
        return format_duration(value)
    if unit == "byte":
        return _size(round(value))
    return f"{value:,.0f}" if value == round(value) else f"{value:,.2f}"


def _size(size: int) -> str:
    return format_amount(size, "bytes")
