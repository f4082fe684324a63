"""These records hold what Nsight Compute measured, in bytes and nanoseconds and never `Kbyte`."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from operator import mul
from statistics import fmean
from typing import TypeVar

from cudabloat.base.errors import NotMeasured, QueryError, did_you_mean
from cudabloat.base.kernel_search import named_launches
from cudabloat.base.names import kernel_names
from cudabloat.base.short_names import ShortLabels
from cudabloat.profilers import counter_sets as sets
from cudabloat.profilers.events import Setup, format_dimensions

Value = int | float | str
Key = TypeVar("Key")

# A metric with one of these prefixes and no rollup counts events, so it adds up over launches.
_COUNTS = (
    *("sass__", "smsp__pcsamp_sample", "smsp__pcsamp_warps", "inst_", "thread_inst_"),
    *("branch_inst_", "memory_l1_", "memory_l2_"),
)
_TIMING = re.compile(r"time|per_second|cycle|elapsed|active|stall|latency|throughput|pcsamp")


def is_timing(metric: str) -> bool:
    """Tell whether a metric depends on how fast the GPU ran, and so must not be cached."""
    return bool(_TIMING.search(metric))


@dataclass(frozen=True)
class Reading:
    """One metric of one launch."""

    value: Value
    unit: str
    by_opcode: dict[str, Value] = field(default_factory=dict)
    by_instruction: dict[int, Value] = field(default_factory=dict)
    """Its parts by the `offset` of the instructions in the kernel's listing."""
    by_callee: dict[str, dict[int, Value]] = field(default_factory=dict)
    """The same for each function that lies apart from the kernel, by its symbol if known."""


@dataclass(frozen=True)
class Bounds:
    """How near some launches come to the GPU's limits, in percent, as in ncu's Speed Of Light.

    Each launch weighs as much as it took time. What was not measured is None.
    """

    compute: float
    """It is ncu's Compute (SM) Throughput."""
    memory: float
    """It is ncu's Memory Throughput, which also covers shared memory and the caches."""
    tensor: float | None = None
    """The tensor pipe, which is a part of `compute`."""
    l1: float | None = None
    """The L1 cache with shared memory, over the time in which it is active."""
    l2: float | None = None
    dram: float | None = None


@dataclass(frozen=True)
class ProfiledLaunch:
    """One launch of a kernel, with a reading for each metric."""

    number: int
    kernel: str
    symbol: str
    ranges: tuple[str, ...]
    """The NVTX ranges around it, from the outermost."""
    readings: dict[str, Reading] = field(repr=False)
    instructions: dict[int, str] = field(repr=False)
    """The SASS that ncu saw, at the offsets that have a reading."""
    cubin: bytes | None = field(default=None, repr=False)
    """The code that ran, where the report holds it."""

    @property
    def names(self) -> tuple[str, str, str]:
        return kernel_names(self.kernel, self.symbol)

    @property
    def setup(self) -> Setup:
        def dimensions(name: str) -> str:
            x, y, z = (self._number(f"launch__{name}_dim_{axis}") for axis in "xyz")
            return format_dimensions((x, y, z))

        static = self._number("launch__shared_mem_per_block_static")
        dynamic = self._number("launch__shared_mem_per_block_dynamic")
        registers = self._number("launch__registers_per_thread")
        return Setup(dimensions("grid"), dimensions("block"), registers, static + dynamic)

    @property
    def gpu(self) -> tuple[str, int]:
        """Return the name and the SM number of the GPU."""
        name = self.readings.get("device__attribute_display_name", Reading("", ""))
        major, minor = (
            self._number(f"device__attribute_compute_capability_{part}")
            for part in ("major", "minor")
        )
        return str(name.value), 10 * major + minor

    def reading(self, metric: str) -> Reading:
        if metric not in self.readings:
            hint = did_you_mean(metric, self.readings)
            label = ShortLabels([self.kernel])[self.kernel]
            raise NotMeasured(f"{label} has no metric '{metric}'{hint}")
        return self.readings[metric]

    def __getitem__(self, metric: str) -> Value:
        return self.reading(metric).value

    def _number(self, metric: str) -> int:
        """Return a metric's value, or 0 without one, as for the grid of a whole graph or range."""
        value = self.readings[metric].value if metric in self.readings else 0
        return 0 if isinstance(value, str) else int(value)


