"""What Nsight Compute measured. Values are raw: bytes and nanoseconds, never `Kbyte`."""

import re
from dataclasses import dataclass, field
from statistics import fmean
from typing import TypeVar

from cudabloat.errors import NotMeasured, QueryError, did_you_mean
from cudabloat.names import names_of
from cudabloat.patterns import Pattern

Value = int | float | str
Key = TypeVar("Key")

_TIMING = re.compile(r"time|per_second|cycle|elapsed|active|stall|latency|throughput|pcsamp")


def is_timing(metric: str) -> bool:
    """Whether it depends on how fast the GPU ran, and so must not come from the cache."""
    return bool(_TIMING.search(metric))


@dataclass(frozen=True)
class Reading:
    """One metric of one launch."""

    value: Value
    unit: str
    by_opcode: dict[str, Value] = field(default_factory=dict)
    by_instruction: dict[int, Value] = field(default_factory=dict)
    """By the `offset` of the instructions in the kernel's listing."""


@dataclass(frozen=True)
class ProfiledLaunch:
    number: int
    kernel: str
    symbol: str
    ranges: tuple[str, ...]
    """The NVTX ranges around it, from the outermost."""
    readings: dict[str, Reading] = field(repr=False)
    instructions: dict[int, str] = field(repr=False)
    """The SASS that ncu saw, at the offsets that have a reading."""

    def reading(self, metric: str) -> Reading:
        if metric not in self.readings:
            hint = did_you_mean(metric, self.readings)
            raise NotMeasured(f"{self.kernel[:200]} has no metric '{metric}'{hint}")
        return self.readings[metric]

    def __getitem__(self, metric: str) -> Value:
        return self.reading(metric).value


@dataclass(frozen=True)
class Profile:
    """Some launches with their counters. `profile[metric]` aggregates them."""

    launches: list[ProfiledLaunch]
    metrics: list[str]
    """Those that were asked for."""

    def range(self, name: str) -> "Profile":
        """Return the launches inside the NVTX range of this name."""
        if found := [launch for launch in self.launches if name in launch.ranges]:
            return Profile(found, self.metrics)
        hint = did_you_mean(name, {name for launch in self.launches for name in launch.ranges})
        raise QueryError(f"no launch was profiled in an NVTX range '{name}'{hint}")

    def kernel(self, pattern: str) -> "Profile":
        """Return the launches whose signature, template or symbol matches."""
        matches = Pattern(pattern).matches_any
        found = [one for one in self.launches if matches(names_of(one.kernel, one.symbol))]
        if not found:
            raise QueryError(f"no profiled kernel matches '{pattern}'")
        return Profile(found, self.metrics)

    def reading(self, metric: str) -> Reading:
        """Aggregate a metric over the launches, with its unit and its parts.

        Counts add up, a `.min` or `.max` stays one, and rates and settings give their mean.
        """
        readings = [launch.reading(metric) for launch in self.launches]

        def merged(parts: list[dict[Key, Value]]) -> dict[Key, Value]:
            keys = dict.fromkeys(key for part in parts for key in part)
            return {key: _combine(metric, [part.get(key, 0) for part in parts]) for key in keys}

        one_kernel = len({launch.symbol for launch in self.launches}) == 1
        return Reading(
            _combine(metric, [reading.value for reading in readings]),
            readings[0].unit,
            merged([reading.by_opcode for reading in readings]),
            merged([reading.by_instruction for reading in readings]) if one_kernel else {},
        )

    def __getitem__(self, metric: str) -> Value:
        return self.reading(metric).value


def _combine(metric: str, values: list[Value]) -> Value:
    numbers = [value for value in values if not isinstance(value, str)]
    if len(numbers) < len(values):
        return ", ".join(dict.fromkeys(map(str, values)))
    rollup = metric.rpartition(".")[2] if "." in metric else None
    if rollup in ("min", "max"):
        return min(numbers) if rollup == "min" else max(numbers)
    is_count = metric.startswith(("sass__", "smsp__pcsamp", "inst_", "thread_inst_"))
    if rollup == "sum" or (is_count and not rollup):
        return sum(numbers)
    return numbers[0] if len(set(numbers)) == 1 else fmean(numbers)
