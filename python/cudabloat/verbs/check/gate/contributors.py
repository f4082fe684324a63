"""Lists the largest items behind a failure, so that no second command is needed to see them."""

from collections.abc import Callable, Iterable, Sequence

from cudabloat.base.units import plural
from cudabloat.binary.model import HOST_KINDS, Contributor, Verdict
from cudabloat.library.table.dimensions import (
    ARCH,
    DIMENSIONS,
    KERNEL,
    KIND,
    PART,
    SOURCE,
    TARGET,
    TEMPLATE,
    VARIABLE,
    Dimension,
)
from cudabloat.library.table.metrics import Metric
from cudabloat.library.table.query import query
from cudabloat.library.table.rows import NO_VALUE, Mask, Table
from cudabloat.verbs.check.budgets.selection import Group, Measurement

_MOST_GROUPS, _MOST_ITEMS, _MOST_HOST_ITEMS, _MOST_UNNAMED = 10, 5, 3, 2


def groups_clause(measured: Measurement, broken: Sequence[Group]) -> str:
    """Return the end of a failure's message, such as `, in 2 kernels`."""
    if not measured.each:
        return ""
    position = measured.each.index(_main_dimension(measured.each))
    count = len({group.labels[position] for group in broken})
    return f", in {plural(count, group_noun(measured.each))}"


def group_noun(each: Sequence[Dimension]) -> str:
    """Return what messages call one of the groups of a budget, such as `kernel`."""
    by = _main_dimension(each) if each else TARGET
    return "architecture" if by is ARCH else by.name.replace("_", " ")


def _main_dimension(each: Sequence[Dimension]) -> Dimension:
    return KERNEL if KERNEL in each else next((by for by in each if by is not ARCH), ARCH)


def add_contributors(
    verdict: Verdict,
    table: Table,
    measured: Measurement,
    broken: Sequence[Group],
    limit: int | None,
    baseline: Callable[[Group], int | None] = lambda _: None,
) -> None:
    """Give a failure the `broken` groups, and the functions behind them.

    With a `limit`, also list the items of the worst group that break it.
    """
    metric = measured.metric
    groups = [
        Contributor(_group_labels(measured.each, group), group.value, baseline(group))
        for group in broken[:_MOST_GROUPS]
        if group.labels
    ]
    verdict.contributors = first_of(groups, len(broken))
    rows = rows_of(table, measured, broken)
    if metric.adds_up_within:
        # Its functions only use a module's constant bank, and its variables fill it.
        if limit is not None and VARIABLE not in measured.each:
            of_variables = rows_of(table, measured, broken[:1]) & VARIABLE.applies(table)
            largest = _largest(table, of_variables, [VARIABLE, ARCH, SOURCE], metric)
            verdict.contributors += first_of(largest[:_MOST_ITEMS], len(largest))
        return
    if limit is not None and KERNEL not in measured.each:
        worst = rows_of(table, measured, broken[:1])
        list_items = _lowest_kernels if metric.rollup == "minimum" else _largest_items
        verdict.contributors += list_items(table, worst, metric, limit)
        if metric.rollup != "count":
            rows = rows & _rows_that_break(table, rows, metric, limit)
    verdict.bodies = table.bodies_in(rows).tolist()


def first_of(listed: list[Contributor], count: int) -> list[Contributor]:
    """Mark a list as the first few of `count`, so that the rest are shown as a number."""
    if listed:
        listed[-1].more = count - len(listed)
    return listed


def growth_of(contributor: Contributor) -> int:
    return (contributor.value or 0) - (contributor.baseline or 0)


def rows_of(table: Table, measured: Measurement, groups: Sequence[Group]) -> Mask:
    """Select the rows of some groups of a measurement, with those of their callees."""
    rows, wanted = measured.rows | measured.callees, {group.labels for group in groups}
    if measured.each:
        columns = (by.labels(table).take(rows.nonzero()[0]).tolist() for by in measured.each)
        rows[rows.copy()] = [labels in wanted for labels in zip(*columns)]
    return rows


