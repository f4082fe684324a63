"""The bounds that need no baseline: `max`, `min`, `require` and `forbid`."""

from cudabloat.budgets.contributors import blame, scope_of
from cudabloat.budgets.instructions import pattern_metric
from cudabloat.budgets.record import Bound
from cudabloat.budgets.selection import WHOLE_SELECTION, Group, Measurement, Selection
from cudabloat.model import Verdict
from cudabloat.table.code import Code
from cudabloat.table.dimensions import ARCH, DIGEST, KERNEL, SOURCE
from cudabloat.table.metrics import Metric
from cudabloat.units import format_amount, format_pair, plural

LOOSE_FACTOR = 2
"""A budget is far too loose when the figure could grow to this many times its size."""


def judge(selection: Selection, bound: Bound, code: Code) -> Verdict:
    metric, limit = bound.subject, bound.limit
    if not isinstance(metric, Metric):
        metric = pattern_metric(metric, code, selection.rows)
    if bound.kind == "require":
        # Two copies of one name may differ, and the one must not cover for the other.
        found = selection.measure(metric, [KERNEL, ARCH, SOURCE, DIGEST], selection.kernel_rows)
    else:
        found = selection.measure(metric, selection.budget.each, selection.rows)
    groups = found.groups if bound.is_upper else found.groups[::-1]
    if bound.is_upper:
        broken = [group for group in groups if group.value > limit]
    else:
        broken = [] if found.unknown else [group for group in groups if group.value < limit]

    if broken:
        verdict = selection.verdict("failed", _failure(bound, found, broken))
        blame(verdict, selection.table, found, broken, limit if bound.is_upper else None)
    elif found.unknown:
        verdict = selection.verdict("unknown", f"could not tell {metric.name}: {found.unknown}")
    elif not groups and not bound.is_upper:
        verdict = selection.verdict("unmatched", "this budget selects no code", [WHOLE_SELECTION])
    else:
        verdict = selection.verdict("passed", f"{metric.name} is within the budget")
    verdict.bound, verdict.metric, verdict.limit = bound.kind, metric.name, limit
    if verdict.status in ("passed", "failed"):
        verdict.value = groups[0].value if groups else 0
        # A bound on registers and the like comes from the hardware, however little is used.
        follows_code = bound.kind == "max" and metric.rollup != "maximum"
        if follows_code and verdict.value * LOOSE_FACTOR < limit:
            shown = (format_amount(amount, metric.unit) for amount in (verdict.value, limit))
            verdict.slack = "{} is {} of {}".format(metric.name, *shown)
    return verdict


def _failure(bound: Bound, found: Measurement, broken: list[Group]) -> str:
    metric, worst, mnemonic = found.metric, broken[0], found.metric.name
    if bound.kind == "require":
        count = len({group.labels[0] for group in broken})
        return f"{mnemonic} is required, but missing from {plural(count, 'kernel')}"
    if bound.kind == "forbid":
        times = sum(group.value for group in broken)
        return f"{mnemonic} is forbidden, but occurs {plural(times, 'time')}"
    shown, limit = format_pair(worst.value, bound.limit, metric.unit)
    shown = shown if worst.is_known else f"at least {shown}"
    relation = "over the budget" if bound.is_upper else "under the minimum"
    by = f" by {format_amount(abs(worst.value - bound.limit), metric.unit)}" if bound.limit else ""
    return f"{metric.name} {shown} is {relation} of {limit}{by}{scope_of(found, broken)}"
