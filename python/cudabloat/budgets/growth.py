"""The ratchet: bounds on how far a figure may rise above its baseline."""

from collections.abc import Iterator
from fractions import Fraction

from cudabloat.budgets.baseline import Baselines, NoBaseline
from cudabloat.budgets.contributors import blame, rows_of, scope_of
from cudabloat.budgets.evidence import judged_by_upper_bound, judged_in
from cudabloat.budgets.limits import LOOSE_FACTOR
from cudabloat.budgets.record import Growth
from cudabloat.budgets.selection import Group, Measurement, Selection
from cudabloat.errors import ConfigError
from cudabloat.files import printable
from cudabloat.model import Contributor, Verdict
from cudabloat.table.dimensions import ARCH, KERNEL, TEMPLATE
from cudabloat.table.query import query
from cudabloat.units import format_amount, format_change, format_pair, plural

# An amount treats a group that is absent as zero, so zeros need no line. A percentage must tell
# the two apart, as it does not bound what is new.
_WITHOUT_ZEROS = ", unless zero"
# A total's parts bound nothing. They are kept so that a failure can say what grew.
_PARTS, _NO_TEMPLATE, _MOST_PARTS = ", by template", "(outside any function)", 5


def record(selection: Selection, bound: Growth, baselines: Baselines) -> None:
    found, budget = _measure(selection, bound), selection.budget
    if found.unknown:
        target = selection.table.artifacts[0].target
        message = f"{target}: cannot accept {bound.metric.name}, which is unknown: {found.unknown}"
        raise ConfigError(message, budget.place)
    title, values = _title(selection, found), {_name(group): group.value for group in found.groups}
    if found.each and not isinstance(bound.allowance, Fraction):
        without_zeros = {name: value for name, value in values.items() if value}
        baselines.accept(budget.baseline, title + _WITHOUT_ZEROS, without_zeros)
    else:
        baselines.accept(budget.baseline, title, values)
    if parts := _parts(selection, found):
        baselines.accept(budget.baseline, title + _PARTS, parts)


def judge(selection: Selection, bound: Growth, baselines: Baselines) -> Iterator[Verdict]:
    for verdict in _verdicts(selection, bound, baselines):
        if verdict.status != "skipped":
            verdict.bound, verdict.metric = "growth", bound.metric.name
        yield verdict


def _verdicts(selection: Selection, bound: Growth, baselines: Baselines) -> list[Verdict]:
    found, name = _measure(selection, bound), bound.metric.name
    judged = judged_by_upper_bound(selection, found, allows_none=not bound.allowance)
    if not judged.amount and not found.unknown:
        return [selection.idle_verdict("growth", name, judged.unit)]
    try:
        accepted = _accepted(selection, bound, found, baselines)
    except NoBaseline as missing:
        return [_needs_baseline(selection, str(missing))]

    groups, notes = found.groups, []
    if isinstance(bound.allowance, Fraction):
        groups = [group for group in groups if _name(group) in accepted]
    if new := len(found.groups) - len(groups):
        unbounded = f"a percentage of {name} does not bound {plural(new, 'new group')}"
        if not groups:
            return [_needs_baseline(selection, f"{unbounded}, and there is no other")]
        notes = [selection.verdict("skipped", f"{unbounded}, until the baseline is accepted again")]
        judged = judged_in(selection.table, bound.metric, rows_of(selection.table, found, groups))
    verdict = _compare(selection, bound, found, groups, accepted, baselines)
    verdict.judged, verdict.judged_unit = judged
    return [*notes, verdict]


def _needs_baseline(selection: Selection, cause: str) -> Verdict:
    verdict = selection.verdict("unknown", f"could not tell the growth: {cause}")
    verdict.acceptable = True
    return verdict


