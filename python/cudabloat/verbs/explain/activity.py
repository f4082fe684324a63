"""Adds up what a profile counted at each instruction, by kernel and by source line.

`explain --profile` and `profile --by line` both stand on this.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from dataclasses import dataclass
from math import sqrt
from typing import TypeVar

from cudabloat.base.errors import NotMeasured
from cudabloat.base.symbols import without_volatile_marks
from cudabloat.base.units import plural
from cudabloat.binary.cubin.line_table import Frame
from cudabloat.library.table.code import Code
from cudabloat.library.table.lines import CodeLocation
from cudabloat.profilers import counter_sets as sets
from cudabloat.profilers.counters import Profile, ProfiledLaunch
from cudabloat.verbs.explain.result import Activity

Counts = Counter[str]
"""What some instructions did, by the name of the counter."""

FunctionCounts = dict[str, Counter[int]]
"""What one function did, by the name of the counter and then by offset."""

_MAIN_COUNTERS = (sets.EXECUTED, sets.SAMPLES, sets.WAVEFRONTS, sets.SECTORS)
_USED_COUNTERS = (*_MAIN_COUNTERS, sets.IDEAL_WAVEFRONTS, sets.IDEAL_SECTORS)
_ISSUING = f"{sets.STALL_SAMPLES}selected"
# ncu has no such counter by instruction. It comes from the cubin's marks on the spills.
_EXECUTED_SPILLS = "executed spills"
# With this many samples, a share is within 3 points of the truth in 19 of 20 runs.
_ENOUGH_SAMPLES = 1000

_Key = TypeVar("_Key", bound=Hashable)


@dataclass
class KernelCounts:
    """The sums over all launches of one kernel that ran the same code."""

    launches: list[ProfiledLaunch]
    measured: set[str]
    """The counters that every launch has."""
    functions: dict[str, FunctionCounts]
    """The kernel and its callees, by comparable symbol. Code without a name has an empty one."""

    @property
    def example(self) -> ProfiledLaunch:
        return self.launches[0]

    @property
    def duration(self) -> int | None:
        """Return the nanoseconds of all launches together, if each was timed."""
        if any(sets.DURATION not in launch.readings for launch in self.launches):
            return None
        return sum(int(launch[sets.DURATION]) for launch in self.launches)

    @property
    def total(self) -> Counts:
        """Return the sums over all functions. These lack the spills, which only a cubin marks."""
        return sum(map(function_total, self.functions.values()), Counts())

    @property
    def notes(self) -> list[str]:
        """Say why the samples or their reasons may mislead."""
        if sets.SAMPLES not in self.measured:
            return []
        total = self.total
        if note := why_too_few(total[sets.SAMPLES]):
            return [note]
        stalls = [count for name, count in total.items() if _is_stall(name)]
        unexplained = total[sets.SAMPLES] - sum(stalls)
        if stalls and _ISSUING not in self.example.readings and unexplained > max(stalls):
            share = unexplained / total[sets.SAMPLES]
            return [
                f"the report has no reason for {share:.0%} of its samples, and may lack the "
                "largest; profile it again with --set lines"
            ]
        return []

    def of_function(self, code: Code, body: int) -> FunctionCounts:
        """Return the counts of the function that `body` is a copy of, with its executed spills."""
        counts = self.functions.get(without_volatile_marks(code.symbol(body)), {})
        executed = counts.get(sets.EXECUTED, Counter())
        offsets = code.cubin(body).all_spills_in(code.symbol(body)).offsets.tolist()
        spills = Counter({offset: executed[offset] for offset in offsets})
        return counts | {_EXECUTED_SPILLS: spills}

    def activity(self, counts: Counts, marks_spills: bool) -> Activity:
        """Return the record of some of these counts, in which what was not measured is None."""

        def measured(name: str) -> int | None:
            return counts[name] if name in self.measured else None

        def excess(actual: str, ideal: str) -> float | None:
            return round(counts[actual] / counts[ideal], 2) if counts[ideal] else None

        stalls = {
            name.removeprefix(sets.STALL_SAMPLES): count
            for name, count in sorted(counts.items())
            if count and _is_stall(name)
        }
        stall = max(stalls, key=stalls.__getitem__, default=None)
        has_spills = marks_spills and sets.EXECUTED in self.measured
        return Activity(
            executed=measured(sets.EXECUTED),
            samples=measured(sets.SAMPLES),
            stall=stall,
            stall_percent=round(100 * stalls[stall] / sum(stalls.values()), 1) if stall else None,
            executed_spills=counts[_EXECUTED_SPILLS] if has_spills else None,
            bank_conflicts=excess(sets.WAVEFRONTS, sets.IDEAL_WAVEFRONTS),
            uncoalesced=excess(sets.SECTORS, sets.IDEAL_SECTORS),
        )

    def total_activity(self, lines: Iterable[Counts], marks_spills: bool) -> Activity:
        """Return the record of the whole kernel, whose executed spills are those of its `lines`."""
        total = self.total
        total[_EXECUTED_SPILLS] = sum(line[_EXECUTED_SPILLS] for line in lines)
        return self.activity(total, marks_spills)


def counts_by_kernel(profile: Profile, extra_counters: Sequence[str] = ()) -> list[KernelCounts]:
    """Add up the launches of each kernel. The kernel that took longest is first."""
    groups = defaultdict(list)
    for launch in profile.launches:
        groups[launch.symbol, launch.cubin].append(launch)
    kernels = [_add_up(launches, extra_counters) for launches in groups.values()]
    if not any(kernel.measured & {*_MAIN_COUNTERS, *extra_counters} for kernel in kernels):
        raise NotMeasured(
            f"{profile.origin} has no counts by instruction; profile with --set lines,access"
        )
    return sorted(kernels, key=lambda kernel: (-(kernel.duration or 0), hottest(kernel.total)))


def why_too_few(samples: int) -> str | None:
    """Say that a kernel has too few samples for their shares to be trusted, if that is so."""
    if samples >= _ENOUGH_SAMPLES:
        return None
    # Two standard errors of a share of one half.
    error = f", as a share may be off by {100 / sqrt(samples):.0f} points" if samples > 1 else ""
    return f"it has {plural(samples, 'sample')}, too few{error}; profile more launches, or longer"


def counts_by_line(code: Code, body: int, counts: FunctionCounts) -> dict[Frame, Counts]:
    """Tally a function's counts by line. Code without one gets a frame with only its function."""
    return counts_by(line_of, code, body, counts)