@dataclass(frozen=True)
class Profile:
    """Some launches with their counters. `profile[metric]` aggregates them."""

    launches: list[ProfiledLaunch]
    metrics: list[str]
    """The metrics that were asked for."""
    origin: str = "the profile"
    made: int | None = field(default=None, repr=False, compare=False)
    """A time by which its code had been built, in nanoseconds."""
    missing: Sequence[str] = ()
    """The counters of the sets that were asked for, but that it lacks."""

    @property
    def bounds(self) -> Bounds | None:
        """Return how near the launches come to the GPU's limits, or None without that set."""
        percents: dict[str, list[float]] = defaultdict(list)
        for launch in self.launches:
            for part, counter in sets.bound_counters(launch.gpu[1]).items():
                if counter in launch.readings:
                    percents[part].append(float(launch[counter]))
        times = [launch._number(sets.DURATION) or 1 for launch in self.launches]
        means = {
            part: round(sum(map(mul, values, times)) / sum(times), 2)
            for part, values in percents.items()
            if len(values) == len(times)
        }
        return Bounds(**means) if {"compute", "memory"} <= means.keys() else None

    @property
    def stalls(self) -> dict[str, float] | None:
        """Return the percentage of the samples for each reason to stall, the largest first.

        A warp that did not stall has the reason `selected`. Without the set `lines` it is None.
        """
        measured = self.counters
        if sets.SAMPLES not in measured:
            return None
        names = sets.members(sets.SAMPLED_STALLS, measured)
        counts = Counter({name: self._total(name) for name in names})
        samples = self._total(sets.SAMPLES)
        return {
            name.removeprefix(sets.STALL_SAMPLES): round(100 * count / samples, 2)
            for name, count in counts.most_common()
            if count and samples
        }

    def range(self, name: str) -> "Profile":
        """Return the launches inside the NVTX range of this name."""
        if launches := [launch for launch in self.launches if name in launch.ranges]:
            return replace(self, launches=launches)
        hint = did_you_mean(name, {name for launch in self.launches for name in launch.ranges})
        raise QueryError(f"no launch was profiled in an NVTX range '{name}'{hint}")

    def kernel(self, pattern: str) -> "Profile":
        """Return the launches of the kernels that `pattern` names, as `-k` reads it."""
        return replace(self, launches=named_launches(self.launches, [pattern]))

    def reading(self, metric: str) -> Reading:
        """Aggregate a metric over the launches, with its unit and its parts.

        Counts add up, a `.min` or `.max` stays one, and rates and settings give their mean.
        """
        readings = [launch.reading(metric) for launch in self.launches]

        def merged(parts: list[dict[Key, Value]]) -> dict[Key, Value]:
            keys = dict.fromkeys(key for part in parts for key in part)
            return {key: _combine(metric, [part.get(key, 0) for part in parts]) for key in keys}

        value = _combine(metric, [reading.value for reading in readings])
        by_opcode = merged([reading.by_opcode for reading in readings])
        # Offsets can be compared only within the same code.
        if len({(launch.symbol, launch.cubin) for launch in self.launches}) > 1:
            return Reading(value, readings[0].unit, by_opcode)
        by_instruction = merged([reading.by_instruction for reading in readings])
        by_callee = {
            callee: merged([reading.by_callee.get(callee, {}) for reading in readings])
            for callee in dict.fromkeys(name for reading in readings for name in reading.by_callee)
        }
        return Reading(value, readings[0].unit, by_opcode, by_instruction, by_callee)

    def __getitem__(self, metric: str) -> Value:
        return self.reading(metric).value

    # What follows is for the rest of the package, and is not in the manual.

    @property
    def counters(self) -> set[str]:
        """Return the names of the readings that every launch has."""
        return set.intersection(*(set(launch.readings) for launch in self.launches))

    def _total(self, metric: str) -> int:
        return sum(int(launch[metric]) for launch in self.launches)


def _combine(metric: str, values: list[Value]) -> Value:
    numbers = [value for value in values if not isinstance(value, str)]
    if len(numbers) < len(values):
        return ", ".join(dict.fromkeys(map(str, values)))
    rollup = metric.rpartition(".")[2] if "." in metric else None
    if rollup in ("min", "max"):
        return min(numbers) if rollup == "min" else max(numbers)
    is_count = metric.startswith(_COUNTS)
    if rollup == "sum" or (is_count and not rollup):
        return sum(numbers)
    return numbers[0] if len(set(numbers)) == 1 else fmean(numbers)
