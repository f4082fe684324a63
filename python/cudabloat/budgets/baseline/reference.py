"""What a target's growth is measured from: its baseline, or the same target in another build."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple, Protocol

from cudabloat.arch import arch_order
from cudabloat.budgets.baseline.folder import BaselineFolder, file_name, folder_of
from cudabloat.budgets.baseline.format_1 import OldBaseline
from cudabloat.budgets.baseline.reading import EVERY_ARCH, Figures, Reading
from cudabloat.budgets.conditions import Facts
from cudabloat.budgets.record import Folder
from cudabloat.budgets.selection import Selection
from cudabloat.file_names import unversioned
from cudabloat.library import Library
from cudabloat.model import Artifact

_NAME = re.compile(r"(?P<config>.*),cuda-(?P<cuda>[\w.]+?)(?:,(?P<archs>.*)\.toml)?")


class NoReference(Exception):
    """The message says what is there instead."""


class Before(NamedTuple):
    figures: Figures
    other_toolkit: str | None = None
    """The version that the figures are for, where it is not this build's."""


class Reference(Protocol):
    can_be_accepted: bool

    def before(self, reading: Reading) -> Before: ...


class Stored(NamedTuple):
    config: str
    cuda: str
    files: BaselineFolder | OldBaseline


class Baselines:
    """Those of one artifact. Nested projects may each have a folder."""

    can_be_accepted = True

    def __init__(self, artifact: Artifact, facts: Facts) -> None:
        self._artifact = artifact
        self.cuda = ".".join((facts["cuda"] or "none").split(".")[:2])
        self._config = file_name((facts["config"] or "no-config").capitalize())
        self._name = f"{self._config},cuda-{self.cuda}"
        self._target = unversioned(artifact.target) if not artifact.build else artifact.target
        self._stored, self.own_folder = cache(self._find_stored), cache(self._own_folder)

    def before(self, reading: Reading) -> Before:
        folder = reading.selection.budget.baseline
        for _, cuda, files in self._candidates(folder):
            figures = files.figures(reading)
            if figures and _can_bound(figures, reading):
                return Before(figures, cuda if cuda != self.cuda else None)
        raise NoReference(self._absence(folder, reading))

    def exist(self, folder: Folder) -> bool:
        return bool(self._stored(folder))

    def old_files(self, folder: Folder) -> list[OldBaseline]:
        """List the files of format 1 that are for this configuration and toolkit."""
        own = (one.files for one in self._candidates(folder) if one.cuda == self.cuda)
        return [files for files in own if isinstance(files, OldBaseline)]

    def _own_folder(self, folder: Folder) -> BaselineFolder:
        label = f"{folder.label}/{file_name(self._target)}/{self._name}"
        return BaselineFolder(folder_of(folder, self._target) / self._name, label)

    def _candidates(self, folder: Folder) -> list[Stored]:
        """List those of this configuration: this toolkit's, the older ones, and then the newer."""

        def distance(one: Stored) -> tuple[bool, int, int]:
            newer_by = _number(one.cuda) - _number(self.cuda)
            if not isinstance(one.files, OldBaseline):
                return newer_by > 0, abs(newer_by), 0
            return newer_by > 0, abs(newer_by), 1 if one.files.archs == self._archs else 2

        return sorted(
            (one for one in self._stored(folder) if one.config == self._config), key=distance
        )

    @property
    def _archs(self) -> set[str]:
        return self._artifact.archs

    def _find_stored(self, folder: Folder) -> list[Stored]:
        targets = dict.fromkeys([self._target, self._artifact.target])
        return [one for target in targets for one in self._stored_of(folder, target)]

    def _stored_of(self, folder: Folder, target: str) -> Iterator[Stored]:
        # Format 1 shortens a long name, so its architectures cannot always be read from it.
        own_archs = "+".join(sorted(self._archs, key=arch_order)) or "host"
        own_file = f"{file_name(f'{self._name},{own_archs}')}.toml"
        for path in sorted(folder_of(folder, target).glob("*")):
            label = f"{folder.label}/{file_name(target)}/{path.name}"
            if not (name := _NAME.fullmatch(path.name)):
                continue
            if name["archs"]:
                archs = self._archs if path.name == own_file else set(name["archs"].split("+"))
                yield Stored(name["config"], name["cuda"], OldBaseline(path, label, archs))
            elif path.is_dir():
                yield Stored(name["config"], name["cuda"], BaselineFolder(path, label))

    def _absence(self, folder: Folder, reading: Reading) -> str:
        stored, own = self._stored(folder), self.own_folder(folder)
        if not stored:
            return f"there is no baseline {own.label}"
        if not any(one.cuda == self.cuda for one in self._candidates(folder)):
            others = " and ".join(sorted({f"{one.config},cuda-{one.cuda}" for one in stored}))
            return f"the baseline in {folder.label} is for {others}, and this build is {self._name}"
        archs = " ".join(sorted(reading.archs, key=arch_order))
        return f"the baseline {own.label} lacks {reading.metric.name} for {archs or 'this budget'}"


class OtherBuild:
    """The same target in the build that `check --against` names."""

    can_be_accepted = False

    def __init__(self, library: Library, other: Library) -> None:
        """Another single file is compared whatever it is called, unless builds have named both."""
        artifact, self._origin = library.artifact, other.origin
        name = unversioned(artifact.target)
        namesakes = [part for part in other.parts if unversioned(part.artifact.target) == name]
        if (
            not namesakes
            and len(other.inputs) == 1
            and not (artifact.build and other.artifact.build)
        ):
            namesakes = [other]

        def unlikeness(part: Library) -> tuple[bool, ...]:
            return (
                _config_of(part.artifact) != _config_of(artifact),
                part.artifact.toolkits != artifact.toolkits,
                part.artifact.archs != artifact.archs,
            )

        self.counterpart = min(namesakes, key=unlikeness, default=None)

    def before(self, reading: Reading) -> Before:
        if not self.counterpart:
            return Before(Figures(reading.figures.archs, {}, has_zeros=True, is_of_nothing=True))
        artifacts = self.counterpart.artifact, reading.selection.table.artifacts[0]
        old, new = map(_config_of, artifacts)
        if old and new and old != new:
            raise NoReference(f"{self._origin} is built as {old}, and this as {new}")
        other = Reading(Selection(self.counterpart.table, reading.selection.budget), reading.bound)
        if other.found.unknown:
            raise NoReference(f"in {self._origin}, {other.found.unknown}")
        if other.archs and not _can_bound(other.figures, reading):
            raise NoReference(f"{self._origin} has none of this build's architectures")
        return Before(other.figures)


def _number(cuda: str) -> int:
    version = re.match(r"(\d+)(?:\.(\d+))?", cuda)
    return int(version[1]) * 100 + int(version[2] or 0) if version else 0


def _config_of(artifact: Artifact) -> str | None:
    return artifact.build.config.capitalize() if artifact.build and artifact.build.config else None


def _can_bound(figures: Figures, reading: Reading) -> bool:
    if reading.needs_zeros and not figures.has_zeros:
        return False
    own = reading.archs or {reading.no_arch}
    return EVERY_ARCH in figures.archs or not figures.archs.isdisjoint(own)
