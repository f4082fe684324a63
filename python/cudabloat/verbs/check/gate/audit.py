"""Finds the mistakes that show only in the verdicts of several targets together.

A pattern has to match, and a bound has to judge something, in only one of the targets that a budget
covers. So one target's verdicts cannot tell a misspelt name from a kernel that lies elsewhere. Nor
can a library's verdicts tell whether what it leaves to a link is judged there.

The final audit of a build imports this, so it must load neither numpy nor the table.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cudabloat.base.units import join_first, plural
from cudabloat.binary.model import Verdict
from cudabloat.verbs.check.result import (
    Commands,
    Outcome,
    Problem,
    is_left_to_final_note,
    severity_in,
)

NO_DEVICE_CODE = Problem("note", "this build has no device code, so no budget on kernels applies")

_MOST_CAUSES, _MOST_SOURCES = 3, 5
_APPLIED = ("passed", "failed", "unknown", "accepted")
GUARDS_NOTHING = "this budget guards nothing"


class Unbuilt(NamedTuple):
    """A target that has no verdicts yet."""

    target: str
    budgets: Collection[str]
    """The identities of the budgets that cover it."""


def unmatched_in_check(
    outcomes: Sequence[Outcome], others: Iterable[Outcome | Unbuilt], is_partial: bool
) -> list[Problem]:
    """Report the budgets that match nothing in `outcomes`, nor in their configuration's `others`.

    If the check `is_partial`, a budget that also covers an unbuilt target gets only a note.
    """
    return [miss.problem(may_wait=is_partial) for miss in _Search(outcomes, others).misses]


def unmatched_in_build(
    outcomes: Sequence[Outcome], others: Iterable[Outcome | Unbuilt], is_last: bool
) -> list[Problem]:
    """Report the budgets that match nothing in `outcomes`, nor in the build's `others`.

    Only the audit that `is_last` reports what does not stop the build.
    """
    search = _Search(outcomes, others)
    problems = []
    for miss in search.misses:
        problem = miss.problem(may_wait=True)
        if not miss.waits_for and not search.saw_device_code:
            problem = NO_DEVICE_CODE
        if is_last or problem.severity == "error":
            problems.append(problem)
    return list(dict.fromkeys(problems))


def unjudged_by_links(outcomes: Sequence[Outcome], others: Iterable[Outcome]) -> list[Problem]:
    """Report the code that a library has left to a link, and no linked target has judged.

    The verdicts on the `others` do not count towards the status, so only their passes will do.
    """
    deferred = [
        (outcome.target, verdict)
        for outcome in outcomes
        for verdict in outcome.verdicts
        if verdict.deferred
    ]
    if not deferred:
        return []
    candidates = [
        *((outcome, _APPLIED) for outcome in outcomes),
        *((outcome, ("passed",)) for outcome in others),
    ]
    problems = []
    for library, verdict in deferred:
        unjudged = set(verdict.deferred)
        for linked, statuses in candidates:
            if library in linked.parts and _has_judged(linked, verdict, statuses):
                unjudged.difference_update(linked.sources)
        if unjudged:
            message = (
                f"{library}: could not tell: {join_first(sorted(unjudged), _MOST_SOURCES)} can be "
                "checked only after a link, and this budget has checked no target that links that "
                "code; link the whole library into a target that the budget covers"
            )
            severity = severity_in(verdict.mode)
            problems.append(Problem(severity, message, verdict.place, verdict.budget))
    return list(dict.fromkeys(problems))


def no_budgets_note(suggest_command: str) -> Problem:
    message = "there are no budgets, so nothing is guarded; to print some to start from"
    return Problem("note", f"{message}: {suggest_command}")


def with_final_note(
    problems: Sequence[Problem], outcomes: Sequence[Outcome], commands: Commands
) -> list[Problem]:
    """Replace the notes of a whole build by one, which lists what could not be checked.

    If that is only growth without any baseline, the note is short, as a project may leave it to CI.
    """
    notes = [problem for problem in dict.fromkeys(problems) if problem.severity == "note"]
    serious = [problem for problem in dict.fromkeys(problems) if problem.severity != "note"]
    if NO_DEVICE_CODE in notes:
        return [*serious, NO_DEVICE_CODE]
    verdicts = [verdict for outcome in outcomes for verdict in outcome.verdicts]
    unchecked = list(filter(is_left_to_final_note, verdicts))
    next_steps = commands.for_verdicts(unchecked)
    if unchecked and not notes and all(verdict.lacks_baseline for verdict in unchecked):
        cause = Problem("note", "growth is not checked in this build, as there is no baseline")
        return serious + _as_one_note([cause], next_steps)

    applied = {verdict.budget for verdict in verdicts if verdict.status in _APPLIED}
    # The notes go first, as a pattern that matches nothing is the likeliest mistake.
    causes = {note.budget or note.message: note for note in notes}
    # Each budget shows one cause. A verdict with contributors is the worst.
    for verdict in sorted(unchecked, key=lambda verdict: not verdict.contributors):
        subject = verdict.target if verdict.budget in applied else f"{GUARDS_NOTHING} here"
        cause = Problem("note", f"{subject}: {verdict.message}", verdict.place)
        causes.setdefault(verdict.budget, cause)
    return serious + _as_one_note(list(causes.values()), next_steps)


def _as_one_note(causes: Sequence[Problem], next_steps: Sequence[str]) -> list[Problem]:
    if len(causes) < 2:
        return [
            replace(cause, message="\n    ".join([cause.message, *next_steps])) for cause in causes
        ]
    lines = [f"{plural(len(causes), 'budget')} could not be checked in full"]
    lines += (f"{cause.place}: {cause.message}" for cause in causes[:_MOST_CAUSES])
    if len(causes) > _MOST_CAUSES:
        lines.append("CUDABLOAT_MODE=error shows the rest")
    return [Problem("note", "\n    ".join([*lines, *next_steps]))]


@dataclass
class _Miss:
    """The patterns and bounds of one budget that have matched nothing so far."""

    patterns: set[str] = field(default_factory=set)
    verdicts: list[Verdict] = field(default_factory=list)
    was_applied_to_device_code: bool = False
    was_skipped_on_device_code: bool = False
    has_applied_a_bound: bool = False
    waits_for: str | None = None
    """A target that the budget covers, and that is not built."""

    def add(self, outcome: Outcome, verdicts: Sequence[Verdict]) -> None:
        """Keep only what the budget's `verdicts` on one more target have not matched either."""
        if all(verdict.status == "skipped" for verdict in verdicts):
            self.was_skipped_on_device_code |= outcome.has_device_code
            return
        unmatched = [verdict for verdict in verdicts if verdict.status == "unmatched"]
        self.patterns &= {pattern for verdict in unmatched for pattern in verdict.patterns}
        self.verdicts += unmatched
        self.has_applied_a_bound |= any(verdict.status in _APPLIED for verdict in verdicts)
        self.was_applied_to_device_code |= outcome.has_device_code

    @property
    def is_mistake(self) -> bool:
        """Tell whether anything is still unmatched, in a budget that is meant for this build.

        A budget that is skipped wherever there is device code is meant for another build.
        """
        is_for_this_build = self.was_applied_to_device_code or not self.was_skipped_on_device_code
        return bool(self.patterns) and is_for_this_build

    def problem(self, may_wait: bool) -> Problem:
        verdicts = [verdict for verdict in self.verdicts if self.patterns & set(verdict.patterns)]
        # A verdict that suggests a name helps most, and after it one that names a pattern.
        best = max(
            verdicts, key=lambda verdict: (verdict.suggestion is not None, not verdict.bound)
        )
        targets = {verdict.target for verdict in verdicts}
        message = f"{best.target}: " if len(targets) == 1 else ""
        if self.waits_for:
            message += f"this budget also covers {self.waits_for}, which is not built; so far, "
        else:
            message += f"{'a part of ' * self.has_applied_a_bound}{GUARDS_NOTHING}: "
        message += best.message
        if not best.suggestion:
            message += "; if that is as it should be, set optional = true"
        severity = "note" if may_wait and self.waits_for else severity_in(best.mode)
        return Problem(severity, message, best.place, best.budget)


