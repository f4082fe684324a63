"""Groups the launches of a profile, as `profile --by` asks."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from cudabloat.base.errors import QueryError, unknown_name
from cudabloat.profilers.counter_sets import DURATION, SAMPLES
from cudabloat.profilers.counters import Profile, ProfiledLaunch
from cudabloat.profilers.sample import Sample, why_times_vary
from cudabloat.verbs.explain.activity import why_too_few
from cudabloat.verbs.gpu.result import LaunchGroup, Summary

LINE, INLINED = "line", "inlined"
"""The groupings that divide a launch, where the others join launches."""

_GROUPINGS: dict[str, Callable[[ProfiledLaunch], str]] = {
    "range": lambda launch: "/".join(launch.ranges),
    "kernel": lambda launch: launch.kernel,
    "launch": lambda launch: str(launch.number),
}


def parse_groupings(names: Sequence[str]) -> list[str]:
    """Check the names given to `--by`, and drop repeated ones. The default is by kernel."""
    for name in names:
        if name not in (*_GROUPINGS, LINE, INLINED):
            raise QueryError(unknown_name("grouping", name, [*_GROUPINGS, LINE, INLINED]))
    if LINE in names and INLINED in names:
        raise QueryError(f"group either by {LINE} or by {INLINED}")
    return list(dict.fromkeys(names)) or ["kernel"]


def grouped(profile: Profile, by: Sequence[str]) -> list[LaunchGroup]:
    """Group the launches. By kernel, those with another setup, cubin or GPU stay apart."""
    is_by_kernel = "kernel" in by
    groups = defaultdict(list)
    for launch in profile.launches:
        labels = tuple(_GROUPINGS[name](launch) for name in by)
        variant = (launch.setup, launch.cubin, launch.gpu) if is_by_kernel else None
        groups[labels, variant].append(launch)
    return [
        LaunchGroup(
            labels,
            setup=launches[0].setup if is_by_kernel else None,
            profile=replace(profile, launches=launches),
            note=_how_times_differ(launches) if is_by_kernel else None,
            summary=_summary(replace(profile, launches=launches)),
        )
        for (labels, _), launches in groups.items()
    ]


def _summary(profile: Profile) -> Summary | None:
    """Sum up some launches, if the profile has their bounds."""
    if not (bounds := profile.bounds):
        return None
    duration = int(profile[DURATION]) if DURATION in profile.counters else None
    stalls = profile.stalls
    note = None if stalls is None else why_too_few(int(profile[SAMPLES]))
    return Summary(bounds, duration, stalls, note)


def _how_times_differ(launches: Sequence[ProfiledLaunch]) -> str | None:
    if any(DURATION not in launch.readings for launch in launches):
        return None
    return why_times_vary(Sample(float(launch[DURATION]) for launch in launches))
