"""Groups the launches of a trace that are alike, and collects their durations."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from cudabloat.base.errors import NotMeasured, QueryError
from cudabloat.base.kernel_search import named_launches
from cudabloat.profilers.events import Launch, Trace
from cudabloat.profilers.sample import Sample

LEAST_OVERLAP = 0.01
"""An overlap of less than this share of a kernel's time is not worth a note."""
# With this share of launches that have no time, the others do not stand for all.
_MOST_UNTIMED = 0.05

OVERLAPPED = (
    "its launches overlap earlier ones of their stream, as dependent launches do, so its time "
    "counts from the end of those"
)
HIDDEN = "its launches end while earlier ones of their stream still run, so it has no time"


@dataclass(frozen=True)
class Timing:
    """The launches that are alike: of one symbol, with one setup, on one kind of GPU."""

    example: Launch
    launches: list[Launch]
    """Those after the warm-up."""
    follows_others: bool
    """Whether any of them overlaps a launch that is not like these."""

    @cached_property
    def durations(self) -> list[int]:
        return [launch.duration for launch in self.launches if launch.duration is not None]

    @cached_property
    def is_overlapped(self) -> bool:
        """Tell whether the launches began before those ahead of them in their stream had ended."""
        overlap = sum(launch.overlap or 0 for launch in self.launches)
        return overlap > LEAST_OVERLAP * sum(self.durations)

    @cached_property
    def is_hidden(self) -> bool:
        """Tell whether launches also ended before those, which leaves them no time."""
        untimed = len(self.launches) - len(self.durations)
        return self.is_overlapped and untimed >= _MOST_UNTIMED * len(self.launches)

    @cached_property
    def times(self) -> Sample | None:
        return Sample(self.durations) if self.durations and not self.is_hidden else None


def timings(
    trace: Trace,
    warmup: int,
    kernels: Sequence[str] = (),
    range: str | None = None,
    variants_of: Callable[[Launch], Sequence[str]] | None = None,
) -> list[Timing]:
    """Return a timing for each group of the chosen launches, in the order of their first.

    The first `warmup` launches of each group do not count. It is an error if none is left.
    `kernels` and `variants_of` are as in `named_launches`.
    """
    if warmup < 0:
        raise QueryError("the warm-up cannot be negative")
    if not trace.has_times:
        raise NotMeasured(f"{trace.origin}: a trace from the cache has no times; pass cache=False")
    groups: dict[object, list[Launch]] = defaultdict(list)
    launches = (trace.range(range) if range else trace).launches
    for launch in launches:
        groups[launch.symbol, launch.setup, launch.gpu].append(launch)
    followers = _overlapping_other_kernels(launches)
    examples = [group[0] for group in groups.values()]
    named = set(map(id, named_launches(examples, kernels, variants_of))) if groups else set()
    chosen = [
        Timing(group[0], group[warmup:], not followers.isdisjoint(map(id, group[warmup:])))
        for group in groups.values()
        if id(group[0]) in named
    ]
    if not any(timing.launches for timing in chosen):
        cause = "none ran after its warm-up; --warmup 0 counts all"
        if not chosen:
            cause = "it launched none"
        raise NotMeasured(f"{trace.origin}: no kernel has a time: {cause}")
    return chosen


def _overlapping_other_kernels(launches: list[Launch]) -> set[int]:
    """Return the `id` of each launch that overlaps a launch of another kernel or setup."""
    latest: dict[tuple[int, int], Launch] = {}
    overlapping = set()
    for launch in launches:
        before = latest.get((launch.process, launch.stream), launch)
        if launch.overlap and (before.symbol, before.setup) != (launch.symbol, launch.setup):
            overlapping.add(id(launch))
        latest[launch.process, launch.stream] = launch
    return overlapping
