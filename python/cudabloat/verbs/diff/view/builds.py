"""A diff of two builds is shown with its total first, and then with the lists that explain it."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from cudabloat.base.units import format_change, format_pair, join_first
from cudabloat.binary.model import UNKNOWN_OPCODE
from cudabloat.library.table.dimensions import KERNEL
from cudabloat.library.table.metrics import METRICS, Metric
from cudabloat.output.printout import NO_SOURCE, Printout, Sheet, display_labels, figure
from cudabloat.output.truncation import differences
from cudabloat.output.view import LONGEST_COMMENT, Rows, Style, View
from cudabloat.verbs.diff.result import (
    TOTALS,
    DiffOverview,
    DiffRow,
    DiffSection,
    DiffSummary,
    GroupedDiff,
)

_USUAL_TOP = 8
_MOST_LINES, _MOST_MNEMONICS = 2, 6


@dataclass
class GroupedDiffView(View):
    """The one list of `--by`, and of CSV."""

    diff: GroupedDiff

    longest_markdown = LONGEST_COMMENT

    @property
    def caveats(self) -> list[str]:
        return [*self.diff.summary.notes, *self._note_on_archs()]

    def printout(self, style: Style) -> Printout:
        summary = self.diff.summary
        sheet = _sheet(summary, self.diff.section, style.top_for_people, style.full_names)
        return Printout(heading(summary), [sheet], [*_causes([sheet]), *self._note_on_archs()])

    def rows(self, style: Style) -> Rows:
        return _rows(self.diff.section, style.top)

    def document(self, style: Style) -> dict[str, object]:
        section = self.diff.section
        rows = {"rows": _records(section, style.top), "unlisted_change": section.unlisted_change}
        return _document(self.diff.summary) | rows

    def _note_on_archs(self) -> list[str]:
        """Warn where the rows add up architectures that the overview leaves out."""
        if not self.diff.counts_one_sided_archs:
            return []
        options = " ".join(f"--where arch={arch}" for arch in self.diff.summary.common_archs or ())
        return [
            "These rows count all architectures, also those that only one side has. "
            f"To compare only those of both sides, add {options}"
        ]


@dataclass
class DiffOverviewView(View):
    """All the lists, as a diff without `--by` shows them."""

    diff: DiffOverview

    longest_markdown = LONGEST_COMMENT

    def printout(self, style: Style) -> Printout:
        top = _USUAL_TOP if style.top is None else style.top
        sheets = _OverviewSheets(self.diff, top, style.full_names)
        printout = sheets.printout(has_whole_old_names=style.full_names)
        printout.notes[:0] = _causes(printout.sheets)
        if self.diff.summary.pair:
            # The heading names both kernels.
            for sheet in printout.sheets:
                sheet.drop("kernel")
        return printout

    def document(self, style: Style) -> dict[str, object]:
        diff, top = self.diff, style.top
        return {
            **_document(diff.summary),
            "new_findings": diff.new_findings[:top],
            "unlinted": diff.unlinted,
            "new_opcodes": diff.new_opcodes[:top],
            "modifiers": diff.modifiers[:top],
            "unread_modifiers": diff.unread_modifiers,
            "launch_attributes": diff.launch_attributes[:top],
            **{key: _records(section, top) for key, section in diff.sections.items()},
            "opcodes": [change._asdict() for change in diff.opcodes[:top]],
        }


def title(summary: DiffSummary) -> str:
    if not summary.pair:
        return arrow(*summary.names)
    old, new = (summary.short_labels[kernel] for kernel in summary.pair)
    if summary.names[0] == summary.names[1]:
        return f"{arrow(old, new)} in {summary.names[0]}"
    return f"{old} in {summary.names[0]} -> {new} in {summary.names[1]}"


def attribute_text(numbers: list[int] | None) -> str:
    """Spell the value of a launch attribute, with three numbers as the shape of a block."""
    if numbers is None:
        return "not set"
    return "x".join(map(str, numbers)) or "set"


def counts_text(counts: dict[str, int]) -> str:
    """Spell how many instructions there are of each kind."""
    return join_first([f"{count:,} {kind}" for kind, count in counts.items()], _MOST_MNEMONICS)


def heading(summary: DiffSummary) -> list[str]:
    """Return the lines that open a diff: the totals, and then the notes."""
    total = summary.total

    def describe(metric: Metric) -> str:
        old, growth = total.old[metric.name], total.change.growth(metric)
        percent = f", {growth / old:+.1%}" if old and metric.unit == "bytes" else ""
        change = f" ({format_change(growth, metric.unit)}{percent})" if growth else ""
        return _old_and_new(total, metric) + change

    if summary.pair:
        # PTX has no code size.
        size = METRICS["code_size" if total.new["code_size"] else "file_size"]
        return [f"{title(summary)}: {size.name} {describe(size)}", *summary.notes]
    file_size, *others = TOTALS
    return [
        f"{title(summary)}: {describe(file_size)}",
        ", ".join(f"{metric.name} {describe(metric)}" for metric in others),
        *summary.notes,
    ]


def whole_printout(diff: DiffOverview) -> Printout:
    """Return all rows with their full names, for the page, which cuts and shortens them itself."""
    return _OverviewSheets(diff, sys.maxsize, full_names=True).printout(has_whole_old_names=False)


@dataclass
class _OverviewSheets:
    """The tables of an overview, each with its first `top` rows."""

    diff: DiffOverview
    top: int
    full_names: bool

    def printout(self, has_whole_old_names: bool) -> Printout:
        diff = self.diff
        sheets = [
            *map(self._section, ("target", "member", "arch", "part")),
            self._new_findings(),
            self._section("occupancy", "Occupancy steps"),
            self._launch_attributes(),
            self._modifiers(),
            self._new_opcodes(),
            self._sources(),
            self._section("template"),
            self._section("kernel"),
            self._section("variable"),
            self._section("constant_bank", "Constant bank, of 64 KiB"),
            self._section("host_template"),
            self._section("resources", "Resources"),
            self._opcode_mix(),
            self._section("same_size", "Other code at the same size"),
            self._old_names() if has_whole_old_names else self._changed_parts_of_names(),
        ]
        notes = [*diff.unlinted, *filter(None, [diff.unread_modifiers])]
        if diff.summary.common_archs:
            notes.append("From the sources on, only the architectures of both sides are compared.")
        if diff.has_functions and not diff.sections["kernel"].rows:
            notes.append("The two are the same." if diff.summary.pair else "No kernel has changed.")
        return Printout(heading(diff.summary), [sheet for sheet in sheets if sheet.rows], notes)

    def _section(self, key: str, title: str = "") -> Sheet:
        if key not in self.diff.sections:
            return Sheet([], [])
        sheet = _sheet(self.diff.summary, self.diff.sections[key], self.top, self.full_names)
        sheet.title = title
        return sheet

    def _sources(self) -> Sheet:
        sheet = self._section("source")
        for index, cells in enumerate(sheet.rows):
            if not self.diff.sections["source"].rows[index].labels["source"]:
                cells[0] = NO_SOURCE
        return sheet

    def _new_findings(self) -> Sheet:
        shown = self.diff.new_findings[: self.top]
        sheet = Sheet(["kernel", "arch", "rule", "line"], ["found"], title="New lint findings")
        for finding, name in zip(shown, self._names([finding.kernel for finding in shown])):
            lines = join_first(list(finding.lines), _MOST_LINES)
            counts = f"{finding.old:,} -> {finding.new:,}"
            sheet.rows.append([name, finding.arch, finding.rule, lines, counts])
        if not any(finding.lines for finding in shown):
            sheet.drop("line")
        sheet.footer = "cudabloat lint says why each costs, and what usually ends it."
        return sheet.cut_from(len(self.diff.new_findings))

    def _new_opcodes(self) -> Sheet:
        shown = self.diff.new_opcodes[: self.top]
        sheet = Sheet(["kernel", "arch", "now has"], [], title="New kinds of instruction")
        for gain, name in zip(shown, self._names([gain.kernel for gain in shown])):
            sheet.rows.append([name, gain.arch, counts_text(gain.counts)])
        return sheet.cut_from(len(self.diff.new_opcodes))

    def _launch_attributes(self) -> Sheet:
        shown = self.diff.launch_attributes[: self.top]
        sheet = Sheet(
            ["kernel", "arch", "attribute", "before", "now"], [], title="Launch attributes"
        )
        for change, name in zip(shown, self._names([change.kernel for change in shown])):
            values = map(attribute_text, (change.old, change.new))
            sheet.rows.append([name, change.arch, change.attribute, *values])
        return sheet.cut_from(len(self.diff.launch_attributes))

    def _modifiers(self) -> Sheet:
        shown = self.diff.modifiers[: self.top]
        sheet = Sheet(["kernel", "arch", "what", "before", "now"], [], title="Modifiers")
        for change, name in zip(shown, self._names([change.kernel for change in shown])):
            counts = map(counts_text, (change.old, change.new))
            sheet.rows.append([name, change.arch, change.aspect, *counts])
        return sheet.cut_from(len(self.diff.modifiers))

    def _opcode_mix(self) -> Sheet:
        sheet = Sheet(["mnemonic"], ["instructions", "change"], title="Opcode mix")
        for mnemonic, old, new in self.diff.opcodes[: self.top]:
            label = "(unknown)" if mnemonic == UNKNOWN_OPCODE else mnemonic
            sheet.rows.append([label, f"{old:,} -> {new:,}", format_change(new - old, "count")])
        return sheet.cut_from(len(self.diff.opcodes))

    def _changed_parts_of_names(self) -> Sheet:
        renamed = self.diff.summary.renamed
        shown = renamed[: self.top]
        sheet = Sheet(["kernel", "formerly", "now"], [], title="Renamed")
        for (old, new), name in zip(shown, self._names([new for _, new in shown])):
            sheet.rows.append([name, *differences(old, new)])
        return sheet.cut_from(len(renamed))

    def _old_names(self) -> Sheet:
        renamed = self.diff.summary.renamed
        sheet = Sheet(["kernel", "formerly"], [], title="Renamed")
        sheet.rows += ([new, old] for old, new in renamed[: self.top])
        return sheet.cut_from(len(renamed))

    def _names(self, kernels: Sequence[str]) -> list[str]:
        return display_labels(KERNEL, kernels, self.full_names, self.diff.summary.short_labels)


def _document(summary: DiffSummary) -> dict[str, object]:
    """Return the keys with which the JSON of every list begins."""
    renamed = [names._asdict() for names in summary.renamed]
    document = {"total": _values(summary.total), "notes": summary.notes, "renamed": renamed}
    return document | pair_keys(summary)


def pair_keys(summary: DiffSummary) -> dict[str, object]:
    """Return the key of JSON that names the two kernels of `--pair`."""
    return {"pair": dict(zip(("old", "new"), summary.pair))} if summary.pair else {}


def _values(row: DiffRow) -> dict[str, int | None]:
    sides = {"old": row.old, "new": row.new}
    return {f"{name}_{side}": sides[side][name] for name in row.old for side in sides}


def _rows(section: DiffSection, top: int | None) -> Rows:
    names = [metric.name for metric in section.metrics]
    pairs = (f"{name}_{side}" for name in names for side in ("old", "new"))
    cells = (
        [*row.labels.values(), row.status, *chain(*zip(row.old.values(), row.new.values()))]
        for row in section.rows[:top]
    )
    return Rows([*(by.name for by in section.by), "status", *pairs], cells)


def _records(section: DiffSection, top: int | None) -> list[dict[str, object]]:
    header, cells = _rows(section, top)
    return [dict(zip(header, row)) for row in cells]


def _sheet(summary: DiffSummary, section: DiffSection, top: int, full_names: bool) -> Sheet:
    shown, (first, *others) = section.rows[:top], section.metrics
    columns = [
        display_labels(by, [row.labels[by.name] for row in shown], full_names, summary.short_labels)
        for by in section.by
    ]
    sheet = Sheet(
        [*(by.name for by in section.by), "status"],
        [first.name, "change", *(metric.name for metric in others)],
    )
    for row, *labels in zip(shown, *columns):
        figures = [_old_and_new(row, first), _growth(row, first)]
        figures += (_old_and_new(row, metric) for metric in others)
        sheet.rows.append([*labels, row.status or "", *figures])
        sheet.causes.append(_unknown_figures(row, section.metrics))
    if section.unlisted_change:
        change = format_change(section.unlisted_change, first.unit)
        sheet.footer = f"{change} in the names, paths and compression of code that is the same"
    return sheet.cut_from(len(section.rows))


def _unknown_figures(row: DiffRow, metrics: Sequence[Metric]) -> list[str]:
    return [
        f"unknown {side} {metric.name}: {node.unknown[metric.name].cause}"
        for side, node in (("old", row.change.old), ("new", row.change.new))
        for metric in metrics
        if node and metric.name in node.unknown
    ]


def _causes(sheets: Sequence[Sheet]) -> list[str]:
    """Return each distinct sentence on why a figure in these sheets is unknown."""
    return list(dict.fromkeys(cause for sheet in sheets for cause in chain(*sheet.causes)))


def _old_and_new(row: DiffRow, metric: Metric) -> str:
    change, old, new = row.change, row.old[metric.name], row.new[metric.name]
    if change.old and change.new and old is not None and new is not None:
        return arrow(*format_pair(old, new, metric.unit))
    return arrow(*(figure(node, metric) for node in (change.old, change.new) if node))


def _growth(row: DiffRow, metric: Metric) -> str:
    change = row.change
    is_unknown = any(metric.name in node.unknown for node in (change.old, change.new) if node)
    if is_unknown or not change.growth(metric):
        return ""
    return format_change(change.growth(metric), metric.unit)


def arrow(*texts: str) -> str:
    """Join the old and the new text with an arrow, or give only one if they are equal."""
    return " -> ".join(dict.fromkeys(texts))
