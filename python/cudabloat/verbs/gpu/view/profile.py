"""Shows the result of `cudabloat profile`: the summary and the metrics of its launches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from cudabloat.base.short_names import ShortLabels
from cudabloat.base.units import join_first
from cudabloat.library.table.dimensions import KERNEL
from cudabloat.output.launches import launch_label
from cudabloat.output.printout import NO_LABEL, Printout, Sheet, display_labels
from cudabloat.output.view import Rows, Style, View
from cudabloat.profilers import counter_sets as sets
from cudabloat.profilers.counters import Key, Profile, Value
from cudabloat.profilers.events import Setup
from cudabloat.verbs.explain.view.activity import launches_and_time
from cudabloat.verbs.gpu.result import LaunchGroup, Summary

_LIMITS = {
    "compute": "compute",
    "tensor": "  tensor pipe",
    "memory": "memory",
    "l1": "  L1 and shared memory",
    "l2": "  L2",
    "dram": "  DRAM",
}
_MOST_STALLS = 5

# Each has the start of its sentence, its counter, the ideal of that counter, and their unit.
_ACCESSES = (
    ("Bank conflicts: shared memory takes", sets.WAVEFRONTS, sets.IDEAL_WAVEFRONTS, "wavefronts"),
    ("Uncoalesced access: global memory takes", sets.SECTORS, sets.IDEAL_SECTORS, "sectors"),
)


@dataclass
class ProfileView(View):
    """A profile, and its launches as they are grouped `by` range, kernel or launch."""

    profile: Profile
    groups: Sequence[LaunchGroup]
    by: Sequence[str]
    shows_summary: bool
    listed: Sequence[str]
    """The metrics that people are shown below a summary. Without one, they are shown all."""

    @property
    def caveats(self) -> list[str]:
        if not self.profile.missing:
            return []
        return [f"{self.profile.origin} lacks {join_first(list(self.profile.missing), 4)}"]

    def printout(self, style: Style) -> Printout:
        """Give each group a table of its own, as ncu's names are too long to be columns."""
        top = style.top_for_people
        sheets: list[Sheet] = []
        shown = self.groups[:top]
        kernels = [group.profile.launches[0].kernel for group in shown]
        short = ShortLabels(launch.kernel for launch in self.profile.launches)
        for group, kernel in zip(shown, display_labels(KERNEL, kernels, style.full_names, short)):
            names = [
                kernel if name == "kernel" else f"{name} {label or NO_LABEL}"
                for name, label in zip(self.by, group.labels)
            ]
            summary = group.summary if self.shows_summary else None
            duration = summary.duration_ns if summary else None
            launches = launches_and_time(len(group.profile.launches), duration)
            title = f"{', '.join(names)}: {launches}"
            if group.setup:
                title += f", {launch_label(group.setup, in_full=True)}"
            metrics = self.listed if summary else self.profile.metrics
            of_group = list(_summary_sheets(summary)) if summary else []
            if summary:
                unlisted = group.profile.counters - set(metrics)
                of_group[0].footer = _access_remarks(group.profile, unlisted)
            of_group += _metric_sheets(group.profile, metrics, top) if metrics else ()
            of_group[0].title = title
            if group.note:
                differ = f"These launches differ: {group.note}."
                of_group[0].footer = f"{of_group[0].footer} {differ}".lstrip()
            sheets += of_group
        notes = self.caveats
        if self.shows_summary and not self.listed and any(group.summary for group in shown):
            notes.append(f"--raw also shows the counters. {self._way_to_lines}")
        if len(self.groups) > top:
            notes.append(f"and {len(self.groups) - top:,} more; --top shows them")
        return Printout([], sheets, notes)

    @property
    def _way_to_lines(self) -> str:
        if self.profile.stalls is None:
            return "To see where the time goes, profile the command again with --by inlined."
        return "For code with line info, --by inlined shows where the time goes."

    def rows(self, style: Style) -> Rows:
        metrics = self.profile.metrics
        cells = (
            [
                *group.labels,
                len(group.profile.launches),
                *(group.profile[metric] for metric in metrics),
                *((*group.setup, group.note) if group.setup else ()),
            ]
            for group in self.groups[: style.top]
        )
        of_kernels = (*Setup._fields, "note") if "kernel" in self.by else ()
        return Rows([*self.by, "launches", *metrics, *of_kernels], cells)

    def document(self, style: Style) -> list[dict[str, object]]:
        return [
            {
                **dict(zip(self.by, group.labels)),
                "launches": len(group.profile.launches),
                "bounds": group.summary.bounds if group.summary else None,
                "stalls": group.profile.stalls,
                "metrics": {name: group.profile.reading(name) for name in self.profile.metrics},
                **({**group.setup._asdict(), "note": group.note} if group.setup else {}),
            }
            for group in self.groups[: style.top]
        ]


def _summary_sheets(summary: Summary) -> Iterator[Sheet]:
    """Yield the table of the bounds, and that of the largest reasons to stall."""
    percents = ((label, getattr(summary.bounds, part)) for part, label in _LIMITS.items())
    rows = [[label, f"{percent:.1f}%"] for label, percent in percents if percent is not None]
    yield Sheet(["limit"], ["reached"], rows)
    if summary.stalls:
        rows = [[reason, f"{percent:.1f}%"] for reason, percent in summary.stalls.items()]
        footer = f"{summary.note.capitalize()}." if summary.note else ""
        yield Sheet(["stall"], ["samples"], rows[:_MOST_STALLS], footer=footer).cut_from(len(rows))


def _metric_sheets(profile: Profile, metrics: Sequence[str], top: int) -> Iterator[Sheet]:
    """Yield the table of some metrics, and one for each that divides into smaller parts."""
    readings = {metric: profile.reading(metric) for metric in metrics}
    rows = [[name, reading.unit, _figure(reading.value)] for name, reading in readings.items()]
    yield Sheet(["metric", "unit"], ["value"], rows, footer=_access_remarks(profile, {*metrics}))

    texts = {at: text for launch in profile.launches for at, text in launch.instructions.items()}

    def instruction(offset: int) -> str:
        return f"/*{offset:04x}*/ {texts[offset]}"

    for name, reading in readings.items():
        if reading.by_opcode:
            yield _largest("opcode", name, reading.by_opcode, str, top)
        # `--by line` shows the reasons of the samples, and the ideal figures, in far less room.
        is_detail = name.startswith(sets.STALL_SAMPLES) and sets.SAMPLES in readings
        is_ideal = name.endswith("_ideal") and name.removesuffix("_ideal") in readings
        if reading.by_instruction and not (is_detail or is_ideal):
            yield _largest("instruction", name, reading.by_instruction, instruction, top)


def _access_remarks(profile: Profile, metrics: set[str]) -> str:
    """Say how far the accesses are from their ideal, if those are among the `metrics`."""
    remarks = []
    for start, actual, ideal, unit in _ACCESSES:
        if {actual, ideal} <= metrics and profile[actual] != profile[ideal]:
            factor = float(profile[actual]) / (float(profile[ideal]) or 1)
            remarks.append(f"{start} {factor:.2f} times the fewest {unit}.")
    return " ".join(remarks)


def _largest(
    what: str, metric: str, parts: Mapping[Key, Value], label: Callable[[Key], str], top: int
) -> Sheet:
    """Return a table of the opcodes or the instructions that have the most of a metric."""
    ranked = sorted(parts, key=lambda key: 0 if isinstance(n := parts[key], str) else -n)
    rows = [[label(key), _figure(parts[key])] for key in ranked[:top]]
    return Sheet([what], [metric], rows).cut_from(len(ranked))


def _figure(value: Value) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"
