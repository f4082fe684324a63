"""These records hold what a diff of two builds has found. Each is complete when a view gets it.

A view shows one of three: `GroupedDiff` for `--by` and for CSV, `InstructionDiff` for `--sass`, and
`DiffOverview` otherwise. Each is made only if it is asked for, as the last two start nvdisasm.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from cudabloat.base.short_names import ShortLabels
from cudabloat.library.match.alignment import Renamed
from cudabloat.library.match.changes import Change, Status
from cudabloat.library.match.launch_attributes import AttributeChange
from cudabloat.library.table.dimensions import Dimension
from cudabloat.library.table.metrics import METRICS, Metric
from cudabloat.sass.instruction import Instruction
from cudabloat.sass.modifiers import ModifierChange

TOTALS = [METRICS[name] for name in ("file_size", "device_size", "code_size", "kernels")]

Unlisted = Literal["same", "moved", "rescheduled", "renamed", "added", "removed", "unread"]
"""Why `--sass` lists no instructions of a function."""


@dataclass(frozen=True)
class DiffRow:
    """One group of rows, on both sides of a diff."""

    labels: dict[str, str | None]
    """Its label in each dimension."""
    status: Status | None
    """It is `added`, `removed`, `changed` or `rescheduled`, or None for an equal total."""
    old: dict[str, int | None]
    """The value of each metric before. None is unknown, or a maximum over nothing."""
    new: dict[str, int | None]
    """The value of each metric now."""
    change: Change = field(repr=False, compare=False)
    part_of: Sequence[str] = field(default=(), repr=False)
    """The targets that hold this target's code. The total counts it there, and not here."""


class DiffSection(NamedTuple):
    """One list of the groups that differ."""

    by: Sequence[Dimension]
    metrics: Sequence[Metric]
    rows: list[DiffRow]
    unlisted_change: int = 0
    """What the groups without a row add up to. Only their names, paths or compression differ."""
    repeated_change: int = 0
    """By how much the targets that are no parts exceed the total, as they have code in common."""


class OpcodeChange(NamedTuple):
    """The number of instructions with one mnemonic, on both sides."""

    mnemonic: str
    old: int
    new: int


@dataclass(frozen=True)
class NewFinding:
    """A lint rule that finds more in a kernel than it did before."""

    rule: str
    kernel: str
    arch: str
    old: int
    """How often the rule found something before. It is 0 for a new kernel."""
    new: int
    lines: tuple[str, ...]
    """The `file:line` of all that it finds now. It is empty without line info."""
    message: str


@dataclass(frozen=True)
class NewOpcodes:
    """The kinds of instruction that a kernel did not have before."""

    kernel: str
    arch: str
    counts: dict[str, int]
    """The instructions of each such mnemonic, the costly ones first."""


@dataclass(frozen=True)
class ChangedModifiers:
    """One aspect in which a kernel now works differently, such as the width of its global loads."""

    kernel: str
    arch: str
    aspect: str
    old: dict[str, int]
    """The number of instructions of each kind before, such as `{"128-bit": 4}`."""
    new: dict[str, int]
    """The number of instructions of each kind in the new build."""


@dataclass(frozen=True)
class ChangedAttribute:
    """One launch attribute that a kernel now declares differently."""

    kernel: str
    arch: str
    attribute: str
    """Its name, such as `max_threads` or `cluster`."""
    old: list[int] | None
    """Its numbers before. A flag has none, and None means that it was not declared."""
    new: list[int] | None
    """Its numbers in the new build, or None if it is no longer declared."""


@dataclass(frozen=True)
class ChangedMetric:
    """One metric of a kernel, which may be unknown on a side, or equal although the code is not."""

    kernel: str
    arch: str
    metric: Metric
    row: DiffRow


KernelChange = ChangedMetric | NewFinding | NewOpcodes | ChangedModifiers | ChangedAttribute


