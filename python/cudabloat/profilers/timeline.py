"""Holds the events of a trace as columns, so that millions need no object each.

Events differ in their times, and in little else. So all the rest is their *kind*, which is kept
once. `RecordedTrace` makes the records of `events.py` from the columns, when they are first used.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from cudabloat.base.errors import NotMeasured
from cudabloat.profilers.events import (
    WHOLE_GRAPHS,
    ApiCall,
    Copy,
    Dimensions,
    Gpu,
    Launch,
    Range,
    Trace,
    no_such_range,
)

Ints = NDArray[np.int64]
Kind = TypeVar("Kind")
Key = TypeVar("Key", bound=Hashable)
Work = TypeVar("Work", Launch, Copy)

NEVER = np.iinfo(np.int64).max
"""The end of an event that the program left open."""
NONE = -1
"""The value of a missing index or correlation id."""


class LaunchKind(NamedTuple):
    """The fields of a `Launch` before its correlation id, in their order."""

    kernel: str
    symbol: str
    gpu: Gpu | None
    grid: Dimensions
    block: Dimensions
    registers: int
    shared: int
    stream: int
    in_graph: bool
    process: int


class CopyKind(NamedTuple):
    """The fields of a `Copy` before its correlation id, in their order."""

    kind: str
    size: int
    stream: int
    process: int


class GraphKind(NamedTuple):
    """The launch of a CUDA graph that was traced as a whole, without its nodes."""

    process: int


class CallKind(NamedTuple):
    """The fields of an `ApiCall` before its correlation id, in their order."""

    name: str
    process: int
    thread: int


class RangeKind(NamedTuple):
    """An NVTX range without its times."""

    name: str
    domain: str | None
    process: int
    thread: int | None
    """None for a range that is started and ended, which holds the calls of all threads."""


class Total(NamedTuple):
    """The number of some events, and the sum of their durations."""

    events: int
    time: int


@dataclass
class Events(Generic[Kind]):
    """Events of one type, in the order of their start. `kind` has indexes into `kinds`."""

    kinds: list[Kind]
    kind: Ints
    start: Ints
    end: Ints
    correlation: Ints

    def __len__(self) -> int:
        return len(self.kind)

    def take(self, chosen: Ints | NDArray[np.bool_]) -> "Events[Kind]":
        columns = self.kind, self.start, self.end, self.correlation
        return Events(self.kinds, *(column[chosen] for column in columns))

    def column(self, value: Callable[[Kind], int]) -> Ints:
        """Return a number for each event, which depends on its kind alone."""
        return np.array(list(map(value, self.kinds)), np.int64)[self.kind]

    @property
    def durations(self) -> Ints:
        return np.where(self.end == NEVER, 0, self.end - self.start)

    def totals(self) -> Iterator[tuple[Kind, Total]]:
        """Yield each kind that occurs with its total, in the order of its first event."""
        present, firsts = np.unique(self.kind, return_index=True)
        counts, times = np.bincount(self.kind), np.bincount(self.kind, self.durations)
        for index in present[firsts.argsort()].tolist():
            yield self.kinds[index], Total(int(counts[index]), int(times[index]))

    def grouped(self, key: Callable[[Kind], Key]) -> dict[Key, Ints]:
        """Return the indexes of the events, in their order, for each value of `key`."""
        numbers: dict[Key, int] = {}
        groups = self.column(lambda kind: numbers.setdefault(key(kind), len(numbers)))
        ends = np.bincount(groups, minlength=len(numbers)).cumsum()
        return dict(zip(numbers, np.split(groups.argsort(kind="stable"), ends)))

    def overlaps(self, lane: Callable[[Kind], Hashable]) -> Ints:
        """Return how long each event ran beside earlier ones that have the same `lane`."""
        overlaps = np.zeros(len(self), np.int64)
        for indexes in self.grouped(lane).values():
            start = self.start[indexes]
            end = np.where(self.end[indexes] == NEVER, start, self.end[indexes])
            busy_until = np.maximum.accumulate(end)[:-1]
            overlaps[indexes[1:]] = (np.minimum(busy_until, end[1:]) - start[1:]).clip(0)
        return overlaps


class Spans(NamedTuple):
    """The calls in each range: those of range `i` are `calls[first[i] : stop[i]]`."""

    calls: Ints
    first: Ints
    stop: Ints


@dataclass
class Timeline:
    """All the events of a trace."""

    launches: Events[LaunchKind]
    """None starts before those ahead of it in its stream have ended."""
    overlaps: Ints
    """For each launch, how long it had been on the GPU by that start."""
    copies: Events[CopyKind]
    calls: Events[CallKind]
    ranges: Events[RangeKind]
    """Of ranges that start together, the longest is first."""
    whole_graphs: Events[GraphKind]

    def causes(self, events: Events[LaunchKind] | Events[CopyKind] | Events[GraphKind]) -> Ints:
        """Return the index of the call that caused each event, or `NONE`."""
        # The driver's call inside a call of the runtime has the same id, and starts later.
        call_ids, first_calls = np.unique(_correlation_keys(self.calls), return_index=True)
        wanted = _correlation_keys(events)
        positions = call_ids.searchsorted(wanted)
        has_cause = (np.append(call_ids, NONE)[positions] == wanted) & (events.correlation > 0)
        return np.where(has_cause, np.append(first_calls, NONE)[positions], NONE)

    @cached_property
    def parents(self) -> list[int]:
        """Return for each range the index of the one around it, or `NONE`."""
        parents = np.full(len(self.ranges), NONE)
        for lane in self._lanes.values():
            ends, around, stack = self.ranges.end[lane].tolist(), [], [NONE]
            ends.append(NEVER)  # This is `ends[NONE]`, so that the stack never runs empty.
            for index in range(len(lane)):
                while ends[stack[-1]] < ends[index]:
                    stack.pop()
                around.append(stack[-1])
                stack.append(index)
            parents[lane] = np.append(lane, NONE)[around]
        listed: list[int] = parents.tolist()
        return listed

    @cached_property
    def spans(self) -> Spans:
        """Find the calls that start inside each range."""
        of_lane: dict[tuple[int, int | None], Ints] = defaultdict(lambda: np.zeros(0, np.int64))
        of_lane |= self.calls.grouped(lambda call: (call.process, call.thread))
        of_lane |= self.calls.grouped(lambda call: (call.process, None))
        first, stop = np.zeros((2, len(self.ranges)), np.int64)
        parts, before = [np.zeros(0, np.int64)], 0
        for key, lane in self._lanes.items():
            starts = self.calls.start[of_lane[key]]
            first[lane] = before + starts.searchsorted(self.ranges.start[lane], "left")
            stop[lane] = before + starts.searchsorted(self.ranges.end[lane], "right")
            parts.append(of_lane[key])
            before += len(starts)
        return Spans(np.concatenate(parts), first, np.maximum(first, stop))

    def launches_in_ranges(self) -> Ints:
        """Count, for each range, the launches that its calls caused."""
        causes, (calls, first, stop) = self.causes(self.launches), self.spans
        caused = np.bincount(causes[causes != NONE], minlength=len(self.calls))
        running = np.append(0, caused[calls].cumsum())
        counts: Ints = running[stop] - running[first]
        return counts

    def paths(self) -> tuple[list[str], Ints]:
        """Return the distinct paths such as `solve/step`, and for each range its path's index."""
        names = [kind.name for kind in self.ranges.kinds]
        paths: list[str] = []
        indexes: dict[tuple[int, str], int] = {}
        path_of_range: list[int] = []
        for parent, kind in zip(self.parents, self.ranges.kind.tolist()):
            above, name = NONE if parent == NONE else path_of_range[parent], names[kind]
            if (above, name) not in indexes:
                indexes[above, name] = len(paths)
                paths.append(name if above == NONE else f"{paths[above]}/{name}")
            path_of_range.append(indexes[above, name])
        return paths, np.array(path_of_range, np.int64)

    def within(self, name: str) -> "Timeline":
        """Return what lies inside the ranges of this name."""
        is_named = self.ranges.column(lambda kind: kind.name == name) > 0
        if not is_named.any():
            raise no_such_range(name, {kind.name for kind in self.ranges.kinds})
        is_under = is_named.tolist()
        for index, parent in enumerate(self.parents):
            if parent != NONE and is_under[parent]:
                is_under[index] = True

        calls, first, stop = self.spans
        opened, closed = (np.bincount(at[is_named], minlength=len(calls)) for at in (first, stop))
        # The extra item is `is_inside[NONE]`, for events that no call caused.
        is_inside = np.zeros(len(self.calls) + 1, bool)
        is_inside[calls[(opened[: len(calls)] - closed[: len(calls)]).cumsum() > 0]] = True
        is_launched_inside = is_inside[self.causes(self.launches)]
        return Timeline(
            self.launches.take(is_launched_inside),
            self.overlaps[is_launched_inside],
            self.copies.take(is_inside[self.causes(self.copies)]),
            self.calls.take(is_inside[:-1]),
            self.ranges.take(np.array(is_under) & ~is_named),
            self.whole_graphs.take(is_inside[self.causes(self.whole_graphs)]),
        )

    @cached_property
    def _lanes(self) -> dict[tuple[int, int | None], Ints]:
        """Group the ranges by their process and thread, within which they nest."""
        return self.ranges.grouped(lambda kind: (kind.process, kind.thread))


