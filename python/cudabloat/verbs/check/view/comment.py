"""The result of `check` as Markdown, which is the comment on a pull request.

It has the verdict, the change of each artifact, what got worse and how to accept. The rest
is folded.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from msgspec import structs

from cudabloat.base.program import diagnostic
from cudabloat.base.units import format_amount, join_first, plural
from cudabloat.binary.model import Status, Verdict
from cudabloat.output.printout import CodeBlock, Printout, Sheet
from cudabloat.output.verdicts import STATUS_WORDS, count_budgets, gauge_of, urgency
from cudabloat.output.view import LONGEST_COMMENT, Style, View
from cudabloat.verbs.check.result import CheckResult, NotRecorded, Problem
from cudabloat.verbs.check.view.diagnostics import (
    contributor_lines,
    distinct_verdicts,
    full_message,
)
from cudabloat.verbs.diff.result import DiffOverview, NotCompared
from cudabloat.verbs.diff.view.lists import OverviewLists
from cudabloat.verbs.diff.view.overview import ShortOverview
from cudabloat.verbs.diff.view.wording import causes, heading

_BY_EXIT_STATUS = (None, "over budget", "could not tell")
_BY_WORST_VERDICT: dict[Status, str] = {
    "failed": "over budget, which is only a warning",
    "unknown": "could not tell, which is only a warning",
    "accepted": "growth accepted",
    "passed": "met",
}
"""The headlines of a check whose exit status is 0."""
_MOST_MESSAGES, _MOST_PLACES, _MOST_TARGETS = 5, 3, 8


@dataclass
class CommentView(View):
    result: CheckResult
    changes: DiffOverview | NotCompared | NotRecorded | None
    """The diff from the base, if one was asked for."""
    how_to_accept: tuple[str, str]
    """A clause that says how growth is accepted, and the command that follows it."""

    longest_markdown = LONGEST_COMMENT

    def printout(self, style: Style) -> Printout:
        verdicts = sorted(self.result.verdicts, key=lambda verdict: urgency(verdict.status))
        failures = self._failures()
        said = self.changes.summary.notes if isinstance(self.changes, DiffOverview) else []
        outdated = self.result.outdated[:_MOST_MESSAGES]
        problems = [
            problem
            for problem in self.result.problems
            if problem.message not in said and not problem.message.startswith(tuple(outdated))
        ]
        problems.sort(key=lambda problem: ("error", "warning", "note").index(problem.severity))
        # Without a verdict, the notes say why there is none.
        urgent = [problem for problem in problems if problem.severity != "note" or not verdicts]
        urgent = urgent[:_MOST_MESSAGES]
        lines = [
            f"CUDA budgets: {self._headline(verdicts)}",
            *map(_problem_line, urgent),
            *outdated,
        ]
        if len(failures) > _MOST_MESSAGES:
            more = f"and {len(failures) - _MOST_MESSAGES:,} more, among the budgets below"
            failures[_MOST_MESSAGES - 1].remark = more

        budgets = Printout(
            heading=[],
            sheets=[_sheet_of_verdicts(verdicts)] if verdicts else [],
            notes=[_problem_line(problem) for problem in problems[len(urgent) :]],
            code_blocks=failures[_MOST_MESSAGES:],
            folded_as=f"All verdicts: {count_budgets(verdicts)}",
        )
        sizes, *details = self._changes(style)
        sections = [sizes, self._next_steps(verdicts), *details, budgets]
        return Printout(lines, [], [], failures[:_MOST_MESSAGES], sections)

    def _headline(self, verdicts: list[Verdict]) -> str:
        worst = _BY_WORST_VERDICT.get(verdicts[0].status) if verdicts else None
        headline = _BY_EXIT_STATUS[self.result.status] or worst or "not checked"
        return f"{headline}, but the build is out of date" if self.result.outdated else headline

    def _failures(self) -> list[CodeBlock]:
        """Return the message of each verdict that needs a look, with what lies behind it."""
        distinct = sorted(distinct_verdicts(self.result), key=lambda pair: urgency(pair[0].status))
        # The note on the missing record stands for all the verdicts that lack it.
        said = (self.changes.cause,) if isinstance(self.changes, NotRecorded) else ()
        # Several budgets may lack the same baseline, and so have one message.
        by_message = {
            full_message(structs.replace(verdict, target=targets)): verdict
            for verdict, targets in distinct
            if verdict.status != "skipped" and not verdict.message.endswith(said)
        }
        return [
            CodeBlock(message, self._contributors(verdict), "")
            for message, verdict in by_message.items()
        ]

    def _contributors(self, verdict: Verdict) -> list[str]:
        # All the targets of a result share their short labels.
        return list(contributor_lines(verdict, self.result.targets[0].short_labels))

    def _changes(self, style: Style) -> Iterator[Printout]:
        """Yield the artifacts with what got worse, and then the rest of any diff."""
        if not isinstance(self.changes, DiffOverview):
            cause = self.changes.cause if self.changes else None
            if isinstance(self.changes, NotRecorded):
                cause = self.changes.for_reviewer
            notes = [f"There is nothing to compare with: {cause}"] if cause else []
            yield Printout([], [self._sizes()] if self.result.targets else [], notes)
            return
        overview = ShortOverview(OverviewLists.in_style(self.changes, style))
        sheets = [*overview.artifacts(), *overview.worse()]
        notes = [*overview.if_nothing_worse(), *causes(sheets)]
        # The targets that are out of date stand under the headline.
        summary, said = self.changes.summary, tuple(self.result.outdated)
        summary = replace(
            summary, notes=[note for note in summary.notes if not note.endswith(said)]
        )
        yield Printout(heading(summary), sheets, notes)
        yield overview.details()

    def _sizes(self) -> Sheet:
        artifacts = [target.summary.artifact for target in self.result.targets]
        artifacts.sort(key=lambda artifact: -artifact.device_size)
        sheet = Sheet(["target"], ["file_size", "device_size"])
        for artifact in artifacts[:_MOST_TARGETS]:
            sizes = artifact.file_size, artifact.device_size
            sheet.rows.append([artifact.target, *(format_amount(size, "bytes") for size in sizes)])
        return sheet.cut_from(len(artifacts))

    def _next_steps(self, verdicts: list[Verdict]) -> Printout:
        """Lead with the limits that are broken, as the check fails until those are mended."""
        steps = Printout([], [], [])
        broken = (verdict for verdict in verdicts if verdict.status == "failed")
        if places := dict.fromkeys(verdict.place for verdict in broken if not verdict.acceptable):
            where = join_first(list(places), _MOST_PLACES)
            steps.notes.append(
                "A broken limit cannot be accepted. "
                f"To go on, change the code, or else change its budget at {where}."
            )
        if any(verdict.acceptable for verdict in verdicts):
            clause, command = self.how_to_accept
            title = f"Then, {clause}:" if places else f"{clause[0].upper()}{clause[1:]}:"
            steps.sections.append(Printout([], [], [], [CodeBlock(title, [command], "")]))
        return steps


def _problem_line(problem: Problem) -> str:
    return diagnostic(problem.severity, problem.message, problem.place)


def _sheet_of_verdicts(verdicts: list[Verdict]) -> Sheet:
    sheet = Sheet(["target", "budget", "status", "declared at"], ["usage", "judged"])
    has_configs = len({verdict.config for verdict in verdicts}) > 1
    for verdict in verdicts:
        gauge = gauge_of(verdict)
        target = f"{verdict.target} ({verdict.config})" if has_configs else verdict.target
        cells = target, gauge.name, STATUS_WORDS[verdict.status], verdict.place, gauge.usage
        sheet.rows.append([*cells, _amount_judged(verdict)])
    return sheet


def _amount_judged(verdict: Verdict) -> str:
    if verdict.judged_unit == "kernels":
        return plural(verdict.judged, "kernel")
    return format_amount(verdict.judged, "bytes") if verdict.judged_unit else ""
