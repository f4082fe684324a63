"""Finds and reads a target's baselines, such as `<folder>/<target>/Release,cuda-13.0.toml`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import tomli
from xxhash import xxh32_hexdigest

from cudabloat.base.errors import BaselineError, ConfigError
from cudabloat.base.file_names import unversioned
from cudabloat.binary.model import Artifact
from cudabloat.verbs.check.baseline.file_format import damage_message, keep_our_side, parse_baseline
from cudabloat.verbs.check.baseline.migration import migrate, name_of_old
from cudabloat.verbs.check.baseline.model import Baseline
from cudabloat.verbs.check.baseline.reference import Baselines, NoReference, StoredBaselines
from cudabloat.verbs.check.budgets.conditions import Facts
from cudabloat.verbs.check.budgets.keys import BaselineFolder
from cudabloat.verbs.check.budgets.toml import read_toml

# Files with other names are ignored, such as the copies that a merge tool leaves.
_NAME = re.compile(r"(.*,cuda-(?:\d+(?:\.\d+)?|none))\.toml")
_LONGEST_NAME = 200


class _Conflict(BaselineError):
    """There are two versions of one baseline. Accepting the build resolves that."""


class Storage:
    """The baselines of one target in one folder."""

    def __init__(self, folder: BaselineFolder, artifact: Artifact, facts: Facts) -> None:
        self._folder, self._archs = folder, artifact.archs
        self._config, self._cuda = _config_and_toolkit(facts)
        self._name = f"{self._config},cuda-{self._cuda}"
        target = artifact.target if artifact.build else unversioned(artifact.target)
        self.path = folder_of(folder, target) / f"{self._name}.toml"
        """The file for this build."""
        self.label = self._label(self.path)

        self._files: dict[str, Path] = {}
        self._old_paths: dict[str, list[Path]] = defaultdict(list)
        for name in dict.fromkeys([artifact.target, target]):
            for path in sorted(folder_of(folder, name).glob("*")):
                if match := _NAME.fullmatch(path.name):
                    self._files[match[1]] = path
                elif old := name_of_old(path):
                    self._old_paths[old].append(path)

    @property
    def has_any(self) -> bool:
        return bool(self._files or self._old_paths)

    @property
    def old_paths(self) -> dict[Path, str]:
        """Return the files and folders in earlier formats that an accept replaces, with labels."""
        return {path: self._label(path) for path in self._old_paths.get(self._name, ())}

    def read_all(self) -> StoredBaselines:
        """Read this configuration's baseline for every toolkit."""
        names = sorted(self._files.keys() | self._old_paths.keys())
        by_toolkit: dict[str, Baseline | NoReference] = {}
        for name in names:
            config, _, cuda = name.rpartition(",cuda-")
            try:
                if config == self._config:
                    by_toolkit[cuda] = self._read(name, takes_our_side=False)
            except BaselineError as error:
                by_toolkit[cuda] = NoReference(str(error), isinstance(error, _Conflict))
        return StoredBaselines(self.label, by_toolkit, names)

    def read_for_update(self) -> Baseline:
        """Return this build's baseline, or an empty one. Take our side of any merge conflict."""
        return self._read(self._name, takes_our_side=True)

    def _read(self, name: str, takes_our_side: bool) -> Baseline:
        file, old_paths = self._files.get(name), self._old_paths.get(name, [])
        read = partial(_read_document, takes_our_side=takes_our_side)
        if file and old_paths and not takes_our_side:
            cause = f"{self._label(old_paths[0])} is the same baseline in an earlier format"
            raise _Conflict(f"{cause}; delete one of them", self._label(file))
        try:
            return parse_baseline(read(file)) if file else migrate(old_paths, read, self._archs)
        except BaselineError as error:
            raise type(error)(error.message, self._label(file or Path(error.place or ""))) from None

    def _label(self, path: Path) -> str:
        return f"{self._folder.label}/{path.relative_to(self._folder.path).as_posix()}"


def read_baselines(
    folders: Iterable[BaselineFolder], artifact: Artifact, facts: Facts
) -> Baselines:
    stored = {folder: Storage(folder, artifact, facts).read_all() for folder in set(folders)}
    return Baselines(stored, *_config_and_toolkit(facts))


def folder_of(folder: BaselineFolder, target: str) -> Path:
    return Path(folder.path, _file_name(target))


def _config_and_toolkit(facts: Facts) -> tuple[str, str]:
    cuda = ".".join((facts["cuda"] or "none").split(".")[:2])
    return _file_name((facts["config"] or "no-config").capitalize()), cuda


def _file_name(name: str) -> str:
    """Escape a name into a file name that is unique to it, and cannot leave its folder."""
    quoted = quote(name, safe="+,", errors="backslashreplace")
    quoted = f"%2E{quoted[1:]}" if quoted.startswith(".") else quoted
    if len(quoted) <= _LONGEST_NAME:
        return quoted
    return f"{quoted[:_LONGEST_NAME]}-{xxh32_hexdigest(quoted.encode())}"


def _read_document(path: Path, takes_our_side: bool) -> dict[str, Any]:
    """Parse a baseline's TOML, and tell a merge conflict from other damage."""
    try:
        return read_toml(path, path.name)[1]
    except ConfigError as error:
        cause = error.message
    ours = keep_our_side(path.read_text("utf-8-sig", "replace")) if path.is_file() else None
    if ours is None:
        raise BaselineError(damage_message(cause))
    if not takes_our_side:
        raise _Conflict("it has a merge conflict; build the merged sources, and accept them")
    try:
        return tomli.loads(ours)
    except tomli.TOMLDecodeError:
        raise BaselineError("it has a merge conflict; keep either side, and accept again") from None
