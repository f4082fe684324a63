"""What a growth bound measures in one build, in the terms in which a baseline keeps it."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

from xxhash import xxh64_hexdigest

from cudabloat.analysis.renames import Portrait, pair_names, portraits
from cudabloat.arch import arch_order
from cudabloat.budgets.record import Budget, Growth
from cudabloat.budgets.selection import Group, Selection
from cudabloat.file_names import unversioned
from cudabloat.files import printable
from cudabloat.names import CALLS
from cudabloat.table.dimensions import (
    ARCH,
    FILE,
    KERNEL,
    KIND,
    MEMBER,
    NAMESPACE,
    SOURCE,
    SYMBOL,
    TARGET,
    TEMPLATE,
    Dimension,
)
from cudabloat.table.query import select

ByArch = dict[str, int]
Cells = dict[str, ByArch]
"""For the name of each group, its figures."""
Labels = Mapping[Dimension, str | None]

TOTAL = "total"
"""The name of the one group of a budget without `each`."""
EVERY_ARCH = "all"
"""Stands for the architecture of a figure that is over all of them, as format 1 has them."""
NO_TEMPLATE = "(outside any function)"

_BETWEEN_LABELS = " | "
_LONGEST_LABEL = 120
_BY_FINENESS = (SYMBOL, KERNEL, TEMPLATE, NAMESPACE)


@dataclass
class Figures:
    """One measure of one build."""

    archs: set[str]
    """Those that were measured. A group without a figure for one of them had none."""
    groups: Cells
    has_zeros: bool
    """A percentage needs them, as it does not bound a new group. An amount does not."""
    parts: Cells = field(default_factory=dict)
    """A total's templates. They bound nothing, and tell a failure what grew."""
    portraits: dict[str, Portrait] = field(default_factory=dict)
    source_digests: dict[str, ByArch] = field(default_factory=dict)
    is_of_nothing: bool = False
    """The target is new, and so even its total is."""


def shortened(label: str) -> str:
    """The names of a large library's kernels would otherwise take hundreds of megabytes."""
    if CALLS in label:
        return CALLS.join(map(shortened, label.split(CALLS)))
    label = printable(label)
    if len(label) <= _LONGEST_LABEL:
        return label
    return f"{label[:_LONGEST_LABEL]}...{xxh64_hexdigest(label.encode())[:12]}"


def is_shortened(name: str) -> bool:
    return len(name) > _LONGEST_LABEL


def measure_key(budget: Budget, bound: Growth) -> str:
    """Name what a bound measures, such as `spills;each=arch,kernel;where.source=gemm*`."""
    terms = [bound.metric.name]
    if each := _each(budget, bound):
        terms.append(f"each={','.join(sorted(by.name for by in each))}")
    for word, chosen in (("where", budget.where), ("except", budget.exclude)):
        terms += sorted(f"{word}.{by.name}={one.text}" for by in chosen for one in chosen[by])
    return shortened(";".join(terms))


def _each(budget: Budget, bound: Growth) -> list[Dimension]:
    # Over a whole selection, a new spill could hide behind a larger one, and a new finding behind
    # one that was mended.
    usual = [KERNEL, ARCH] if bound.metric.name.startswith(("spill", "lint.")) else []
    return budget.each or usual


