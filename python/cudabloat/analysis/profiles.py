"""Grouping the launches of a profile."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from cudabloat.errors import QueryError, unknown_name
from cudabloat.runtime.counters import Profile, ProfiledLaunch

_GROUPINGS: dict[str, Callable[[ProfiledLaunch], str]] = {
    "range": lambda launch: "/".join(launch.ranges),
    "kernel": lambda launch: launch.kernel,
    "launch": lambda launch: str(launch.number),
}

Groups = dict[tuple[str, ...], Profile]


def parse_groupings(names: Sequence[str]) -> list[str]:
    for name in names:
        if name not in _GROUPINGS:
            raise QueryError(unknown_name("grouping", name, _GROUPINGS))
    return list(dict.fromkeys(names)) or ["kernel"]


def grouped(profile: Profile, by: Sequence[str]) -> Groups:
    groups = defaultdict(list)
    for launch in profile.launches:
        groups[tuple(_GROUPINGS[name](launch) for name in by)].append(launch)
    return {labels: Profile(launches, profile.metrics) for labels, launches in groups.items()}
