"""What a budget has found in none of its targets. This must import quickly.

A pattern need match, and a bound need judge something, in only one of the targets that a budget
covers. So no single target's verdicts can tell a misspelt name from a kernel that lies elsewhere.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from cudabloat.budgets.result import Outcome, Problem, severity_in
from cudabloat.build_tree.job import Job
from cudabloat.model import Verdict
from cudabloat.units import plural

NO_DEVICE_CODE = Problem("note", "this build has no device code, so no budget on kernels applies")

_MOST_CAUSES = 3


class Unbuilt(NamedTuple):
    target: str
    budgets: Collection[str]
    """The identities of those that cover it."""


@dataclass
class _Miss:
    """What one budget has not found so far."""

    keys: set[str]
    verdicts: list[Verdict] = field(default_factory=list)
    met_device_code: bool = False
    skipped_device_code: bool = False
    waits_for: str | None = None
    """A target that it covers, and that is not built."""

    def add(self, outcome: Outcome, verdicts: Sequence[Verdict]) -> None:
        if all(verdict.status == "skipped" for verdict in verdicts):
            self.skipped_device_code |= outcome.has_device_code
            return
        unmatched = [verdict for verdict in verdicts if verdict.status == "unmatched"]
        self.keys &= {key for verdict in unmatched for key in verdict.patterns}
        self.verdicts += unmatched
        self.met_device_code |= outcome.has_device_code

    @property
    def stands(self) -> bool:
        """A budget that is skipped wherever there is device code is not for this build."""
        return bool(self.keys) and (self.met_device_code or not self.skipped_device_code)

    def problem(self, may_wait: bool) -> Problem:
        culprits = [one for one in self.verdicts if self.keys.intersection(one.patterns)]
        # One that names a pattern, and better still a near miss, is the most help.
        best = max(culprits, key=lambda one: ("did you mean" in one.message, not one.bound))
        targets = {verdict.target for verdict in culprits}
        message = f"{best.target}: {best.message}" if len(targets) == 1 else best.message
        if self.waits_for:
            message += f"; it also covers {self.waits_for}, which is not built"
        message += " (optional = true allows that)"
        severity = "note" if may_wait and self.waits_for else severity_in(best.mode)
        return Problem(severity, message, best.place, best.budget)


class _Audit:
    def __init__(self, outcomes: Sequence[Outcome], others: Iterable[Outcome | Unbuilt]) -> None:
        """Follow what `outcomes` miss through the `others`, and only as far as that takes."""
        self._misses: dict[str, _Miss] = {}
        self.saw_device_code = False
        for verdict in (verdict for outcome in outcomes for verdict in outcome.verdicts):
            if verdict.status == "unmatched" and not verdict.optional:
                self._misses.setdefault(verdict.budget, _Miss(set())).keys.update(verdict.patterns)
        for outcome in outcomes:
            self._add(outcome)
        remaining = iter(others)
        while self._is_open() and (other := next(remaining, None)):
            self._add(other)

    @property
    def misses(self) -> list[_Miss]:
        return [miss for miss in self._misses.values() if miss.stands]

    def _is_open(self) -> bool:
        return any(miss.keys and not miss.waits_for for miss in self._misses.values())

    def _add(self, target: Outcome | Unbuilt) -> None:
        if isinstance(target, Unbuilt):
            for budget in self._misses.keys() & target.budgets:
                self._misses[budget].waits_for = self._misses[budget].waits_for or target.target
            return
        self.saw_device_code |= target.has_device_code
        for budget, miss in self._misses.items():
            if verdicts := [verdict for verdict in target.verdicts if verdict.budget == budget]:
                miss.add(target, verdicts)


def outside_a_build(
    outcomes: Sequence[Outcome], others: Iterable[Outcome | Unbuilt], is_partial: bool
) -> list[Problem]:
    """Audit targets of one configuration. Only a check that `is_partial` can wait for others."""
    return [miss.problem(may_wait=is_partial) for miss in _Audit(outcomes, others).misses]


def during_a_build(
    outcomes: Sequence[Outcome], others: Iterable[Outcome | Unbuilt], is_last: bool
) -> list[Problem]:
    """Audit some targets of a build. What does not stop it is left to the audit that `is_last`."""
    audit = _Audit(outcomes, others)
    problems = []
    for miss in audit.misses:
        problem = miss.problem(may_wait=True)
        if not miss.waits_for and not audit.saw_device_code:
            problem = NO_DEVICE_CODE
        if is_last or problem.severity == "error":
            problems.append(problem)
    return list(dict.fromkeys(problems))


def of_step(
    step: Job, outcome: Outcome, budgets_of: Callable[[Job], Collection[str]]
) -> list[Problem]:
    """Audit the target of one step of a build, among the others as they stand."""
    # Each step shares before it reads, so of two that end together at least one sees both.
    _share_outcome(step, outcome)
    others = shared_outcomes(step.others(), budgets_of)
    problems = during_a_build([outcome], others, is_last=step.plan["is_alone"])
    return with_one_note(problems, [outcome]) if step.plan["is_alone"] else problems


def is_left_to_one_note(verdict: Verdict) -> bool:
    return verdict.mode == "maintainer" and verdict.status in ("skipped", "unknown")


def with_one_note(problems: Sequence[Problem], outcomes: Sequence[Outcome]) -> list[Problem]:
    """Fold all that the budgets cannot speak to, in a whole build, into one note."""
    notes = [problem for problem in dict.fromkeys(problems) if problem.severity == "note"]
    others = [problem for problem in dict.fromkeys(problems) if problem.severity != "note"]
    if NO_DEVICE_CODE in notes:
        return [*others, NO_DEVICE_CODE]
    verdicts = [one for outcome in outcomes for one in outcome.verdicts if is_left_to_one_note(one)]
    if not verdicts and len(notes) < 2:
        return others + notes
    # One cause for each budget will do. The last wins, and one that names culprits is the worst.
    verdicts.sort(key=lambda verdict: bool(verdict.contributors))
    causes = {one.budget: f"{one.place}: {one.target}: {one.message}" for one in verdicts}
    causes |= {note.budget or note.message: f"{note.place}: {note.message}" for note in notes}
    lines = [f"{plural(len(causes), 'budget')} cannot speak to all of this build"]
    lines += list(causes.values())[:_MOST_CAUSES]
    if len(causes) > _MOST_CAUSES:
        lines.append("CUDABLOAT_MODE=error shows the rest")
    if any(verdict.acceptable for verdict in verdicts):
        lines.append("the target cudabloat_accept makes this build a baseline")
    return [*others, Problem("note", "\n    ".join(lines))]


def _share_outcome(job: Job, outcome: Outcome) -> None:
    """Leave a target's outcome for the audits of the others, without what they do not read."""
    verdicts = [msgspec.structs.replace(v, bodies=[], contributors=[]) for v in outcome.verdicts]
    job.write_outcome(msgspec.json.encode(msgspec.structs.replace(outcome, verdicts=verdicts)))


def shared_outcome(job: Job) -> Outcome | None:
    data = job.read_outcome()
    return msgspec.json.decode(data, type=Outcome) if data else None


def shared_outcomes(
    jobs: Iterable[Job], budgets_of: Callable[[Job], Collection[str]]
) -> Iterator[Outcome | Unbuilt]:
    """Yield each job's last outcome. A job that is about to change counts as not built.

    Otherwise a kernel that moves to another target would stop the build before that one is linked.
    """
    for job in jobs:
        outcome = shared_outcome(job)
        if (outcome or job.is_host_only) and not job.may_be_rebuilt():
            yield from [outcome] if outcome else []
        elif job.is_host_only or job.is_awaited:
            yield Unbuilt(job.target, budgets_of(job))
