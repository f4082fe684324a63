"""Reads the budgets that CMake code declares, and finds the line that declares each.

They come from calls of `cudabloat_budget()`, and from properties and variables such as
`CUDABLOAT_MAX_SPILLS`. The CMake module writes them into a target's description as lines of a key
and a value, and they become tables like those of a TOML file.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from cudabloat.base.errors import ConfigError, did_you_mean
from cudabloat.binary.model import Declaration
from cudabloat.build_tree.list_files import ListFile, read_list_file
from cudabloat.build_tree.state import KeyValues
from cudabloat.verbs.check.budgets.keys import BOUNDS

BOUND_PREFIX = "CUDABLOAT_MAX_"

_AMOUNTS = ("max", "min", "growth")


def budget_lines(target: KeyValues) -> list[tuple[str, str]]:
    """Return the lines of a target's description that declare budgets."""
    keys = ("budget", "property", "variable")
    return [(key, value) for key, value in target.lines if key.startswith(keys)]


def declares_budget(target: KeyValues) -> bool:
    """Tell whether a call or a property gives the target a budget. A variable does not count."""
    return any(
        key == "budget" or (key == "property" and value.partition("=")[2].strip())
        for key, value in target.lines
    )


def declared_in(
    target: KeyValues, list_files: Sequence[str], label: Callable[[Path], str]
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
                list_file, line = _line_of_property(name, target.name, list_files)
                place = f"{label(list_file.path)}:{line}"
                # A variable makes one budget for all the targets that it reaches.
                covers = {"target": target.name} if key == "property" else {}
                yield Declaration(place, {**covers, "max": {_metric(name, place): amount}})

    calls_seen = Counter[str]()
    for file, table in calls:
        list_file = read_list_file(file)
        lines = list_file.lines_of("cudabloat_budget", target.name)
        line = lines[min(calls_seen[file], len(lines) - 1)] if lines else 1
        calls_seen[file] += 1
        # Generator expressions may leave a call without a bound in this configuration.
        emptied = table.pop("emptied", False)
        if not emptied or table.keys() & BOUNDS:
            yield Declaration(f"{label(list_file.path)}:{line}", {"target": target.name, **table})


def _add_argument(table: dict[str, Any], key: str, value: str) -> None:
    """Put one argument of `cudabloat_budget()` into the table of its budget."""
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
    """Return the metric that a property or variable bounds, or refuse its name."""
    from cudabloat.library.table.metrics import METRICS

    metric = name.removeprefix(BOUND_PREFIX).lower()
    if metric not in METRICS and not metric.startswith(("op_", "op.", "lint_", "lint.")):
        hint = did_you_mean(metric, map(str.upper, METRICS)).replace(" '", f" '{BOUND_PREFIX}")
        raise ConfigError(f"{name} does not name a metric{hint}", place)
    return metric


def _line_of_property(name: str, target: str, list_files: Sequence[str]) -> tuple[ListFile, int]:
    """Find the line that sets a property, or else the first that names the target."""
    for list_file in map(read_list_file, list_files):
        if lines := list_file.lines_of(name, target):
            return list_file, lines[-1]
    list_file = read_list_file(list_files[0])
    return list_file, (list_file.lines_of(target, target) or [1])[0]
