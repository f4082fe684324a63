"""`[tool.cudabloat]` in pyproject.toml."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import tomli

from cudabloat.budgets.record import Budget, Mode, parse_budget, parse_mode
from cudabloat.errors import ConfigError, did_you_mean, nearest, unknown_name
from cudabloat.model import Declaration

KEYS = ("mode", "budget")

_HEADER = re.compile(
    r"""\s*\[\[\s*["']?tool["']?\s*\.\s*["']?cudabloat["']?\s*\.\s*["']?budget\b"""
)


@dataclass(frozen=True)
class Config:
    mode: Mode | None
    """None where nothing sets it, which means `error`."""
    budgets: list[Budget]


def read_config(path: Path, label: str, mode: Mode | None = None) -> Config:
    """The settings of a file that messages call `label`. A `mode` overrides the file's."""
    try:
        text = path.read_text("utf-8-sig")
        document = tomli.loads(text)
    except OSError as error:
        raise ConfigError(f"cannot read it: {error.strerror}", label) from None
    except UnicodeError:
        raise ConfigError("it is not UTF-8, which TOML requires", label) from None
    except (tomli.TOMLDecodeError, RecursionError, ValueError) as error:
        line = re.search(r"line (\d+)", str(error))
        raise ConfigError(
            f"invalid TOML: {error}", f"{label}:{line[1]}" if line else label
        ) from None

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
    return Config(mode, [parse_budget(item, mode or "error") for item in declarations])


def check_targets(budget: Budget, targets: Collection[str], advice: str) -> None:
    """Refuse a `target` pattern that matches none of `targets`."""
    for pattern in () if budget.optional else budget.targets:
        if not pattern.matches_any(targets):
            hint = did_you_mean(pattern.text, targets) or f"; {advice}"
            raise ConfigError(f"the target '{pattern.text}' matches nothing{hint}", budget.place)
