"""Selects the rows of one file that a budget covers, and measures them in the budget's groups.

Every row is either measured, or left out by the budget's own keys, or makes the measurement
unknown. Two sorts of code do the last:

- *Opaque* code is an image whose kernels cannot be read, such as LTO-IR. It may hold any kernel.
- *Hidden* code lies in host bytes that could not be opened, such as an object in a host compiler's
  LTO form. It may be device code of any kind and size.

A library may *defer* what only a link can tell to a target that links it, if the budget covers that
target too.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cudabloat.base.errors import InputError
from cudabloat.base.names import short_name
from cudabloat.binary.model import (
    HOST_KINDS,
    OPAQUE_KINDS,
    BoundKind,
    Evidence,
    Kind,
    Status,
    Verdict,
)
from cudabloat.library.table.dimensions import (
    ARCH,
    DIGEST,
    FILE,
    KERNEL,
    KIND,
    LAUNCHED,
    MEMBER,
    NAMESPACE,
    OF_HOST,
    OF_LINES,
    ROLE,
    SOURCE,
    SYMBOL,
    TARGET,
    TEMPLATE,
    VARIABLE,
    Dimension,
    table_for,
)
from cudabloat.library.table.metrics import Metric
from cudabloat.library.table.query import query, select, unknown_label_causes
from cudabloat.library.table.rows import NO_VALUE, Extent, Mask, Table, combine
from cudabloat.library.table.suggestions import did_you_mean_pattern, suggested_pattern
from cudabloat.library.table.unknowns import unsized_rows
from cudabloat.verbs.check.budgets.budget import Budget, bound_key
from cudabloat.verbs.check.budgets.callees import Calls, as_if_linked
from cudabloat.verbs.check.budgets.conditions import config_of

OF_FUNCTIONS = (NAMESPACE, TEMPLATE, KERNEL, SYMBOL, *OF_LINES, LAUNCHED, DIGEST)
"""The dimensions in which only functions have a label."""
_INSIDE_IMAGES = (*OF_FUNCTIONS, VARIABLE)
_OF_FILES = (TARGET, FILE, MEMBER)
_UNITY_SOURCE = re.compile(r"\bunity_\w+_(?:cu\.cu|cxx\.cxx|c\.c)\b")


class Group(NamedTuple):
    """The figure of the rows that have the same labels in the dimensions of `each`."""

    labels: tuple[str | None, ...]
    value: int
    is_known: bool
    """If this is false, `value` is the least that the figure can be."""


class Measurement(NamedTuple):
    """The figures of one metric over a selection."""

    metric: Metric
    rows: Mask
    each: Sequence[Dimension]
    groups: list[Group]
    """The groups, the largest first. Without `each`, the whole selection is one group."""
    unknown: str | None
    """Why the figures are incomplete, if they are."""
    callees: Mask
    """The rows outside `rows` that count too, as the selected functions call them."""
    deferred: list[str]
    """The sources that are left to a target that links this one."""


def unity_hint(sources: Iterable[str]) -> str:
    """Return the end of a message about sources, if CMake has compiled several of them as one."""
    is_unity = any(map(_UNITY_SOURCE.search, sources))
    return "; a unity build compiles several sources as one, under its own name" if is_unity else ""


class Selection:
    """One budget, applied to the table of one file.

    The file `is_linked_later` if the budget also covers a target that links it.
    """

    def __init__(self, table: Table, budget: Budget, is_linked_later: bool = False) -> None:
        self.budget, self.is_linked_later = budget, is_linked_later
        self._why_undivided: str | None = None
        """Why the rows cannot be divided by source line, if the budget needs that."""
        try:
            self.table = table_for(table, budget.dimensions)
        except InputError as error:
            self.table, self._why_undivided = table, error.message

    @cached_property
    def wanted(self) -> Mask:
        """Select the rows of `where`, before `except` removes any."""
        return select(self.table, self.budget.where)

    @cached_property
    def rows(self) -> Mask:
        return self.wanted & ~self._excluded

    @cached_property
    def kernel_rows(self) -> Mask:
        return self.rows & ROLE.labels(self.table).equal("kernel")

    @property
    def is_empty(self) -> bool:
        """Tell whether the budget selects code by name, and is left with nothing."""
        if not self.budget.name_dimensions or self.rows.any():
            return False
        return not (self.table.is_divided and self.calls.callees_of(self._of_any_line, True).any())

    @cached_property
    def calls(self) -> Calls:
        lines = {by: patterns for by, patterns in self.budget.where.items() if by in OF_LINES}
        return Calls(self.table, self._excluded, select(self.table, lines))

    @cached_property
    def why_no_lines(self) -> str | None:
        """Say why some code that the budget may select lacks the source lines that it needs."""
        table = self.table
        if not table.is_divided:
            return self._why_undivided
        sass = self._of_any_line & table.is_category("code") & KIND.labels(table).equal("sass")
        lacking = sass & (table.select_by_extent(_lacks_lines))
        names = KERNEL.labels(table).present(lacking)
        if not names:
            return None
        return f"{short_name(names[0])} has no line info; compile it with -lineinfo"

    @cached_property
    def why_no_names(self) -> str | None:
        """Say why some bytes that the budget may select lack the names that it needs."""
        budget = self.budget
        for by in budget.dimensions:
            if causes := unknown_label_causes(self.table, budget.where, by, ~self._excluded):
                return f"{by.name}: {causes[0]}"
        return None

    @cached_property
    def _of_any_line(self) -> Mask:
        """Select the budget's rows without regard to its patterns on source lines."""
        where = {by: patterns for by, patterns in self.budget.where.items() if by not in OF_LINES}
        return select(self.table, where) & ~self._excluded

    def measure(
        self, metric: Metric, each: Sequence[Dimension], rows: Mask, is_upper: bool = True
    ) -> Measurement:
        """Measure `rows` for an upper or a lower bound, with the functions that they call."""
        metric = as_if_linked(metric)
        if self.table.is_divided and _counts_callees(metric, is_upper):
            # A selected source line counts in whichever function its code has ended up.
            rows = rows | self.calls.callees_of(self._of_any_line, is_upper)
        deferred = self._awaiting_link(metric, each) & self.is_linked_later
        if not metric.counts_host_bytes:
            rows = rows & ~(deferred & KIND.labels(self.table).equal("host-lto"))
        if metric.awaits_link and self.is_linked_later:
            rows = rows & ~self.table.cached(metric.awaits_link)[self.table.body]
        if each and metric.needs_sass:
            rows = rows & KIND.labels(self.table).equal("sass")
        if each and not is_upper:
            # A callee inside a kernel's code has no figures of its own that could be too low.
            rows = rows & ~ROLE.labels(self.table).equal("callee")
        for by in each:
            rows = self._in_groups(rows, by)
            if by in OF_LINES and not is_upper:
                rows = rows & by.applies(self.table)
        callees = self._callees(metric, rows, is_upper)
        cause = self._why_unmeasurable(metric, each) or self._why_unknown(metric, rows | callees)
        groups = self.groups(metric, each, rows, is_upper)
        return Measurement(metric, rows, each, groups, cause, callees, self._sources_in(deferred))

    def groups(
        self, metric: Metric, each: Sequence[Dimension], rows: Mask, is_upper: bool = True
    ) -> list[Group]:
        """Divide the rows of a measurement into groups, the largest first."""
        if metric.rollup == "minimum":
            # One kernel that is too low breaks a bound, whatever else is unknown.
            rows = rows & (metric.column(self.table).values != NO_VALUE)
            if not rows.any():
                return []
        # A callee adds to the sum of each group that calls it. For a maximum it is its own group.
        if each and metric.needs_sass and metric.rollup == "sum" and not self.table.is_divided:
            added = self.calls.sums_of_callees(rows, each, metric, is_upper)
        else:
            added, rows = {}, rows | self._callees(metric, rows, is_upper)
        total, name = query(self.table, rows, each, [metric]), metric.name
        groups = (
            Group(labels, node.known(name) + added.get(labels, 0), name not in node.unknown)
            for labels, node in (total.leaves() if each else [((), total)])
        )
        return sorted(groups, key=lambda group: -group.value)

    def verdict(self, status: Status, message: str) -> Verdict:
        """Return a verdict of this budget on this file."""
        budget, artifact = self.budget, self.table.artifacts[0]
        return Verdict(
            budget.place,
            status,
            message,
            reason=budget.reason,
            scope=budget.scope or None,
            budget=budget.id,
            target=artifact.target,
            config=config_of(artifact),
            mode=budget.mode,
            optional=budget.optional,
        )

    def empty_verdict(self, kind: BoundKind, name: str, unit: Evidence) -> Verdict:
        """Return the verdict on a bound that has found nothing to judge."""
        verdict = self.verdict("unmatched", f"it matches no {unit} on which to check {name}")
        verdict.patterns = [bound_key(kind, name)]
        return verdict

    def unmatched(self) -> Iterator[Verdict]:
        """Yield a verdict for each pattern that matches nothing, or one if no row matches all."""
        verdicts = []
        for by in self.budget.name_dimensions:
            labels = by.labels(self.table).present()
            for pattern in self.budget.where[by]:
                if not pattern.matches_any(labels):
                    suggestion = suggested_pattern(pattern.text, labels)
                    hint = unity_hint(labels) if by is SOURCE else ""
                    hint = hint or did_you_mean_pattern(suggestion)
                    message = f"the {by.name} '{pattern.text}' matches nothing{hint}"
                    verdict = self.verdict("unmatched", message)
                    verdict.suggestion, verdict.patterns = suggestion, [f"{by.name}={pattern.text}"]
                    verdicts.append(verdict)
        if self.is_empty:
            verdicts = verdicts or [self.verdict("unmatched", "it matches no code")]
            verdicts[0].patterns += self.budget.bound_keys
            verdicts[0].deferred = self.deferred_kernels
        yield from verdicts

    @cached_property
    def why_opaque(self) -> str | None:
        """Describe the opaque or hidden code that might hold selected kernels, if there is any."""
        if not self._opaque_kinds:
            return self.why_hidden
        kind = self._opaque_kinds[0]
        what = "has no SASS until it is linked" if kind == "lto" else "does not show its kernels"
        return self.why_hidden or _with_remedy(f"{OPAQUE_KINDS[kind]} {what}", kind)

    @cached_property
    def why_hidden(self) -> str | None:
        """Describe the hidden code that the budget might select, if there is any."""
        rows = self._without_deferred(self._hidden_rows)
        if not rows.any():
            return None
        reasons, first = self.table.cached(unsized_rows), int(rows.argmax())
        return _with_remedy(reasons[first] or "", KIND.labels(self.table)[first] or "")

    @property
    def deferred_kernels(self) -> list[str]:
        """List the sources whose kernels cannot even be named before a later link."""
        rows = (self._opaque_rows | self._hidden_rows) & self._is_lto
        return self._sources_in(rows & self.is_linked_later)

    @property
    def names_may_be_opaque(self) -> bool:
        """Tell whether a name that matches nothing here must be assumed to lie in opaque code.

        That is not assumed of LTO code, unless the budget is optional. A later link turns it into
        SASS, and a name that matches nowhere is then an error.
        """
        linked_later = set(self._opaque_kinds) <= {"lto", "host-lto"} and not self.budget.optional
        return bool(self.why_opaque) and not linked_later

    @cached_property
    def _opaque_kinds(self) -> list[Kind]:
        present = KIND.labels(self.table).present(self._without_deferred(self._opaque_rows))
        return [kind for kind in OPAQUE_KINDS if kind in present]

    @cached_property
    def _opaque_rows(self) -> Mask:
        visible = [by for by in self.budget.where if by not in _INSIDE_IMAGES]
        return self._might_select(self.table.cached(_rows_of_opaque_images), visible)

    @cached_property
    def _hidden_rows(self) -> Mask:
        has_reason = self.table.cached(unsized_rows).codes > 0
        return self._might_select(
            KIND.labels(self.table).equal(*HOST_KINDS) & has_reason, _OF_FILES
        )

    @cached_property
    def _is_lto(self) -> Mask:
        return KIND.labels(self.table).equal("lto", "host-lto")

    def _might_select(self, rows: Mask, visible: Collection[Dimension]) -> Mask:
        """Filter `rows` by the budget, but only in the dimensions whose labels are `visible`."""
        if not rows.any():
            return rows
        where = {by: patterns for by, patterns in self.budget.where.items() if by in visible}
        return rows & select(self.table, where) & ~self._excluded

    def _without_deferred(self, rows: Mask) -> Mask:
        return rows & ~self._is_lto if self.is_linked_later else rows

    def _awaiting_link(self, metric: Metric, each: Sequence[Dimension]) -> Mask:
        """Select the rows whose figures only a link can tell."""
        rows = np.zeros(len(self.table), bool)
        if self._needs_kernels(metric, each):
            rows |= self._opaque_rows & self._is_lto
        if not self._is_of_whole_files(metric, each):
            rows |= self._hidden_rows & self._is_lto
        if metric.awaits_link:
            rows |= self.rows & self.table.cached(metric.awaits_link)[self.table.body]
        if metric.needs_sass and self._missing_callees:
            rows |= self.calls.callers_of_missing(self._of_any_line)
        return rows

    def _sources_in(self, rows: Mask) -> list[str]:
        sources = SOURCE.labels(self.table)
        unnamed = ["(no source)"] if (rows & (sources.codes == 0)).any() else []
        return [*sorted(sources.present(rows)), *unnamed] if rows.any() else []

    @cached_property
    def _excluded(self) -> Mask:
        if not self.budget.exclude:
            return np.zeros(len(self.table), bool)
        return select(self.table, self.budget.exclude)

    def _callees(self, metric: Metric, rows: Mask, is_upper: bool) -> Mask:
        if _counts_callees(metric, is_upper) and not self.table.is_divided:
            return self.calls.callees_of(rows, is_upper)
        return np.zeros(len(rows), bool)

    def _in_groups(self, rows: Mask, by: Dimension) -> Mask:
        """Keep the rows that are in a group. Code without a label is one; padding is not."""
        table = self.table
        in_function = table.body >= 0
        if by in OF_LINES:
            return rows & in_function & table.is_category("code")
        if by in OF_FUNCTIONS:
            return rows & in_function
        if by in (VARIABLE, *OF_HOST):
            return rows & by.applies(table)
        labelled, rest = rows & by.applies(table), rows & ~by.applies(table)
        if by in (SOURCE, ARCH):
            rest &= ~KIND.labels(table).equal("host")
        holds_code = (rest & (in_function | table.cached(_rows_of_opaque_images))).any()
        return labelled | rest if holds_code or not labelled.any() else labelled

    def _needs_kernels(self, metric: Metric, each: Sequence[Dimension]) -> bool:
        """Tell whether the figure depends on single kernels, which opaque code does not show."""
        is_by_function = any(by in _INSIDE_IMAGES for by in (*each, *self.budget.where))
        return is_by_function or metric.is_per_kernel

    def _is_of_whole_files(self, metric: Metric, each: Sequence[Dimension]) -> bool:
        """Tell whether the figure is the size of whole files, which hidden code leaves known."""
        is_by_file = all(by in _OF_FILES for by in (*each, *self.budget.where))
        return is_by_file and metric.counts_host_bytes

    def _why_unmeasurable(self, metric: Metric, each: Sequence[Dimension]) -> str | None:
        """Say why some of what is selected cannot be measured, if that is so."""
        if self._needs_kernels(metric, each) and self.why_opaque:
            return self.why_opaque
        if self.why_hidden and not self._is_of_whole_files(metric, each):
            return self.why_hidden
        if not metric.needs_sass:
            return None
        if self._why_no_sass or self.is_linked_later or not self._missing_callees:
            return self._why_no_sass
        return (
            f"it calls {short_name(self._missing_callees[0])}, which has no SASS in this file; "
            "give the budget the target that links both"
        )

    def _why_unknown(self, metric: Metric, rows: Mask) -> str | None:
        """Say why the metric is unknown for some of `rows`, and how to leave those out."""
        unknown = query(self.table, rows, [], [metric]).unknown.get(metric.name)
        if not unknown:
            return None
        archs = [node for node in query(self.table, rows, [ARCH], [metric]).children if node.label]
        lacking = sorted(str(node.label) for node in archs if node.unknown)
        if not 0 < len(lacking) < len(archs):
            return unknown.cause
        remedy = f"give {metric.name} a budget with except = {{ arch = {json.dumps(lacking)} }}"
        return f"{unknown.cause}; {remedy}"

    @cached_property
    def _missing_callees(self) -> list[str]:
        """Name the functions that the selection calls, and that lie in other files.

        A budget on all of a file's functions has none: it leaves them to those files' budgets.
        """
        return self.calls.missing_from(self._of_any_line) if self.budget.name_dimensions else []

    @cached_property
    def _why_no_sass(self) -> str | None:
        """Name a selected kernel that has only PTX, if there is one.

        Files with one stem, such as k.ptx and k.cubin, are taken to hold the same kernels. In other
        files, a kernel of the same name may be another kernel.
        """
        table, kernels = self.table, self.kernel_rows
        stems = table.label_by_extent(lambda extent: (extent.member.name or "").partition(".")[0])
        names = KERNEL.labels(table)
        copies = combine(names.codes, stems.codes)
        is_compiled = np.zeros(len(copies) + 1, bool)
        is_compiled[copies[kernels & KIND.labels(table).equal("sass")]] = True
        only_ptx = names.present(kernels & ~is_compiled[copies])
        if not only_ptx:
            return None
        return (
            f"{short_name(only_ptx[0])} has only PTX, which the driver compiles; "
            'leave it out with where = { kind = "sass" }'
        )


def _counts_callees(metric: Metric, is_upper: bool) -> bool:
    return metric.needs_sass and (is_upper or metric.rollup == "sum")


def _lacks_lines(extent: Extent) -> bool:
    return not (extent.contents and extent.contents.debug_info)


def _with_remedy(cause: str, kind: str) -> str:
    return f'{cause}; leave it out with except = {{ kind = "{kind}" }}'


def _rows_of_opaque_images(table: Table) -> Mask:
    """Select the images whose kernels show in no other image of their fatbin."""
    readable = {id(extent.fatbin) for extent in table.extents if extent.contents}

    def is_opaque(extent: Extent) -> bool:
        return bool(extent.image) and not extent.is_prelink and id(extent.fatbin) not in readable

    return table.select_by_extent(is_opaque)
