"""Shows the result of `cudabloat trace`: totals for people, and each event for programs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from cudabloat.base.short_names import ShortLabels
from cudabloat.base.units import format_amount, format_duration, plural
from cudabloat.library.table.dimensions import KERNEL
from cudabloat.output.printout import Printout, Sheet, display_labels
from cudabloat.output.view import Rows, Style, View
from cudabloat.profilers.events import WHOLE_GRAPHS, Copy, Launch, Setup
from cudabloat.profilers.timeline import RecordedTrace
from cudabloat.verbs.gpu.result import EventTotal, TraceSummary

_HEADER = (
    *("event", "name", "ranges", "process", "thread", "stream", "correlation"),
    *("start_ns", "duration_ns", "bytes", *Setup._fields, "overlap_ns"),
)
_NO_LAUNCH = (None,) * (len(Setup._fields) + 1)
_CACHED = "This is from the cache, which keeps no times; --no-cache measures them."

_EventRow = Sequence[str | int | None]


@dataclass
class TraceView(View):
    """A table each of the kernels, the API calls, the copies and the NVTX ranges."""

    summary: TraceSummary

    @property
    def caveats(self) -> list[str]:
        notes = [WHOLE_GRAPHS] if self.summary.trace.timeline.whole_graphs else []
        if count := self.summary.overlapping:
            notes.append(
                f"{plural(count, 'launch', 'launches')} began before earlier ones of the same "
                "stream had ended, as dependent launches do. That overlap is left out of the times."
            )
        return notes

    def printout(self, style: Style) -> Printout:
        summary, trace = self.summary, self.summary.trace
        sheets = [
            self._sheet(style, "kernel", summary.kernels, "in graphs", is_of_kernels=True),
            self._sheet(style, "API call", summary.api_calls),
            self._sheet(style, "copy", summary.copies, "bytes", _bytes),
            self._sheet(style, "range", summary.ranges, "launches"),
        ]
        if summary.is_of_named_kernels:
            del sheets[1:]
        facts = [
            plural(len(trace.timeline.launches), "launch", "launches"),
            plural(len(trace.timeline.calls), "API call"),
            plural(len(trace.timeline.copies), "copy", "copies"),
            plural(summary.processes, "process", "processes"),
            *summary.gpus,
        ]
        return Printout(
            [trace.origin, ", ".join(facts)],
            [sheet for sheet in sheets if sheet.rows],
            self.caveats if trace.has_times else [*self.caveats, _CACHED],
        )

    def rows(self, style: Style) -> Rows:
        rows = _event_rows(self.summary.trace)
        if self.summary.is_of_named_kernels:
            names = {total.name for total in self.summary.kernels}
            rows = (row for row in rows if row[0] == "launch" and row[1] in names)
        return Rows(_HEADER, islice(rows, style.top))

    def _sheet(
        self,
        style: Style,
        title: str,
        totals: list[EventTotal],
        amount_column: str = "",
        amount_cell: Callable[[int], str] = "{:,}".format,
        is_of_kernels: bool = False,
    ) -> Sheet:
        names, top = [total.name for total in totals], style.top_for_people
        full_names = style.full_names or not is_of_kernels
        labels = display_labels(KERNEL, names[:top], full_names, ShortLabels(names))
        sheet = Sheet([title], ["count", amount_column, "time"])
        for label, total in zip(labels, totals):
            figures = f"{total.events:,}", amount_cell(total.amount), format_duration(total.time)
            sheet.rows.append([label, *figures])
        sheet.drop("")
        if not self.summary.trace.has_times:
            sheet.drop("time")
        return sheet.cut_from(len(totals))


def _bytes(size: int) -> str:
    return format_amount(size, "bytes")


def _event_rows(trace: RecordedTrace) -> Iterator[_EventRow]:
    """Yield each API call with what it caused on the GPU, and last the events that have no call."""
    paths, caused = _range_paths(trace), set()
    for call in trace.api_calls:
        api, path = "runtime" if call.is_runtime else "driver", paths.get(call.order)
        when = call.process, call.thread, None, call.correlation, call.start, call.duration
        yield api, call.name, path, *when, None, *_NO_LAUNCH
        for event in _gpu_events(call.launches, call.copies):
            caused.add(id(event))
            yield _gpu_row(event, path)
    events = _gpu_events(trace.all_launches, trace.all_copies)
    yield from (_gpu_row(event, None) for event in events if id(event) not in caused)


def _range_paths(trace: RecordedTrace) -> dict[int, str]:
    """Map the `order` of each API call to the NVTX ranges around it, such as `solve/step`."""
    paths: dict[int, str] = {}
    prefixes: dict[int, str] = {}
    for nvtx_range in trace.all_ranges():
        path = prefixes.pop(id(nvtx_range), "") + nvtx_range.name
        prefixes |= dict.fromkeys(map(id, nvtx_range.ranges), f"{path}/")
        paths |= dict.fromkeys((call.order for call in nvtx_range.api_calls), path)
    return paths


def _gpu_events(launches: Sequence[Launch], copies: Sequence[Copy]) -> list[Launch | Copy]:
    return [*launches, *copies]


def _gpu_row(event: Launch | Copy, path: str | None) -> _EventRow:
    when = event.process, None, event.stream, event.correlation, event.start, event.duration
    if isinstance(event, Launch):
        return "launch", event.kernel, path, *when, None, *event.setup, event.overlap
    return "copy", event.kind, path, *when, event.size, *_NO_LAUNCH
