"""Defines the results of `cudabloat advise`."""

from dataclasses import dataclass
from typing import Literal

from cudabloat.base.short_names import ShortLabels
from cudabloat.library.coverage import Covered

Basis = Literal["measured", "sampled", "estimate", "upper bound", "warning"]


@dataclass(frozen=True)
class Advice:
    """One change that would make a file smaller."""

    rule: str
    """The name of the rule that found it, such as `compress`."""
    target: str
    """The targets that it makes smaller, with commas between them."""
    saving: int
    """Bytes on disk, if this alone is done. Savings overlap, so they must not be added."""
    basis: Basis
    """It is `measured`, `sampled`, `estimate` or `upper bound`; or `warning`, with no saving."""
    finding: str
    change: str
    """CMake code, with comments for what is to be done elsewhere."""
    cost: str
    """What is given up for it."""
    zipped_saving: int | None = None
    """What it would save of a wheel with these files. A package or a bare manifest has None."""


@dataclass(frozen=True)
class Step:
    """One change of a plan."""

    rule: str
    finding: str
    saving: int
    """The bytes that it saves after the steps before it."""
    size: int
    """The size after it."""
    basis: Basis
    cost: str


@dataclass(frozen=True)
class GpuOutcome:
    """What one GPU gets of the project's kernels, in words such as `native SASS (sm_80)`."""

    gpu: str
    is_named: bool
    has_code: bool
    """Whether it gets any code today."""
    today: str
    after: str


@dataclass(frozen=True)
class Plan:
    """What `fit()` returns. Sizes are bytes on disk, so those of a wheel are zipped."""

    target: str
    size: int
    limit: int
    predicted_size: int
    """The size after all the steps. If it does not fit, that is as near as the plan comes."""
    fits: bool
    steps: list[Step]
    """The changes, in the order of least harm."""
    change: str
    """The CMake code of all the steps, with comments for what is to be done elsewhere."""
    gpus: list[GpuOutcome]
    remaining: dict[str, int]
    """The predicted size in three parts: `device`, `host` and `vendored`."""


@dataclass(frozen=True)
class AdviceReport:
    """The advice for some inputs, with all else that its view shows."""

    advice: list[Advice]
    file_sizes: dict[str, int]
    """The size of each target that ships."""
    zipped_size: int | None
    """What those would take of a wheel, if the advice has zipped savings."""
    unfinished: list[str]
    """A sentence on each thing that a build tree lacks."""


@dataclass(frozen=True)
class CoverageReport:
    """What each of some GPUs gets for each kernel, with all else that its view shows."""

    by_gpu: dict[str, list[Covered]]
    short_labels: ShortLabels
    unfinished: list[str]
