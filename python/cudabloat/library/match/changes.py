"""The groups that differ between two aligned builds come from running one query on both.

The two trees of groups are joined by their labels. Beside the metrics that were asked for, the
query takes checksums of the code and of the launch attributes, so that a change at the same size
shows too.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from cudabloat.binary.model import HOST_KINDS
from cudabloat.library.match.launch_attributes import CHECKSUM_NAME, attribute_checksum
from cudabloat.library.match.same_code import CODE, UNSCHEDULED_CODE, checksums
from cudabloat.library.match.sides import EqualRows, Side, keep_groups
from cudabloat.library.table.dimensions import CATEGORY, KIND, Dimension
from cudabloat.library.table.metrics import Metric
from cudabloat.library.table.query import Node, cells, query
from cudabloat.library.table.rows import Column, Table

Status = Literal["added", "removed", "changed", "rescheduled"]


class Change(Struct, gc=False):
    """A group of rows on both sides. `status` is None where nothing differs."""

    label: str | None
    status: Status | None
    old: Node | None
    new: Node | None
    children: list["Change"]

    def values(self, metric: Metric) -> tuple[int | None, int | None]:
        """Return the old and the new value, which are None if unknown or not applicable.

        A side that lacks the group has 0 for a sum or a count.
        """
        absent = None if metric.is_extreme else 0
        old, new = (node[metric.name] if node else absent for node in (self.old, self.new))
        return old, new

    def growth(self, metric: Metric) -> int:
        old, new = (node.known(metric.name) if node else 0 for node in (self.old, self.new))
        return new - old

    def differs_in(self, metric: Metric) -> bool:
        old, new = self.values(metric)
        return old != new

    @property
    def code_differs(self) -> bool:
        return not self.old or not self.new or _has_other_code(self.old, self.new)


class Comparer:
    """Two aligned tables, with what all the comparisons of their rows share."""

    def __init__(self, old: Table, new: Table) -> None:
        self._tables = old, new
        self.equal_rows = EqualRows(old, new)

    def compare(
        self, old: Side, new: Side, by: Sequence[Dimension], metrics: Sequence[Metric], exact: bool
    ) -> Change:
        """Return the groups that differ, the largest change first, or the total if `by` is empty.

        Unless `exact`, a group with the same code is left out if only names, paths or its share of
        a compressed image have changed its sizes.
        """
        deciding = [metric for metric in metrics if exact or not metric.depends_on_names]
        wanted = list(metrics)
        if len(deciding) < len(metrics):
            deciding.append(_STEADY_SIZE)
            wanted.append(_STEADY_SIZE)
        if by and not any(metric.depends_on_other_images for metric in metrics):
            old, new = self.equal_rows.touched_groups(old, new, by)
            if not old.rows.any() and not new.rows.any():
                return Change(None, None, None, None, [])
        if any(side.has_functions for side in self.equal_rows.unpaired(old, new, by)):
            wanted += self._checksums
        if by:
            old, new = _drop_equal_groups(old, new, by, wanted)
        old_tree, new_tree = (query(side.table, side.rows, by, wanted) for side in (old, new))
        return _join(None, old_tree, new_tree, [metric.name for metric in deciding], metrics[0])

    @cached_property
    def _checksums(self) -> list[Metric]:
        return [*checksums(*self._tables), attribute_checksum(*self._tables)]


def _join(
    label: str | None, old: Node | None, new: Node | None, deciding: list[str], order: Metric
) -> Change:
    """Join two trees by label, and keep the groups whose code or `deciding` metrics differ."""
    old_children, new_children = (
        {child.label: child for child in node.children} if node else {} for node in (old, new)
    )
    labels = old_children | new_children
    joined = (
        _join(name, old_children.get(name), new_children.get(name), deciding, order)
        for name in labels
    )
    children = [child for child in joined if child.status]
    # A group whose parts are all the same has no row to show.
    if labels and not children:
        return Change(label, None, old, new, [])
    children.sort(key=lambda child: (-abs(child.growth(order)), child.label or ""))
    status = _status(old, new, deciding) or ("changed" if children else None)
    return Change(label, status, old, new, children)


def _status(old: Node | None, new: Node | None, deciding: list[str]) -> Status | None:
    if not old or not new:
        return "added" if new else "removed"
    if old.values.get(CHECKSUM_NAME) != new.values.get(CHECKSUM_NAME):
        return "changed"
    if _has_other_code(old, new):
        is_rescheduled = old[UNSCHEDULED_CODE.name] == new[UNSCHEDULED_CODE.name]
        return "rescheduled" if is_rescheduled else "changed"
    differs = any(old[name] != new[name] or old.known(name) != new.known(name) for name in deciding)
    return "changed" if differs else None


def _has_other_code(old: Node, new: Node) -> bool:
    # The nodes have no checksums where all functions lie in equal images.
    return old.values.get(CODE.name) != new.values.get(CODE.name)


def _drop_equal_groups(
    old: Side, new: Side, by: Sequence[Dimension], metrics: Sequence[Metric]
) -> tuple[Side, Side]:
    """Drop the top-level groups that are equal on both sides.

    Most are equal, and building a Node for each is slow.
    """

    def records(side: Side) -> set[tuple[Any, ...]]:
        groups = cells(side.table, side.rows, by, metrics)
        columns: list[list[Any]] = [labels.tolist() for labels in groups.labels.values()]
        for values, causes in groups.columns.values():
            columns += [values.tolist(), causes.tolist() if causes else [None] * len(values)]
        return set(zip(*columns))

    differing = {record[0] for record in records(old) ^ records(new)}
    return keep_groups(old, by, differing), keep_groups(new, by, differing)


def _steady_size(table: Table) -> Column:
    """Count the bytes that do not depend on names, paths or the rest of a compressed image."""
    is_steady = CATEGORY.labels(table).equal("code", "constant", "data", "ltoir", "other")
    is_host = KIND.labels(table).equal(*HOST_KINDS)
    # PTX text has the names in it, so it counts by its copies.
    ptx_copies = table.is_category("ptx") & (table.variable < 0)
    return Column(table.unpacked_size * is_steady + table.installed_size * is_host + ptx_copies)


_STEADY_SIZE = Metric("steady size", "", "bytes", "sum", _steady_size)


def opcode_totals(side: Side) -> Counter[str]:
    """Count the instructions of the selected functions, by mnemonic."""
    table, totals, first_body = side.table, Counter[str](), 0
    is_selected = np.zeros(len(table.extent_of_body) + 1, bool)
    is_selected[table.body[side.rows & table.is_category("code")]] = True
    for contents in (extent.contents for extent in table.extents if extent.contents):
        in_image = is_selected[first_body : first_body + len(contents.symbols)].tolist()
        first_body += len(in_image)
        for mnemonic, counts in contents.opcodes.items() if any(in_image) else ():
            totals[mnemonic] += sum(compress(counts, in_image))
    return +totals
