"""This module is the query under every verb: it selects rows, groups them, and rolls metrics up.

    rows = select(table, parse_filter({"arch": "sm_90"}))
    total = query(table, rows, [TEMPLATE, KERNEL], [METRICS["file_size"]])

`query` returns a tree of nodes. `cells` returns the same innermost groups as columns, which is much
faster where they are many. If the value of one row is unknown, so is the figure of its group.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from msgspec import Struct

from cudabloat.base.arch import conceivable_labels
from cudabloat.base.errors import QueryError, unknown_name
from cudabloat.base.patterns import Pattern, matches_one_of
from cudabloat.library.table.copies import shipped
from cudabloat.library.table.dimensions import ARCH, FILE, HOST_SYMBOL, TARGET, Dimension, dimension
from cudabloat.library.table.instructions import check_mnemonics
from cudabloat.library.table.metrics import Metric
from cudabloat.library.table.rows import NO_VALUE, Column, Ints, Labels, Mask, Table, combine

Filter = dict[Dimension, list[Pattern]]
"""A row passes a filter if, in every dimension, its label matches one of the patterns."""

_OF_ARTIFACTS = (TARGET, FILE)
_INFINITY = 2**62
_MOST_NOTES = 8


class Unknown(NamedTuple):
    """A value that could not be measured."""

    cause: str
    at_least: int
    """What the known rows come to. They give no lower bound for a minimum, which has 0 here."""


class Node(Struct, gc=False):
    """A group of rows in the result of a query. `node["file_size"]` is one of its values."""

    label: str | None
    """It is None for the total, and for the rows that have no label."""
    values: dict[str, int | None]
    """A value is None where it is unknown, and where the metric does not apply."""
    unknown: dict[str, Unknown]
    """The `cause` of each value that is unknown, and what it is `at_least`."""
    children: list["Node"]
    """The groups of the next dimension, the largest first."""

    def __getitem__(self, metric: str) -> int | None:
        return self.values[metric]

    def known(self, metric: str) -> int:
        """Return the value, or the least that it can be if it is unknown."""
        return self.unknown[metric].at_least if metric in self.unknown else self.values[metric] or 0

    def weight(self, metric: Metric) -> int:
        """Return a key to sort groups by, which is larger for a worse group."""
        if metric.rollup != "minimum":
            return self.known(metric.name)
        applies = self.values[metric.name] is not None or metric.name in self.unknown
        return -self.known(metric.name) if applies else -_INFINITY

    def unknown_notes(self) -> list[str]:
        """Return a sentence for each cause, with the values that it makes unknown."""
        by_cause: dict[str, list[str]] = {}
        for name, (cause, _) in self.unknown.items():
            by_cause.setdefault(cause, []).append(name)
        return [f"unknown {', '.join(names)}: {cause}" for cause, names in by_cause.items()]

    def leaves(self) -> Iterator[tuple[tuple[str | None, ...], "Node"]]:
        """Yield each innermost group below this one, with its labels from the outermost."""
        return leaves_of(self)


class Cells(NamedTuple):
    """The innermost groups of a query, as columns with an item for each group."""

    labels: dict[Dimension, Labels[str]]
    columns: dict[Metric, Column]
    of_row: Ints
    """The cell of each row of the table, or -1 for a row that was not selected."""


def parse_filter(where: Mapping[str, str | Sequence[str]]) -> Filter:
    """Parse the patterns of each dimension, and refuse one that no label could ever match."""
    parsed = {
        by: list(map(by.pattern, [texts] if isinstance(texts, str) else texts))
        for by, texts in zip(map(dimension, where), where.values())
    }
    for by, patterns in parsed.items():
        for pattern in patterns:
            if by.vocabulary and not pattern.matches_any(by.vocabulary):
                raise QueryError(unknown_name(by.name, pattern.text, by.vocabulary))
            if by is ARCH and not pattern.matches_any(conceivable_labels()):
                raise QueryError(
                    f"no architecture can match '{pattern.text}'; they read sm_90a or compute_90"
                )
    return parsed


def select(table: Table, where: Filter) -> Mask:
    """Select the rows that pass a filter."""
    rows = np.ones(len(table), bool)
    for by, patterns in where.items():
        rows &= by.labels(table).where(partial(matches_one_of, patterns))
    return rows


def unknown_label_causes(table: Table, where: Filter, by: Dimension, rows: Mask) -> list[str]:
    """Say why the label in `by` cannot be told for some of `rows` that the filter might select."""
    if not by.why_unknown:
        return []
    visible = {other: patterns for other, patterns in where.items() if not other.why_unknown}
    causes = table.cached(by.why_unknown).present(rows & select(table, visible))
    patterns = where.get(by, [])
    if (
        causes
        and by is HOST_SYMBOL
        and patterns
        and all(pattern.is_literal for pattern in patterns)
    ):
        # A stripped file still tells all about a symbol that it exports.
        seen = by.labels(table).present(table.cached(by.why_unknown).codes == 0)
        return [] if all(pattern.among(seen) for pattern in patterns) else causes
    return causes


def unknown_label_notes(table: Table, where: Filter, by: Sequence[Dimension]) -> list[str]:
    """Return a sentence for each cause for which a query cannot tell some labels."""
    rows, dimensions = np.ones(len(table), bool), defaultdict(list)
    for used in dict.fromkeys([*by, *where]):
        for cause in unknown_label_causes(table, where, used, rows):
            dimensions[cause].append(used.name)
    notes = [f"unknown {', '.join(names)}: {cause}" for cause, names in dimensions.items()]
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"and {len(notes) - _MOST_NOTES:,} more such files"]
    return notes


def query(
    table: Table, rows: Mask | None, by: Sequence[Dimension], metrics: Sequence[Metric]
) -> Node:
    """Return the total of `rows`, or of all rows, with a level below it for each of `by`.

    Each level is sorted by the first metric, with the worst group first. A library that is linked
    into another input would count twice, so it counts only within its own target or file.
    """
    _check_mnemonics(table, metrics)
    rows = np.ones(len(table), bool) if rows is None else rows
    grouped = _rows_to_group(table, rows, by)
    is_counted = shipped(table, rows)[grouped]
    groups = np.zeros(len(grouped), np.int64)
    level = _nodes(table, grouped[is_counted], groups[is_counted], [None], metrics)
    total = level[0]

    def rank(node: Node) -> tuple[int, str]:
        return -node.weight(metrics[0]) if metrics else 0, node.label or ""

    for level_by in by if len(grouped) else ():
        labels = level_by.labels(table).take(grouped)
        parents, groups = groups, combine(groups, labels.codes)
        examples = _examples(groups)
        is_counted |= level_by in _OF_ARTIFACTS
        names = labels.take(examples).tolist()
        children = _nodes(table, grouped[is_counted], groups[is_counted], names, metrics)
        for parent, child in zip(parents[examples].tolist(), children):
            level[parent].children.append(child)
        for node in level:
            node.children.sort(key=rank)
        level = children
    return total


def cells(table: Table, rows: Mask, by: Sequence[Dimension], metrics: Sequence[Metric]) -> Cells:
    """Return the innermost groups that `query` would, without making a node of each."""
    _check_mnemonics(table, metrics)
    grouped = _rows_to_group(table, rows, by)
    groups = np.zeros(len(grouped), np.int64)
    for level_by in by:
        groups = combine(groups, level_by.labels(table).codes[grouped])
    examples = grouped[_examples(groups)]
    of_row = np.full(len(table), -1)
    of_row[grouped] = groups
    return Cells(
        {level_by: level_by.labels(table).take(examples) for level_by in by},
        {metric: _roll_up(table, grouped, groups, len(examples), metric) for metric in metrics},
        of_row,
    )


class _LabelledTree(Protocol):
    """A node of a query, or of a diff."""

    @property
    def label(self) -> str | None: ...
    @property
    def children(self: "Tree") -> "Sequence[Tree]": ...


Tree = TypeVar("Tree", bound=_LabelledTree)


def leaves_of(tree: Tree) -> Iterator[tuple[tuple[str | None, ...], Tree]]:
    """Yield each leaf of a tree, with the labels on the way to it."""
    for child in tree.children:
        if child.children:
            yield from (((child.label, *labels), leaf) for labels, leaf in leaves_of(child))
        else:
            yield (child.label,), child


def _check_mnemonics(table: Table, metrics: Sequence[Metric]) -> None:
    check_mnemonics(table, (metric.mnemonic for metric in metrics if metric.mnemonic))


def _rows_to_group(table: Table, rows: Mask, by: Sequence[Dimension]) -> Ints:
    """List `rows`, without those of linked-in libraries unless these get groups of their own."""
    is_by_artifact = any(level_by in _OF_ARTIFACTS for level_by in by)
    return (rows if is_by_artifact else shipped(table, rows)).nonzero()[0]


def _examples(groups: Ints) -> Ints:
    """Return the index of one item of each group."""
    examples = np.zeros(groups.max(initial=-1) + 1, np.int64)
    examples[groups] = np.arange(len(groups))
    return examples


def _nodes(
    table: Table, rows: Ints, groups: Ints, labels: list[str | None], metrics: Sequence[Metric]
) -> list[Node]:
    """Make a node for each label. `groups` has the index of the label of each of `rows`."""
    nodes = [Node(label, {}, {}, []) for label in labels]
    for metric in metrics:
        name = metric.name
        totals, causes = _roll_up(table, rows, groups, len(nodes), metric)
        for node, total in zip(nodes, totals.tolist()):
            node.values[name] = None if total == NO_VALUE else total
        if causes:
            unknown = causes.codes.nonzero()[0]
            for group, cause in zip(unknown.tolist(), causes.take(unknown).tolist()):
                node = nodes[group]
                node.unknown[name] = Unknown(cause or "", node.known(name))
                node.values[name] = None
    return nodes


def _roll_up(table: Table, rows: Ints, groups: Ints, size: int, metric: Metric) -> Column:
    """Return a metric's figure for each of `size` groups, given the group of each of `rows`."""
    values, causes = metric.column(table, rows)
    if table.is_divided and metric.counts_spills:
        # The spills of one function's lines add up, and the group then has its worst function's.
        totals = _largest_sum(values[rows], table.body[rows] + 1, groups, size)
    elif metric.adds_up_within:
        totals = _largest_sum(values[rows], table.cached(metric.adds_up_within)[rows], groups, size)
    else:
        totals = _ROLLUPS[metric.rollup](values[rows], groups, size)
    if not causes or len(causes.names) == 1:
        return Column(totals)

    row_causes, group_causes = causes.codes[rows], np.zeros(size, np.int64)
    unknown = row_causes.nonzero()[0]
    group_causes[groups[unknown]] = row_causes[unknown]
    if metric.rollup == "minimum":
        # An unknown row may be lower than any that is known.
        totals[group_causes > 0] = NO_VALUE
    return Column(totals, Labels(causes.names, group_causes))


