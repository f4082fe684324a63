"""Reads a baseline in an earlier format. No other module knows these formats.

Format 1 is a file for each list of architectures. It has a table for each measure, whose title is a
sentence, and in it a line for each group:

    kernels/Release,cuda-13.0,sm_80+sm_90.toml

Format 2 is a folder. Its files have a table for each group, and in it a line for each measure. A
figure is the sum, or the maximum, over all of them. The key of a correction ends in `@cause`:

    kernels/Release,cuda-13.0/
        @measures.toml      the format's version, and the columns of each measure
        src/gemm.cu.toml    the figures of one source
        @rest*.toml         those of no source, and the corrections
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar
from urllib.parse import unquote

import msgspec

from cudabloat.base.errors import BaselineError
from cudabloat.base.lazy_regex import regex
from cudabloat.library.match.renames import NameKeys
from cudabloat.library.table.dimensions import ARCH, DIMENSIONS, Dimension
from cudabloat.verbs.check.baseline.file_format import check_version, validated
from cudabloat.verbs.check.baseline.model import (
    BY_TEMPLATE,
    NO_TEMPLATE,
    SEPARATOR,
    TOTAL,
    Baseline,
    BaselineEntry,
    ByColumn,
    GroupNaming,
    Measure,
    Section,
    archs_of,
    build_of,
    key_of,
    no_arch_column,
    shortened,
)

T = TypeVar("T")
Read = Callable[[Path], dict[str, Any]]
_Tables = dict[str, dict[str, ByColumn]]

_OLD_NAME = regex(r"(?P<name>.*,cuda-(?:[\d.]+|none))(?:,(?P<archs>[\w+-]+)\.toml)?")
_TITLE = regex(
    r"(?P<metric>\S+)(?: for each (?P<each>\w+(?: and \w+)*))?(?: where (?P<where>.*?))?"
    r"(?: except (?P<except>.*?))?(?P<suffix>, unless zero|, by template)?"
)
_BETWEEN_TERMS = regex(rf" (?=(?:{'|'.join(DIMENSIONS)})=)")
_INDEX, _CORRECTION = "@measures.toml", regex(r"(.*) @\w+")
_NAME_KEYS = ("any_lambda", "any_parameters", "any_scope")


class _OldMeasure(msgspec.Struct):
    archs: list[str]
    origin: str
    has_zeros: bool


def name_of_old(path: Path) -> str | None:
    """Return the configuration and toolkit of an old baseline, or None if `path` is not one."""
    match = _OLD_NAME.fullmatch(path.name)
    is_baseline = match and (path.is_file() if match["archs"] else any(path.rglob("*.toml")))
    return match["name"] if match and is_baseline else None


def migrate(paths: Sequence[Path], read: Read, archs: Collection[str]) -> Baseline:
    """Join the old baselines of one configuration and toolkit. `archs` are the present build's.

    Where they overlap, format 2 wins, and after it the file for `archs`.
    """
    baseline = Baseline()
    for folder in filter(Path.is_dir, paths):
        _add_format_2(baseline, folder, read)
    builds = {path: _build_in(path, build_of(archs)) for path in filter(Path.is_file, paths)}
    for path in sorted(builds, key=lambda path: builds[path] != build_of(archs)):
        shape = dict[str, dict[str, Annotated[int, msgspec.Meta(ge=0)]]]
        _add_format_1(baseline, _read_as(shape, path, read, version=1), builds[path])
    for source, section in baseline.sections.items():
        _name_kernels(section, source or "no source")
        _complete_templates(section)
    return baseline


def _read_as(shape: type[T], path: Path, read: Read, version: int | None = None) -> T:
    try:
        document = read(path)
        if version:
            check_version(document, version)
            del document["format_version"]
        return validated(document, shape)
    except BaselineError as error:
        raise type(error)(error.message, str(path)) from None


def _add_format_2(baseline: Baseline, folder: Path, read: Read) -> None:
    for key, old in _read_as(dict[str, _OldMeasure], folder / _INDEX, read, version=2).items():
        builds = [name.removeprefix("with ") for name in old.archs if name.startswith("with ")]
        baseline.measures[key] = Measure(old.origin, builds, old.has_zeros)

    # Two branches may have recorded a correction for the same cause, which counts only once.
    corrections: dict[tuple[str, str, str], dict[str, int]] = defaultdict(dict)
    for path in sorted(set(folder.rglob("*.toml")) - {folder / _INDEX}):
        stem = path.relative_to(folder).as_posix().removesuffix(".toml")
        section = baseline.sections[None if stem.startswith("@rest") else unquote(stem)]
        tables = _read_as(_Tables, path, read)
        section.digests |= tables.get(TOTAL, {}).get("digest", {})
        for name, line, figures in _lines(tables):
            correction = _CORRECTION.fullmatch(line)
            key = line.removesuffix(";parts")
            if key in baseline.measures:
                key += BY_TEMPLATE if key != line else ""
                section.entries[key].setdefault(name, BaselineEntry()).figures.update(figures)
            elif correction and correction[1] in baseline.measures:
                for column, figure in figures.items():
                    causes = corrections[correction[1], name, column]
                    causes[line] = max(causes.get(line, figure), figure)
        for key in baseline.measures:
            _add_fingerprints(section, key, tables)
    for (key, name, column), causes in corrections.items():
        figures = baseline.sections[None].entries[key].setdefault(name, BaselineEntry()).figures
        figures[column] = figures.get(column, 0) + sum(causes.values())


def _lines(tables: _Tables) -> Iterator[tuple[str, str, ByColumn]]:
    return ((name, *line) for name, table in tables.items() for line in table.items())


def _add_fingerprints(section: Section, key: str, tables: _Tables) -> None:
    """Take over the lines `<dimension>_digest`, `_size` and `_kin` of each function's table."""
    naming = _naming_in(key)
    if not naming.function:
        return
    entries, prefix = section.entries[key], naming.function.name
    names = defaultdict(list)
    for name in entries:
        names[naming.function_in(name)].append(name)
    for function, table in tables.items():
        digests, sizes, keys = (
            table.get(f"{prefix}_{suffix}", {}) for suffix in ("digest", "size", "kin")
        )
        for name in (names[function] or [function]) if sizes else ():
            entry = entries.setdefault(name, BaselineEntry(dict.fromkeys(sizes, 0)))
            entry.code = {arch: (digests.get(arch, 0), size) for arch, size in sizes.items()}
            entry.name_keys = (
                NameKeys(*(keys.get(field, 0) for field in _NAME_KEYS)) if keys else None
            )


