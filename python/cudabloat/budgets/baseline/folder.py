"""The files of one target's baseline, for one configuration and toolkit.

    <baseline>/kernels/Release,cuda-13.0/
        @measures.toml      the format's version, and the architectures of each measure
        src/gemm.cu.toml    the figures of one source
        @rest.toml          those of no source
        @rest-3f.toml       corrections to them

Two branches must be able to change different sources, and git merges any two changes to different
files. So no file holds a total: a figure is the sum, or the maximum, over all the files.

A file has a table for each group, and in it a line for each measure, with a figure for each
architecture. The lines `digest`, `size` and `kin` recognise a kernel after it is renamed. The key
of a correction ends in `@` and its cause. Where two branches have booked one cause, it counts once.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec
import numpy as np
from xxhash import xxh32_hexdigest

from cudabloat.analysis.renames import Kin, Portrait, portraits
from cudabloat.budgets.baseline.reading import TOTAL, ByArch, Cells, Figures, Reading
from cudabloat.budgets.record import Folder
from cudabloat.budgets.toml import read_toml
from cudabloat.errors import BaselineError, ConfigError
from cudabloat.files import printable, write_if_changed
from cudabloat.table.dimensions import SOURCE
from cudabloat.table.rows import Table

T = TypeVar("T")
Tables = dict[str, dict[str, ByArch]]
"""One file: for the name of each group, and then for each key."""

FORMAT_VERSION = 2
REST, PARTS, CAUSE = "@rest", ";parts", " @"
DIGEST, SIZE, KIN = "digest", "size", "kin"

_INDEX = "@measures"
_LONGEST_NAME = 200
_BARE_KEY = re.compile(r"\w+", re.ASCII)


class Measure(msgspec.Struct):
    archs: list[str]
    origin: str
    """The TOML file that asks for it, or `CMake`. Only an accept of those budgets removes it."""
    has_zeros: bool


def file_name(name: str) -> str:
    """Spell a name that stands for `name` alone, and leads nowhere else."""
    quoted = quote(name, safe="+,", errors="backslashreplace")
    quoted = f"%2E{quoted[1:]}" if quoted.startswith(".") else quoted
    if len(quoted) <= _LONGEST_NAME:
        return quoted
    return f"{quoted[:_LONGEST_NAME]}-{xxh32_hexdigest(quoted.encode())}"


def stem_of(source: str | None) -> str:
    return "/".join(map(file_name, filter(None, (source or "").split("/")))) or REST


def source_digests(table: Table) -> dict[str, ByArch]:
    """Return a digest of each source's code, by the source's file."""
    found = portraits(table, np.ones(len(table), bool), SOURCE)
    return {stem_of(source): one.digests for source, one in found.items() if one.digests}


def folder_of(folder: Folder, target: str) -> Path:
    return Path(folder.path, file_name(target))


def read_file(path: Path, label: str, version: int | None = None) -> dict[str, Any]:
    """Read a file of any baseline, and check its `version` if it should have one."""
    try:
        _, document = read_toml(path, label)
    except ConfigError as error:
        if path.is_file() and re.search(rb"(?m)^<{7} ", path.read_bytes()):
            remedy = "keep either side, build, and accept again"
            raise BaselineError(f"the baseline has a merge conflict; {remedy}", label) from None
        raise BaselineError(error.message, error.place) from None
    found = document.pop("format_version", None) if version else None
    if isinstance(found, int) and found > FORMAT_VERSION:
        cause = f"has the newer format version {found}; upgrade cudabloat"
        raise BaselineError(f"the baseline {cause}", label)
    if found != version:
        raise BaselineError(f"the baseline has no format_version = {version}", label)
    return document


def checked(document: object, shape: type[T], label: str) -> T:
    try:
        return msgspec.convert(document, shape)
    except msgspec.ValidationError as error:
        raise BaselineError(f"the baseline is damaged: {error}", label) from None


class BaselineFolder:
    def __init__(self, path: Path, label: str) -> None:
        self.path, self.label = path, label

    @cached_property
    def measures(self) -> dict[str, Measure]:
        path, label = self._file(_INDEX)
        if not path.exists():
            return {}
        return checked(read_file(path, label, FORMAT_VERSION), dict[str, Measure], label)

    @cached_property
    def files(self) -> dict[str, Tables]:
        """By their paths in the folder, without the suffix."""
        files: dict[str, Tables] = defaultdict(dict)
        for stem in sorted(self._stems()):
            path, label = self._file(stem)
            files[stem] = checked(read_file(path, label), Tables, label)
        return files

    def figures(self, reading: Reading) -> Figures | None:
        measure = self.measures.get(reading.key)
        if not measure:
            return None
        return Figures(
            set(measure.archs),
            self._corrected(reading),
            measure.has_zeros,
            self._combined(reading.key + PARTS, reading),
            self._portraits(reading),
            self.of_sources(DIGEST),
        )

    def corrections(self, key: str) -> dict[tuple[str, str], dict[str, int]]:
        """Return, for each group and architecture of a measure, its corrections by their causes."""
        found: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        for tables in self.files.values():
            for name, table in tables.items():
                for line in (line for line in table if line.startswith(key + CAUSE)):
                    for arch, figure in table[line].items():
                        found[name, arch][line] = max(found[name, arch].get(line, figure), figure)
        return found

    def of_sources(self, key: str) -> dict[str, ByArch]:
        """Return one line of each source's total, by the source's file."""
        totals = ((stem, tables.get(TOTAL, {})) for stem, tables in self.files.items())
        return {stem: dict(total[key]) for stem, total in totals if key in total}

    def save(self) -> None:
        index = {key: msgspec.structs.asdict(measure) for key, measure in self.measures.items()}
        texts = {stem: _text(tables).lstrip() for stem, tables in self.files.items()}
        texts[_INDEX] = f"format_version = {FORMAT_VERSION}\n{_text(index)}"
        for stem, text in texts.items():
            path, _ = self._file(stem)
            if text:
                write_if_changed(path, text.encode())
            elif path.exists():
                path.unlink()
                with suppress(OSError):
                    path.parent.rmdir()

    def _file(self, stem: str) -> tuple[Path, str]:
        return self.path / f"{stem}.toml", f"{self.label}/{stem}.toml"

    def _stems(self) -> set[str]:
        paths = (path.relative_to(self.path) for path in self.path.rglob("*.toml"))
        return {path.as_posix().removesuffix(".toml") for path in paths} - {_INDEX}

    def _lines(self, key: str) -> Iterator[tuple[str, ByArch]]:
        for tables in self.files.values():
            yield from ((name, table[key]) for name, table in tables.items() if key in table)

    def _combined(self, key: str, reading: Reading) -> Cells:
        cells: Cells = defaultdict(dict)
        for name, figures in self._lines(key):
            for arch, figure in figures.items():
                cells[name][arch] = reading.combine(cells[name].get(arch, 0), figure)
        return dict(cells)

    def _corrected(self, reading: Reading) -> Cells:
        cells = self._combined(reading.key, reading)
        for (name, arch), corrections in self.corrections(reading.key).items():
            figures = cells.setdefault(name, {})
            figures[arch] = figures.get(arch, 0) + sum(corrections.values())
        return cells

    def _portraits(self, reading: Reading) -> dict[str, Portrait]:
        if not reading.function:
            return {}
        keys = (portrait_key(word, reading) for word in (DIGEST, SIZE, KIN))
        digests, sizes, kins = (dict(self._lines(key)) for key in keys)
        names = {reading.function_in(name) for name, _ in self._lines(reading.key)} | set(sizes)

        def portrait(name: str) -> Portrait:
            kin = Kin(*(kins[name].get(one, 0) for one in Kin._fields)) if name in kins else None
            return Portrait(name, digests.get(name, {}), sizes.get(name, {}), kin)

        return {name: portrait(name) for name in names}


def portrait_key(word: str, reading: Reading) -> str:
    """A template and a kernel may have one name, and each has a portrait."""
    assert reading.function
    return f"{reading.function.name}_{word}"


def _text(tables: Mapping[str, Mapping[str, object]]) -> str:
    lines = []
    for name, table in sorted(tables.items()):
        if filled := {key: value for key, value in sorted(table.items()) if value != {}}:
            lines += ["", f"[{_key(name)}]"]
            lines += (f"{_key(key)} = {_value(value)}" for key, value in filled.items())
    return "".join(f"{line}\n" for line in lines)


def _key(text: str) -> str:
    return text if _BARE_KEY.fullmatch(text) else json.dumps(printable(text), ensure_ascii=False)


def _value(value: object) -> str:
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    return f"{{ {', '.join(f'{_key(key)} = {item}' for key, item in sorted(value.items()))} }}"
