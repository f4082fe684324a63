"""The overview that people get: what got worse, the change of each artifact, and then the rest.

It says each thing once, so that a change to one kernel fits on a screen.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cudabloat.base.units import join_first
from cudabloat.output.printout import NO_LABEL, Printout, Sheet
from cudabloat.verbs.diff.result import (
    ChangedAttribute,
    ChangedMetric,
    ChangedModifiers,
    KernelChange,
    NewFinding,
    NewOpcodes,
)
from cudabloat.verbs.diff.view.lists import MOST_LINES, OverviewLists
from cudabloat.verbs.diff.view.wording import (
    attribute_text,
    causes,
    counts_text,
    heading,
    old_and_new,
    unknown_figures,
)

_FEW_KERNELS = 3
"""Up to this many changed kernels, each way to divide the change takes one line."""
_MOST_ARCHS, _MOST_IN_A_LINE = 3, 4


@dataclass
class ShortOverview:
    lists: OverviewLists

    def printout(self) -> Printout:
        diff = self.lists.diff
        lines = [*heading(diff.summary), *self.if_nothing_worse()]
        sheets = [*self.worse(), *self.artifacts()]
        return Printout(lines, sheets, causes(sheets), sections=[self.details()])

    def if_nothing_worse(self) -> list[str]:
        diff = self.lists.diff
        if diff.worse or not diff.has_functions:
            return []
        return self.lists.if_same() or ["Apart from sizes, nothing was found to be worse."]

    def worse(self) -> list[Sheet]:
        return _with_rows(self._changes("What got worse", self.lists.diff.worse))

    def artifacts(self) -> list[Sheet]:
        sheets = _with_rows(*map(self.lists.section, ("target", "member")))
        for sheet in sheets:
            column = len(sheet.labels) + sheet.figures.index("change")
            for row, unknown in zip(sheet.rows, sheet.causes):
                if not row[column] and not unknown:
                    row[column] = "same size"
        return sheets

    def details(self) -> Printout:
        """Return all that is neither `worse` nor among the `artifacts`, folded."""
        lists, diff = self.lists, self.lists.diff
        renamed = [] if diff.summary.pair else diff.summary.renamed
        sheets = _with_rows(
            self._changes("Other changes", diff.other_changes, renamed),
            *self._divisions(),
            lists.section("variable"),
            lists.constant_banks(),
        )
        said = causes(self.worse() + self.artifacts())
        notes = [*(cause for cause in causes(sheets) if cause not in said), *lists.caveats()]
        return Printout([], sheets, notes, folded_as="What else has changed")

    def _changes(
        self, title: str, changes: Sequence[KernelChange], renamed: Sequence[tuple[str, str]] = ()
    ) -> Sheet:
        """Make a row for each thing that differs in a kernel, with its worst architecture."""
        groups = defaultdict[tuple[str, str], list[KernelChange]](list)
        for change in changes:
            groups[change.kernel, _describe(change)[0]].append(change)
        rows = [
            [kernel, what, _describe(group[0])[1], _archs(group)]
            for (kernel, what), group in groups.items()
        ]
        old_names = self.lists.names([old for old, _ in renamed])
        rows += ([new, "formerly", old, ""] for old, (_, new) in zip(old_names, renamed))

        # The most serious rows are chosen first, and then those of one kernel are put together.
        shown = rows[: self.lists.top]
        kernels = list(dict.fromkeys(kernel for kernel, *_ in shown))
        sheet = Sheet(["kernel", "what", "change", "arch"], [], title=title)
        for kernel, name in zip(kernels, self.lists.names(kernels)):
            for index, row in enumerate(row for row in shown if row[0] == kernel):
                sheet.rows.append(["" if index else name, *row[1:]])
        sheet.causes = [
            unknown_figures(change.row, [change.metric])
            for change, *_ in list(groups.values())[: self.lists.top]
            if isinstance(change, ChangedMetric)
        ]
        sheet.drop_empty()
        return sheet.cut_from(len(rows))

    def _divisions(self) -> Iterator[Sheet]:
        """Yield the ways to divide the change: as tables, or as lines if few kernels changed."""
        lists, sections = self.lists, self.lists.diff.sections
        if lists.diff.summary.pair:
            yield from (lists.section("kernel"), lists.opcode_mix())
            return
        kernels = len(sections["kernel"].rows)
        sheets = {
            key: lists.section(key)
            for key in ("kernel", "template", "source", "arch", "part", "host_template")
        }
        sheets["opcode"] = lists.opcode_mix()
        # With a template for each kernel, the two lists would be the same.
        if len(sections["template"].rows) == kernels:
            del sheets["template"]
        counts = {key: len(section.rows) for key, section in sections.items()}
        counts["opcode"] = len(lists.diff.opcodes)

        lines = Sheet(["by", "change"], [], prose=["change"])
        amounts = set[str]()
        for key, sheet in sheets.items():
            is_short = 0 < kernels <= _FEW_KERNELS and key != "kernel"
            # `--show` asks for columns, which a line has no room for.
            if (counts[key] == 1 or is_short) and len(sheet.figures) == 2 and sheet.rows:
                # A group that holds all of the change would only repeat its amount.
                amount = sheet.rows[0][-1] if counts[key] == 1 else None
                if amount in amounts:
                    sheet.drop("change")
                elif amount:
                    amounts.add(amount)
                lines.rows.append([key, _as_line(sheet, counts[key])])
                lines.causes += sheet.causes
            else:
                yield sheet
        yield lines


def _with_rows(*sheets: Sheet) -> list[Sheet]:
    return [sheet for sheet in sheets if sheet.rows]


def _describe(change: KernelChange) -> tuple[str, str]:
    """Return what has changed, and how."""
    match change:
        case ChangedMetric(metric=metric, row=row) if not row.change.differs_in(metric):
            return "code", "other instructions, at the same size"
        case ChangedMetric(metric=metric, row=row):
            remark = "" if row.change.old else ", in a new kernel"
            return metric.name, old_and_new(row, metric) + remark
        case NewFinding():
            lines = f", at {join_first(list(change.lines), MOST_LINES)}" if change.lines else ""
            return f"lint {change.rule}", f"{change.old:,} -> {change.new:,}{lines}"
        case NewOpcodes():
            return "new instructions", counts_text(change.counts)
        case ChangedModifiers():
            counts = (counts_text(kinds) or "none" for kinds in (change.old, change.new))
            return change.aspect, " -> ".join(counts)
        case ChangedAttribute():
            return change.attribute, " -> ".join(map(attribute_text, (change.old, change.new)))


def _archs(changes: Sequence[KernelChange]) -> str:
    """Name the architectures on which the first change is the same, and then the others."""
    shown = _describe(changes[0])
    same = dict.fromkeys(change.arch for change in changes if _describe(change) == shown)
    others = dict.fromkeys(change.arch for change in changes if change.arch not in same)
    text = join_first(list(same), _MOST_ARCHS)
    return f"{text} (also {join_first(list(others), 1)})" if others else text


def _as_line(sheet: Sheet, count: int) -> str:
    """Spell the first of a table's `count` rows, each with its labels and its change."""
    entries = []
    for row in sheet.rows[:_MOST_IN_A_LINE]:
        cells = dict(zip([*sheet.labels, *sheet.figures], row))
        words = [cells[name] for name in sheet.labels if name != "status"]
        words = [word for word in words if word != NO_LABEL]
        if cells.get("status") != "changed":
            words.append(cells.get("status", ""))
        words.append(cells.get("change", ""))
        entries.append(" ".join(filter(None, words)))
    more = f" and {count - len(entries):,} more" if count > len(entries) else ""
    return ", ".join(entries) + more