def _compare(
    selection: Selection,
    bound: Growth,
    found: Measurement,
    groups: list[Group],
    accepted: dict[str, int],
    baselines: Baselines,
) -> Verdict:
    metric = bound.metric

    def base(group: Group) -> int:
        return accepted.get(_name(group), 0)

    def limit(group: Group) -> int:
        if isinstance(bound.allowance, Fraction):
            return base(group) + int(base(group) * bound.allowance)
        return base(group) + bound.allowance

    groups = sorted(groups, key=lambda group: limit(group) - group.value)
    if broken := [group for group in groups if group.value > limit(group)]:
        message = _failure(bound, broken[0], base(broken[0])) + scope_of(found, broken)
        verdict = selection.verdict("failed", message)
        if not _blame_growth(verdict, selection, found, baselines):
            blame(verdict, selection.table, found, broken, limit(broken[0]), base)
        verdict.acceptable = True
    elif found.unknown:
        return selection.verdict("unknown", f"could not tell {metric.name}: {found.unknown}")
    else:
        verdict = selection.verdict("passed", f"the growth of {metric.name} is within the budget")
        now, before = sum(group.value for group in groups), sum(accepted.values())
        if now * LOOSE_FACTOR < before:
            shown = (format_amount(amount, metric.unit) for amount in (now, before))
            verdict.slack = "{} is {} of a baseline of {}".format(metric.name, *shown)
    if groups:
        verdict.value, verdict.limit = groups[0].value, limit(groups[0])
    return verdict


def _parts(selection: Selection, found: Measurement) -> dict[str, int]:
    if found.each or found.metric.rollup == "maximum":
        return {}
    nodes = query(selection.table, found.rows, [TEMPLATE], [found.metric]).children
    sizes = ((printable(n.label or _NO_TEMPLATE), n.known(found.metric.name)) for n in nodes)
    return {name: size for name, size in sizes if size}


def _blame_growth(
    verdict: Verdict, selection: Selection, found: Measurement, baselines: Baselines
) -> bool:
    """Name the templates that grew most, and tell whether the baseline shows any."""
    before = baselines.load(selection.budget.baseline).get(_title(selection, found) + _PARTS)
    if not before:
        return False
    now = _parts(selection, found)
    growth = {name: size - before.get(name, 0) for name, size in now.items()}
    grown = sorted((name for name in now if growth[name] > 0), key=lambda name: -growth[name])
    verdict.contributors = [
        Contributor({TEMPLATE.name: name}, now[name], now[name] - growth[name])
        for name in grown[:_MOST_PARTS]
    ]
    rows = found.rows & TEMPLATE.labels(selection.table).where(set(grown).__contains__)
    verdict.bodies = selection.table.bodies_in(rows).tolist()
    return bool(grown)


def _measure(selection: Selection, bound: Growth) -> Measurement:
    # Over a whole selection these are a maximum, behind which a new spill could hide.
    usual = [KERNEL, ARCH] if bound.metric.name.startswith("spill") else []
    return selection.measure(bound.metric, selection.budget.each or usual, selection.rows)


def _accepted(
    selection: Selection, bound: Growth, found: Measurement, baselines: Baselines
) -> dict[str, int]:
    folder, title = selection.budget.baseline, _title(selection, found)
    measures = baselines.load(folder)
    values = measures.get(title)
    if values is None and not isinstance(bound.allowance, Fraction):
        values = measures.get(title + _WITHOUT_ZEROS)
    if values is None or (not found.each and _name(found.groups[0]) not in values):
        raise NoBaseline(f"the baseline {baselines.label(folder)} lacks '{title}'")
    return values


def _title(selection: Selection, found: Measurement) -> str:
    return printable(f"{found.metric.name} {selection.budget.scope(found.each)}".strip())


def _name(group: Group) -> str:
    if not group.labels:
        return "total"
    return printable(" | ".join(label or "(none)" for label in group.labels))


def _failure(bound: Growth, worst: Group, base: int) -> str:
    unit, allowance = bound.metric.unit, bound.allowance
    before, now = format_pair(base, worst.value, unit)
    percent = f", {worst.value / base - 1:+.1%}" if base else ""
    allowed = (
        f"{float(allowance * 100):g}%"
        if isinstance(allowance, Fraction)
        else format_amount(allowance, unit)
    )
    return (
        f"{bound.metric.name} grew from {before} to {'' if worst.is_known else 'at least '}{now} "
        f"({format_change(worst.value - base, unit)}{percent}), over the growth budget of {allowed}"
    )