class RecordedTrace(Trace):
    """A trace that was read from a report. It makes each list of records on first use."""

    def __init__(self, timeline: Timeline, origin: str, has_times: bool) -> None:
        self.timeline, self.origin, self.has_times = timeline, origin, has_times

    def within(self, name: str) -> "RecordedTrace":
        """Return the inside of the ranges of this name, as a trace of its own."""
        return RecordedTrace(self.timeline.within(name), self.origin, self.has_times)

    @cached_property
    def all_launches(self) -> list[Launch]:  # type: ignore[override]
        fields, overlaps = self._fields(self.timeline.launches), self.timeline.overlaps.tolist()
        launches = []
        for (kind, (correlation, start, duration)), overlap in zip(fields, overlaps):
            if overlap and not duration:
                duration = None
            overlap = overlap if self.has_times else None
            launches.append(Launch(*kind, correlation, start, duration, overlap))
        return launches

    @cached_property
    def all_copies(self) -> list[Copy]:  # type: ignore[override]
        return [Copy(*kind, *rest) for kind, rest in self._fields(self.timeline.copies)]

    @cached_property
    def api_calls(self) -> list[ApiCall]:  # type: ignore[override]
        timeline = self.timeline
        fields = self._fields(timeline.calls)
        calls = [ApiCall(*kind, *rest, order) for order, (kind, rest) in enumerate(fields)]
        for call, launches in _by_cause(self.all_launches, timeline.causes(timeline.launches)):
            calls[call].launches = launches
        for call, copies in _by_cause(self.all_copies, timeline.causes(timeline.copies)):
            calls[call].copies = copies
        for call in set(timeline.causes(timeline.whole_graphs).tolist()) - {NONE}:
            calls[call].has_whole_graph = True
        return calls

    @cached_property
    def ranges(self) -> list[Range]:  # type: ignore[override]
        timeline, spans = self.timeline, self.timeline.spans
        calls = list(map(self.api_calls.__getitem__, spans.calls.tolist()))
        bounds = zip(spans.first.tolist(), spans.stop.tolist())
        fields = self._fields(timeline.ranges)
        ranges = [
            Range(calls[first:stop], [], kind.name, kind.domain, kind.process, start, duration)
            for (first, stop), (kind, (_, start, duration)) in zip(bounds, fields)
        ]
        outermost: list[Range] = []
        for child, parent in zip(ranges, timeline.parents):
            (outermost if parent == NONE else ranges[parent].ranges).append(child)
        return outermost

    def _refuse_whole_graphs(self) -> None:
        # A kernel may launch a graph too, and then no call has caused it.
        if self.timeline.whole_graphs:
            raise NotMeasured(f"{self.origin}: {WHOLE_GRAPHS}")

    def _fields(
        self, events: Events[Kind]
    ) -> Iterator[tuple[Kind, tuple[int | None, int | None, int | None]]]:
        """Yield each event's kind, with its correlation id, start and duration."""
        columns = events.kind, events.correlation, events.start, events.end
        for kind, number, start, end in zip(*(column.tolist() for column in columns)):
            correlation = None if number == NONE else number
            if self.has_times:
                duration = None if end == NEVER else end - start
                yield events.kinds[kind], (correlation, start, duration)
            else:
                yield events.kinds[kind], (correlation, None, None)


def _by_cause(events: list[Work], causes: Ints) -> Iterator[tuple[int, tuple[Work, ...]]]:
    """Yield the index of each call that caused some of `events`, with those events."""
    caused = defaultdict(list)
    for event, cause in zip(events, causes.tolist()):
        caused[cause].append(event)
    caused.pop(NONE, None)
    return zip(caused, map(tuple, caused.values()))


def _correlation_keys(
    events: Events[LaunchKind] | Events[CopyKind] | Events[GraphKind] | Events[CallKind],
) -> Ints:
    """Join each event's process and correlation id, as each process counts its ids by itself."""
    return events.column(lambda kind: kind.process) << 32 | events.correlation & 0xFFFF_FFFF
