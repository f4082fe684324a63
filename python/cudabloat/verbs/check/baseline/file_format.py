"""Writes and parses a baseline as sorted TOML, with one line for each group of each source.

    format_version = 3

    [sources]

    # gemm.cu
    "gemm.cu".digest = { sm_80 = 73540217 }
    "gemm.cu".device_size.total = { sm_80 = 21040 }
    "gemm.cu"."spills;each=arch,kernel".gemm = { sm_80 = 96, code = { sm_80 = [5013822, 6144] } }

    [no_source]
    device_size.total = { "with sm_80" = 16 }

    [measures]
    device_size = { origin = "pyproject.toml", builds = ["sm_80"] }

The measures come last, so a file that has been cut short has none. Git merges changes to two
sources because an unchanging comment stands between them. Each line names its source, or git could
take it for an equal line of a similar source.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, TypeVar

import msgspec

from cudabloat.base.arch import arch_order
from cudabloat.base.errors import BaselineError
from cudabloat.base.files import printable
from cudabloat.base.lazy_regex import regex
from cudabloat.verbs.check.baseline.model import Baseline, BaselineEntry, Measure, Section

T = TypeVar("T")

FORMAT_VERSION = 3

_HEADER = "# Accepted by cudabloat. A figure is the sum, or the maximum, over all the sources."
_DIGEST = "digest"
_NAME_KEYS = "kin"
"""The key under which a file holds an entry's `name_keys`."""
_BARE_KEY = regex(r"\w+", re.ASCII)
_CONFLICT = regex(
    r"^<{7}[^\n]*\n(?P<ours>.*?)^(?:\|{7}|={7}).*?^>{7}[^\n]*\n?", re.MULTILINE | re.DOTALL
)


class _Document(msgspec.Struct, forbid_unknown_fields=True):
    format_version: int
    measures: dict[str, Measure]
    sources: dict[str, dict[str, dict[str, Any]]] = {}
    no_source: dict[str, dict[str, Any]] = {}


def format_baseline(baseline: Baseline) -> str:
    lines = [_HEADER, f"format_version = {FORMAT_VERSION}", "", "[sources]"]
    for source in sorted(filter(None, baseline.sections)):
        if section := _lines_of(baseline.sections[source]):
            lines += ["", f"# {printable(source)}", *(f"{_key(source)}.{line}" for line in section)]
    lines += ["", "[no_source]", *_lines_of(baseline.sections.get(None, Section()))]
    lines += ["", "[measures]"]
    for key, measure in sorted(baseline.measures.items()):
        fields = {
            name: value for name, value in asdict(measure).items() if value or name == "origin"
        }
        lines.append(f"{_key(key)} = {_value(fields)}")
    return "".join(f"{line}\n" for line in lines)


def parse_baseline(document: Mapping[str, Any]) -> Baseline:
    check_version(document, FORMAT_VERSION)
    parsed = validated(document, _Document)
    baseline = Baseline(parsed.measures)
    tables: dict[str | None, dict[str, dict[str, Any]]] = {None: parsed.no_source}
    tables.update(parsed.sources.items())
    for source, table in tables.items():
        section = baseline.sections[source]
        section.digests = validated(table.pop(_DIGEST, {}), dict[str, int])
        for key, lines in validated(table, dict[str, dict[str, dict[str, Any]]]).items():
            section.entries[key] = {
                name: _entry(line, f"the line of {key} for {name}") for name, line in lines.items()
            }
    return baseline


def keep_our_side(text: str) -> str | None:
    """Resolve each merge conflict in a text to our side. Return None if it has no conflict."""
    resolved, conflicts = _CONFLICT.subn(r"\g<ours>", text)
    return resolved if conflicts else None


def check_version(document: Mapping[str, Any], expected: int) -> None:
    version = document.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise BaselineError(f"it has the newer format version {version}; upgrade cudabloat")
    if version != expected:
        raise BaselineError(damage_message(f"it has no format_version = {expected}"))


def validated(document: object, shape: type[T], what: str = "it") -> T:
    """Convert parsed TOML to the type `shape`, or report that `what` is damaged."""
    try:
        return msgspec.convert(document, shape)
    except msgspec.ValidationError as error:
        raise BaselineError(damage_message(f"{what} is damaged: {error}")) from None


def damage_message(cause: str) -> str:
    """Return the message for a damaged baseline, with the remedy."""
    return f"{cause}; restore it, or delete it and accept again"


def _entry(line: dict[str, Any], what: str) -> BaselineEntry:
    fields = {"code": line.pop("code", {}), "name_keys": line.pop(_NAME_KEYS, None)}
    return validated({"figures": line, **fields}, BaselineEntry, what)


def _lines_of(section: Section) -> list[str]:
    lines = []
    for key, entries in sorted(section.entries.items()):
        for name, entry in sorted(entries.items()):
            fields = _in_order(entry.figures)
            fields |= {"code": _in_order(entry.code)} if entry.code else {}
            fields |= {_NAME_KEYS: entry.name_keys} if entry.name_keys else {}
            lines.append(f"{_key(key)}.{_key(name)} = {_value(fields)}")
    if lines and section.digests:
        lines.insert(0, f"{_DIGEST} = {_value(_in_order(section.digests))}")
    return lines


def _in_order(by_column: Mapping[str, object]) -> dict[str, object]:
    """Sort the architectures from the oldest, and put any other key after them."""

    def position(key: str) -> tuple[bool, object, str]:
        return " " in key or "_" not in key, arch_order(key), key

    return {key: by_column[key] for key in sorted(by_column, key=position)}


def _key(text: str) -> str:
    return text if _BARE_KEY.fullmatch(text) else _value(text)


def _value(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_key(key)} = {_value(item)}' for key, item in value.items())} }}"
    return json.dumps(printable(value) if isinstance(value, str) else value, ensure_ascii=False)
