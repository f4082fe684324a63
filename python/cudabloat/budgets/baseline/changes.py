"""The figures of a build beside the earlier ones that they can be compared with."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from cudabloat.budgets.baseline.folder import source_digests, stem_of
from cudabloat.budgets.baseline.reading import EVERY_ARCH, NO_TEMPLATE, ByArch, Figures, Reading
from cudabloat.budgets.selection import Group, Measurement
from cudabloat.table.dimensions import ARCH

_PATHS_PER_IMAGE = 512
_OF_THE_FILE = ("file_size", "installed_size")


class Comparison(NamedTuple):
    found: Measurement
    bases: dict[tuple[str | None, ...], int]
    """The earlier figure of each group that is not new, by its labels."""
    total_before: int
    """With the groups that have gone."""


class Change(NamedTuple):
    name: str
    old: int
    new: int


class Changes:
    def __init__(self, reading: Reading, before: Figures) -> None:
        self.reading, self._before, self._now = reading, before, reading.figures
        self._old_names = reading.old_names(before)
        self._is_whole = EVERY_ARCH in before.archs
        self._common = before.archs & self._now.archs

    @property
    def new_archs(self) -> set[str]:
        """Those that there is no earlier figure for."""
        return set() if self._is_whole else self.reading.archs - self._before.archs

    @property
    def lacks_host_bytes(self) -> bool:
        """Whether a file's size was only taken with other architectures, which move its padding."""
        is_known = self._is_whole or self.reading.no_arch in self._common
        return self._bounds_the_file and not is_known

    @property
    def noise(self) -> int:
        """By how much another folder alone can have moved a size. Debug info holds the paths."""
        table, before = self.reading.selection.table, self._before.source_digests
        if not self.reading.metric.follows_names or not before:
            return 0
        now = table.cached(source_digests).items()
        if not all(digests.items() <= before.get(stem, {}).items() for stem, digests in now):
            return 0
        artifact = table.artifacts[0]
        images = (artifact.contents.get(image.contents or "") for image in artifact.images)
        return _PATHS_PER_IMAGE * sum(bool(one and one.debug_info) for one in images)

    def comparisons(self) -> Iterator[Comparison]:
        """Compare the sums over the common architectures, and then each of those by itself."""
        reading = self.reading
        if self._is_whole:
            yield self._of_format_1()
        elif reading.metric.rollup == "sum" and ARCH not in reading.each:
            yield self._sums()
        if not self._is_whole and not self._bounds_the_file:
            yield self._by_arch()

    def parts(self, archs: Collection[str] = ()) -> list[Change]:
        """List the templates of a total that differ, over `archs` or all, the most grown first."""
        if not self._before.parts:
            return []
        if self._is_whole:
            old_archs, archs = [EVERY_ARCH], self._now.archs
        else:
            old_archs = archs = list(archs or self._common)
        changes = []
        for name in self._before.parts.keys() | self._now.parts.keys():
            old = _sum(self._before.parts.get(name, {}), old_archs)
            new = _sum(self._now.parts.get(name, {}), archs)
            if name == NO_TEMPLATE and not self._is_whole:
                named = (one for label, one in self._before.parts.items() if label != name)
                old = self._total(archs) - sum(_sum(figures, archs) for figures in named)
            if self._is_whole and self.reading.metric.rollup == "count":
                new = max(self._now.parts.get(name, {}).values(), default=0)
            if old != new:
                changes.append(Change(name, old, new))
        return sorted(
            changes, key=lambda one: (one.old - one.new, one.name == NO_TEMPLATE, one.name)
        )

    def sources_of(self, template: str) -> list[str]:
        """List the sources that hold a template; of those, the ones that have changed, if any."""
        parts = self.reading.parts_by_source
        holders = sorted(source for source in parts if source and template in parts[source])
        now, before = (
            self.reading.selection.table.cached(source_digests),
            self._before.source_digests,
        )
        changed = [one for one in holders if now.get(stem_of(one)) != before.get(stem_of(one))]
        return changed or holders

    def gone(self) -> list[str]:
        """Name the groups that had a figure, and are no more."""
        heirs, archs = set(self._old_names.values()), {*self._common, EVERY_ARCH}
        groups = self._before.groups.items()
        return [name for name, figures in groups if name not in heirs and _sum(figures, archs)]

    def renamed(self) -> list[tuple[str, str]]:
        pairs = ((old, new) for new, old in self._old_names.items() if old and old != new)
        return [(old, new) for old, new in pairs if old in self._before.groups]

    @property
    def _bounds_the_file(self) -> bool:
        """An architecture is no measure of such a size, unless the budget makes it one."""
        return self.reading.metric.name in _OF_THE_FILE and ARCH not in self.reading.each

    def _earlier(self, name: str) -> ByArch:
        return self._before.groups.get(self._old_names.get(name) or "", {})

    def _of_format_1(self) -> Comparison:
        reading, bases = self.reading, {}
        for group in reading.found.groups:
            earlier = self._earlier(reading.name_of(dict(zip(reading.each, group.labels))))
            if earlier:
                bases[group.labels] = earlier[EVERY_ARCH]
        return Comparison(reading.found, bases, self._total([EVERY_ARCH]))

    def _sums(self) -> Comparison:
        reading, groups, bases = self.reading, [], {}
        for name, figures in self._now.groups.items():
            if reading.each and self._common.isdisjoint(figures):
                continue
            labels = tuple(reading.labels[name][by] for by in reading.each)
            # Bytes that cannot be compared still count in what a percentage is taken of.
            same = figures.get(reading.no_arch, 0) if reading.no_arch not in self._common else 0
            groups.append(Group(labels, _sum(figures, self._common) + same, self._is_known))
            earlier = self._earlier(name)
            if not self._common.isdisjoint(earlier) or (
                not reading.each and not self._before.is_of_nothing
            ):
                bases[labels] = _sum(earlier, self._common) + same
        return Comparison(reading.found._replace(groups=groups), bases, self._total(self._common))

    def _by_arch(self) -> Comparison:
        reading, groups, bases = self.reading, [], {}
        each = list(dict.fromkeys([*reading.each, ARCH]))
        archs = self._common if ARCH in reading.each else self._common & reading.archs
        for name, figures in self._now.groups.items():
            earlier = self._earlier(name)
            for arch in sorted(archs.intersection(figures)):
                labels = tuple(arch if by is ARCH else reading.labels[name][by] for by in each)
                groups.append(Group(labels, figures[arch], self._is_known))
                if arch in earlier:
                    bases[labels] = earlier[arch]
        found = reading.found._replace(each=each, groups=groups)
        return Comparison(found, bases, self._total(archs))

    @property
    def _is_known(self) -> bool:
        return not self.reading.found.unknown

    def _total(self, archs: Collection[str]) -> int:
        return sum(_sum(figures, archs) for figures in self._before.groups.values())


def _sum(figures: ByArch, archs: Collection[str]) -> int:
    return sum(figure for arch, figure in figures.items() if arch in archs)
