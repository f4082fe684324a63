"""Accepted measurements, which `growth` is measured from.

A target has a file for each configuration, toolkit and list of architectures, since builds that
differ in those cannot be compared:

    <folder>/kernels/Release,cuda-13.0,sm_80+sm_90+compute_90.toml

It has a table for each measure, with a sorted line for each group.
"""

import json
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

from xxhash import xxh32_hexdigest

from cudabloat.arch import arch_order
from cudabloat.budgets.conditions import Facts
from cudabloat.budgets.record import Folder
from cudabloat.budgets.toml import read_toml
from cudabloat.errors import ConfigError
from cudabloat.files import printable, write_if_changed
from cudabloat.table.dimensions import ARCH, PART
from cudabloat.table.rows import Table

FORMAT_VERSION = 1

Measures = dict[str, dict[str, int]]

_LONGEST_NAME = 200


class NoBaseline(Exception):
    """The message says what is there instead."""


def folder_of(folder: Folder, target: str) -> Path:
    return Path(folder.path, _safe(target))


def _safe(name: str) -> str:
    """A file name that stands for `name` alone, and leads nowhere else."""
    quoted = quote(name, safe="+,", errors="backslashreplace")
    quoted = f"%2E{quoted[1:]}" if quoted.startswith(".") else quoted
    return (
        quoted
        if len(quoted) <= _LONGEST_NAME
        else f"{quoted[:_LONGEST_NAME]}-{xxh32_hexdigest(quoted.encode())}"
    )


class Baselines:
    """Those of the one artifact of a table. Nested projects may each have a folder."""

    def __init__(self, table: Table, facts: Facts) -> None:
        self._table, self._facts = table, facts
        self._target = table.artifacts[0].target
        self._loaded: dict[Folder, Measures] = {}
        self._accepted: dict[Folder, Measures] = defaultdict(dict)

    @cached_property
    def _key(self) -> str:
        # The pre-link copies of a library such as libcudadevrt have architectures of their own.
        shipped = ~PART.labels(self._table).equal("prelink")
        archs = sorted(ARCH.labels(self._table).present(shipped), key=arch_order)
        cuda = ".".join((self._facts["cuda"] or "none").split(".")[:2])
        config = (self._facts["config"] or "no-config").capitalize()
        return _safe(f"{config},cuda-{cuda},{'+'.join(archs) or 'host'}")

    def _path(self, folder: Folder) -> Path:
        return folder_of(folder, self._target) / f"{self._key}.toml"

    def label(self, folder: Folder) -> str:
        return f"{folder.label}/{_safe(self._target)}/{self._key}.toml"

    def load(self, folder: Folder) -> Measures:
        if folder not in self._loaded:
            path = self._path(folder)
            if not path.exists():
                others = " and ".join(sorted(other.stem for other in path.parent.glob("*.toml")))
                raise NoBaseline(
                    f"the baseline in {folder.label} is for {others}, and this build is {self._key}"
                    if others
                    else f"there is no baseline {self.label(folder)}"
                )
            self._loaded[folder] = _read(path, self.label(folder))
        return self._loaded[folder]

    def accept(self, folder: Folder, title: str, values: dict[str, int]) -> None:
        self._accepted[folder][title] = values

    def save(self) -> list[str]:
        for folder, measures in self._accepted.items():
            lines = [f"format_version = {FORMAT_VERSION}"]
            for title, values in sorted(measures.items()):
                lines += ["", f"[{_quoted(title)}]"]
                lines += (f"{_quoted(name)} = {value}" for name, value in sorted(values.items()))
            write_if_changed(self._path(folder), "\n".join([*lines, ""]).encode())
        return list(map(self.label, self._accepted))


def _quoted(text: str) -> str:
    return json.dumps(printable(text), ensure_ascii=False)


def _read(path: Path, label: str) -> Measures:
    _, document = read_toml(path, label)
    version = document.pop("format_version", None)
    if version != FORMAT_VERSION:
        newer = isinstance(version, int) and version > FORMAT_VERSION
        cause = (
            f"has the newer format version {version}; upgrade cudabloat"
            if newer
            else "has no format_version"
        )
        raise ConfigError(f"the baseline {cause}", label)
    for title, values in document.items():
        if not isinstance(values, dict):
            raise ConfigError(f"'{title}' must be a table", label)
        for name, value in values.items():
            if type(value) is not int or value < 0:
                raise ConfigError(f"'{name}' is {value!r}, which is not a whole number", label)
    return document
