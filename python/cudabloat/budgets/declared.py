"""Budgets that CMake code declares, and the lines that declare them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from cudabloat.budgets.record import BOUNDS
from cudabloat.build_tree.records import Record
from cudabloat.errors import ConfigError, did_you_mean
from cudabloat.model import Declaration
from cudabloat.table.metrics import METRICS

_AMOUNTS = ("max", "min", "growth")
_PREFIX = "CUDABLOAT_MAX_"
_COMMAND = re.compile(r"^[ \t]*(\w+)[ \t]*\(", re.MULTILINE)


def declares_budget(target: Record) -> bool:
    """Tell whether the target has a budget of its own, and not merely that of a variable."""
    return any(
        key == "budget" or (key == "property" and value.partition("=")[2].strip())
        for key, value in target.lines
    )


def declared_in(
    target: Record, list_files: Sequence[str], label: Callable[[Path], str]
) -> Iterator[Declaration]:
    """Yield the budgets of a target, each in the shape of a TOML table.

    `list_files` are where its properties may be set, the likeliest first, and `label` names a file.
    """
    calls: list[tuple[str, dict[str, Any]]] = []
    for key, value in target.lines:
        if key == "budget":
            calls.append((value, {}))
        elif key.startswith("budget."):
            _add_argument(calls[-1][1], key.removeprefix("budget."), value)
        elif key in ("property", "variable"):
            name, _, amount = value.partition("=")
            if amount.strip():
                path, line = _line_of_property(name, target.name, list_files)
                place = f"{label(path)}:{line}"
                # A variable makes one budget for all the targets that it reaches.
                covers = {"target": target.name} if key == "property" else {}
                yield Declaration(place, {**covers, "max": {_metric(name, place): amount}})

    earlier = Counter[str]()
    for file, table in calls:
        lines = _lines_of("cudabloat_budget", target.name, Path(file))
        line = lines[min(earlier[file], len(lines) - 1)] if lines else 1
        earlier[file] += 1
        # Generator expressions may leave a call without a bound in this configuration.
        emptied = table.pop("emptied", False)
        if not emptied or table.keys() & BOUNDS:
            yield Declaration(f"{label(Path(file))}:{line}", {"target": target.name, **table})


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
    if metric not in METRICS and not metric.startswith(("op_", "op.", "lint_", "lint.")):
        hint = did_you_mean(metric, map(str.upper, METRICS)).replace(" '", f" '{_PREFIX}")
        raise ConfigError(f"{name} does not name a metric{hint}", place)
    return metric


def _line_of_property(name: str, target: str, list_files: Sequence[str]) -> tuple[Path, int]:
    """CMake does not record where a property was set, so the text is searched."""
    for file in map(Path, list_files):
        if lines := _lines_of(name, target, file):
            return file, lines[-1]
    file = Path(list_files[0])
    return file, (_lines_of(target, target, file) or [1])[0]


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


def _commands(file: Path) -> list[tuple[int, str]]:
    try:
        return _split_commands(file.read_text("utf-8", "replace"))
    except OSError:
        return []


@lru_cache(64)
def _split_commands(code: str) -> list[tuple[int, str]]:
    """Return the first line and the text of each command, without comments."""
    text = re.sub(r"#.*", "", code)
    starts = [match.start() for match in _COMMAND.finditer(text)]
    commands, line, position = [], 1, 0
    for start, end in zip(starts, [*starts[1:], len(text)]):
        line += text.count("\n", position, start)
        position = start
        commands.append((line, text[start:end]))
    return commands
