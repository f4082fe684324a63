"""Reads the settings and budgets under `[tool.cudabloat]`, in pyproject.toml or another TOML file.

A table of ours that is misspelt or misplaced is refused, or its budgets would never be checked.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cudabloat.base.errors import ConfigError, nearest, unknown_name
from cudabloat.binary.model import Declaration, Mode
from cudabloat.verbs.check.budgets import keys
from cudabloat.verbs.check.budgets.keys import BOUNDS, BaselineFolder, Key, Schema, Value
from cudabloat.verbs.check.budgets.toml import TomlLines, read_toml

if TYPE_CHECKING:
    from cudabloat.verbs.check.budgets.budget import Budget

USUAL_FILE = "pyproject.toml"

_USUAL_BASELINE = "cudabloat-baseline"


def _tables(value: object) -> list[dict[str, Any]]:
    if not isinstance(value, list) or not all(isinstance(table, dict) for table in value):
        raise ConfigError("a budget starts with [[tool.cudabloat.budget]]")
    return value


_MODE = Key("mode", keys.MODE, "What a broken budget does. By default it is an `error`.")
_BASELINE = Key(
    "baseline",
    keys.FOLDER,
    f"Where the baselines lie, from this file. By default it is `{_USUAL_BASELINE}`.",
)
_BUDGET = Key(
    "budget",
    Value("tables", _tables, {"type": "array"}),
    "The budgets, each under a `[[tool.cudabloat.budget]]` of its own.",
)
KEYS: tuple[Key[Any], ...] = (_MODE, _BASELINE, _BUDGET)


@dataclass(frozen=True, eq=False)
class ConfigFile:
    """The settings and budgets of one TOML file."""

    name: str
    """Its path from the top source folder, which is the same on every machine."""
    label: str
    """What messages call it."""
    mode: Mode | None
    baseline: BaselineFolder
    budgets: "list[Budget]"
    has_settings: bool
    """Whether the file exists, and has a `[tool.cudabloat]`."""
    text: str = ""

    def budgets_for(self, target: str) -> "list[Budget]":
        """List the budgets that cover a target. Thousands may name others, and are not tried."""
        numbers = {*self._numbers_by_target[target], *self._numbers_by_target[None]}
        candidates = (self.budgets[number] for number in sorted(numbers))
        return [budget for budget in candidates if budget.covers(target)]

    @cached_property
    def _numbers_by_target(self) -> dict[str | None, list[int]]:
        """Index the budgets by the target that they name. Those under None may cover any."""
        numbers: dict[str | None, list[int]] = defaultdict(list)
        for number, budget in enumerate(self.budgets):
            names = [pattern.text if pattern.is_literal else None for pattern in budget.targets]
            for name in names or [None]:
                numbers[name].append(number)
        return numbers


def schema() -> Schema:
    """Return the JSON schema of `[tool.cudabloat]`."""
    from cudabloat.verbs.check.budgets.budget import budget_schema

    table = keys.table_schema(KEYS)
    table["properties"][_BUDGET.name]["items"] = budget_schema()
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$id": "urn:cudabloat:tool",
        "title": "[tool.cudabloat]",
        "description": "Size and SASS budgets for CUDA targets",
        **table,
    }


def absent_config(path: Path, name: str, label: str) -> ConfigFile:
    """Return the settings that hold where the file `path` does not exist."""
    return ConfigFile(
        name, label, None, _folder(path, label, _USUAL_BASELINE), [], has_settings=False
    )


def read_config(path: Path, name: str, label: str) -> ConfigFile:
    """Read the file at `path`. `name` and `label` are as in `ConfigFile`."""
    text, document = read_toml(path, label)
    lines = TomlLines(text)

    def place_of(word: str) -> str:
        return f"{label}:{lines.of_key(word)}"

    if misplaced := next(_misplaced(document), None):
        message = f"'{'.'.join(misplaced)}' is not read; the table is [tool.cudabloat]"
        raise ConfigError(message, place_of(misplaced[-1]))
    tools = document.get("tool")
    settings = tools.get("cudabloat", {}) if isinstance(tools, dict) else {}
    if not isinstance(settings, dict):
        raise ConfigError("tool.cudabloat must be a table, [tool.cudabloat]", place_of("cudabloat"))
    names = [key.name for key in KEYS]
    for key in settings:
        if key not in names:
            raise ConfigError(unknown_name("key", key, names), place_of(key))

    mode = _MODE.read(settings, place_of("mode"), None)
    baseline = _folder(path, label, _BASELINE.read(settings, place_of("baseline"), _USUAL_BASELINE))
    tables = _BUDGET.read(settings, place_of("budget"), [])
    places = (f"{label}:{line}" for line in lines.of_budgets(len(tables)))
    budgets = budgets_of(list(map(Declaration, places, tables)), name, baseline)
    return ConfigFile(name, label, mode, baseline, budgets, has_settings=bool(settings), text=text)


def budgets_of(
    declarations: Sequence[Declaration], origin: str, baseline: BaselineFolder
) -> "list[Budget]":
    """Parse the budgets of one origin. The parser needs numpy, so it is loaded only for some."""
    if not declarations:
        return []
    from cudabloat.verbs.check.budgets.budget import parse_budgets

    return parse_budgets(declarations, origin, baseline)


def _folder(config: Path, label: str, name: str) -> BaselineFolder:
    """Locate the folder `name`, which is relative to the TOML file."""
    path = config.parent.absolute() / name
    return BaselineFolder(str(path), (Path(label).parent / name).as_posix())


def _misplaced(
    table: Mapping[str, object], path: tuple[str, ...] = ()
) -> Iterator[tuple[str, ...]]:
    """Yield the path of each table that seems meant for us, and is not `[tool.cudabloat]`.

    A key that only lists cudabloat as a dependency is not one.
    """
    for key, value in table.items():
        here = (*path, key)
        if here == ("tool", "cudabloat"):
            continue
        is_tool_name = path in ((), ("tool",)) and nearest("cudabloat", [key], likeness=0.85)
        if is_tool_name or (_resembles_our_table(key) and _has_our_keys(value)):
            yield here
        elif isinstance(value, dict):
            yield from _misplaced(value, here)


def _resembles_our_table(key: str) -> bool:
    return "bloat" in key.lower() or bool(nearest(key, ["cudabloat", "budget"], likeness=0.8))


def _has_our_keys(value: object) -> bool:
    if isinstance(value, list):
        return any(map(_has_our_keys, value))
    if not isinstance(value, dict):
        return False
    has_bound = any(isinstance(value.get(kind), dict | list | str) for kind in BOUNDS)
    return has_bound or _has_our_keys(value.get("budget")) or value.get("mode") in keys.MODES
