"""Tells how far a file's host bytes may change before any of its verdicts does.

A build step uses this to judge the next link's size by itself.
"""

import sys
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from cudabloat.binary.model import Verdict
from cudabloat.library.table.dimensions import KIND, OF_HOST
from cudabloat.verbs.check.budgets.budget import Budget
from cudabloat.verbs.check.gate.judge import Target
from cudabloat.verbs.check.gate.limits import smallest_tight_value


class SizeBound(NamedTuple):
    """A verdict whose figure rises by a byte for each byte of host code."""

    verdict: Verdict
    least_growth: int
    most_growth: int
    """Between these two changes, the verdict stays met, and neither gains nor loses a `slack`."""


def size_bounds(target: Target, verdicts: Sequence[Verdict]) -> list[SizeBound] | None:
    """List the verdicts that follow the host bytes, or return None if any depends on more of them.

    Host symbols and single sections can change while the file keeps its size.
    """
    bounds = []
    for budget in target.budgets:
        if any(by in OF_HOST for by in budget.dimensions):
            return None
        metrics = {metric.name: metric for metric in budget.metrics}
        for verdict in verdicts:
            metric = metrics.get(verdict.metric or "") if verdict.budget == budget.id else None
            if not metric or verdict.status != "passed":
                continue
            # Whether a member of an archive is a copy of another depends on its host bytes too.
            if metric.depends_on_other_images and len(target.artifact.members) > 1:
                return None
            if metric.counts_host_bytes:
                selection = target.select(budget)
                is_selected = selection.rows[KIND.labels(selection.table).equal("host")]
                if is_selected.any() and (budget.each or not is_selected.all()):
                    return None
                if is_selected.any():
                    bounds.append(_size_bound(verdict, budget))
    return bounds


def _size_bound(verdict: Verdict, budget: Budget) -> SizeBound:
    value, limit = verdict.value, verdict.limit
    assert value is not None and limit is not None
    if verdict.bound == "min":
        least, most = limit, sys.maxsize
    elif verdict.bound == "max":
        tight = smallest_tight_value(limit)
        if value >= tight:
            least, most = tight, limit
        else:
            least, most = 0, tight - 1
    elif verdict.slack:
        least, most = value, value
    else:
        # A saving gets a `slack` once it is larger than the allowance, which lies below the limit.
        growth = next(bound for bound in budget.growths if bound.metric.name == verdict.metric)
        share = growth.allowance if isinstance(growth.allowance, Fraction) else 0
        allowed = growth.allowed_over(int(limit / (1 + share)))
        least, most = min(value, limit - 2 * allowed), limit
    return SizeBound(verdict, least - value, most - value)
