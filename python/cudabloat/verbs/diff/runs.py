"""Two traces or two profiles are compared kernel by kernel.

The launches of each run are grouped by kernel and setup, the groups are matched, and then each
figure of a pair is tested for a significant change.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import NamedTuple

from cudabloat.base.errors import InputError, NotMeasured, QueryError
from cudabloat.base.kernel_search import named_launches
from cudabloat.base.names import short_name, template_of
from cudabloat.base.short_names import ShortLabels
from cudabloat.library.launches import AnyLaunch
from cudabloat.library.library import Library
from cudabloat.library.match.pairs import Criterion, Pair, if_unique, match
from cudabloat.library.match.same_code import with_steady_digests
from cudabloat.profilers.counter_sets import DURATION
from cudabloat.profilers.counters import Profile
from cudabloat.profilers.events import Trace
from cudabloat.profilers.ncu import ProfileRequest
from cudabloat.profilers.sample import Sample
from cudabloat.profilers.timing import HIDDEN, OVERLAPPED, Timing, timings
from cudabloat.verbs.diff.result_of_runs import KernelRun, RunChange, RunDiff
from cudabloat.verbs.diff.significance import added_or_removed, compare_samples
from cudabloat.verbs.gpu.compiled import CodeFinder, FoundCode
from cudabloat.verbs.gpu.profile import grouped
from cudabloat.verbs.gpu.result import Compiled

# These repeat `inst_executed`, or tell how ncu took its samples.
_NOT_OF_INTEREST = (
    *("_per_opcode", "pcsamp_aggregated", "pcsamp_buffer", "pcsamp_dropped", "pcsamp_interval"),
)
# The nanoseconds between two launches of a stream. Only an overlapping one counts them.
_LAUNCH_GAP = 1000


class RunSelection(NamedTuple):
    """The launches and the metrics to compare."""

    kernels: Sequence[str]
    range: str | None
    warmup: int | None
    metrics: Sequence[str]


class _Binary(NamedTuple):
    """The build that one side ran."""

    library: Library
    finder: CodeFinder


@dataclass(eq=False)
class _Launches:
    """The launches of one kernel with one setup, in one run."""

    example: AnyLaunch
    gpu_name: str
    count: int
    samples: dict[str, Sample | None]
    """The values of each metric, or None if there are none."""
    binary: _Binary | None
    timing: Timing | None = None
    """It is None for a profile, in which ncu has run one launch at a time."""

    @property
    def is_overlapped(self) -> bool:
        return bool(self.timing and self.timing.is_overlapped)

    @property
    def kernel(self) -> str:
        return self.example.kernel

    @property
    def symbol(self) -> str:
        return self.example.symbol

    @property
    def shape(self) -> tuple[str, str]:
        return self.example.setup.grid, self.example.setup.block

    @cached_property
    def found_code(self) -> FoundCode:
        """Find the code that ran, or why the binary lacks it. Without a binary it is empty."""
        return self.binary.finder.find(self.example) if self.binary else FoundCode()

    @property
    def code(self) -> Compiled | None:
        return self.found_code.code

    @property
    def digests(self) -> Sequence[Hashable]:
        if not self.binary or not self.code:
            return ()
        return with_steady_digests(self.binary.library.table, self.code.digests)

    @property
    def code_size(self) -> int:
        return self.code.code_size if self.code else 0


def _if_as_many(
    old: list[_Launches], new: list[_Launches]
) -> Iterable[tuple[_Launches, _Launches]]:
    """Pair groups that nothing tells apart in the order of their first launches."""
    return zip(old, new) if len(old) == len(new) else ()


def _threads(group: _Launches) -> int:
    return prod(map(int, "x".join(group.shape).split("x")))


# An edit may change a kernel's registers, shared memory, grid, parameters or template arguments. So
# each criterion asks for less than the one before it, and pairs only where that leaves no choice.
_CRITERIA: list[Criterion[_Launches]] = [
    Criterion(lambda group: (group.kernel, group.example.setup), _if_as_many),
    Criterion(lambda group: (group.kernel, group.shape, group.example.setup.shared), if_unique),
    Criterion(lambda group: (group.kernel, group.shape), if_unique),
    Criterion(lambda group: (group.kernel, _threads(group)), if_unique),
    Criterion(lambda group: group.kernel, if_unique),
    Criterion(lambda group: (short_name(group.kernel), group.shape), if_unique),
    Criterion(lambda group: short_name(group.kernel), if_unique),
    Criterion(lambda group: template_of(group.kernel, is_kernel=True), if_unique),
]


def compare_runs(
    old: Trace | Profile,
    new: Trace | Profile,
    selection: RunSelection,
    libraries: tuple[Library, Library] | None,
) -> RunDiff:
    """Compare two runs. With the `libraries` that they ran, compare each kernel's code too."""
    if (selection.warmup or 0) < 0:
        raise QueryError("the warm-up cannot be negative")
    binaries: list[_Binary | None] = [None, None]
    if libraries:
        binaries = [
            _Binary(library, CodeFinder(library, run.origin))
            for library, run in zip(libraries, (old, new))
        ]
    notes: list[str] = []
    if isinstance(old, Trace) and isinstance(new, Trace):
        if selection.metrics:
            raise QueryError("a trace has only times; metrics are compared between profiles")
        units = {DURATION: "ns"}
        sides = [_traced(trace, selection, binary) for trace, binary in zip((old, new), binaries)]
    elif isinstance(old, Profile) and isinstance(new, Profile):
        request = ProfileRequest(selection.metrics, range=selection.range)
        profiles = [request.narrow(profile) for profile in (old, new)]
        units, notes = _common_metrics(*profiles)
        sides = [
            _profiled(profile, selection.warmup or 0, list(units), binary)
            for profile, binary in zip(profiles, binaries)
        ]
    else:
        raise InputError(f"{old.origin} and {new.origin}: a trace is not compared with a profile")

    pairs = _selected(match(sides[0], sides[1], _CRITERIA), selection.kernels)
    short = ShortLabels(group.kernel for pair in pairs for group in pair.versions)
    changes = [_change(pair, units, short) for pair in pairs]
    changes.sort(key=lambda change: (not change.has_changed, -_weight(change)))

    warnings = (group.found_code.warning for pair in pairs for group in pair.versions)
    notes += dict.fromkeys(f"{warning}." for warning in warnings if warning)
    added = {change.kernel for change in changes if not change.old}
    if any(change.kernel in added for change in changes if not change.new):
        notes.append(
            "A kernel that is both added and removed has several launches that could be paired; "
            "--range takes those of one NVTX range."
        )
    old_gpus, new_gpus = (", ".join(sorted({group.gpu_name for group in side})) for side in sides)
    if old_gpus != new_gpus:
        notes.append("The runs are from different GPUs, so a change need not be the code's.")
    return RunDiff((old.origin, new.origin), (old_gpus, new_gpus), changes, notes)


