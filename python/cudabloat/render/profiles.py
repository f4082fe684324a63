"""A profile for people and for programs."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from cudabloat.files import printable
from cudabloat.render.sheets import NO_LABEL, Page, Sheet, display
from cudabloat.runtime.counters import Key, Profile, ProfiledLaunch, Value
from cudabloat.table.dimensions import KERNEL
from cudabloat.units import plural

GROUPINGS: dict[str, Callable[[ProfiledLaunch], str]] = {
    "range": lambda launch: "/".join(launch.ranges),
    "kernel": lambda launch: launch.kernel,
    "launch": lambda launch: str(launch.number),
}

Groups = dict[tuple[str, ...], Profile]


def grouped(profile: Profile, by: Sequence[str]) -> Groups:
    groups = defaultdict(list)
    for launch in profile.launches:
        groups[tuple(GROUPINGS[name](launch) for name in by)].append(launch)
    return {labels: Profile(launches, profile.metrics) for labels, launches in groups.items()}


def profile_rows(groups: Groups) -> Iterator[list[Value]]:
    for labels, group in groups.items():
        yield [*labels, len(group.launches), *(group[metric] for metric in group.metrics)]


def profile_document(groups: Groups, by: Sequence[str]) -> list[dict[str, object]]:
    return [
        {
            **dict(zip(by, labels)),
            "launches": len(group.launches),
            "metrics": {metric: group.reading(metric) for metric in group.metrics},
        }
        for labels, group in groups.items()
    ]


def profile_page(groups: Groups, by: Sequence[str], top: int, full_names: bool) -> Page:
    """ncu's names are too long to be columns, so each group has a table of its own."""
    sheets = []
    for labels, group in list(groups.items())[:top]:
        names = (
            display(KERNEL, label, full_names)
            if name == "kernel"
            else f"{name} {label or NO_LABEL}"
            for name, label in zip(by, labels)
        )
        readings = {metric: group.reading(metric) for metric in group.metrics}
        rows = [[name, one.unit, _figure(one.value)] for name, one in readings.items()]
        title = f"{', '.join(names)}: {plural(len(group.launches), 'launch', 'launches')}"
        sheets.append(Sheet(["metric", "unit"], ["value"], rows, printable(title)))
        texts = {at: text for launch in group.launches for at, text in launch.instructions.items()}
        for name, one in readings.items():
            if one.by_opcode:
                sheets.append(_largest("opcode", name, one.by_opcode, str, top))
            if one.by_instruction:
                line = lambda at: f"/*{at:04x}*/ {texts[at]}"  # noqa: B023, E731
                sheets.append(_largest("instruction", name, one.by_instruction, line, top))
    for sheet in sheets:
        sheet.rows = [list(map(printable, row)) for row in sheet.rows]
    rest = len(groups) - top
    return Page([], sheets, [f"and {rest:,} more; --top shows them"] * (rest > 0))


def _largest(
    what: str, metric: str, parts: Mapping[Key, Value], label: Callable[[Key], str], top: int
) -> Sheet:
    ranked = sorted(parts, key=lambda key: 0 if isinstance(n := parts[key], str) else -n)
    rows = [[label(key), _figure(parts[key])] for key in ranked[:top]]
    return Sheet([what], [metric], rows).cut_from(len(ranked))


def _figure(value: Value) -> str:
    return (
        value
        if isinstance(value, str)
        else f"{value:,}"
        if isinstance(value, int)
        else f"{value:,.2f}"
    )
