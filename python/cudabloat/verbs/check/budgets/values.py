"""Defines the kinds of value that the keys of a budget take, such as filters and amounts."""

from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from typing import TypeVar

from cudabloat.base.arch import gpu_number
from cudabloat.base.errors import ConfigError
from cudabloat.base.patterns import Pattern
from cudabloat.base.units import Unit, parse_amount, parse_growth, size_unit_of
from cudabloat.library.table.dimensions import DIMENSIONS, dimension
from cudabloat.library.table.metrics import METRICS, Metric, metric
from cudabloat.library.table.query import Filter, parse_filter
from cudabloat.sass.instruction_pattern import TextPattern
from cudabloat.sass.lint.rules import RULE_GROUPS, RULES, chosen_rules
from cudabloat.verbs.check.budgets.conditions import CONDITIONS, Condition, parse_conditions
from cudabloat.verbs.check.budgets.keys import STRING, Schema, Value, expect, in_any_case, table_of

T = TypeVar("T")


def _texts(value: object) -> list[str]:
    """Parse a string, or a list of them."""
    if value == []:
        raise ConfigError("the list is empty")
    return [expect(item, str) for item in (value if isinstance(value, list) else [value])]


def _filter(value: object) -> Filter:
    return parse_filter({name: _texts(texts) for name, texts in expect(value, dict).items()})


def _conditions(value: object) -> dict[str, list[Condition]]:
    return {
        name: parse_conditions(name, _texts(texts)) for name, texts in expect(value, dict).items()
    }


def _one_or_more(item: Schema) -> Schema:
    return {"anyOf": [item, {"type": "array", "items": item, "minItems": 1}]}


def _list_of(words: str, parse: Callable[[str], T], item: Schema) -> Value[list[T]]:
    return Value(words, lambda value: list(map(parse, _texts(value))), _one_or_more(item))


def _flattened(prefix: str, table: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(f"{prefix}.{key}", value)
        else:
            yield f"{prefix}.{key}", value


def _amounts(
    words: str, parse: Callable[[object, Metric], T], suffixes: str = ""
) -> Value[list[tuple[Metric, T, str | None]]]:
    """Define a table from metrics to amounts. `suffixes` may follow a number, beside its unit.

    Each size comes with the unit in which it is written.
    """

    def parse_all(value: object) -> list[tuple[Metric, T, str | None]]:
        amounts = dict(expect(value, dict))
        # TOML reads op.LDG = 1 as a table inside a table.
        for prefix in ("op", "lint"):
            amounts |= _flattened(prefix, expect(amounts.pop(prefix, {}), dict))
        for group in RULE_GROUPS:
            if (key := f"lint.{group}") in amounts:
                rules = (rule.metric for rule in chosen_rules([group]))
                amounts = dict.fromkeys(rules, amounts.pop(key)) | amounts
        parsed = []
        for name, amount in amounts.items():
            bounded = metric(name)
            try:
                size_unit = size_unit_of(amount) if bounded.unit == "bytes" else None
                parsed.append((bounded, parse(amount, bounded), size_unit))
            except ConfigError as error:
                raise ConfigError(f"{bounded.name}: {error}") from None
        return parsed

    def amount_in(unit: Unit) -> Schema:
        units = {"bytes": "([KkMmGg][Ii]?)?[Bb]", "count": "", "percent": "%"}[unit]
        text = rf"^\s*[0-9][0-9_]*(\.[0-9]+)?\s*({units}|{suffixes})?\s*$"
        return {"anyOf": [{"type": "integer", "minimum": 0}, {"type": "string", "pattern": text}]}

    named = {
        name: {"description": known.help, **amount_in(known.unit)}
        for name, known in METRICS.items()
    }
    named["op"] = {
        "description": "SASS instructions, by mnemonic and modifiers",
        "type": "object",
        "additionalProperties": {"anyOf": [amount_in("count"), {"type": "object"}]},
    }
    named["lint"] = {
        "description": "occurrences of what a lint rule finds",
        **table_of({name: amount_in("count") for name in (*RULES, *RULE_GROUPS)}),
    }
    percentages = [name for name in METRICS if METRICS[name].unit == "percent"]
    amounts = [name for name in METRICS if name not in percentages]
    other_spellings = {
        f"^({in_any_case(*amounts)})$": amount_in("bytes"),
        f"^({in_any_case(*percentages)})$": amount_in("percent"),
        r"^[Oo][Pp][._][\w.]+$": amount_in("count"),
        f"^lint[._]({'|'.join(RULES)})$": amount_in("count"),
        rf"^lint\.({'|'.join(RULE_GROUPS)})$": amount_in("count"),
    }
    return Value(words, parse_all, table_of(named, other_spellings))


def _allowance(amount: object, bounded: Metric) -> int | Fraction:
    if bounded.rollup == "minimum":
        raise ConfigError("it gets worse by falling, so bound it with min, and not with growth")
    return parse_growth(amount, bounded.unit)


PATTERNS = _list_of("patterns", Pattern, STRING)
INSTRUCTIONS = _list_of("instruction patterns", TextPattern, STRING)
GPUS = _list_of("GPUs", gpu_number, {**STRING, "pattern": r"^\s*[Ss][Mm]_[0-9]+[AaFf]?\s*$"})
RULE_NAMES = Value(
    "lint rules",
    lambda value: chosen_rules(_texts(value)),
    _one_or_more({"enum": [*RULES, *RULE_GROUPS]}),
)
DIMENSION_NAMES = _list_of("dimensions", dimension, {"enum": list(DIMENSIONS)})
AMOUNTS = _amounts("metrics to amounts", lambda amount, bounded: parse_amount(amount, bounded.unit))
ALLOWANCES: Value[list[tuple[Metric, int | Fraction, str | None]]] = _amounts(
    "metrics to amounts or percentages", _allowance, "%"
)
FILTER = Value(
    "dimensions to patterns",
    _filter,
    table_of({by.name: {"description": by.help, **PATTERNS.schema} for by in DIMENSIONS.values()}),
)
CONDITION_TABLE = Value(
    "conditions",
    _conditions,
    table_of({name: {"description": text, **PATTERNS.schema} for name, text in CONDITIONS.items()}),
)