def _build_in(path: Path, present_build: str) -> str:
    """Read the architectures in a file's name.

    Names were cut at 200 characters. A cut name stands for `present_build` if it starts alike.
    """
    archs = path.stem.rpartition(",")[2]
    if "-" in archs and present_build.startswith(archs.rpartition("-")[0]):
        return present_build
    return "none" if archs == "host" else archs


def _add_format_1(baseline: Baseline, tables: Mapping[str, Mapping[str, int]], build: str) -> None:
    known = {
        key: (list(measure.builds), measure.archs) for key, measure in baseline.measures.items()
    }
    for title, lines in tables.items():
        parts = _TITLE.fullmatch(title)
        names = parts["each"].split(" and ") if parts and parts["each"] else []
        if not parts or not DIMENSIONS.keys() >= set(names):
            continue  # No budget could ask for it.
        terms = {
            word: _BETWEEN_TERMS.split(parts[word]) for word in ("where", "except") if parts[word]
        }
        key, each = key_of(parts["metric"], names, terms), [DIMENSIONS[name] for name in names]
        known_builds, known_archs = known.get(key, ([], set()))
        if build in known_builds:
            continue
        entries = baseline.sections[None].entries
        if parts["suffix"] == ", by template":
            for name, figure in lines.items():
                entry = entries[key + BY_TEMPLATE].setdefault(shortened(name), BaselineEntry())
                entry.figures[no_arch_column(build)] = figure
            continue

        measure = baseline.measures.setdefault(key, Measure("", [], has_zeros=True))
        measure.has_zeros &= not parts["suffix"]
        measure.builds = sorted({*measure.builds, build})
        measure.undivided = sorted({*measure.undivided, *([] if ARCH in each else [build])})
        for line, figure in lines.items():
            labels = _labels_in(line, each)
            column = labels[ARCH] if labels.get(ARCH) in archs_of(build) else no_arch_column(build)
            if column not in known_archs:
                name = GroupNaming(each).name_of(labels)
                entries[key].setdefault(name, BaselineEntry()).figures[column] = figure


def _labels_in(line: str, each: Sequence[Dimension]) -> dict[Dimension, str]:
    """Split the name of a group. Only a function's label can hold the separator."""
    words, function = line.split(SEPARATOR), GroupNaming(each).function
    if function and len(words) > len(each):
        start = each.index(function)
        end = start + len(words) - len(each) + 1
        words[start:end] = [SEPARATOR.join(words[start:end])]
    return dict(zip(each, words + ["(none)"] * len(each)))


def _name_kernels(section: Section, source: str) -> None:
    """Make up names for the kernels, of which the old formats hold only a count.

    Architectures with equal counts are taken to have the same kernels.
    """
    for key in [key for key in section.entries if key.partition(";")[0] == "kernels"]:
        counts = section.entries.pop(key)
        for group, entry in () if key.endswith(BY_TEMPLATE) else counts.items():
            for column, count in entry.figures.items():
                name = _naming_in(key).with_kernel(group, f"({count} kernels of {source})")
                section.entries[key].setdefault(name, BaselineEntry()).figures[column] = count


def _complete_templates(section: Section) -> None:
    """Add an entry for the part of each total that lies in no template."""
    for key in [key for key in section.entries if key.endswith(BY_TEMPLATE)]:
        templates = section.entries[key]
        templates.pop(NO_TEMPLATE, None)
        totals = section.entries[key.removesuffix(BY_TEMPLATE)].get(TOTAL, BaselineEntry()).figures
        rest = {
            column: max(
                total - sum(entry.figures.get(column, 0) for entry in templates.values()), 0
            )
            for column, total in totals.items()
        }
        if templates and any(rest.values()):
            templates[NO_TEMPLATE] = BaselineEntry(rest)


def _naming_in(key: str) -> GroupNaming:
    """Return the naming of the dimensions in a measure's key."""
    each = re.search(r";each=([\w,]+)", key)
    return GroupNaming(
        [DIMENSIONS[name] for name in (each[1] if each else "").split(",") if name in DIMENSIONS]
    )
