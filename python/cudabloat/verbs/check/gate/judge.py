"""Gives the verdicts on one target. The build step, `cudabloat check` and Python all call this.

It reads and writes no file: its callers gather what a `Target` holds. What only some budgets need
is imported where it is used, as a build step waits for these imports.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from cudabloat.base.errors import ConfigError, QueryError
from cudabloat.binary.model import Artifact, BoundKind, Verdict
from cudabloat.library.table.dimensions import ARCH, KIND
from cudabloat.library.table.instructions import check_mnemonics
from cudabloat.library.table.metrics import Metric
from cudabloat.library.table.rows import Mask, Table
from cudabloat.verbs.check.budgets.budget import Budget, is_budgeted_package
from cudabloat.verbs.check.budgets.conditions import Facts
from cudabloat.verbs.check.budgets.selection import Selection
from cudabloat.verbs.check.gate import limits
from cudabloat.verbs.check.gate.evidence import countable_rows
from cudabloat.verbs.check.gate.outcome import outcome_of
from cudabloat.verbs.check.gate.preconditions import (
    asks_for_presence,
    is_switched_off,
    missing_arch,
    unmet_precondition,
)
from cudabloat.verbs.check.result import Outcome

if TYPE_CHECKING:
    from cudabloat.verbs.check.baseline.reference import GrowthReference


@dataclass(frozen=True)
class Target:
    """All that the verdicts on one file depend on."""

    table: Table
    budgets: Sequence[Budget]
    facts: Facts
    reference: "GrowthReference | None" = None
    """What its growth is measured from, if it has a growth budget."""
    linked_later: Collection[str] = ()
    """The identities of the budgets that also cover a target which links this one."""
    in_build: bool = False

    @property
    def artifact(self) -> Artifact:
        return self.table.artifacts[0]

    def select(self, budget: Budget) -> Selection:
        """Apply a budget to the table. Refuse it if its instructions cannot exist on these GPUs."""
        subjects = [limit.subject for limit in budget.limits]
        subjects += (bound.metric for bound in budget.growths)
        try:
            for subject in subjects:
                if step := subject.pattern if isinstance(subject, Metric) else subject:
                    from cudabloat.sass.forms import refuse_impossible

                    refuse_impossible(step, ARCH.labels(self.table).present())
                if isinstance(subject, Metric):
                    check_mnemonics(self.table, subject.mnemonics)
        except QueryError as error:
            raise ConfigError(str(error), budget.place) from None
        return Selection(self.table, budget, budget.id in self.linked_later)

    def is_package_outside(self, budget: Budget) -> bool:
        """Tell whether this is a package that other budgets name, and `budget` does not.

        Such a budget is meant for the build that the package was made from.
        """
        name = self.artifact.target
        return is_budgeted_package(name, self.budgets) and not budget.names(name)

    def needs_reference_for(self, budget: Budget) -> bool:
        """Tell whether a missing baseline keeps this target from passing.

        A program that only links the project's kernels, such as a test, is guarded by the baselines
        of the libraries that it links.
        """
        build = self.artifact.build
        only_links = build and build.borrows_code and not budget.names(build.target)
        return not only_links and not self.is_package_outside(budget)


def judge(target: Target) -> Outcome:
    """Give a verdict on each bound of the target's budgets."""
    selections = list(map(target.select, target.budgets))
    by_budget = [_verdicts(target, selection) for selection in selections]
    judged = [
        (selection, verdict)
        for selection, verdicts in zip(selections, by_budget)
        for verdict in verdicts
        if verdict.bound and verdict.status != "unmatched"
    ]
    for selection, verdicts in zip(selections, by_budget):
        is_skipped = bool(verdicts) and verdicts[0].status == "skipped" and not verdicts[0].optional
        if is_skipped and is_switched_off(selection, target.facts):
            _require_other_bounds(verdicts[0], selection, judged)

    return outcome_of(target.artifact, [verdict for verdicts in by_budget for verdict in verdicts])


