"""A trace for people, as totals, and for programs, event by event."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from cudabloat.files import printable
from cudabloat.labels import ShortLabels
from cudabloat.render.sheets import Printout, Sheet, display_all
from cudabloat.render.view import Rows, Style, View
from cudabloat.runtime.events import Call, Copy, Launch, Range, Scope, Trace
from cudabloat.table.dimensions import KERNEL
from cudabloat.units import format_amount, format_duration, plural

_HEADER = (
    *("event", "name", "ranges", "process", "thread", "stream", "correlation"),
    *("start_ns", "duration_ns", "bytes"),
)

Event = TypeVar("Event", bound=Launch | Copy | Call | Range)


@dataclass
class TraceView(View):
    trace: Trace
    scope: Scope
    """The trace, or one of its ranges."""

    def printout(self, style: Style) -> Printout:
        return _totals(self.trace, self.scope, style.top_for_people, style.full_names)

    def rows(self, style: Style) -> Rows:
        return Rows(_HEADER, islice(_event_rows(self.scope), style.top))


def _totals(trace: Trace, scope: Scope, top: int, full_names: bool) -> Printout:
    def sheet(
        title: str,
        groups: dict[str, list[Event]],
        columns: dict[str, Callable[[list[Event]], str]],
        shorten: Callable[[list[str]], Iterable[str]] = lambda names: map(printable, names),
    ) -> Sheet:
        def time(events: list[Event]) -> int:
            return sum(event.duration or 0 for event in events)

        columns = {"count": lambda events: f"{len(events):,}", **columns}
        if trace.has_times:
            columns["time"] = lambda events: format_duration(time(events))
        names: list[str] = sorted(groups, key=lambda key: (-time(groups[key]), -len(groups[key])))
        cells = ([cell(groups[key]) for cell in columns.values()] for key in names)
        rows = [[label, *figures] for label, figures in zip(shorten(names[:top]), cells)]
        return Sheet([title], list(columns), rows).cut_from(len(names))

    short = ShortLabels(launch.kernel for launch in scope.launches)
    ranges: dict[str, list[Range]] = defaultdict(list)
    for path, one in _paths(scope):
        ranges[path].append(one)
    sheets = [
        sheet(
            "kernel",
            _grouped(scope.launches, lambda launch: launch.kernel),
            {"in graphs": lambda launches: f"{sum(one.in_graph for one in launches):,}"},
            lambda names: display_all(KERNEL, names, full_names, short),
        ),
        sheet("API call", _grouped(scope.api_calls, lambda call: call.name), {}),
        sheet(
            "copy",
            _grouped(scope.copies, lambda copy: copy.kind),
            {"bytes": lambda copies: format_amount(sum(one.size for one in copies), "bytes")},
        ),
        sheet(
            "range", ranges, {"launches": lambda some: f"{sum(len(r.launches) for r in some):,}"}
        ),
    ]
    counts = (
        plural(len(scope.launches), "launch", "launches"),
        plural(len(scope.api_calls), "API call"),
        plural(len(scope.copies), "copy", "copies"),
        plural(len({call.process for call in scope.api_calls}), "process", "processes"),
    )
    gpus = sorted({launch.gpu.name for launch in scope.launches if launch.gpu})
    heading = [trace.origin, ", ".join([*counts, *gpus])]
    notes = ["This is from the cache, which keeps no times; --no-cache measures them."]
    return Printout(
        list(map(printable, heading)), [s for s in sheets if s.rows], notes * (not trace.has_times)
    )


def _event_rows(scope: Scope) -> Iterator[Sequence[str | int | None]]:
    """Each call, and after it what it caused."""
    around: dict[int, str] = {}
    for names, one in _paths(scope):
        around |= dict.fromkeys((call.order for call in one.api_calls), names)

    def row_of(event: Launch | Copy, path: str | None) -> Sequence[str | int | None]:
        kind, name, size = (
            ("launch", event.kernel, None)
            if isinstance(event, Launch)
            else ("copy", event.kind, event.size)
        )
        where = event.process, None, event.stream, event.correlation
        return kind, name, path, *where, event.start, event.duration, size

    caused = set()
    for call in scope.api_calls:
        path, where = around.get(call.order), (call.process, call.thread, None, call.correlation)
        yield (
            "runtime" if call.is_runtime else "driver",
            call.name,
            path,
            *where,
            call.start,
            call.duration,
            None,
        )
        for event in _on_gpu(call):
            caused.add(id(event))
            yield row_of(event, path)
    yield from (row_of(e, None) for e in _on_gpu(scope) if id(e) not in caused)


def _on_gpu(cause: Call | Scope) -> list[Launch | Copy]:
    return [*cause.launches, *cause.copies]


def _paths(scope: Scope) -> Iterator[tuple[str, Range]]:
    parents: dict[int, str] = {}
    for one in scope.all_ranges():
        path = parents.get(id(one), "") + one.name
        parents |= dict.fromkeys(map(id, one.ranges), f"{path}/")
        yield path, one


def _grouped(events: Iterable[Event], key: Callable[[Event], str]) -> dict[str, list[Event]]:
    groups = defaultdict(list)
    for event in events:
        groups[key(event)].append(event)
    return groups