def line_of(location: CodeLocation) -> Frame:
    return location.frame or Frame("", 0, location.function)


def counts_by(
    key: Callable[[CodeLocation], _Key], code: Code, body: int, counts: FunctionCounts
) -> dict[_Key, Counts]:
    """Tally a function's counts by a key of where its instructions come from."""
    index = code.line_index(body).grouped_by(key)
    groups = defaultdict[_Key, Counts](Counts)
    for name, by_offset in counts.items():
        for group, count in index.tally(list(by_offset), list(by_offset.values())).items():
            groups[group][name] = count
    return groups


def counts_at(counts: FunctionCounts, offsets: Sequence[int]) -> Counts:
    """Add up a function's counts at these offsets."""
    return Counts(
        {name: sum(by_offset[at] for at in offsets) for name, by_offset in counts.items()}
    )


def counts_without(counts: FunctionCounts, offsets: Container[int]) -> FunctionCounts:
    """Drop the counts of some instructions."""
    return {
        name: Counter({at: count for at, count in by_offset.items() if at not in offsets})
        for name, by_offset in counts.items()
    }


def function_total(counts: FunctionCounts) -> Counts:
    return Counts({name: by_offset.total() for name, by_offset in counts.items()})


def hottest(counts: Counts) -> tuple[int, ...]:
    """Return a sort key that puts the most samples first, and then the most instructions."""
    return tuple(-counts[name] for name in (sets.SAMPLES, *_MAIN_COUNTERS))


def _add_up(launches: list[ProfiledLaunch], extra_counters: Sequence[str]) -> KernelCounts:
    common = set.intersection(*(set(launch.readings) for launch in launches))
    wanted = (*_USED_COUNTERS, *extra_counters)
    measured = {name for name in common if name in wanted or _is_stall(name)}
    functions: dict[str, FunctionCounts] = {}
    for launch in launches:
        for name in measured:
            reading = launch.readings[name]
            by_symbol = {launch.symbol: reading.by_instruction, **reading.by_callee}
            for symbol, values in by_symbol.items():
                by_offset = functions.setdefault(without_volatile_marks(symbol), {}).setdefault(
                    name, Counter()
                )
                for offset, value in values.items():
                    if value and not isinstance(value, str):
                        by_offset[offset] += round(value)
    return KernelCounts(launches, measured, functions)


def _is_stall(name: str) -> bool:
    """Tell whether a counter has the samples of one reason to stall.

    Under the same prefix, ncu also counts the warps that did issue, and a subset of each reason.
    """
    return name != _ISSUING and bool(sets.members(sets.SAMPLED_STALLS, [name]))
