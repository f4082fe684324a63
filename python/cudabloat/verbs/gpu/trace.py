"""Adds up the events of a trace by name, for `cudabloat trace`.

A trace may have millions of events, so this works on the columns of its timeline, and builds no
object for an event.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from cudabloat.base.kernel_search import named_launches
from cudabloat.profilers.timeline import RecordedTrace, Timeline, Total
from cudabloat.profilers.timing import LEAST_OVERLAP
from cudabloat.verbs.gpu.result import EventTotal, TraceSummary

_Subtotal = tuple[str, Total, int]
"""A name, the total of some of its events, and their part of `EventTotal.amount`."""


def summarize_trace(trace: RecordedTrace, names: Sequence[str] = ()) -> TraceSummary:
    """Add up a trace. With `names`, only those kernels are listed."""
    timeline = trace.timeline
    launches, calls = list(timeline.launches.totals()), list(timeline.calls.totals())
    named = {kind.kernel for kind in named_launches([kind for kind, _ in launches], names)}
    kernels = (
        (kind.kernel, total, total.events * kind.in_graph)
        for kind, total in launches
        if kind.kernel in named
    )
    api_calls = ((kind.name, total, 0) for kind, total in calls)
    copies = (
        (copy.kind, total, total.events * copy.size) for copy, total in timeline.copies.totals()
    )
    is_overlapped = timeline.overlaps > LEAST_OVERLAP * timeline.launches.durations
    return TraceSummary(
        trace,
        kernels=_by_name(kernels, trace.has_times),
        api_calls=_by_name(api_calls, trace.has_times),
        copies=_by_name(copies, trace.has_times),
        ranges=_by_name(_ranges(timeline), trace.has_times),
        processes=len({kind.process for kind, _ in calls}),
        gpus=sorted({kind.gpu.name for kind, _ in launches if kind.gpu}),
        overlapping=int(is_overlapped.sum()) if trace.has_times else 0,
        is_of_named_kernels=bool(names),
    )


def _by_name(subtotals: Iterable[_Subtotal], has_times: bool) -> list[EventTotal]:
    """Add up the subtotals of each name. The longest is first, and then the most frequent."""
    totals: dict[str, EventTotal] = {}
    for name, subtotal, amount in subtotals:
        before = totals.get(name, EventTotal(name, 0, 0, 0))
        time = before.time + subtotal.time if has_times else 0
        totals[name] = EventTotal(
            name, before.events + subtotal.events, time, before.amount + amount
        )
    return sorted(totals.values(), key=lambda total: (total.time, total.events), reverse=True)


def _ranges(timeline: Timeline) -> Iterator[_Subtotal]:
    paths, path_of_range = timeline.paths()
    columns = None, timeline.ranges.durations, timeline.launches_in_ranges()
    sums = (np.bincount(path_of_range, weights).astype(np.int64).tolist() for weights in columns)
    for path, count, time, launches in zip(paths, *sums):
        yield path, Total(count, time), launches
