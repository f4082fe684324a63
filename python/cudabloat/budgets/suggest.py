"""Budgets to start from: today's figures with some headroom."""

import glob
import json
import math
from collections.abc import Iterator

from cudabloat.library import Library
from cudabloat.table.dimensions import KIND
from cudabloat.table.metrics import METRICS
from cudabloat.table.query import query
from cudabloat.table.rows import Table

_MOST_REGISTERS = 255
# Warps get their registers in steps of 8 per thread, so the rest of a step is free.
_REGISTER_STEP = 8


def suggested_budgets(library: Library, headroom: float) -> str:
    """Return TOML that the library's files pass, to be appended to a pyproject.toml."""
    heading = f"\n# The measured figures, with {headroom:.0%} headroom on sizes."
    return heading + "".join(_for_one(part.table, headroom) for part in library.parts)


def _for_one(table: Table, headroom: float) -> str:
    artifact = table.artifacts[0]
    scope = [f"target = {_string(glob.escape(artifact.target))}"]
    if artifact.build and artifact.build.config:
        scope.append(f"when = {{ config = {_string(artifact.build.config)} }}")

    def tables() -> Iterator[list[str]]:
        sizes = query(table, None, [], [METRICS["file_size"], METRICS["device_size"]])
        limits = [f"{name} = {_size(sizes.known(name), headroom)}" for name in sizes.values]
        yield [f"max = {{ {', '.join(limits)} }}"]

        sass = KIND.labels(table).equal("sass")
        worst = query(table, sass, [], [METRICS[name] for name in ("registers", "stack", "spills")])
        limits = [
            f"{name} = {_registers(value) if name == 'registers' else _size(value, headroom)}"
            for name, value in worst.values.items()
            if value is not None
        ]
        if limits:
            yield ['where = { kind = "sass" }', f"max = {{ {', '.join(limits)} }}"]

    return "".join(
        "\n".join(["", "[[tool.cudabloat.budget]]", *scope, *lines, ""]) for lines in tables()
    )


def _string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _registers(count: int) -> int:
    return max(min(math.ceil(count / _REGISTER_STEP) * _REGISTER_STEP, _MOST_REGISTERS), count)


def _size(size: int, headroom: float) -> str:
    """Rounded up to a figure of three digits or so."""
    size = math.ceil(size * (1 + headroom))
    for unit, factor in (("MiB", 1024**2), ("KiB", 1024)):
        if size >= 100 * factor:
            return f'"{math.ceil(size / factor)} {unit}"'
        if size >= 4 * factor:
            return f'"{math.ceil(10 * size / factor) / 10:g} {unit}"'
    return str(size)