class Reading:
    def __init__(self, selection: Selection, bound: Growth) -> None:
        self.selection, self.bound, self.metric = selection, bound, bound.metric
        self.each, self.key = _each(selection.budget, bound), measure_key(selection.budget, bound)
        self.found = selection.measure(self.metric, self.each, selection.rows)
        self.needs_zeros = not self.each or isinstance(bound.allowance, Fraction)
        self.function = next((by for by in _BY_FINENESS if by in self.each), None)
        """The finest dimension of `each` that names functions. It implies the others."""
        self._naming = [by for by in self.each if by is not ARCH and by not in _BY_FINENESS]
        if self.function:
            self._naming.append(self.function)
        self.labels: dict[str, Labels] = {}
        """The labels of each group that has been given a name."""

    @cached_property
    def archs(self) -> set[str]:
        """The build's architectures that the budget could select something of."""
        table, budget = self.selection.table, self.selection.budget
        where = {by: one for by, one in budget.where.items() if by in (ARCH, KIND)}
        rows = select(table, where)
        if budget.exclude and budget.exclude.keys() <= {ARCH, KIND}:
            rows &= ~select(table, budget.exclude)
        if self.metric.needs_sass or self.metric.name == "code_size":
            rows &= KIND.labels(table).equal("sass")
        return self._built.intersection(ARCH.labels(table).present(rows))

    @cached_property
    def no_arch(self) -> str:
        """The key of the bytes without an architecture. Their padding depends on all the others."""
        return f"with {'+'.join(sorted(self._built, key=arch_order)) or 'none'}"

    @cached_property
    def figures(self) -> Figures:
        by = list(dict.fromkeys([*self.each, ARCH]))
        groups = self._cells(by, self._groups(by), self.name_of)
        if not self.each:
            groups.setdefault(TOTAL, {})
            self.labels[TOTAL] = {}
        parts = self._cells([TEMPLATE, ARCH], self._parts([TEMPLATE, ARCH]), _template_name)
        return Figures({*self.archs, self.no_arch}, groups, True, parts, self._portraits())

    @cached_property
    def groups_by_source(self) -> dict[str | None, Cells]:
        by = list(dict.fromkeys([*self.each, ARCH, SOURCE]))
        return self._by_source(by, self._groups(by), self.name_of)

    @cached_property
    def parts_by_source(self) -> dict[str | None, Cells]:
        by = [TEMPLATE, ARCH, SOURCE]
        return self._by_source(by, self._parts(by), _template_name)

    def name_of(self, labels: Labels) -> str:
        words = []
        for by in self._naming:
            label = labels[by] or "(none)"
            words.append(shortened(unversioned(label) if by in (TARGET, FILE, MEMBER) else label))
        name = _BETWEEN_LABELS.join(words) or TOTAL
        self.labels.setdefault(name, labels)
        return name

    def function_in(self, name: str) -> str:
        return name.split(_BETWEEN_LABELS, len(self._naming) - 1)[-1]

    def old_names(self, before: Figures) -> dict[str, str | None]:
        """Map the name of each group to the one that it had, or to None if it is new."""
        renamed = pair_names(before.portraits, self.figures.portraits) if self.function else {}
        names: dict[str, str | None] = {}
        for name in self.figures.groups:
            function = self.function_in(name)
            old = renamed.get(function, function)
            names[name] = old and name.removesuffix(function) + old
        return names

    def combine(self, first: int, second: int) -> int:
        combine = max if self.metric.rollup == "maximum" else operator.add
        return int(combine(first, second))

    @cached_property
    def _built(self) -> set[str]:
        return self.selection.table.artifacts[0].archs

    def _groups(self, by: Sequence[Dimension]) -> list[Group]:
        return self.selection.groups(self.found.metric, by, self.found.rows)

    def _parts(self, by: Sequence[Dimension]) -> list[Group]:
        if self.each or self.metric.rollup == "maximum":
            return []
        return [group for group in self._groups(by) if group.value]

    def _portraits(self) -> dict[str, Portrait]:
        if not self.function or self.function is NAMESPACE:
            return {}
        rows = self.found.rows | self.found.callees
        found = portraits(self.selection.table, rows, self.function)
        return {shortened(name): portrait for name, portrait in found.items()}

    def _cells(
        self, by: Sequence[Dimension], groups: Iterable[Group], name_of: Callable[[Labels], str]
    ) -> Cells:
        cells: Cells = defaultdict(dict)
        for group in groups:
            labels = dict(zip(by, group.labels))
            arch = labels[ARCH] if labels[ARCH] in self.archs else None
            figures = cells[name_of(labels)]
            if arch or group.value:
                key = arch or self.no_arch
                figures[key] = self.combine(figures.get(key, 0), group.value)
        return dict(cells)

    def _by_source(
        self, by: Sequence[Dimension], groups: Iterable[Group], name_of: Callable[[Labels], str]
    ) -> dict[str | None, Cells]:
        of_source = defaultdict(list)
        for group in groups:
            of_source[group.labels[by.index(SOURCE)]].append(group)
        return {source: self._cells(by, own, name_of) for source, own in of_source.items()}


def _template_name(labels: Labels) -> str:
    return shortened(labels[TEMPLATE] or NO_TEMPLATE)
