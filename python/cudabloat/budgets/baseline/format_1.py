"""The baselines of release 0.1: one file for each configuration, toolkit and list of architectures.

    <baseline>/kernels/Release,cuda-13.0,sm_80+sm_90.toml

It has a table for each measure, whose title is a sentence, with a line for each group.
"""

from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from cudabloat.analysis.renames import Portrait
from cudabloat.budgets.baseline.folder import checked, read_file
from cudabloat.budgets.baseline.reading import EVERY_ARCH, Cells, Figures, Reading, shortened
from cudabloat.files import printable
from cudabloat.table.dimensions import ARCH

_WITHOUT_ZEROS, _PARTS = ", unless zero", ", by template"
_Measures = dict[str, dict[str, Annotated[int, Meta(ge=0)]]]


class OldBaseline:
    def __init__(self, path: Path, label: str, archs: set[str]) -> None:
        self.path, self.label, self.archs = path, label, archs

    def figures(self, reading: Reading) -> Figures | None:
        title = _title(reading)
        lines = self._measures.get(title, self._measures.get(title + _WITHOUT_ZEROS))
        is_same_build = self.archs == reading.selection.table.artifacts[0].archs
        if lines is None or not (is_same_build or ARCH in reading.each):
            return None
        groups: Cells = defaultdict(dict)
        portraits = {}
        for line, figure in lines.items():
            labels = dict(zip(reading.each, _labels_in(line, reading)))
            arch = labels.get(ARCH, EVERY_ARCH)
            cells = groups[reading.name_of(labels)]
            key = arch if arch in (*self.archs, EVERY_ARCH) else reading.no_arch
            cells[key] = reading.combine(cells.get(key, 0), figure)
            if reading.function:
                function = labels[reading.function]
                portraits[shortened(function)] = Portrait(function)
        parts = self._measures.get(title + _PARTS, {})
        archs = self.archs | {reading.no_arch} if is_same_build else self.archs
        return Figures(
            archs if ARCH in reading.each else {EVERY_ARCH},
            dict(groups),
            title in self._measures,
            {shortened(name): {EVERY_ARCH: figure} for name, figure in parts.items()},
            portraits,
        )

    def is_replaced_by(self, readings: list[Reading]) -> bool:
        """Tell whether these hold all that it does."""
        titles = {
            title.removesuffix(_WITHOUT_ZEROS).removesuffix(_PARTS) for title in self._measures
        }
        is_covered = self.archs <= readings[0].selection.table.artifacts[0].archs
        return is_covered and titles <= set(map(_title, readings))

    @cached_property
    def _measures(self) -> _Measures:
        return checked(read_file(self.path, self.label, version=1), _Measures, self.label)


def _title(reading: Reading) -> str:
    scope = reading.selection.budget.scope(reading.each)
    return printable(f"{reading.metric.name} {scope}".strip())


def _labels_in(line: str, reading: Reading) -> list[str]:
    """Split the name of a group. Only a function's label can hold the separator."""
    words, count = line.split(" | "), len(reading.each)
    if reading.function and len(words) > count:
        start = reading.each.index(reading.function)
        end = start + len(words) - count + 1
        words[start:end] = [" | ".join(words[start:end])]
    return words + ["(none)"] * (count - len(words))
