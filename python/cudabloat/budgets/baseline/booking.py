"""Writing a build's figures into a baseline's files, so that two branches can both do it.

A source's file changes only with that source. What the sources' figures leave of a total, such as
host code and padding, any change can move. So an accept books its part of that as a correction, in
one of 256 files that the build's content picks, and the corrections of two branches add up. Each is
put down to the sources that have changed, as both may also accept a change that they share.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

from xxhash import xxh32_hexdigest

from cudabloat.budgets.baseline.folder import (
    CAUSE,
    DIGEST,
    KIN,
    PARTS,
    REST,
    SIZE,
    BaselineFolder,
    Measure,
    portrait_key,
    source_digests,
    stem_of,
)
from cudabloat.budgets.baseline.reading import (
    NO_TEMPLATE,
    TOTAL,
    ByArch,
    Cells,
    Reading,
    is_shortened,
)
from cudabloat.names import CALLS
from cudabloat.table.rows import Table

_OBJECT = "object_size"
_MOST_CORRECTIONS = 1000
"""Past this they are folded into the rest, on which another branch may then conflict."""

_Shares = dict[tuple[str, str], dict[str, int]]
"""For the name of a group and an architecture, its figure in each file."""


class Booking:
    def __init__(self, folder: BaselineFolder, table: Table) -> None:
        self.folder, self._table = folder, table
        self._digests, self._old_digests = source_digests(table), folder.of_sources(DIGEST)
        self._object_sizes, self._old_object_sizes = (
            _object_sizes(table),
            folder.of_sources(_OBJECT),
        )
        self._portrayed: set[tuple[str, str]] = set()

    def book(
        self, readings: Sequence[Reading], origins: Collection[str], wanted: Collection[str]
    ) -> None:
        """Book the readings, and remove the measures of these `origins` that are not `wanted`."""
        for key, measure in list(self.folder.measures.items()):
            if measure.origin in origins and key not in wanted:
                del self.folder.measures[key]
                self._remove(key)
        with_zeros = {reading.key for reading in readings if reading.needs_zeros}
        readings = list({reading.key: reading for reading in readings}.values())
        for reading in readings:
            self._book(reading, reading.key in with_zeros)
            self._book_parts(reading)
        if any(reading.metric.follows_names for reading in readings):
            for stem, digests in self._digests.items():
                self._line(stem, TOTAL, DIGEST).update(digests)
                if stem not in self._unchanged:
                    self._line(stem, TOTAL, _OBJECT).update(self._object_sizes.get(stem, {}))
        for reading in readings:
            self._portray(reading)
        self._remove_idle_portraits()

    def _book(self, reading: Reading, has_zeros: bool) -> None:
        figures, measure = reading.figures, self.folder.measures.get(reading.key)
        known = set(measure.archs) if measure and measure.has_zeros >= has_zeros else set()
        archs = sorted(known | figures.archs)
        self.folder.measures[reading.key] = Measure(
            archs, reading.selection.budget.origin, has_zeros
        )
        old, new = self._take(reading.key, figures.archs), _shares(reading.groups_by_source)
        corrections = self.folder.corrections(reading.key)
        is_crowded = sum(map(len, corrections.values())) > _MOST_CORRECTIONS
        kept = set()
        for name, totals in figures.groups.items():
            for arch, total in totals.items():
                shares = new[name, arch]
                is_one_file = reading.each and list(shares.values()) == [total]
                if reading.metric.rollup != "maximum" and not is_one_file:
                    before, earlier = old[name, arch], corrections[name, arch]
                    shares = self._steady(reading, before, shares)
                    missing = total - sum(shares.values())
                    if (before or earlier) and not is_crowded:
                        kept.add((name, arch))
                        changes = self._changes(arch, before, shares)
                        for cause, part in self._causes(missing, earlier, changes):
                            self._line(self._slot, name, reading.key + CAUSE + cause)[arch] = part
                    else:
                        shares[REST] = shares.get(REST, 0) + missing
                for stem, share in shares.items():
                    if share or (has_zeros and not total):
                        self._line(stem, name, reading.key)[arch] = share
        for _, name, table in self._tables():
            for line in (line for line in table if line.startswith(reading.key + CAUSE)):
                for arch in table[line].keys() & figures.archs:
                    if (name, arch) not in kept:
                        del table[line][arch]

    def _book_parts(self, reading: Reading) -> None:
        key, figures = reading.key + PARTS, reading.figures
        old = self._take(key, figures.archs)
        for (name, arch), shares in _shares(reading.parts_by_source).items():
            if name == NO_TEMPLATE:
                continue  # It is what the templates leave of the total.
            steady = self._steady(reading, old[name, arch], shares)
            if REST in shares:
                steady.setdefault(REST, shares[REST])
            for stem, share in steady.items():
                self._line(stem, name, key)[arch] = share

    def _changes(self, arch: str, old: dict[str, int], new: dict[str, int]) -> dict[str, int]:
        """Tell how much each changed source has grown.

        What a device link makes belongs to no source, and follows the objects that go into it.
        """
        if any(arch in sizes for sizes in self._object_sizes.values()):
            old, new = (
                {stem: sizes.get(arch, 0) for stem, sizes in side.items()}
                for side in (self._old_object_sizes, self._object_sizes)
            )
        stems = sorted((old.keys() | new.keys()) - self._unchanged - {REST})
        return {stem: new.get(stem, 0) - old.get(stem, 0) for stem in stems}

    def _causes(
        self, missing: int, earlier: dict[str, int], changes: dict[str, int]
    ) -> Iterator[tuple[str, int]]:
        """Share what is still `missing` between the sources, by how much each has changed."""
        missing -= sum(earlier.values())
        causes = {(stem, repr(self._digests.get(stem))): n for stem, n in changes.items() if n}
        # Where growth and shrinking nearly cancel, they say nothing of what each has brought.
        if 8 * abs(sum(causes.values())) <= sum(map(abs, causes.values())):
            causes = {cause: abs(change) for cause, change in causes.items()}
        causes = causes or {(self._content, ""): 1}
        parts = [missing * change // sum(causes.values()) for change in causes.values()]
        parts[0] += missing - sum(parts)
        for cause, part in zip(causes, parts):
            if part:
                yield xxh32_hexdigest(repr((cause, sorted(earlier))).encode()), part

    def _steady(self, reading: Reading, old: dict[str, int], new: dict[str, int]) -> dict[str, int]:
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
        for stem, tables in self.folder.files.items():
            for name, table in list(tables.items()):
                has_figures = any(
                    figures
                    for key, figures in table.items()
                    if _measure_of(key) in self.folder.measures
                )
                if not has_figures and (stem, name) not in self._portrayed:
                    del tables[name]

    @cached_property
    def _unchanged(self) -> set[str]:
        """The files of the sources that have the code which they had at the last accept."""
        old = self._old_digests
        return {s for s, now in self._digests.items() if now.items() <= old.get(s, {}).items()}

    @cached_property
    def _content(self) -> str:
        artifact = self._table.artifacts[0]
        content = repr((sorted(artifact.contents), [member.regions for member in artifact.members]))
        return xxh32_hexdigest(content.encode())

    @property
    def _slot(self) -> str:
        return f"{REST}-{self._content[:2]}"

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

    def _remove(self, key: str) -> None:
        for _, _, table in self._tables():
            for line in [line for line in table if _measure_of(line) == key]:
                del table[line]


def _object_sizes(table: Table) -> dict[str, ByArch]:
    """Measure each source's pre-link copies."""
    sizes: dict[str, ByArch] = defaultdict(dict)
    for place in table.places:
        if place.is_prelink and place.image and place.source and place.arch:
            sizes[stem_of(place.source)][place.arch] = place.image.unpacked_size
    return dict(sizes)


def _measure_of(line: str) -> str:
    return re.sub(rf"{CAUSE}\w+$", "", line).removesuffix(PARTS)


def _shares(by_source: dict[str | None, Cells]) -> _Shares:
    shares: _Shares = defaultdict(dict)
    for source, cells in by_source.items():
        stem = stem_of(source)
        for name, figures in cells.items():
            for arch, figure in figures.items():
                shares[name, arch][stem] = figure
    return shares
