"""`[tool.cudabloat]` in pyproject.toml."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from cudabloat.budgets.record import Budget, Folder, Mode, parse_budget, parse_mode
from cudabloat.budgets.toml import read_toml
from cudabloat.errors import ConfigError, did_you_mean, nearest, unknown_name
from cudabloat.model import Declaration

KEYS = ("mode", "baseline", "budget")
DEFAULT_BASELINE = "cudabloat-baseline"

_HEADER = re.compile(
    r"""\s*\[\[\s*["']?tool["']?\s*\.\s*["']?cudabloat["']?\s*\.\s*["']?budget\b"""
)


@dataclass(frozen=True)
class Config:
    mode: Mode | None
    """None where nothing sets it, which means `error`."""
    baseline: Folder
    budgets: list[Budget]


def default_config(path: Path, label: str, mode: Mode | None) -> Config:
    """The settings where the file `path` does not exist."""
    return Config(mode, _folder(path, label, DEFAULT_BASELINE), [])


def _folder(config: Path, label: str, name: str) -> Folder:
    return Folder(str(config.parent.absolute() / name), (Path(label).parent / name).as_posix())


def read_config(path: Path, label: str, mode: Mode | None = None) -> Config:
    """The settings of a file that messages call `label`. A `mode` overrides the file's."""
    text, document = read_toml(path, label)
    lines = text.split("\n")

    def place_of(word: str) -> str:
        key = re.compile(rf"[^#]*\b{re.escape(word)}\b")
        start = next((n for n, line in enumerate(lines) if re.match(r"\s*\[.*cudabloat", line)), 0)
        found = (n for n in (*range(start, len(lines)), *range(start)) if key.match(lines[n]))
        return f"{label}:{next(found, 0) + 1}"

    tools = document.get("tool")
    tools = tools if isinstance(tools, dict) else {}
    misplaced = nearest("cudabloat", [*document, *tools.keys() - {"cudabloat"}], likeness=0.85)
    if misplaced:
        raise ConfigError(
            f"'{misplaced}' is not read; the table is [tool.cudabloat]", place_of(misplaced)
        )
    settings = tools.get("cudabloat", {})
    if not isinstance(settings, dict):
        raise ConfigError("tool.cudabloat must be a table, [tool.cudabloat]", place_of("cudabloat"))
    for key in settings:
        if key not in KEYS:
            raise ConfigError(unknown_name("key", key, KEYS), place_of(key))
    tables = settings.get("budget", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise ConfigError("a budget starts with [[tool.cudabloat.budget]]", place_of("budget"))

    own_mode = parse_mode(settings["mode"], place_of("mode")) if "mode" in settings else None
    mode = mode or own_mode
    places = [f"{label}:{n}" for n, line in enumerate(lines, 1) if _HEADER.match(line)]
    if len(places) != len(tables):
        places = [place_of("budget")] * len(tables)
    declarations = map(Declaration, places, tables)
    name = settings.get("baseline", DEFAULT_BASELINE)
    if not isinstance(name, str) or "\0" in name:
        raise ConfigError("baseline is the name of a folder, as a string", place_of("baseline"))
    baseline = _folder(path, label, name)
    return Config(
        mode, baseline, [parse_budget(d, mode or "error", baseline) for d in declarations]
    )


def check_targets(budget: Budget, targets: Collection[str], advice: str) -> None:
    """Refuse a `target` pattern that matches none of `targets`."""
    for pattern in () if budget.optional else budget.targets:
        if not pattern.matches_any(targets):
            hint = did_you_mean(pattern.text, targets) or f"; {advice}"
            raise ConfigError(f"the target '{pattern.text}' matches nothing{hint}", budget.place)