def _verdicts(target: Target, selection: Selection) -> list[Verdict]:
    """Return the verdicts of one budget."""
    budget = selection.budget
    lacks_config = "config" in budget.when and not target.facts["config"]
    if lacks_config and target.is_package_outside(budget):
        verdict = selection.verdict("skipped", "it is for a configuration, and a package has none")
        verdict.optional = True
        return [verdict]
    if unmet := unmet_precondition(selection, target.facts, target.in_build):
        return [unmet]
    if cause := missing_arch(selection):
        return _verdicts_without_arch(selection, cause)
    return list(_verdicts_on_bounds(target, selection))


def _verdicts_on_bounds(target: Target, selection: Selection) -> Iterator[Verdict]:
    unmatched = list(selection.unmatched())
    if unmatched and selection.names_may_be_opaque:
        yield selection.verdict(
            "unknown", f"could not tell what it selects: {selection.why_opaque}"
        )
    else:
        yield from unmatched
    if selection.is_empty:
        return
    budget = selection.budget
    for limit in budget.limits:
        yield limits.judge(selection, limit)
    for bound in budget.growths:
        from cudabloat.verbs.check.gate import growth

        assert target.reference
        needs_reference = target.needs_reference_for(budget)
        yield from growth.judge(selection, bound, target.reference, needs_reference)
    yield from _verdicts_on_gpus(selection)


def _verdicts_on_gpus(selection: Selection) -> Iterator[Verdict]:
    for gpu in selection.budget.gpus:
        from cudabloat.verbs.check.gate import gpus

        yield gpus.judge(selection, gpu)


def _verdicts_without_arch(selection: Selection, cause: str) -> list[Verdict]:
    """Skip a budget in a build for other GPUs, except for its bounds that require code."""
    budget = selection.budget
    verdicts = list(_verdicts_on_gpus(selection))
    for limit in filter(asks_for_presence, budget.limits):
        verdicts.append(verdict := limits.judge(selection, limit))
        verdict.message += f": {cause}; to require code for a GPU, use the key gpus"
    if len(verdicts) < len(budget.bound_keys):
        verdicts.append(selection.verdict("skipped", cause))
    return verdicts


def _require_other_bounds(
    skip: Verdict, selection: Selection, judged: Sequence[tuple[Selection, Verdict]]
) -> None:
    """Turn a skip into "could not tell", unless other budgets bound all that this one would have.

    `judged` has the verdict on each bound that applies to the target, with its selection.
    """

    def is_bounded(kinds: Collection[BoundKind], name: str | None, rows: Mask) -> bool:
        bounded = [
            substitute.rows
            for substitute, verdict in judged
            if verdict.bound in kinds and verdict.metric == name
            if substitute.table is selection.table
        ]
        return bool(bounded) and not (rows & ~np.logical_or.reduce(bounded)).any()

    def rows_for(subject: object) -> Mask:
        if isinstance(subject, Metric):
            return selection.rows & countable_rows(selection.table, subject)
        return selection.kernel_rows & KIND.labels(selection.table).equal("sass")

    budget = selection.budget
    # Growth can be accepted, so a `growth` cannot replace a `max`, though the reverse holds.
    unbounded = [
        limit.name
        for limit in budget.limits
        if not is_bounded([limit.kind], limit.name, rows_for(limit.subject))
    ]
    unbounded += (
        bound.metric.name
        for bound in budget.growths
        if not is_bounded(["growth", "max"], bound.metric.name, rows_for(bound.metric))
    )
    if budget.gpus and not is_bounded(["gpus"], None, rows_for(None)):
        unbounded.append("gpus")
    if unbounded:
        skip.status = "unknown"
        skip.message = (
            f"could not tell {', '.join(dict.fromkeys(unbounded))}: {skip.message}; "
            "add such a budget for this build, or mark this one optional = true"
        )
