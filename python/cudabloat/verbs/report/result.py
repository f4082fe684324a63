"""Defines what `cudabloat report` is asked for, and the results that it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cudabloat.base.short_names import ShortLabels
from cudabloat.binary.model import Artifact, Member
from cudabloat.library.duplicates import Duplicate
from cudabloat.library.table.dimensions import Dimension
from cudabloat.library.table.metrics import METRICS, Metric
from cudabloat.library.table.query import Filter, Node
from cudabloat.library.table.rows import Mask
from cudabloat.library.target_summary import TargetSummary


@dataclass(frozen=True)
class ReportRequest:
    """What the options of `report` ask for."""

    rows: Mask
    """The rows that `--where` and `--arch` select."""
    filtered_rows: Mask
    """Those of `rows` that `--filter` leaves. It applies only to the lists of functions."""
    by: Sequence[Dimension] = ()
    show: Sequence[Metric] = ()
    sort: Metric | None = None
    mangled: bool = False
    where: Filter = field(default_factory=dict)
    """The patterns that have selected `rows`."""

    @property
    def ranking_metric(self) -> Metric:
        return self.sort or (self.show[0] if self.show else METRICS["file_size"])


@dataclass(frozen=True)
class Report:
    """What every result of `report` says about how complete its figures are."""

    unfinished: list[str]
    """A sentence on each thing that a build tree lacks."""
    problems: list[str]
    """A message for each file that could not be read in full."""


class Ranking(NamedTuple):
    """All the groups of one dimension, with the metrics that are shown for them."""

    by: Dimension
    metrics: Sequence[Metric]
    groups: list[Node]
    """It is empty where the ranking does not apply to the inputs."""


class ConstantBank(NamedTuple):
    """The fullest constant bank of one target."""

    target: str
    arch: str
    variables: list[str]
    """The target's `__constant__` variables, the largest first."""
    size: int
    limit: int


@dataclass(frozen=True)
class Overview(Report):
    """The default report, which is made of a few preset queries."""

    artifacts: Sequence[Artifact]
    has_packages: bool
    linked_count: int
    """How many of the artifacts are linked into others. The totals leave those out."""
    total: Node
    shipped_size: int
    """The bytes of which each group's share is given."""
    targets: list[TargetSummary]
    """It is empty unless the inputs come from a build."""
    unchecked_files: set[str]
    """The files whose verdicts are not known."""
    files: Ranking
    members: Ranking
    archs: Ranking
    device_parts: Ranking
    host_kinds: Ranking
    launched: Ranking
    sources: Ranking
    slowest_sources: Ranking
    templates: Ranking
    functions: Ranking
    variables: Ranking
    constant_banks: list[ConstantBank]
    copied_members: list[tuple[Member, Member]]
    """Each member of a package that is a copy, with its original."""
    copies: list[Duplicate]
    twins: list[Duplicate]
    notes: list[str]
    """A sentence on each cause of an unknown figure."""
    mangled: bool
    short_labels: ShortLabels


@dataclass(frozen=True)
class Breakdown(Report):
    """The tree of groups that `--by` asks for."""

    total: Node
    by: Sequence[Dimension]
    metrics: Sequence[Metric]
    short_labels: ShortLabels
    notes: list[str]
    """A sentence on each cause for which some labels cannot be told."""


@dataclass(frozen=True)
class CubloatyReport(Report):
    """The default report for programs, with the keys of cubloaty's JSON."""

    document: dict[str, object]
