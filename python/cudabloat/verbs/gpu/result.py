"""Defines the records that the verbs on a GPU return and show."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cudabloat.base.short_names import ShortLabels
from cudabloat.library.table.dimensions import Dimension
from cudabloat.library.table.metrics import Metric
from cudabloat.library.table.query import Node
from cudabloat.profilers.counters import Bounds, Profile
from cudabloat.profilers.events import Gpu, Setup
from cudabloat.profilers.timeline import RecordedTrace
from cudabloat.verbs.explain.result import Activity


class EventTotal(NamedTuple):
    """All events of a trace that have one name."""

    name: str
    events: int
    time: int
    """Their nanoseconds, or 0 where the trace has no times."""
    amount: int
    """A further sum, whose meaning `TraceSummary` gives for each kind of event."""


@dataclass(frozen=True)
class TraceSummary:
    """A trace with the totals of its events. Each list has the longest first."""

    trace: RecordedTrace
    kernels: list[EventTotal]
    """Their amount is the launches that were part of a CUDA graph."""
    api_calls: list[EventTotal]
    copies: list[EventTotal]
    """Their amount is the bytes."""
    ranges: list[EventTotal]
    """The NVTX ranges by their paths. Their amount is the launches inside them."""
    processes: int
    gpus: list[str]
    overlapping: int
    """How many launches began before those ahead of them in their stream had ended."""
    is_of_named_kernels: bool
    """Whether the user has asked for `kernels` alone, and for no other event."""


class Summary(NamedTuple):
    """What a profile says first of a group of launches."""

    bounds: Bounds
    duration_ns: int | None
    """The time of all the launches together."""
    stalls: dict[str, float] | None
    """As in `Profile.stalls`."""
    note: str | None
    """Why the stalls cannot be trusted."""


class LaunchGroup(NamedTuple):
    """The launches of a profile that have the same labels under `--by`."""

    labels: tuple[str, ...]
    setup: Setup | None
    """What the launches share, if they are grouped by kernel."""
    profile: Profile
    note: str | None
    """How their times differ, if they do although the launches look alike."""
    summary: Summary | None
    """It is None if the profile lacks the bounds."""


@dataclass(frozen=True)
class HotLine:
    """What ran at one line. What is inlined from the toolkit's headers counts for its caller."""

    label: str | None
    """Its `file:line`. It is None for code without a line, such as the routine of a division."""
    file: str | None
    """The whole path, as the compiler saw it."""
    function: str | None
    text: str | None
    """The source text. It is None where the file is missing, or is newer than the profile."""
    activity: Activity
    counters: dict[str, int]
    """The further `metrics` that were asked for."""
    inlined: list["HotLine"] = field(default_factory=list)
    """With `inlined=True`, the lines of the functions that are inlined at this one."""


@dataclass(frozen=True)
class HotKernel:
    """All the profiled launches of one kernel that ran the same code."""

    name: str
    registers: int
    launches: int
    duration_ns: int | None
    """The time of all its launches together."""
    activity: Activity
    lines: list[HotLine]
    """The lines that ran, with the most samples first."""
    has_lines: bool
    notes: list[str]


@dataclass(frozen=True)
class Compiled:
    """What the compiler made of a kernel, with the functions that it calls."""

    code_size: int
    spills: int | None
    digests: tuple[str, ...]
    """The digests of those functions, which are equal for equal code."""


@dataclass(frozen=True)
class BenchRow:
    """The launches of one kernel that are alike. An unknown or unreliable figure is None."""

    kernel: str
    grid: str
    block: str
    launches: int
    """How many were timed, which leaves out the warm-up."""
    median_ns: float | None
    minimum_ns: int | None
    spread_percent: float | None
    """The interquartile range, over the median."""
    code_size: int | None
    registers: int
    spills: int | None
    bytes: int | None
    """What one launch reads and writes."""
    gb_per_s: float | None
    percent_of_peak: float | None
    shared: int
    """The bytes of static and dynamic shared memory together."""
    total_ns: int
    gpu: str | None
    notes: tuple[str, ...]
    """Why a figure is missing, or what a reader must know of it."""


@dataclass(frozen=True)
class Bench:
    """What `bench()` returns."""

    rows: list[BenchRow]
    """One for each kernel and setup, in the order of their first launches."""
    gpus: list[Gpu] = field(default_factory=list)


@dataclass(frozen=True)
class UnusedKernel:
    """A kernel that no trace launched."""

    name: str
    file_size: int
    """Its bytes on disk, in the images that the traced GPUs load."""


@dataclass(frozen=True)
class UnusedReport:
    """What `cudabloat unused` shows."""

    origin: str
    """The inputs, as the user has named them."""
    gpus: list[str]
    traces: int
    device_size: dict[str, int]
    """The four parts of `Unused.device_size`."""
    totals: dict[str, Node]
    """The `total_metrics` of each of those parts."""
    total_metrics: Sequence[Metric]
    trees: list[tuple[Sequence[Dimension], Node]]
    """The `metrics` of the kernels that were never launched, in one or more groupings."""
    metrics: Sequence[Metric]
    short_labels: ShortLabels
    caveat: str
    notes: list[str]
    """Which traces ran other code than the inputs have."""
