"""The records that `check` and `check --accept` return.

The final audit of a build imports this, so it must load neither numpy nor the table.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec import Struct

from cudabloat.base.errors import Exit
from cudabloat.base.units import Unit
from cudabloat.binary.model import Mode, Verdict

if TYPE_CHECKING:
    from cudabloat.base.short_names import ShortLabels
    from cudabloat.library.file_summary import FileSummary
    from cudabloat.library.library import Library
    from cudabloat.verbs.explain.result import ExplainedFailure

Severity = Literal["error", "warning", "note"]


def severity_in(mode: Mode) -> Severity:
    """Return the severity, in this mode, of a budget that could not be judged."""
    if mode == "maintainer":
        return "note"
    return "error" if mode == "error" else "warning"


def severity_of(verdict: Verdict) -> Severity:
    """Return the severity of a verdict whose status is `failed` or `unknown`."""
    is_broken = verdict.status == "failed" and verdict.mode == "maintainer"
    return "error" if is_broken else severity_in(verdict.mode)


def is_left_to_final_note(verdict: Verdict) -> bool:
    """Tell whether a build mentions this verdict only in the one note at its end."""
    if verdict.mode == "warn":
        return verdict.lacks_baseline
    return verdict.mode == "maintainer" and verdict.status in ("skipped", "unknown")


@dataclass(frozen=True)
class Problem:
    """Something that kept a budget from being checked, and is not a verdict on one bound."""

    severity: Severity
    """It is `error`, `warning` or `note`. An error makes the status 2."""
    message: str
    place: str | None = None
    """The `file:line` of the budget, where it concerns one."""
    budget: str | None = None
    """The identity of that budget, as in its verdicts."""


MODE_IS_OFF = Problem("note", "the mode is off, so no budget was checked")


class Commands(Struct):
    """The commands that a message on growth may end with."""

    accept: str
    """It starts with a clause that says what it is for."""
    compare: Callable[[], str]
    """It makes the command that measures growth from the main branch, for which it asks git."""

    def for_verdicts(self, verdicts: Sequence[Verdict]) -> list[str]:
        """List those that would help with these verdicts, the recommended one first."""
        if any(verdict.lacks_baseline for verdict in verdicts):
            return [f"to compare with the main branch: {self.compare()}", f"or {self.accept}"]
        return [self.accept] if any(verdict.acceptable for verdict in verdicts) else []


class Outcome(Struct):
    """The verdicts on one target, with what the audit of several targets needs to know."""

    target: str
    config: str | None
    has_device_code: bool
    verdicts: list[Verdict]
    parts: list[str] = []
    """The libraries whose device code is linked into the target."""
    sources: list[str] = []
    """The sources of the target's device code. They are listed only if it has `parts`."""


class CheckedTarget(Struct):
    """One target's verdicts, with all that is shown beside them."""

    outcome: Outcome
    summary: "FileSummary"
    short_labels: "ShortLabels"
    """Short names of kernels, which differ across all the targets of the result."""
    library: "Library"
    """The target's file, from which a failure is explained."""


@dataclass(frozen=True)
class CheckResult:
    """The outcome of `check()`."""

    problems: list[Problem]
    """What kept a budget from being judged, such as a pattern that matches in no target."""
    unbuilt: list[str] = field(default_factory=list)
    """The targets of a build tree that have not been built, and so were not judged."""
    targets: list[CheckedTarget] = field(default_factory=list, repr=False)
    explained_failures: "list[ExplainedFailure]" = field(default_factory=list, repr=False)
    outdated: list[str] = field(default_factory=list, repr=False)

    @property
    def status(self) -> int:
        """Return the exit status: 0 for fine, 1 for over budget, and 2 for could not tell."""
        fatal = {verdict.status for verdict in self.verdicts if severity_of(verdict) == "error"}
        if "failed" in fatal:
            return Exit.OVER_BUDGET.value
        if "unknown" in fatal or _has_error(self.problems):
            return Exit.COULD_NOT_TELL.value
        return Exit.FINE.value

    @property
    def verdicts(self) -> list[Verdict]:
        """Return a verdict for each bound on each target."""
        return [verdict for target in self.targets for verdict in target.outcome.verdicts]

    @cached_property
    def configs(self) -> set[str]:
        """Return the build configurations of the targets, where those are known."""
        return {target.outcome.config for target in self.targets if target.outcome.config}

    def __bool__(self) -> bool:
        """Tell whether the check has passed, so that `assert cudabloat.check(...)` can fail."""
        return self.status == Exit.FINE


class NotRecorded(NamedTuple):
    """The revision that a comment should compare with has no record."""

    cause: str
    """The words with which the verdicts on growth say so."""
    for_reviewer: str


class AdviceRequest(Struct):
    """The arguments of `cudabloat advise` for one target."""

    outcome: Outcome
    input: Path
    fit: int | None
    """A size of the whole file at which its caps are met, if there is sure to be one."""
    gpus: list[int]
    """The GPUs that its budgets require code for, which a plan must keep."""
    caveat: str | None = None
    """What the user must do so that the input is still there."""


class ChangedFigure(Struct):
    """A figure that differs from the one in the earlier baseline."""

    metric: str
    unit: Unit
    labels: dict[str, str]
    old: int
    new: int


class AcceptedTarget(Struct):
    """What accepting one target has changed in its baseline."""

    target: str
    baseline: str
    """The baseline's file, as messages name it."""
    changed: list[ChangedFigure]
    remarks: list[str]
    short_labels: "ShortLabels"


class AcceptResult(Struct):
    """The outcome of `check --accept`."""

    accepted: list[AcceptedTarget]
    problems: list[Problem]
    """Each error among them names something that was not accepted."""

    @property
    def status(self) -> Exit:
        return Exit.COULD_NOT_TELL if _has_error(self.problems) else Exit.FINE


def _has_error(problems: Sequence[Problem]) -> bool:
    return any(problem.severity == "error" for problem in problems)
