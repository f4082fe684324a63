"""Judges the bounds that need no baseline: `max`, `min`, `require`, `forbid` and `lint`."""

from cudabloat.base.units import format_amount, format_pair, plural
from cudabloat.binary.model import Contributor, Verdict
from cudabloat.library.table.dimensions import ARCH, DIGEST, KERNEL, LINE, OF_LINES, SOURCE
from cudabloat.library.table.metrics import Metric, pattern_metric
from cudabloat.sass.lint.rules import Rule
from cudabloat.verbs.check.budgets.budget import Limit
from cudabloat.verbs.check.budgets.selection import Group, Measurement, Selection
from cudabloat.verbs.check.gate.contributors import add_contributors, first_of, groups_clause
from cudabloat.verbs.check.gate.evidence import Judged, judged_by_upper_bound, judged_in

_LOOSE_FACTOR = 2
"""A budget is far too loose when the figure could grow to this many times its size."""

_MOST_FINDINGS = 10


def judge(selection: Selection, limit: Limit) -> Verdict:
    """Return the verdict on one fixed bound."""
    measured = _measure(selection, limit)
    metric = measured.metric
    if limit.is_upper:
        judged = judged_by_upper_bound(selection, measured, is_zero_bound=not limit.amount)
    else:
        judged = judged_in(selection.table, metric, measured.rows)

    if broken := _broken_groups(limit, measured, judged):
        verdict = selection.verdict("failed", _failure_message(limit, measured, broken))
        # No single item is to blame for a sum that is too low, or for a minimum that is too high.
        item_limit = limit.amount if limit.is_upper != (metric.rollup == "minimum") else None
        add_contributors(verdict, selection.table, measured, broken, item_limit)
        if limit.is_upper and not measured.each and (rule := metric.lint_rule):
            verdict.contributors = _findings(selection, measured, rule)
    elif measured.unknown:
        verdict = selection.verdict("unknown", f"could not tell {metric.name}: {measured.unknown}")
    elif not judged.amount:
        verdict = selection.empty_verdict(limit.kind, limit.name, judged.unit)
    else:
        verdict = selection.verdict("passed", f"{metric.name} is within the budget")
    verdict.bound, verdict.metric, verdict.limit = limit.kind, metric.name, limit.amount
    verdict.size_unit = limit.size_unit
    verdict.judged, verdict.judged_unit = judged
    verdict.deferred = measured.deferred
    if verdict.status in ("passed", "failed"):
        values = [group.value for group in measured.groups]
        verdict.value = max(values, default=0) if limit.is_upper else min(values, default=0)
        verdict.slack = _slack(limit, metric, verdict.value)
    return verdict


def _measure(selection: Selection, limit: Limit) -> Measurement:
    metric = limit.subject
    if not isinstance(metric, Metric):
        metric = pattern_metric(metric, metric.text)
    if limit.kind == "require":
        # Two copies of a kernel may differ under one name, and each must have the instruction.
        each = [KERNEL, ARCH, SOURCE, DIGEST]
        each += [by for by in selection.budget.each if by in OF_LINES]
        return selection.measure(metric, each, selection.kernel_rows, is_upper=False)
    return selection.measure(metric, selection.budget.each, selection.rows, limit.is_upper)


def _broken_groups(limit: Limit, measured: Measurement, judged: Judged) -> list[Group]:
    """List the groups that break the bound, the worst first."""
    # An unknown value may lower a minimum, so a minimum that is too high proves nothing.
    is_minimum = measured.metric.rollup == "minimum"
    if limit.is_upper and is_minimum and measured.unknown:
        return []
    if limit.is_upper:
        return [group for group in measured.groups if group.value > limit.amount]
    # An unknown value may make up the shortfall, and a missing kernel has no figure to be too low.
    has_no_kernel = measured.metric.is_per_kernel and not judged.amount
    if (measured.unknown and not is_minimum) or has_no_kernel:
        return []
    return [group for group in reversed(measured.groups) if group.value < limit.amount]


def _findings(selection: Selection, measured: Measurement, rule: Rule) -> list[Contributor]:
    """List the largest findings of a lint rule, each with its source line if that is known."""
    from cudabloat.verbs.lint.findings import lint_rows

    rows = measured.rows | measured.callees
    findings = lint_rows(selection.table, rows, [rule]).findings
    contributors = []
    for finding in sorted(findings, key=lambda finding: -len(finding.offsets))[:_MOST_FINDINGS]:
        labels = {KERNEL.name: finding.kernel, ARCH.name: finding.arch}
        if finding.line:
            labels[LINE.name] = finding.line
        elif finding.source:
            labels[SOURCE.name] = finding.source
        contributors.append(Contributor(labels, len(finding.offsets)))
    return first_of(contributors, len(findings))


def smallest_tight_value(maximum: int) -> int:
    """Return the least figure for which a `max` is not far too loose."""
    return -(-maximum // _LOOSE_FACTOR)


def _slack(limit: Limit, metric: Metric, value: int) -> str | None:
    """Describe a `max` that is far too loose.

    A bound on registers and the like comes from the hardware, so it is never too loose.
    """
    if limit.kind != "max" or metric.is_extreme or value >= smallest_tight_value(limit.amount):
        return None
    used = format_amount(value, metric.unit, limit.size_unit)
    allowed = format_amount(limit.amount, metric.unit, limit.size_unit)
    return f"{metric.name} is {used} of {allowed}"


def _failure_message(limit: Limit, measured: Measurement, broken: list[Group]) -> str:
    metric, worst = measured.metric, broken[0]
    if limit.kind == "require":
        count = len({group.labels[0] for group in broken})
        return f"{limit.name} is required, but missing from {plural(count, 'kernel')}"
    if limit.kind == "forbid":
        times = sum(group.value for group in broken)
        return f"{limit.name} is forbidden, but occurs {plural(times, 'time')}"
    if not limit.amount and (rule := metric.lint_rule):
        times = sum(group.value for group in broken)
        return f"lint finds {rule.name} {plural(times, 'time')}: {rule.summary}. {rule.cure}"
    shown, allowed = format_pair(worst.value, limit.amount, metric.unit, limit.size_unit)
    if not worst.is_known:
        shown = f"at least {shown}"
    relation = "over the budget" if limit.is_upper else "under the minimum"
    excess = format_amount(abs(worst.value - limit.amount), metric.unit, limit.size_unit)
    by = f" by {excess}" if limit.amount else ""
    return f"{metric.name} {shown} is {relation} of {allowed}{by}{groups_clause(measured, broken)}"
