"""What a budget selects in one artifact, and how that divides into groups.

Every row ends in one of three ways: it is measured, the budget's own words leave it out, or it
makes the measurement unknown.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from cudabloat.budgets.record import Budget, bound_key
from cudabloat.model import BoundKind, Evidence, Status, Verdict
from cudabloat.names import short_name
from cudabloat.table.dimensions import (
    ARCH,
    DIGEST,
    KERNEL,
    KIND,
    LAUNCHED,
    NAMESPACE,
    ROLE,
    SOURCE,
    SYMBOL,
    TEMPLATE,
    Dimension,
)
from cudabloat.table.metrics import Metric
from cudabloat.table.query import nearest_label, query, select
from cudabloat.table.rows import Mask, Place, Table

OF_FUNCTIONS = (NAMESPACE, TEMPLATE, KERNEL, SYMBOL, LAUNCHED, DIGEST)
"""The dimensions in which only functions have a label."""


class Group(NamedTuple):
    labels: tuple[str | None, ...]
    value: int
    is_known: bool
    """Otherwise `value` is the least that it can be."""


class Measurement(NamedTuple):
    metric: Metric
    rows: Mask
    each: Sequence[Dimension]
    groups: list[Group]
    """The largest first. Without `each`, the selection is the one group."""
    unknown: str | None


def is_per_kernel(metric: Metric) -> bool:
    """Tell whether only a kernel has this metric, as against a size or count of a whole file."""
    return metric.needs_sass or metric.rollup == "maximum"


class Selection:
    def __init__(self, table: Table, budget: Budget) -> None:
        self.table, self.budget = table, budget

    @cached_property
    def wanted(self) -> Mask:
        """The rows of `where`, before `except`."""
        return select(self.table, self.budget.where)

    @cached_property
    def rows(self) -> Mask:
        return self.wanted & ~self._excluded if self.budget.exclude else self.wanted

    @cached_property
    def kernel_rows(self) -> Mask:
        return self.rows & ROLE.labels(self.table).equal("kernel")

    @property
    def is_void(self) -> bool:
        """Whether it asks for things by their names, and is left with nothing."""
        return bool(self.budget.open_dimensions) and not self.rows.any()

    def measure(self, metric: Metric, each: Sequence[Dimension], rows: Mask) -> Measurement:
        if each and metric.needs_sass:
            rows = rows & KIND.labels(self.table).equal("sass")
        for by in each:
            rows = self._in_groups(rows, by)
        total = query(self.table, rows, each, [metric])
        groups = [
            Group(labels, node.known(metric.name), metric.name not in node.unknown)
            for labels, node in (total.leaves() if each else [((), total)])
        ]
        groups.sort(key=lambda group: -group.value)
        unknown = total.unknown.get(metric.name)
        cause = unknown.cause if unknown else self._out_of_reach(metric, each)
        return Measurement(metric, rows, each, groups, cause)

    def verdict(self, status: Status, message: str) -> Verdict:
        budget, artifact = self.budget, self.table.artifacts[0]
        return Verdict(
            budget.place,
            status,
            message,
            reason=budget.reason,
            scope=budget.scope(budget.each) or None,
            budget=budget.id,
            target=artifact.target,
            config=artifact.build.config if artifact.build else None,
            mode=budget.mode,
            optional=budget.optional,
        )

    def idle_verdict(self, kind: BoundKind, name: str, unit: Evidence) -> Verdict:
        """Return the verdict on a bound that has found nothing to judge."""
        verdict = self.verdict("unmatched", f"this budget selects no {unit} to judge {name} on")
        verdict.patterns = [bound_key(kind, name)]
        return verdict

    def unmatched(self) -> Iterator[Verdict]:
        """Yield a verdict for each name that matches nothing, or for names that share nothing."""
        verdicts = []
        for by in self.budget.open_dimensions:
            labels = by.labels(self.table).present()
            for pattern in self.budget.where[by]:
                if not pattern.matches_any(labels):
                    hint = nearest_label(pattern.text, labels)
                    message = f"the {by.name} '{pattern.text}' matches nothing{hint}"
                    verdicts.append(self.verdict("unmatched", message))
                    verdicts[-1].patterns = [f"{by.name}={pattern.text}"]
        if self.is_void:
            verdicts = verdicts or [self.verdict("unmatched", "this budget selects no code")]
            verdicts[0].patterns += self.budget.bound_keys
        yield from verdicts

    @cached_property
    def opaque(self) -> str | None:
        """Why code that might hold selected kernels does not show them, if there is such code."""
        table = self.table
        rows = table.cached(_opaque_rows)
        if not rows.any():
            return None
        visible = {by: one for by, one in self.budget.where.items() if by not in OF_FUNCTIONS}
        rows = rows & select(table, visible)
        kinds = KIND.labels(table).present(rows & ~self._excluded if self.budget.exclude else rows)
        if not kinds:
            return None
        what = "LTO-IR has no SASS until it is linked" if "lto" in kinds else "an image is opaque"
        kind = "lto" if "lto" in kinds else kinds[0]
        return f'{what}; leave it out with except = {{ kind = "{kind}" }}'

    @cached_property
    def _excluded(self) -> Mask:
        return select(self.table, self.budget.exclude)

    def _in_groups(self, rows: Mask, by: Dimension) -> Mask:
        """Keep the rows that are in a group. Code without a label is one; padding is not."""
        table = self.table
        in_function = table.body >= 0
        if by in OF_FUNCTIONS:
            return rows & in_function
        labelled, rest = rows & by.applies(table), rows & ~by.applies(table)
        if by in (SOURCE, ARCH):
            rest &= ~KIND.labels(table).equal("host")
        holds_code = (rest & (in_function | table.cached(_opaque_rows))).any()
        return labelled | rest if holds_code or not labelled.any() else labelled

    def _out_of_reach(self, metric: Metric, each: Sequence[Dimension]) -> str | None:
        """Say why some of what is selected cannot be measured, if that is so."""
        is_by_function = any(by in OF_FUNCTIONS for by in (*each, *self.budget.where))
        if (is_by_function or is_per_kernel(metric)) and self.opaque:
            return self.opaque
        return self._uncompiled if metric.needs_sass else None

    @cached_property
    def _uncompiled(self) -> str | None:
        names, kernels = KERNEL.labels(self.table), self.kernel_rows
        compiled = set(names.present(kernels & KIND.labels(self.table).equal("sass")))
        without = [name for name in names.present(kernels) if name not in compiled]
        if not without:
            return None
        return (
            f"{short_name(without[0])} has only PTX, which the driver compiles; "
            'leave it out with where = { kind = "sass" }'
        )


def _opaque_rows(table: Table) -> Mask:
    """Select the images whose kernels show in no other image of their fatbin."""
    readable = {id(place.fatbin) for place in table.places if place.contents}

    def is_opaque(place: Place) -> bool:
        return bool(place.image) and not place.is_prelink and id(place.fatbin) not in readable

    return table.of_places(is_opaque)[table.place] > 0