def _sum(values: Ints, groups: Ints, size: int) -> Ints:
    return np.bincount(groups, values, size).astype(np.int64)


def _maximum(values: Ints, groups: Ints, size: int) -> Ints:
    largest = np.full(size, NO_VALUE, np.int64)
    np.maximum.at(largest, groups, values)
    return largest


def _largest_sum(values: Ints, holders: Ints, groups: Ints, size: int) -> Ints:
    """Add up the values of each holder within each group, and return each group's largest sum."""
    pairs = combine(groups, holders)
    examples = _examples(pairs)
    sums = np.maximum(_sum(values, pairs, len(examples)), NO_VALUE)
    return _maximum(sums, groups[examples], size)


def _minimum(values: Ints, groups: Ints, size: int) -> Ints:
    applies, smallest = values != NO_VALUE, np.full(size, _INFINITY, np.int64)
    np.minimum.at(smallest, groups[applies], values[applies])
    return np.where(smallest == _INFINITY, NO_VALUE, smallest)


def _count(values: Ints, groups: Ints, size: int) -> Ints:
    return np.bincount(groups[_distinct(values, groups)], minlength=size).astype(np.int64)


def _checksum(values: Ints, groups: Ints, size: int) -> Ints:
    applies = values != NO_VALUE
    values, groups = values[applies], groups[applies]
    # The values are hashes, which would overflow in `combine`, so they are numbered first.
    rows = _distinct(np.unique(values, return_inverse=True)[1], groups)
    totals = np.zeros(size, np.int64)
    np.add.at(totals, groups[rows], values[rows])
    return totals & (2**62 - 1)


def _distinct(values: Ints, groups: Ints) -> Ints:
    """Return the index of one item for each distinct value in each group, except `NO_VALUE`."""
    rows = np.flatnonzero(values != NO_VALUE)
    return rows[_examples(combine(groups[rows], values[rows]))]


_ROLLUPS = {
    "sum": _sum,
    "maximum": _maximum,
    "minimum": _minimum,
    "count": _count,
    "checksum": _checksum,
}
