"""Each list of an overview as a table of its own, for `--all` and for the page."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

from cudabloat.base.units import format_change, join_first
from cudabloat.binary.model import UNKNOWN_OPCODE
from cudabloat.library.table.dimensions import KERNEL
from cudabloat.output.printout import NO_SOURCE, Printout, Sheet, display_labels
from cudabloat.output.truncation import differences
from cudabloat.output.view import Style
from cudabloat.verbs.diff.result import (
    DiffOverview,
)
from cudabloat.verbs.diff.view.wording import (
    attribute_text,
    counts_text,
    heading,
    section_sheet,
)

MOST_LINES = 2
_USUAL_TOP = 8


def whole_printout(diff: DiffOverview) -> Printout:
    """Return all rows with their full names, for the page, which cuts and shortens them itself."""
    return OverviewLists(diff, sys.maxsize, full_names=True).printout(has_whole_old_names=False)


@dataclass
class OverviewLists:
    """The tables of an overview, each with its first `top` rows."""

    diff: DiffOverview
    top: int
    full_names: bool

    @classmethod
    def in_style(cls, diff: DiffOverview, style: Style) -> "OverviewLists":
        return cls(diff, _USUAL_TOP if style.top is None else style.top, style.full_names)

    def printout(self, has_whole_old_names: bool) -> Printout:
        sheets = [
            self.section("resources", "Resources"),
            self._new_findings(),
            self.section("occupancy", "Occupancy steps"),
            self._launch_attributes(),
            self._modifiers(),
            self._new_opcodes(),
            *map(self.section, ("target", "member", "arch", "part", "source")),
            *map(self.section, ("template", "kernel", "variable")),
            self.constant_banks(),
            self.section("host_template"),
            self.opcode_mix(),
            self.section("same_size", "Other code at the same size"),
            self._old_names() if has_whole_old_names else self._changed_parts_of_names(),
        ]
        sheets = [sheet for sheet in sheets if sheet.rows]
        return Printout(heading(self.diff.summary), sheets, [*self.caveats(), *self.if_same()])

    def caveats(self) -> list[str]:
        """Say what the lists may lack."""
        notes = [*self.diff.unlinted, *filter(None, [self.diff.unread_modifiers])]
        if self.diff.summary.common_archs:
            notes.append("Sources and kernels are compared on the architectures of both sides.")
        return notes

    def if_same(self) -> list[str]:
        """Say that no kernel has changed, if that is so."""
        if not self.diff.has_functions or self.diff.sections["kernel"].rows:
            return []
        return ["The two are the same." if self.diff.summary.pair else "No kernel has changed."]

    def section(self, key: str, title: str = "") -> Sheet:
        if key not in self.diff.sections:
            return Sheet([], [])
        sheet = section_sheet(self.diff.summary, self.diff.sections[key], self.top, self.full_names)
        sheet.title = title
        for cells, row in zip(sheet.rows, self.diff.sections[key].rows):
            if key == "source" and not row.labels["source"]:
                cells[0] = NO_SOURCE
        return sheet

    def constant_banks(self) -> Sheet:
        return self.section("constant_bank", "Constant bank, of 64 KiB")

    def _new_findings(self) -> Sheet:
        shown = self.diff.new_findings[: self.top]
        sheet = Sheet(["kernel", "arch", "rule", "line"], ["found"], title="New lint findings")
        for finding, name in zip(shown, self.names([finding.kernel for finding in shown])):
            lines = join_first(list(finding.lines), MOST_LINES)
            counts = f"{finding.old:,} -> {finding.new:,}"
            sheet.rows.append([name, finding.arch, finding.rule, lines, counts])
        if not any(finding.lines for finding in shown):
            sheet.drop("line")
        sheet.footer = "cudabloat lint says why each costs, and what usually ends it."
        return sheet.cut_from(len(self.diff.new_findings))

    def _new_opcodes(self) -> Sheet:
        shown = self.diff.new_opcodes[: self.top]
        sheet = Sheet(["kernel", "arch", "now has"], [], title="New kinds of instruction")
        for gain, name in zip(shown, self.names([gain.kernel for gain in shown])):
            sheet.rows.append([name, gain.arch, counts_text(gain.counts)])
        return sheet.cut_from(len(self.diff.new_opcodes))

    def _launch_attributes(self) -> Sheet:
        shown = self.diff.launch_attributes[: self.top]
        sheet = Sheet(
            ["kernel", "arch", "attribute", "before", "now"], [], title="Launch attributes"
        )
        for change, name in zip(shown, self.names([change.kernel for change in shown])):
            values = map(attribute_text, (change.old, change.new))
            sheet.rows.append([name, change.arch, change.attribute, *values])
        return sheet.cut_from(len(self.diff.launch_attributes))

    def _modifiers(self) -> Sheet:
        shown = self.diff.modifiers[: self.top]
        sheet = Sheet(["kernel", "arch", "what", "before", "now"], [], title="Modifiers")
        for change, name in zip(shown, self.names([change.kernel for change in shown])):
            counts = map(counts_text, (change.old, change.new))
            sheet.rows.append([name, change.arch, change.aspect, *counts])
        return sheet.cut_from(len(self.diff.modifiers))

    def opcode_mix(self) -> Sheet:
        sheet = Sheet(["mnemonic"], ["instructions", "change"], title="Opcode mix")
        for mnemonic, old, new in self.diff.opcodes[: self.top]:
            label = "(unknown)" if mnemonic == UNKNOWN_OPCODE else mnemonic
            sheet.rows.append([label, f"{old:,} -> {new:,}", format_change(new - old, "count")])
        return sheet.cut_from(len(self.diff.opcodes))

    def _changed_parts_of_names(self) -> Sheet:
        renamed = self.diff.summary.renamed
        shown = renamed[: self.top]
        sheet = Sheet(["kernel", "formerly", "now"], [], title="Renamed")
        for (old, new), name in zip(shown, self.names([new for _, new in shown])):
            sheet.rows.append([name, *differences(old, new)])
        return sheet.cut_from(len(renamed))

    def _old_names(self) -> Sheet:
        renamed = self.diff.summary.renamed
        sheet = Sheet(["kernel", "formerly"], [], title="Renamed")
        sheet.rows += ([new, old] for old, new in renamed[: self.top])
        return sheet.cut_from(len(renamed))

    def names(self, kernels: Sequence[str]) -> list[str]:
        return display_labels(KERNEL, kernels, self.full_names, self.diff.summary.short_labels)
