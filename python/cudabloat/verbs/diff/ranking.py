"""Sorts the changes of the kernels into those for the worse and the others, each named once.

New spills also show as a larger stack and as new STL and LDL instructions, so those are left out.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from cudabloat.library.table.metrics import METRICS, Metric
from cudabloat.verbs.diff.regressions import COSTLY
from cudabloat.verbs.diff.result import (
    ChangedMetric,
    DiffRow,
    DiffSection,
    KernelChange,
    NewFinding,
    NewOpcodes,
)

_SPILLS, _STACK, _OCCUPANCY, _REGISTERS, _SHARED, _CODE_SIZE = (
    METRICS[name] for name in ("spills", "stack", "occupancy", "registers", "shared", "code_size")
)
_LOCAL_ACCESSES = ("STL", "LDL")


def rank_changes(
    sections: Mapping[str, DiffSection],
    findings: Sequence[NewFinding],
    opcodes: Sequence[NewOpcodes],
    neutral: Sequence[KernelChange],
) -> tuple[list[KernelChange], list[KernelChange]]:
    """Return what got worse, the most serious first, and the rest.

    The `neutral` changes are those of which only the kernel's author knows if they are wanted.
    """
    resources = sections["resources"]
    spills = _differing(resources, _SPILLS)
    stacks = _differing(resources, _STACK)
    spilling = {(change.kernel, change.arch) for change in spills if _loss(change)}
    mended = {(change.kernel, change.arch) for change in spills if _loss(change) < 0}
    local = {(change.kernel, change.arch) for change in (*spills, *stacks) if _loss(change) > 0}
    changes: list[KernelChange] = [
        *spills,
        *(change for change in stacks if (change.kernel, change.arch) not in spilling),
        *findings,
        *_differing(sections["occupancy"], _OCCUPANCY),
        *_without_local_accesses(opcodes, local),
        *_differing(resources, _REGISTERS),
        *_differing(resources, _SHARED),
        *neutral,
    ]
    named = {change.kernel for change in changes}
    same_size = (_metric_of(row, _CODE_SIZE) for row in sections["same_size"].rows)
    changes += (change for change in same_size if change.kernel not in named)

    def is_worse(change: KernelChange) -> bool:
        if isinstance(change, ChangedMetric):
            # More registers are a fair price for fewer spills.
            is_price = change.metric is _REGISTERS and (change.kernel, change.arch) in mended
            return _loss(change) > 0 and not is_price
        if isinstance(change, NewOpcodes):
            return not COSTLY.isdisjoint(change.counts)
        return isinstance(change, NewFinding)

    return list(filter(is_worse, changes)), [change for change in changes if not is_worse(change)]


def _differing(section: DiffSection, metric: Metric) -> list[ChangedMetric]:
    """List the kernels in which a metric differs, the worst first. A new one has only spills."""
    changes = [
        _metric_of(row, metric)
        for row in (section.rows if metric in section.metrics else ())
        if row.change.differs_in(metric) and (row.change.old or metric is _SPILLS)
    ]
    return sorted(changes, key=lambda change: (_loss(change) <= 0, -abs(_loss(change))))


def _metric_of(row: DiffRow, metric: Metric) -> ChangedMetric:
    return ChangedMetric(row.labels["kernel"] or "", row.labels["arch"] or "", metric, row)


def _loss(change: ChangedMetric) -> int:
    """Return by how much a metric has certainly got worse, which is negative for a gain."""
    figures, metric = change.row.change, change.metric
    growth = figures.growth(metric)
    # An unknown figure counts as its lower bound, which proves nothing on the smaller side.
    smaller = figures.old if growth > 0 else figures.new
    if smaller and smaller[metric.name] is None:
        return 0
    return -growth if metric.rollup == "minimum" else growth


def _without_local_accesses(
    gains: Sequence[NewOpcodes], explained: set[tuple[str, str]]
) -> Iterator[NewOpcodes]:
    for gain in gains:
        dropped = _LOCAL_ACCESSES if (gain.kernel, gain.arch) in explained else ()
        if counts := {name: count for name, count in gain.counts.items() if name not in dropped}:
            yield replace(gain, counts=counts)