def _traced(trace: Trace, selection: RunSelection, binary: _Binary | None) -> list[_Launches]:
    warmup = 1 if selection.warmup is None else selection.warmup
    groups = []
    for timing in timings(trace, warmup, range=selection.range):
        gpu = timing.example.gpu
        name = gpu.name if gpu else ""
        count, samples = len(timing.launches), {DURATION: timing.times}
        groups.append(_Launches(timing.example, name, count, samples, binary, timing))
    return groups


def _profiled(
    profile: Profile, warmup: int, metrics: list[str], binary: _Binary | None
) -> list[_Launches]:
    groups = []
    for group in grouped(profile, ["kernel"]):
        first, launches = group.profile.launches[0], group.profile.launches[warmup:]
        samples: dict[str, Sample | None] = {}
        for name in metrics:
            values = [value for launch in launches if not isinstance(value := launch[name], str)]
            samples[name] = Sample(values) if values else None
        groups.append(_Launches(first, first.gpu[0], len(launches), samples, binary))
    if not any(group.count for group in groups):
        raise NotMeasured(f"{profile.origin}: of its kernels, none ran after its warm-up")
    return groups


def _common_metrics(old: Profile, new: Profile) -> tuple[dict[str, str], list[str]]:
    """Return the unit of each metric that both have, and a note on those that only one has."""

    def numeric(profile: Profile) -> list[str]:
        names = (name for name in profile.metrics if not isinstance(profile.launches[0][name], str))
        return sorted(names, key=lambda name: name != DURATION)

    old_names, new_names = numeric(old), numeric(new)
    common = [name for name in new_names if name in old_names]
    kept = [name for name in common if not any(part in name for part in _NOT_OF_INTEREST)] or common
    if not kept:
        raise NotMeasured(f"{old.origin} and {new.origin} have no metric in common")
    notes = [
        f"The metrics that only {profile.origin} has are left out."
        for profile, names in ((old, old_names), (new, new_names))
        if len(names) > len(common)
    ]
    return {name: new.launches[0].reading(name).unit for name in kept}, notes


def _selected(pairs: list[Pair[_Launches]], names: Sequence[str]) -> list[Pair[_Launches]]:
    """Keep the pairs whose old or new kernel has one of the names, or all if none is given."""
    groups = [group for pair in pairs for group in pair.versions]
    chosen = set(named_launches(groups, names, lambda group: group.found_code.labels))
    return [pair for pair in pairs if not chosen.isdisjoint(pair.versions)]


def _change(pair: Pair[_Launches], units: dict[str, str], short: ShortLabels) -> RunChange:
    old, new, latest = pair.old, pair.new, pair.versions[-1]
    bias = _LAUNCH_GAP if old and new and old.is_overlapped != new.is_overlapped else 0
    figures = [
        compare_samples(name, unit, old.samples[name], new.samples[name], bias)
        if old and new
        else added_or_removed(name, unit, latest.samples[name], is_added=not old)
        for name, unit in units.items()
    ]
    notes = [cause for group in pair.versions if (cause := group.found_code.note)]
    if any(group.timing and group.timing.is_hidden for group in pair.versions):
        figures = [replace(figure, cause=HIDDEN) for figure in figures]
    elif any(group.is_overlapped for group in pair.versions):
        notes.append(OVERLAPPED)
    if old and short_name(old.kernel) != short_name(latest.kernel):
        notes.append(f"it is compared with {short[old.kernel]}")
    old_run, new_run = (
        KernelRun(group.kernel, group.count, group.example.setup, group.code) if group else None
        for group in (old, new)
    )
    same_code = {"same": True, "changed": False}.get(pair.status)
    return RunChange(
        latest.kernel, old_run, new_run, figures, same_code, tuple(dict.fromkeys(notes))
    )


def _weight(change: RunChange) -> float:
    """Return what all the launches of a kernel gained or lost, or else what they took."""
    first, run = change.figures[0], change.new or change.old
    assert run
    if first.status in ("no change", "unknown"):
        return 0 if change.has_changed else (first.new or 0) * run.launches
    return abs((first.new or 0) - (first.old or 0)) * run.launches
