"""`Diff` compares two builds, and makes the records of result.py from that.

It aligns the two sides once. Each list is then worked out when it is first asked for, so a caller
that reads only the rows never waits for nvdisasm. No view sees a `Diff`.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from cudabloat.base.arch import arch_order
from cudabloat.base.errors import CudaBloatError, InputError
from cudabloat.base.short_names import ShortLabels
from cudabloat.binary.containers.formats import is_package
from cudabloat.binary.model import HOST_KINDS, OPAQUE_KINDS
from cudabloat.library.library import Library
from cudabloat.library.match.alignment import Renamed, align, align_instances
from cudabloat.library.match.changes import Change, Comparer, opcode_totals
from cudabloat.library.match.chosen_pair import arch_dimension, choose_pair
from cudabloat.library.match.compiler_options import differing_options
from cudabloat.library.match.functions import ACROSS_ARCHS, FunctionVersion
from cudabloat.library.match.pairs import Criterion
from cudabloat.library.match.settings import differing_settings
from cudabloat.library.match.sides import Side, counted_rows
from cudabloat.library.table.copies import shipped
from cudabloat.library.table.dimensions import (
    ARCH,
    HOST_SOURCE,
    HOST_TEMPLATE,
    KERNEL,
    KIND,
    MEMBER,
    OF_HOST,
    PART,
    SECTION,
    SOURCE,
    TARGET,
    TEMPLATE,
    VARIABLE,
    Dimension,
)
from cudabloat.library.table.metrics import METRICS, Metric
from cudabloat.library.table.named import with_compared_kernels
from cudabloat.library.table.query import Filter, leaves_of, select, unknown_label_notes
from cudabloat.verbs.diff.parts import with_marked_parts
from cudabloat.verbs.diff.result import (
    TOTALS,
    ChangedAttribute,
    ChangedModifiers,
    DiffOverview,
    DiffRow,
    DiffSection,
    DiffSummary,
    GroupedDiff,
    InstructionDiff,
    NewFinding,
    NewOpcodes,
    OpcodeChange,
)
from cudabloat.verbs.diff.unfinished import drop_unfinished

# The code that reads SASS is slow to import, and a diff of rows does not need it.
if TYPE_CHECKING:
    from cudabloat.verbs.diff.regressions import Regressions

_CODE_SIZE, _SPILLS, _OCCUPANCY = (METRICS[name] for name in ("code_size", "spills", "occupancy"))
_RESOURCES = [METRICS[name] for name in ("spills", "registers", "stack", "shared")]
_BY_KERNEL = (KERNEL, ARCH)
_BANK, _HOST_SIZE = METRICS["constant_bank"], METRICS["host_size"]
_OF_KINDS_OF_BYTES = {PART, SECTION, VARIABLE, *OF_HOST}
"""A group in these dimensions may hold nothing but names, so each change of its size counts."""
# The overview reads the host symbols only if those bytes are so large a part of the change.
_NOTABLE_HOST_CHANGE, _NOTABLE_HOST_SHARE = 1024, 0.1

_Leaf = tuple[tuple[str | None, ...], Change]
"""An innermost group, after its labels."""


class Diff:
    """What differs between two builds, as `diff()` returns it.

    Each attribute is worked out when it is read. Only the findings and the modifiers need nvdisasm.
    """

    def __init__(
        self,
        old: Library,
        new: Library,
        by: Sequence[Dimension],
        where: Filter,
        metrics: Sequence[Metric],
        pair: tuple[str, str] | None = None,
        kernels: Sequence[str] = (),
    ) -> None:
        (old, new), self.unfinished = drop_unfinished(old, new)
        self._pair = choose_pair(old, new, pair, where) if pair else None
        self._renamed: list[Renamed] = []
        if self._pair:
            old_aligned, new_aligned = old.with_inputs(old.inputs), new
            old_aligned.new_kernel_names = {self._pair[0].name: self._pair[1].name}
        else:
            old_aligned, new_aligned, renamed = align(old, new)
            old_aligned, replaced = align_instances(old_aligned, new_aligned, where)
            self._renamed = sorted([*renamed, *replaced])
        self.libraries = [
            library.for_dimensions([*by, *where]) for library in (old_aligned, new_aligned)
        ]
        tables = [library.table for library in self.libraries]
        for table in tables:
            # Every symbol of the other side would pass for added or removed.
            if table.host_names and table.host_names.why_unread:
                raise InputError(table.host_names.why_unread[0])
        where = with_compared_kernels(where, kernels, old_aligned.table, new_aligned.table)
        self._where = where
        self.sides = [Side(table, select(table, where)) for table in tables]
        self._arch = ARCH
        if self._pair:
            self.sides = [kernel.rows_in(side) for kernel, side in zip(self._pair, self.sides)]
            self._arch = arch_dimension(*self._pair)
        self.by, self.chosen_metrics = by, metrics
        self._metrics = metrics or [METRICS["file_size"]]
        self._comparer = Comparer(*tables)
        self._settings = differing_settings(*tables)
        self._as_given = old, new
        # A change in the bytes of names or of compression is usually noise. It is not if the
        # settings differ, or if the user asks for such a size.
        self._is_exact = bool(self._settings or metrics)
        # Without a function to compare, equal sizes would read as "the same".
        if not self.total.status and not any(side.has_functions for side in self.sides):
            raise CudaBloatError(
                f"could not tell if {old.origin} and {new.origin} differ: there is no device "
                f"function in {'the selection' if where else 'either'}, and the sizes are equal"
            )

    @cached_property
    def total(self) -> DiffRow:
        """Return the `file_size`, `device_size`, `code_size` and `kernels` of the two sides."""
        old, new = self.sides
        change = self._comparer.compare(old, new, [], TOTALS, exact=True)
        return _section([], TOTALS, [((), change)]).rows[0]

    @property
    def rows(self) -> list[DiffRow]:
        """Return the groups that differ, the largest change first."""
        return self._chosen_section.rows

    @cached_property
    def renamed(self) -> list[Renamed]:
        """Return the `old` and `new` name of each renamed kernel. The rows have the new name."""
        table, rows = self.sides[1]
        selected = set(KERNEL.labels(table).present(rows) if self._renamed else ())
        return [names for names in self._renamed if names.new in selected]

    @cached_property
    def opcodes(self) -> list[OpcodeChange]:
        """Return the `mnemonic`, `old` and `new` count of each opcode whose count has changed."""
        old, new = (Side(side.table, shipped(*side)) for side in self._on_common_archs)
        removed, added = map(opcode_totals, self._comparer.equal_rows.unpaired(old, new))
        totals = opcode_totals(new) if removed != added else Counter()
        changes = (
            OpcodeChange(name, totals[name] - added[name] + removed[name], totals[name])
            for name in removed | added
            if removed[name] != added[name]
        )
        return sorted(changes, key=lambda change: (-abs(change.new - change.old), change.mnemonic))

    @property
    def new_findings(self) -> list[NewFinding]:
        """List where a default lint rule finds more than before, in a changed or a new kernel."""
        return self._linted[0]

    @property
    def unlinted(self) -> list[str]:
        """Return a sentence for each reason that `new_findings` may lack some."""
        return self._linted[1]

    @property
    def modifiers(self) -> list[ChangedModifiers]:
        """List how the accesses, atomics and arithmetic of the changed kernels now differ."""
        return self._modifiers[0]

    @property
    def unread_modifiers(self) -> str | None:
        """Return a sentence on why `modifiers` may lack some, or None if it is whole."""
        return self._modifiers[1]

    @property
    def launch_attributes(self) -> list[ChangedAttribute]:
        """List the launch bounds, clusters and caps on registers that differ."""
        return self._regressions.launch_attributes()

    @property
    def occupancy_steps(self) -> list[DiffRow]:
        """Return a row for each kernel and architecture with another `occupancy`, worst first."""
        return _occupancy_steps(self._kernel_changes).rows

    @property
    def new_opcodes(self) -> list[NewOpcodes]:
        """List the kinds of instruction that each changed kernel did not have before."""
        return self._regressions.new_opcodes()

    @property
    def notes(self) -> list[str]:
        """Say what a build left unfinished, how the settings differ, and what was not compared."""
        notes = [*self.unfinished, *self._settings, *self._options]
        kinds = {kind for side in self.sides for kind in KIND.labels(side.table).present(side.rows)}
        for kind, words in OPAQUE_KINDS.items():
            if kind in kinds and kind != "other":
                notes.append(f"{words} is opaque, so only its size was compared")
        for node in filter(None, (self.total.change.old, self.total.change.new)):
            notes += node.unknown_notes()
        for side in self.sides:
            notes += unknown_label_notes(side.table, self._where, self.by)
        return list(dict.fromkeys(notes))

    # What follows is for the rest of the package, and is not in the manual.

    def grouped(self) -> GroupedDiff:
        """Compare the groups of `by`. This needs only the manifests."""
        summary, section = self._summary(), self._chosen_section
        return GroupedDiff(summary, section, bool(summary.common_archs) and ARCH not in section.by)

    def overview(self) -> DiffOverview:
        """Make all the lists that explain the total. This disassembles a few changed kernels."""
        from cudabloat.verbs.diff.ranking import rank_changes

        sections = dict(self._sections())
        worse, other_changes = rank_changes(
            sections,
            self.new_findings,
            self.new_opcodes,
            [*self.modifiers, *self.launch_attributes],
        )
        return DiffOverview(
            summary=self._summary(),
            sections=sections,
            worse=worse,
            other_changes=other_changes,
            new_findings=self.new_findings,
            unlinted=self.unlinted,
            new_opcodes=self.new_opcodes,
            modifiers=self.modifiers,
            unread_modifiers=self.unread_modifiers,
            launch_attributes=self.launch_attributes,
            opcodes=self.opcodes,
            has_functions=any(len(side.table.extent_of_body) for side in self.sides),
        )

    def instructions(self, top: int | None, jobs: int | None) -> InstructionDiff:
        """Compare the SASS of the `top` kernels whose size has changed most."""
        from cudabloat.verbs.diff.instructions import changed_instructions

        old, new = self.sides
        changes, unlisted = changed_instructions(old, new, self._across_archs, top, jobs)
        if not changes and not unlisted.total():
            names = " and ".join(library.origin for library in self.libraries)
            raise CudaBloatError(f"there is no SASS to compare in {names}")
        former = {now: before for before, now in self.renamed}
        if self._pair:
            former = {self._pair[1].name: self._pair[0].name}
        changes = [
            replace(change, old_kernel=former.get(change.kernel, change.kernel))
            for change in changes
        ]
        return InstructionDiff(self._summary(), changes, unlisted)

    def _summary(self) -> DiffSummary:
        old_name, new_name = (
            library.artifact.file if len(library.inputs) == 1 else library.origin
            for library in self.libraries
        )
        old_archs, new_archs = self._archs
        common = sorted(old_archs & new_archs, key=arch_order)
        kernels = (name for side in self.sides for name in KERNEL.labels(side.table).present())
        pair = (self._pair[0].name, self._pair[1].name) if self._pair else None
        return DiffSummary(
            names=(old_name, new_name),
            total=self.total,
            notes=self.notes,
            renamed=self.renamed,
            common_archs=common if common and old_archs != new_archs else None,
            short_labels=ShortLabels([*kernels, *(pair or ()), *(old for old, _ in self.renamed)]),
            pair=pair,
        )

    def _sections(self) -> Iterator[tuple[str, DiffSection]]:
        """Yield the lists of the overview with their keys in JSON, the coarsest first."""
        if self._pair:
            yield "occupancy", _occupancy_steps(self._kernel_changes)
            yield "kernel", self._compare(_BY_KERNEL, self.sides)
            yield "resources", _resource_changes(self._kernel_changes)
            yield "same_size", _changes_at_the_same_size(self._kernel_changes)
            return
        artifacts = [artifact for side in self.sides for artifact in side.table.artifacts]
        if len(artifacts) > len(self.sides):
            yield "target", self._compare_labelled(TARGET, self.sides)
        if any(map(is_package, artifacts)):
            yield "member", self._compare_labelled(MEMBER, self.sides)
        yield "arch", self._compare_labelled(ARCH, self.sides)
        yield "part", self._compare([KIND, PART], self.sides)
        yield "occupancy", _occupancy_steps(self._kernel_changes)
        # Code without a known source has a row too, unless that would be the only row.
        if any(SOURCE.applies(side.table).any() for side in self.sides):
            yield "source", self._compare([SOURCE], self._on_common_archs)
        else:
            yield "source", DiffSection([SOURCE], self._metrics, [])
        yield "template", self._compare_labelled(TEMPLATE, self._on_common_archs)
        yield "kernel", self._compare_labelled(KERNEL, self._on_common_archs)
        yield "variable", self._variables()
        yield "constant_bank", self._constant_banks()
        yield "host_template", self._host_templates()
        yield "resources", _resource_changes(self._kernel_changes)
        yield "same_size", _changes_at_the_same_size(self._kernel_changes)

    def _compare(self, by: Sequence[Dimension], sides: Sequence[Side]) -> DiffSection:
        old, new = sides
        is_exact = self._is_exact or not _OF_KINDS_OF_BYTES.isdisjoint(by)
        by = [self._arch if dimension is ARCH else dimension for dimension in by]
        section = _compare(self._comparer, old, new, by, self._metrics, is_exact)
        if not is_exact:
            section = section._replace(unlisted_change=_unlisted_change(section, sides))
        return with_marked_parts(section, sides) if TARGET in by else section

    def _variables(self) -> DiffSection:
        """Compare the device variables, unless an old manifest has not recorded them."""
        if any(unknown_label_notes(side.table, {}, [VARIABLE]) for side in self.sides):
            return DiffSection([VARIABLE], self._metrics, [])
        old, new = (side.where(VARIABLE.applies(side.table)) for side in self._on_common_archs)
        # A variable's share of a compressed image moves with every change of that image.
        steady = [METRICS["unpacked_size"], _BANK]
        changed = _compare(self._comparer, old, new, [VARIABLE], steady, is_exact=True)
        names = [row.labels[VARIABLE.name] or "" for row in changed.rows]
        sides = [side.where(VARIABLE.labels(side.table).equal(*names)) for side in (old, new)]
        return self._compare([VARIABLE], sides)

    def _constant_banks(self) -> DiffSection:
        """Compare the fullest constant bank of each architecture, where both are known."""
        old, new = (side.where(side.table.body < 0) for side in self._on_common_archs)
        section = _compare(self._comparer, old, new, [ARCH], [_BANK], is_exact=True)
        rows = [row for row in section.rows if None not in row.change.values(_BANK)]
        return section._replace(rows=rows)

    def _host_templates(self) -> DiffSection:
        """Compare the host symbols, if they explain much of the change and both can be read."""
        by = [HOST_TEMPLATE, HOST_SOURCE]
        old, new = (side.where(KIND.labels(side.table).equal(*HOST_KINDS)) for side in self.sides)
        growth = self._comparer.compare(old, new, [], [_HOST_SIZE], exact=True).growth(_HOST_SIZE)
        share = abs(self.total.change.growth(TOTALS[0])) * _NOTABLE_HOST_SHARE
        has_binaries = all(item.binaries for library in self.libraries for item in library.inputs)
        if abs(growth) < max(_NOTABLE_HOST_CHANGE, share) or not has_binaries:
            return DiffSection(by, self._metrics, [])
        from cudabloat.library.table.host import divided_by_symbol

        old, new = (Side(*divided_by_symbol(*side.whole_functions)) for side in (old, new))
        return _compare(Comparer(old.table, new.table), old, new, by, self._metrics, is_exact=True)

    def _compare_labelled(self, by: Dimension, sides: Sequence[Side]) -> DiffSection:
        """Compare by one dimension, without the rows to which it does not apply."""
        return self._compare([by], [side.where(by.applies(side.table)) for side in sides])

    @cached_property
    def _chosen_section(self) -> DiffSection:
        return self._compare(self.by or _BY_KERNEL, self.sides)

    @cached_property
    def _kernel_changes(self) -> list[_Leaf]:
        """Compare the code and the resources of each kernel, for each common architecture."""
        old, new = (
            side.where(KIND.labels(side.table).equal("sass") & KERNEL.applies(side.table))
            for side in self._on_common_archs
        )
        metrics = [*_RESOURCES, _CODE_SIZE, _OCCUPANCY]
        by = KERNEL, self._arch
        return list(leaves_of(self._comparer.compare(old, new, by, metrics, exact=True)))

    @cached_property
    def _regressions(self) -> "Regressions":
        from cudabloat.verbs.diff.regressions import Regressions

        old, new = self._on_common_archs
        old, new = self._comparer.equal_rows.touched_groups(old, new, [KERNEL])
        return Regressions(old, new, self._across_archs)

    @cached_property
    def _options(self) -> list[str]:
        return differing_options(*self._as_given)

    @property
    def _across_archs(self) -> list[Criterion[FunctionVersion]]:
        return [ACROSS_ARCHS] if self._pair else []

    @cached_property
    def _modifiers(self) -> tuple[list[ChangedModifiers], str | None]:
        return self._regressions.modifiers()

    @cached_property
    def _linted(self) -> tuple[list[NewFinding], list[str]]:
        return self._regressions.lint()

    @cached_property
    def _archs(self) -> list[set[str]]:
        return [set(ARCH.labels(side.table).present(side.rows)) for side in self.sides]

    @cached_property
    def _on_common_archs(self) -> list[Side]:
        """Drop the architectures that one side lacks, which would show as a change everywhere."""
        archs = set.intersection(*self._archs) or set.union(*self._archs)
        return [side.where(ARCH.labels(side.table).equal(*archs)) for side in self.sides]


def _compare(
    comparer: Comparer,
    old: Side,
    new: Side,
    by: Sequence[Dimension],
    metrics: Sequence[Metric],
    is_exact: bool,
) -> DiffSection:
    tree = comparer.compare(old, new, by, metrics, is_exact)
    leaves = sorted(leaves_of(tree), key=lambda leaf: -abs(leaf[1].growth(metrics[0])))
    return _section(by, metrics, leaves)


def _unlisted_change(section: DiffSection, sides: Sequence[Side]) -> int:
    metric = section.metrics[0]
    before, now = (
        int(metric.column(side.table).values[counted_rows(side, section.by)].sum())
        for side in sides
    )
    return now - before - sum(row.change.growth(metric) for row in section.rows)


def _occupancy_steps(kernels: list[_Leaf]) -> DiffSection:
    # An old manifest does not record barriers, so its occupancy is unknown and makes no step.
    steps = [
        (labels, change)
        for labels, change in kernels
        if None not in change.values(_OCCUPANCY) and change.differs_in(_OCCUPANCY)
    ]
    steps.sort(key=lambda leaf: leaf[1].growth(_OCCUPANCY))
    return _section(_BY_KERNEL, [_OCCUPANCY], steps)


def _resource_changes(kernels: list[_Leaf]) -> DiffSection:
    """List the kernels that use other resources, with a column for each resource that differs."""
    leaves = [
        (labels, change)
        for labels, change in kernels
        if change.old and change.new and any(map(change.differs_in, _RESOURCES))
    ]
    # A new kernel has nothing to be compared with, but its spills are news.
    leaves += [
        (labels, change) for labels, change in kernels if not change.old and change.growth(_SPILLS)
    ]
    leaves.sort(key=lambda leaf: [-abs(leaf[1].growth(metric)) for metric in _RESOURCES])
    differing = [
        metric for metric in _RESOURCES if any(change.differs_in(metric) for _, change in leaves)
    ]
    return _section(_BY_KERNEL, differing or _RESOURCES, leaves)


def _changes_at_the_same_size(kernels: list[_Leaf]) -> DiffSection:
    leaves = [
        (labels, change)
        for labels, change in kernels
        if change.old and change.new and change.code_differs and not change.differs_in(_CODE_SIZE)
    ]
    return _section(_BY_KERNEL, [_CODE_SIZE], leaves)


def _section(
    by: Sequence[Dimension], metrics: Sequence[Metric], leaves: list[_Leaf]
) -> DiffSection:
    dimension_names = [dimension.name for dimension in by]
    metric_names = [metric.name for metric in metrics]
    rows = []
    for labels, change in leaves:
        old, new = (dict(zip(metric_names, side)) for side in zip(*map(change.values, metrics)))
        rows.append(DiffRow(dict(zip(dimension_names, labels)), change.status, old, new, change))
    return DiffSection(by, metrics, rows)
