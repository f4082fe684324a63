"""Applying budgets to one artifact. A budget is a query and a bound."""

from collections.abc import Iterator, Sequence

from cudabloat.budgets import gpus, growth, limits
from cudabloat.budgets.baseline import Baselines
from cudabloat.budgets.record import Budget
from cudabloat.budgets.selection import WHOLE_SELECTION, Facts, Selection
from cudabloat.errors import ConfigError, QueryError
from cudabloat.model import Verdict
from cudabloat.table.code import Code
from cudabloat.table.metrics import check_mnemonics
from cudabloat.table.rows import Table


def check(code: Code, budgets: Sequence[Budget], facts: Facts) -> list[Verdict]:
    """The verdicts on the one artifact of `code`."""
    baselines, selections = Baselines(code.table, facts), _selections(code.table, budgets)
    return [v for one in selections for v in _verdicts(one, code, facts, baselines)]


def accept(table: Table, budgets: Sequence[Budget], facts: Facts) -> list[str]:
    """Make the artifact of `table` the baseline of its growth budgets, and name the files."""
    baselines = Baselines(table, facts)
    for selection in _selections(table, [budget for budget in budgets if budget.growths]):
        obstacle = selection.obstacle(facts)
        if obstacle and obstacle.status != "skipped":
            raise ConfigError(f"{table.artifacts[0].target}: {obstacle.message}", obstacle.place)
        for bound in () if obstacle else selection.budget.growths:
            growth.record(selection, bound, baselines)
    return baselines.save()


def _selections(table: Table, budgets: Sequence[Budget]) -> Iterator[Selection]:
    for budget in budgets:
        if budget.mode != "off" and budget.covers(table.artifacts[0].target):
            try:
                check_mnemonics(table, budget.mnemonics)
            except QueryError as error:
                raise ConfigError(str(error), budget.place) from None
            yield Selection(table, budget)


def _verdicts(
    selection: Selection, code: Code, facts: Facts, baselines: Baselines
) -> Iterator[Verdict]:
    if obstacle := selection.obstacle(facts):
        yield obstacle
        return
    unmatched = list(selection.unmatched())
    yield from unmatched
    if not any(WHOLE_SELECTION in verdict.patterns for verdict in unmatched):
        budget = selection.budget
        yield from (limits.judge(selection, bound, code) for bound in budget.bounds)
        for bound in budget.growths:
            yield from growth.judge(selection, bound, baselines)
        yield from (gpus.judge(selection, gpu) for gpu in budget.gpus)


def refuse_unmatched(budget: Budget, verdicts: Sequence[Sequence[Verdict]]) -> None:
    """Refuse a budget with a pattern that matched in none of the artifacts it was applied to."""
    applied = [[v for v in of_artifact if v.place == budget.place] for of_artifact in verdicts]
    applied = [own for own in applied if any(verdict.status != "skipped" for verdict in own)]
    unmatched = [[verdict for verdict in own if verdict.status == "unmatched"] for own in applied]
    if budget.optional or not unmatched:
        return
    everywhere = set.intersection(*({p for v in own for p in v.patterns} for own in unmatched))
    culprits = [v for own in unmatched for v in own if everywhere.intersection(v.patterns)]
    if culprits:
        # One that names a pattern, and better still a near miss, is the most help.
        best = max(culprits, key=lambda v: (any(v.patterns), "did you mean" in v.message))
        raise ConfigError(f"{best.message} (optional = true allows that)", budget.place)
