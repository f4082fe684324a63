"""Marks the targets that are parts of others, so that a diff's other rows add up to its total."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from cudabloat.library.match.sides import Side
from cudabloat.library.table.copies import linked_into, shipped
from cudabloat.library.table.dimensions import TARGET
from cudabloat.verbs.diff.result import DiffSection


def with_marked_parts(section: DiffSection, sides: Sequence[Side]) -> DiffSection:
    """Mark the parts in a list by target, and put them last."""
    holders = _holders(sides)
    rows = [
        replace(row, part_of=holders.get(row.labels[TARGET.name] or "", ())) for row in section.rows
    ]
    rows.sort(key=lambda row: bool(row.part_of))
    metric = section.metrics[0]
    if metric.rollup != "sum":
        return section._replace(rows=rows)

    whole = [side.where(~TARGET.labels(side.table).equal(*holders)) for side in sides]
    counted = [Side(side.table, shipped(*side)) for side in sides]

    def growth(sides: Sequence[Side]) -> int:
        before, now = (int(metric.column(table).values[rows].sum()) for table, rows in sides)
        return now - before

    listed = sum(row.change.growth(metric) for row in rows if not row.part_of)
    return section._replace(
        rows=rows,
        unlisted_change=growth(whole) - listed if section.unlisted_change else 0,
        repeated_change=growth(whole) - growth(counted),
    )


def _holders(sides: Sequence[Side]) -> dict[str, list[str]]:
    """Map each target that the total leaves out, on each side that has it, to its holders."""
    holders, counted = defaultdict[str, set[str]](set), set[str]()
    for table, rows in sides:
        parts = linked_into(table.artifacts)
        for artifact in table.artifacts:
            holders[artifact.target].update(parts.get(id(artifact), ()))
        counted.update(TARGET.labels(table).present(shipped(table, rows)))
    return {
        target: sorted(names)
        for target, names in holders.items()
        if names and target not in counted
    }
