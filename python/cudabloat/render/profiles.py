"""A profile for people and for programs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from cudabloat.analysis.profiles import Groups
from cudabloat.files import printable
from cudabloat.render.sheets import NO_LABEL, Printout, Sheet, display_all
from cudabloat.render.view import Rows, Style, View
from cudabloat.runtime.counters import Key, Value
from cudabloat.table.dimensions import KERNEL
from cudabloat.units import plural


@dataclass
class ProfileView(View):
    groups: Groups
    by: Sequence[str]
    metrics: Sequence[str]

    def printout(self, style: Style) -> Printout:
        return _tables(self.groups, self.by, style.top_for_people, style.full_names)

    def rows(self, style: Style) -> Rows:
        cells = (
            [*labels, len(group.launches), *(group[metric] for metric in group.metrics)]
            for labels, group in list(self.groups.items())[: style.top]
        )
        return Rows([*self.by, "launches", *self.metrics], cells)

    def document(self, style: Style) -> list[dict[str, object]]:
        return [
            {
                **dict(zip(self.by, labels)),
                "launches": len(group.launches),
                "metrics": {metric: group.reading(metric) for metric in group.metrics},
            }
            for labels, group in list(self.groups.items())[: style.top]
        ]


def _tables(groups: Groups, by: Sequence[str], top: int, full_names: bool) -> Printout:
    """ncu's names are too long to be columns, so each group has a table of its own."""
    sheets = []
    shown = list(groups.items())[:top]
    kernels = [label for labels in groups for name, label in zip(by, labels) if name == "kernel"]
    short = dict(zip(kernels, display_all(KERNEL, kernels, full_names)))
    for labels, group in shown:
        names = (
            short[label] if name == "kernel" else f"{name} {label or NO_LABEL}"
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
    return Printout([], sheets, [f"and {rest:,} more; --top shows them"] * (rest > 0))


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
