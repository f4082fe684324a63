"""A diff for people and for programs: the total first, and then what explains it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from cudabloat.analysis.diff import Change, Side, compare, opcode_totals
from cudabloat.files import printable
from cudabloat.model import UNKNOWN_OPCODE
from cudabloat.render.sheets import Page, Sheet, display_all, figure, unknown_notes
from cudabloat.table.dimensions import (
    ARCH,
    KERNEL,
    KIND,
    MEMBER,
    PART,
    SOURCE,
    TARGET,
    TEMPLATE,
    Dimension,
)
from cudabloat.table.metrics import METRICS, Metric
from cudabloat.table.query import leaves_of
from cudabloat.units import format_change, format_pair

Row = tuple[tuple[str | None, ...], Change]

_FILE_SIZE, _CODE_SIZE = METRICS["file_size"], METRICS["code_size"]
_TOTALS = [METRICS[name] for name in ("file_size", "device_size", "code_size", "kernels")]
_RESOURCES = [METRICS[name] for name in ("spills", "registers", "stack", "shared")]
_TOP = 8


@dataclass(frozen=True)
class Section:
    title: str
    by: Sequence[Dimension]
    metrics: Sequence[Metric]
    rows: list[Row]

    def header(self) -> list[str]:
        pairs = (f"{metric.name}_{side}" for metric in self.metrics for side in ("old", "new"))
        return [*(by.name for by in self.by), "status", *pairs]

    def cells(self, top: int | None) -> Iterator[list[str | int | None]]:
        for labels, change in self.rows[:top]:
            yield [*labels, change.status, *(n for m in self.metrics for n in change.values(m))]

    def document(self, top: int | None) -> list[dict[str, str | int | None]]:
        return [dict(zip(self.header(), cells)) for cells in self.cells(top)]

    def sheet(self, top: int | None, full_names: bool) -> Sheet:
        shown = self.rows[: _TOP if top is None else top]
        columns = [
            display_all(by, [labels[index] for labels, _ in shown], full_names)
            for index, by in enumerate(self.by)
        ]
        first = self.metrics[0]
        sheet = Sheet([*(by.name for by in self.by), "status"], [m.name for m in self.metrics])
        sheet.figures.insert(1, "change")
        for *labels, (_, change) in zip(*columns, shown):
            figures = [_arrow(change, metric) for metric in self.metrics]
            figures.insert(1, _growth(change, first))
            sheet.rows.append([*labels, change.status or "", *figures])
        sheet.title = self.title
        return sheet.cut_from(len(self.rows))


class Comparison:
    """With `settings` that differ, every change of size counts; see `compare`."""

    def __init__(self, old: Side, new: Side, settings: list[str], show: Sequence[Metric]) -> None:
        self.sides, self.settings = (old, new), settings
        self.metrics, self.exact = show or [_FILE_SIZE], bool(settings or show)
        self.total = compare(old, new, [], _TOTALS, exact=True)

    def section(
        self, by: Sequence[Dimension], sides: Sequence[Side] = (), title: str = ""
    ) -> Section:
        old, new = sides or self.sides
        rows = list(leaves_of(compare(old, new, by, self.metrics, self.exact)))
        rows.sort(key=lambda row: -abs(row[1].growth(self.metrics[0])))
        return Section(title, by, self.metrics, rows)

    @cached_property
    def _archs(self) -> tuple[set[str], set[str]]:
        old, new = (set(ARCH.labels(side.table).present(side.rows)) for side in self.sides)
        return old, new

    @cached_property
    def _common(self) -> list[Side]:
        """Without an architecture that one side lacks, which would show as a change everywhere."""
        common = set.intersection(*self._archs) or set.union(*self._archs)
        return [side.where(ARCH.labels(side.table).equal(*common)) for side in self.sides]

    @cached_property
    def sections(self) -> dict[str, Section]:
        def labelled(by: Dimension, sides: Sequence[Side]) -> Section:
            return self.section([by], [side.where(by.applies(side.table)) for side in sides])

        artifacts = [artifact for side in self.sides for artifact in side.table.artifacts]
        holders = [TARGET] * (len(artifacts) > len(self.sides))
        holders += [MEMBER] * any(artifact.format == "wheel" for artifact in artifacts)
        sections = {by.name: labelled(by, self.sides) for by in (*holders, ARCH)}
        sections["part"] = self.section([KIND, PART])
        sections |= {by.name: labelled(by, self._common) for by in (SOURCE, TEMPLATE, KERNEL)}
        return sections | self._kernel_details()

    def _kernel_details(self) -> dict[str, Section]:
        old, new = (
            side.where(KIND.labels(side.table).equal("sass") & KERNEL.applies(side.table))
            for side in self._common
        )
        rows = list(leaves_of(compare(old, new, [KERNEL, ARCH], [*_RESOURCES, _CODE_SIZE], True)))

        def moved(change: Change, metric: Metric) -> bool:
            before, after = change.values(metric)
            return before != after

        both = [(labels, change) for labels, change in rows if change.old and change.new]
        used = [row for row in both if any(moved(row[1], metric) for metric in _RESOURCES)]
        # A new kernel has nothing to be compared with, but its spills are news.
        used += [row for row in rows if not row[1].old and row[1].growth(_RESOURCES[0])]
        used.sort(key=lambda row: [-abs(row[1].growth(metric)) for metric in _RESOURCES])
        resources = [m for m in _RESOURCES if any(moved(row[1], m) for row in used)] or _RESOURCES
        same_size = [row for row in both if row[1].code_differs and not moved(row[1], _CODE_SIZE)]
        return {
            "resources": Section("Resources", [KERNEL, ARCH], resources, used),
            "same_size": Section(
                "Other code at the same size", [KERNEL, ARCH], [_CODE_SIZE], same_size
            ),
        }

    @cached_property
    def opcodes(self) -> list[tuple[str, int, int]]:
        old, new = map(opcode_totals, self._common)
        counts = [(name, old[name], new[name]) for name in old | new if old[name] != new[name]]
        return sorted(counts, key=lambda item: (-abs(item[2] - item[1]), item[0]))

    @property
    def notes(self) -> list[str]:
        notes = self.settings.copy()
        if any(KIND.labels(side.table).equal("lto")[side.rows].any() for side in self.sides):
            notes.append("LTO-IR is opaque, so only its size was compared")
        for node in (self.total.old, self.total.new):
            notes += unknown_notes(node) if node else []
        return list(dict.fromkeys(notes))

    def heading(self, title: str) -> list[str]:
        def fact(metric: Metric) -> str:
            old, growth = self.total.values(metric)[0], self.total.growth(metric)
            percent = f", {growth / old:+.1%}" if old and metric.unit == "bytes" else ""
            change = f" ({format_change(growth, metric.unit)}{percent})" if growth else ""
            return _arrow(self.total, metric) + change

        facts = ", ".join(f"{metric.name} {fact(metric)}" for metric in _TOTALS[1:])
        return [printable(f"{title}: {fact(_FILE_SIZE)}"), facts, *map(printable, self.notes)]

    def page(self, title: str, top: int | None, full_names: bool) -> Page:
        sheets = [section.sheet(top, full_names) for section in self.sections.values()]
        sheets.insert(-1, self._opcode_sheet(_TOP if top is None else top))
        notes = []
        if self._archs[0] != self._archs[1] and set.intersection(*self._archs):
            notes.append("From the sources on, only the architectures of both sides are compared.")
        if not self.sections["kernel"].rows and any(len(s.table.place_of_body) for s in self.sides):
            notes.append("No kernel has changed.")
        return Page(self.heading(title), [sheet for sheet in sheets if sheet.rows], notes)

    def _opcode_sheet(self, top: int) -> Sheet:
        sheet = Sheet(["mnemonic"], ["instructions", "change"], title="Opcode mix")
        for name, old, new in self.opcodes[:top]:
            label = "(unknown)" if name == UNKNOWN_OPCODE else printable(name)
            sheet.rows.append([label, f"{old:,} -> {new:,}", format_change(new - old, "count")])
        return sheet.cut_from(len(self.opcodes))

    def document(self, top: int | None, only: Section | None) -> dict[str, object]:
        total = {
            f"{metric.name}_{side}": value
            for metric in _TOTALS
            for side, value in zip(("old", "new"), self.total.values(metric))
        }
        document: dict[str, object] = {"total": total, "notes": self.notes}
        if only:
            return document | {"rows": only.document(top)}
        opcodes = [dict(zip(("mnemonic", "old", "new"), item)) for item in self.opcodes[:top]]
        lists = {name: section.document(top) for name, section in self.sections.items()}
        return {**document, **lists, "opcodes": opcodes}


def _arrow(change: Change, metric: Metric) -> str:
    old, new = change.values(metric)
    if change.old and change.new and old is not None and new is not None:
        return " -> ".join(dict.fromkeys(format_pair(old, new, metric.unit)))
    figures = (figure(node, metric) for node in (change.old, change.new) if node)
    return " -> ".join(dict.fromkeys(figures))


def _growth(change: Change, metric: Metric) -> str:
    unknown = any(metric.name in node.unknown for node in (change.old, change.new) if node)
    return (
        ""
        if unknown or not change.growth(metric)
        else format_change(change.growth(metric), metric.unit)
    )
