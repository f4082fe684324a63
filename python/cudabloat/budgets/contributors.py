"""The largest items behind a figure, so that a failure needs no second command."""

from collections.abc import Sequence

from cudabloat.budgets.selection import Group, Measurement
from cudabloat.dimensions import ARCH, DIMENSIONS, KERNEL, KIND, PART, SOURCE, TEMPLATE, Dimension
from cudabloat.metrics import Metric
from cudabloat.model import Contributor
from cudabloat.query import query
from cudabloat.table import Mask, Table
from cudabloat.units import plural

_MOST_GROUPS, _MOST = 10, 5


def scope_of(found: Measurement, broken: Sequence[Group]) -> str:
    per = " and ".join(by.name for by in found.each)
    return f", for {plural(len(broken), 'group')} by {per}" if per else ""


def culprits(
    table: Table, found: Measurement, broken: Sequence[Group], limit: int | None
) -> list[Contributor]:
    """The `broken` groups; with an upper `limit`, also the largest items of the worst one."""
    groups = [_labelled(found.each, g.labels, g.value) for g in broken[:_MOST_GROUPS] if g.labels]
    if KERNEL in found.each or limit is None:
        return groups
    rows = found.rows
    for by, label in zip(found.each, broken[0].labels):
        rows = rows & by.labels(table).equal(label or "")
    return groups + _largest_items(table, rows, found.metric, limit)


def _labelled(by: Sequence[Dimension], labels: Sequence[str | None], value: int) -> Contributor:
    named = {one.name: label for one, label in zip(by, labels) if label and one.name in DIMENSIONS}
    return Contributor(named, value)


def _largest_items(table: Table, rows: Mask, metric: Metric, limit: int) -> list[Contributor]:
    def items(selected: Mask, *by: Dimension) -> list[Contributor]:
        leaves = query(table, selected, by, [metric]).leaves()
        # A maximum is broken only by the items over it, and a sum by all of them.
        floor = limit if metric.rollup == "maximum" else 0
        found = [(labels, n) for labels, node in leaves if (n := node.known(metric.name)) > floor]
        found.sort(key=lambda item: -item[1])
        return [_labelled(by, labels, value) for labels, value in found[:_MOST]]

    if metric.name == "images":
        return items(rows, SOURCE)
    if metric.rollup == "count":
        return items(rows, TEMPLATE)
    in_function = KERNEL.applies(table)
    # The runtime library can outweigh every kernel, and must not crowd them out.
    others = items(rows & ~in_function, KIND, PART)[:2]
    found = items(rows & in_function, KERNEL, ARCH, SOURCE) + others
    return sorted(found, key=lambda contributor: -(contributor.value or 0))
