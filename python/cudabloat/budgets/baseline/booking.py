"""Writing a build's figures into a baseline's files, so that two branches can both do it.

A source's file changes only with that source. What the sources' figures leave of a total, such as
host code and padding, any change can move. So an accept books its part of that as a correction, in
one of 256 files that the build's content picks, and the corrections of two branches add up.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import numpy as np
from xxhash import xxh32_hexdigest

from cudabloat.analysis.renames import portraits
from cudabloat.budgets.baseline.folder import (
    DIGEST,
    KIN,
    PARTS,
    REST,
    SIZE,
    BaselineFolder,
    Measure,
    portrait_key,
    stem_of,
)
from cudabloat.budgets.baseline.reading import TOTAL, ByArch, Cells, Reading, is_shortened
from cudabloat.names import CALLS
from cudabloat.table.dimensions import SOURCE
from cudabloat.table.rows import Table

_Shares = dict[tuple[str, str], dict[str, int]]
"""For the name of a group and an architecture, its figure in each file."""


class Booking:
    def __init__(self, folder: BaselineFolder, table: Table) -> None:
        self.folder, self._table = folder, table
        self._portrayed: set[tuple[str, str]] = set()

    def book(
        self, readings: Sequence[Reading], origins: Collection[str], wanted: Collection[str]
    ) -> None:
        """Book the readings, and remove the measures of these `origins` that are not `wanted`."""
        for key, measure in list(self.folder.measures.items()):
            if measure.origin in origins and key not in wanted:
                del self.folder.measures[key]
                self._remove([key, key + PARTS])
        with_zeros = {reading.key for reading in readings if reading.needs_zeros}
        readings = list({reading.key: reading for reading in readings}.values())
        for reading in readings:
            self._book(reading, reading.key in with_zeros)
        if any(reading.metric.follows_names for reading in readings):
            for stem, digests in self._digests.items():
                self._line(stem, TOTAL, DIGEST).update(digests)
        for reading in readings:
            self._portray(reading)
        self._remove_idle_portraits()

    def _book(self, reading: Reading, has_zeros: bool) -> None:
        figures, before = reading.figures, self.folder.measures.get(reading.key)
        known = set(before.archs) if before and before.has_zeros >= has_zeros else set()
        archs = sorted(known | figures.archs)
        self.folder.measures[reading.key] = Measure(
            archs, reading.selection.budget.origin, has_zeros
        )
        old, new = self._take(reading.key, figures.archs), _shares(reading.groups_by_source)
        for name, totals in figures.groups.items():
            for arch, total in totals.items():
                shares = new[name, arch]
                is_one_file = reading.each and list(shares.values()) == [total]
                if reading.metric.rollup != "maximum" and not is_one_file:
                    shares = self._steady(reading, arch, old[name, arch], shares)
                    if missing := total - sum(shares.values()):
                        stem = self._corrections if old[name, arch] else REST
                        shares[stem] = shares.get(stem, 0) + missing
                for stem, share in shares.items():
                    if share or (has_zeros and not total):
                        self._line(stem, name, reading.key)[arch] = share

        key = reading.key + PARTS
        old = self._take(key, figures.archs)
        for (name, arch), shares in _shares(reading.parts_by_source).items():
            steady = self._steady(reading, arch, old[name, arch], shares)
            if REST in shares:
                steady.setdefault(REST, shares[REST])
            for stem, share in steady.items():
                self._line(stem, name, key)[arch] = share

    def _steady(
        self, reading: Reading, arch: str, old: dict[str, int], new: dict[str, int]
    ) -> dict[str, int]:
        """Keep the old figures of the rest, and of sources that only paths or neighbours move."""
        shares = {stem: share for stem, share in old.items() if stem.startswith(REST)}
        for stem, share in new.items():
            if stem != REST:
                is_noise = reading.metric.follows_names and stem in self._unchanged
                shares[stem] = old.get(stem, share) if is_noise else share
        return shares

    def _portray(self, reading: Reading) -> None:
        """Portray the functions that have a figure, and those that could be taken for them."""
        if not reading.figures.portraits:
            return
        found, keys = reading.figures.portraits, [portrait_key(w, reading) for w in (DIGEST, SIZE)]
        functions = (
            reading.function_in(name)
            for tables in self.folder.files.values()
            for name, table in tables.items()
            if table.get(reading.key)
        )
        # A callee inside a kernel goes by that kernel's name.
        kernels = {name.partition(CALLS)[0] for name in functions}
        families = {found[name].kin.any_scope for name in kernels if name in found}
        for source, cells in reading.groups_by_source.items():
            for name in map(reading.function_in, cells):
                portrait = found.get(name)
                if portrait and portrait.kin.any_scope in families:
                    self._portrayed.add((stem_of(source), name))
                    for key, figures in zip(keys, (portrait.digests, portrait.sizes)):
                        self._line(stem_of(source), name, key).update(figures)
                    if is_shortened(name):
                        kin = self._line(stem_of(source), name, portrait_key(KIN, reading))
                        kin.update(portrait.kin._asdict())

    def _remove_idle_portraits(self) -> None:
        """Remove the tables that no figure is left in, unless this build has portrayed them."""
        keys = {key + suffix for key in self.folder.measures for suffix in ("", PARTS)}
        for stem, tables in self.folder.files.items():
            for name, table in list(tables.items()):
                has_figures = any(figures for key, figures in table.items() if key in keys)
                if not has_figures and (stem, name) not in self._portrayed:
                    del tables[name]

    @cached_property
    def _digests(self) -> dict[str, ByArch]:
        found = portraits(self._table, np.ones(len(self._table), bool), SOURCE)
        return {stem_of(source): portrait.digests for source, portrait in found.items()}

    @cached_property
    def _unchanged(self) -> set[str]:
        """The files of the sources that have the code which they had at the last accept."""
        return {
            stem
            for stem, digests in self._digests.items()
            if digests and digests.items() <= self._line(stem, TOTAL, DIGEST).items()
        }

    @cached_property
    def _corrections(self) -> str:
        artifact = self._table.artifacts[0]
        content = repr((sorted(artifact.contents), [member.regions for member in artifact.members]))
        return f"{REST}-{xxh32_hexdigest(content.encode())[:2]}"

    def _line(self, stem: str, name: str, key: str) -> ByArch:
        return self.folder.files[stem].setdefault(name, {}).setdefault(key, {})

    def _tables(self) -> Iterator[tuple[str, str, dict[str, ByArch]]]:
        for stem, tables in self.folder.files.items():
            yield from ((stem, name, table) for name, table in tables.items())

    def _take(self, key: str, archs: Collection[str]) -> _Shares:
        """Remove and return the figures of one key, for these architectures alone."""
        taken: _Shares = defaultdict(dict)
        for stem, name, table in self._tables():
            for arch in table.get(key, {}).keys() & archs:
                taken[name, arch][stem] = table[key].pop(arch)
        return taken

    def _remove(self, keys: Collection[str]) -> None:
        for _, _, table in self._tables():
            for key in keys:
                table.pop(key, None)


def _shares(by_source: dict[str | None, Cells]) -> _Shares:
    shares: _Shares = defaultdict(dict)
    for source, cells in by_source.items():
        stem = stem_of(source)
        for name, figures in cells.items():
            for arch, figure in figures.items():
                shares[name, arch][stem] = figure
    return shares
