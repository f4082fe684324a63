"""A diff of two builds is shown as an overview, or as one list of groups."""

from dataclasses import dataclass
from itertools import chain

from cudabloat.output.printout import Printout
from cudabloat.output.view import LONGEST_COMMENT, Rows, Style, View
from cudabloat.verbs.diff.result import (
    DiffOverview,
    DiffRow,
    DiffSection,
    DiffSummary,
    GroupedDiff,
)
from cudabloat.verbs.diff.view.lists import OverviewLists
from cudabloat.verbs.diff.view.overview import ShortOverview
from cudabloat.verbs.diff.view.wording import causes, heading, section_sheet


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
        sheet = section_sheet(summary, self.diff.section, style.top_for_people, style.full_names)
        return Printout(heading(summary), [sheet], [*causes([sheet]), *self._note_on_archs()])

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
    """A diff without `--by`."""

    diff: DiffOverview
    shows_all: bool = False
    """Whether people too get each list as a table of its own."""

    longest_markdown = LONGEST_COMMENT

    def printout(self, style: Style) -> Printout:
        lists = OverviewLists.in_style(self.diff, style)
        if self.shows_all:
            printout = lists.printout(has_whole_old_names=style.full_names)
            printout.notes[:0] = causes(printout.sheets)
        else:
            printout = ShortOverview(lists).printout()
        if self.diff.summary.pair:
            # The heading names both kernels.
            for section in printout.with_sections():
                for sheet in section.sheets:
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