def _rows_that_break(table: Table, rows: Mask, metric: Metric, limit: int) -> Mask:
    values = metric.column(table, rows).values
    if metric.rollup == "minimum":
        breaking: Mask = (values < limit) & (values != NO_VALUE)
    else:
        breaking = values > _threshold(metric, limit)
    return breaking


def _threshold(metric: Metric, limit: int) -> int:
    """Return the value above which an item contributes. Every item contributes to a sum."""
    return limit if metric.rollup == "maximum" else 0


def _group_labels(dimensions: Sequence[Dimension], group: Group) -> dict[str, str]:
    return _by_name(dimensions, group.labels) or {by.name: f"(no {by.name})" for by in dimensions}


def _by_name(dimensions: Sequence[Dimension], labels: Sequence[str | None]) -> dict[str, str]:
    """Key labels by the names of their dimensions, without the dimensions that are internal."""
    pairs = zip(dimensions, labels)
    return {by.name: label for by, label in pairs if label and by.name in DIMENSIONS}


def _lowest_kernels(table: Table, rows: Mask, metric: Metric, limit: int) -> list[Contributor]:
    by = [KERNEL, ARCH, SOURCE]
    leaves = query(
        table, rows & _rows_that_break(table, rows, metric, limit), by, [metric]
    ).leaves()
    kernels = [Contributor(_by_name(by, labels), node[metric.name]) for labels, node in leaves]
    kernels.sort(key=lambda kernel: kernel.value or 0)
    return first_of(kernels[:_MOST_ITEMS], len(kernels))


def _largest_items(table: Table, rows: Mask, metric: Metric, limit: int) -> list[Contributor]:
    def largest(selected: Mask, *by: Dimension) -> list[Contributor]:
        return _largest(table, selected, by, metric, _threshold(metric, limit))

    if metric.rollup == "count":
        items = largest(rows, SOURCE if metric.counts_images else TEMPLATE)
        return first_of(items[:_MOST_ITEMS], len(items))
    in_function, in_variable = KERNEL.applies(table), VARIABLE.applies(table)
    named = largest(rows & in_function, KERNEL, ARCH, SOURCE)
    named += largest(rows & in_variable, VARIABLE, ARCH, SOURCE)
    # The runtime library can outweigh every kernel, and must not push them off the list.
    is_host = KIND.labels(table).equal(*HOST_KINDS)
    host = _largest_host_items(table, rows & is_host, metric)
    rest = largest(rows & ~in_function & ~in_variable & ~(is_host & bool(host)), KIND, PART)
    listed = _by_value(named)[:_MOST_ITEMS] + rest[:_MOST_UNNAMED]
    listed += host[: _MOST_HOST_ITEMS if named else _MOST_ITEMS]
    return first_of(_by_value(listed), len(named) + len(rest) + len(host))


def _largest_host_items(table: Table, rows: Mask, metric: Metric) -> list[Contributor]:
    """List the host templates among `rows`, or none if they cannot be told."""
    if not metric.counts_host_bytes or not rows.any():
        return []
    # Only a failure on host bytes should wait for the reader of their symbols.
    from cudabloat.library.table.host_sizes import host_sizes, labels_of_item, summarized_sizes

    sizes = host_sizes(table, rows, metric) or summarized_sizes(table, rows, metric)
    return [
        Contributor(labels_of_item(template, [source]), size)
        for (source, template), size in sizes.most_common()
    ]


def _largest(
    table: Table, rows: Mask, by: Sequence[Dimension], metric: Metric, threshold: int = 0
) -> list[Contributor]:
    """List the groups whose figure is over the threshold, the largest first."""
    return _by_value(
        Contributor(_by_name(by, labels), value)
        for labels, node in query(table, rows, by, [metric]).leaves()
        if (value := node.known(metric.name)) > threshold
    )


def _by_value(contributors: Iterable[Contributor]) -> list[Contributor]:
    return sorted(contributors, key=lambda contributor: -(contributor.value or 0))