@dataclass(frozen=True)
class DiffSummary:
    """What every view of a diff needs."""

    names: tuple[str, str]
    """What the old and the new side are called."""
    total: DiffRow
    notes: list[str]
    renamed: list[Renamed]
    common_archs: list[str] | None
    """The architectures of both sides. It is None if they have all in common, or none."""
    short_labels: ShortLabels
    """The short names of the kernels of both sides."""
    pair: tuple[str, str] | None
    """The old and the new kernel, if only those two are compared."""


@dataclass(frozen=True)
class GroupedDiff:
    """The groups that differ, by the dimensions that the user has chosen."""

    summary: DiffSummary
    section: DiffSection
    counts_one_sided_archs: bool
    """Whether the rows add up architectures of which some are on only one side."""


@dataclass(frozen=True)
class DiffOverview:
    """The lists that explain the change of the total."""

    summary: DiffSummary
    sections: dict[str, DiffSection]
    """They go by their keys in JSON, the coarsest first."""
    worse: list[KernelChange]
    """What got worse in the kernels, the most serious first. It is drawn from the other lists."""
    other_changes: list[KernelChange]
    """What else differs in them, apart from their sizes and names."""
    new_findings: list[NewFinding]
    unlinted: list[str]
    new_opcodes: list[NewOpcodes]
    modifiers: list[ChangedModifiers]
    unread_modifiers: str | None
    launch_attributes: list[ChangedAttribute]
    opcodes: list[OpcodeChange]
    has_functions: bool
    """Whether either build has a device function at all."""


class NotCompared(NamedTuple):
    """Why there is no overview, such as that the base has no record."""

    cause: str


class HunkLine(NamedTuple):
    """An instruction that was removed, added, or stands next to such a one."""

    sign: str
    """It is `-`, `+` or a space."""
    instruction: Instruction
    source: str | None
    """Its `file:line`, if the code has line info."""


class ChangedFigure(NamedTuple):
    """A metric of one kernel, on both sides."""

    metric: Metric
    old: int
    new: int


@dataclass(frozen=True)
class ChangedCode:
    """What differs in one part of a kernel."""

    instructions: tuple[int, int]
    """The number of instructions in the old build, and in the new one."""
    spills: tuple[int, int]
    """The number of spill stores and spill loads in the old build, and in the new one."""
    mix: list[OpcodeChange]
    """Each opcode whose count has changed, with its old and new count. The largest is first."""
    removed: int
    added: int
    hunks: list[list[HunkLine]]
    excerpt: list[HunkLine]
    """A sample of the changed instructions, which is shown if the hunks are too long."""


@dataclass(frozen=True)
class ChangedLoop:
    """A loop on both sides. Its place is the new one, unless it was removed."""

    status: Literal["added", "removed", "changed"]
    offset: int
    line: str | None
    depth: int
    code: ChangedCode
    """It includes the loops inside it."""


@dataclass(frozen=True)
class InstructionChanges:
    """The instructions that differ in one kernel, for one architecture."""

    kernel: str
    arch: str
    old_kernel: str
    """It differs from `kernel` where another instantiation of the template has taken its place."""
    old_arch: str
    hunks: list[list[HunkLine]]
    renamed: int
    """How many instructions differ only in their registers, and are left out."""
    reordered: int
    """How many differ only in their order, and are left out."""
    figures: list[ChangedFigure]
    attributes: list[AttributeChange]
    modifiers: list[ModifierChange]
    main_loop: ChangedLoop | None
    other_loops: list[ChangedLoop]
    """Those that differ, the one with the largest change of spills first."""
    rest: ChangedCode
    """All that lies outside the main loop."""

    def count(self, sign: str) -> int:
        return sum(line.sign == sign for hunk in self.hunks for line in hunk)


@dataclass(frozen=True)
class InstructionDiff:
    """The changed instructions of two builds."""

    summary: DiffSummary
    changes: list[InstructionChanges]
    unlisted: Counter[Unlisted]
    """The number of the other functions, by why they are not listed."""
