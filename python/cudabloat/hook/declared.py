"""Budgets that CMake code declares, and the lines that declare them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from cudabloat.budgets.record import BOUNDS
from cudabloat.errors import ConfigError, did_you_mean
from cudabloat.files import relative_label
from cudabloat.hook.records import Record
from cudabloat.model import Declaration
from cudabloat.table.metrics import METRICS

_AMOUNTS = ("max", "min", "growth")
_PREFIX = "CUDABLOAT_MAX_"
_COMMAND = re.compile(r"^[ \t]*(\w+)[ \t]*\(", re.MULTILINE)


def declared_in(target: Record, list_files: Sequence[str], top: Path) -> Iterator[Declaration]:
    """`list_files` are where its properties may be set, the likeliest first."""
    calls: list[tuple[str, dict[str, Any]]] = []
    for key, value in target.lines:
        if key == "budget":
            calls.append((value, {}))
        elif key.startswith("budget."):
            _add_argument(calls[-1][1], key.removeprefix("budget."), value)
        elif key in ("property", "variable"):
            name, _, amount = value.partition("=")
            if amount.strip():
                place = _place_of_property(name, target.name, list_files, top)
                yield Declaration(
                    place, {"target": target.name, "max": {_metric(name, place): amount}}
                )

    earlier = Counter[str]()
    for file, table in calls:
        lines = _lines_of("cudabloat_budget", target.name, Path(file))
        line = lines[min(earlier[file], len(lines) - 1)] if lines else 1
        earlier[file] += 1
        # Generator expressions may leave a call without a bound in this configuration.
        emptied = table.pop("emptied", False)
        if not emptied or table.keys() & BOUNDS:
            place = f"{relative_label(Path(file), top)}:{line}"
            yield Declaration(place, {"target": target.name, **table})


def _add_argument(table: dict[str, Any], key: str, value: str) -> None:
    name, _, setting = value.partition("=")
    if key == "optional":
        table[key] = True
    elif key == "reason":
        table[key] = f"{table[key]};{value}" if key in table else value
    elif not value or (key in _AMOUNTS and not setting):
        table["emptied"] = True
    elif key in _AMOUNTS:
        table.setdefault(key, {})[name] = setting
    elif key in ("when", "where", "except"):
        table.setdefault(key, {}).setdefault(name, []).append(setting)
    else:
        table.setdefault(key, []).append(value)


def _metric(name: str, place: str) -> str:
    metric = name.removeprefix(_PREFIX).lower()
    if metric not in METRICS and not metric.startswith(("op_", "op.")):
        hint = did_you_mean(metric, map(str.upper, METRICS)).replace(" '", f" '{_PREFIX}")
        raise ConfigError(f"{name} does not name a metric{hint}", place)
    return metric


def _place_of_property(name: str, target: str, list_files: Sequence[str], top: Path) -> str:
    """CMake does not record where a property was set, so the text is searched."""
    for file in map(Path, list_files):
        if lines := _lines_of(name, target, file):
            return f"{relative_label(file, top)}:{lines[-1]}"
    file = Path(list_files[0])
    return f"{relative_label(file, top)}:{(_lines_of(target, target, file) or [1])[0]}"


def _lines_of(word: str, target: str, file: Path) -> list[int]:
    """The lines that have `word`; if some are in commands that name `target`, only those."""
    near, others = [], []
    has_word, has_target = (
        re.compile(rf"(?<![\w.-]){re.escape(w)}(?![\w.-])") for w in (word, target)
    )
    for line, command in _commands(file):
        if word in command and (match := has_word.search(command)):
            number = line + command.count("\n", 0, match.start())
            if has_target.search(command):
                near.append(number)
            # One that plainly names another target is no candidate.
            elif "${" in command or not command.lstrip().startswith(("set_", "cudabloat_")):
                others.append(number)
    return near or others


@cache
def _commands(file: Path) -> list[tuple[int, str]]:
    """The first line and the text of each command, without comments."""
    try:
        text = re.sub(r"#.*", "", file.read_text("utf-8", "replace"))
    except OSError:
        return []
    starts = [match.start() for match in _COMMAND.finditer(text)]
    commands, line, position = [], 1, 0
    for start, end in zip(starts, [*starts[1:], len(text)]):
        line += text.count("\n", position, start)
        position = start
        commands.append((line, text[start:end]))
    return commands