class _Search:
    """A search through other targets for what the budgets have not matched in some."""

    def __init__(self, outcomes: Sequence[Outcome], others: Iterable[Outcome | Unbuilt]) -> None:
        """Take no more of the `others` than are needed, as each may have to be judged first."""
        self._misses: dict[str, _Miss] = {}
        self.saw_device_code = False
        for verdict in (verdict for outcome in outcomes for verdict in outcome.verdicts):
            if verdict.status == "unmatched" and not verdict.optional:
                self._misses.setdefault(verdict.budget, _Miss()).patterns.update(verdict.patterns)
        for outcome in outcomes:
            self._add(outcome)
        remaining = iter(others)
        while self._is_undecided() and (target := next(remaining, None)):
            self._add(target)

    @property
    def misses(self) -> list[_Miss]:
        return [miss for miss in self._misses.values() if miss.is_mistake]

    def _is_undecided(self) -> bool:
        return any(miss.patterns and not miss.waits_for for miss in self._misses.values())

    def _add(self, target: Outcome | Unbuilt) -> None:
        if isinstance(target, Unbuilt):
            for budget in self._misses.keys() & target.budgets:
                self._misses[budget].waits_for = self._misses[budget].waits_for or target.target
            return
        self.saw_device_code |= target.has_device_code
        for budget, miss in self._misses.items():
            if verdicts := [verdict for verdict in target.verdicts if verdict.budget == budget]:
                miss.add(target, verdicts)


def _has_judged(linked: Outcome, deferred: Verdict, statuses: Collection[str]) -> bool:
    """Tell whether a linked target has judged the deferred bound, or matches nothing for it."""
    return any(
        verdict.status in (*statuses, "unmatched")
        for verdict in linked.verdicts
        if verdict.budget == deferred.budget
        and (not (verdict.bound and deferred.bound) or _bound_of(verdict) == _bound_of(deferred))
    )


def _bound_of(verdict: Verdict) -> tuple[str | None, str | int | None]:
    return verdict.bound, verdict.limit if verdict.bound == "gpus" else verdict.metric
