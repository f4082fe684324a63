"""Defines the kinds of value that the keys of `[tool.cudabloat]` take.

Each kind has its parser, its JSON schema and its words for the manual in one place, so that the
three cannot drift apart.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, Generic, TypeVar, get_args

from msgspec import Struct

from cudabloat.base.arch import gpu_number
from cudabloat.base.errors import ConfigError, CudaBloatError, unknown_name
from cudabloat.base.patterns import Pattern
from cudabloat.base.units import Unit, parse_amount, parse_growth
from cudabloat.binary.model import Mode
from cudabloat.library.table.dimensions import DIMENSIONS, dimension
from cudabloat.library.table.metrics import METRICS, Metric, metric
from cudabloat.library.table.query import Filter, parse_filter
from cudabloat.sass.instruction_pattern import TextPattern
from cudabloat.sass.lint.rules import RULE_GROUPS, RULES, chosen_rules
from cudabloat.verbs.check.budgets.conditions import CONDITIONS, Condition, parse_conditions

T = TypeVar("T")
Schema = dict[str, Any]

MODES: tuple[Mode, ...] = get_args(Mode)
"""The modes, the strictest first."""


class Value(Struct, Generic[T], frozen=True):
    """A kind of value, such as a list of patterns."""

    words: str
    """What the manual calls it."""
    parse: Callable[[object], T]
    schema: Schema


class Key(Struct, Generic[T], frozen=True):
    """A key of a TOML table, with the kind of value that it takes."""

    name: str
    value: Value[T]
    help: str

    def read(self, table: Mapping[str, object], place: str, default: T) -> T:
        """Parse this key's value in `table`. An error is reported at `place`."""
        try:
            return self.value.parse(table[self.name]) if self.name in table else default
        except CudaBloatError as error:
            raise ConfigError(f"{self.name}: {error}", place) from None


def table_schema(keys: Sequence[Key[Any]]) -> Schema:
    return _table_of({key.name: {"description": key.help, **key.value.schema} for key in keys})


def parse_mode(value: object) -> Mode:
    for mode in MODES:
        if str(value).lower() == mode:
            return mode
    raise ConfigError(unknown_name("mode", str(value), MODES))


def strictest(modes: Iterable[Mode]) -> Mode:
    return min(modes, key=MODES.index)


def _expect(value: object, wanted: type[T]) -> T:
    if not isinstance(value, wanted):
        names: dict[type, str] = {
            str: "a string",
            bool: "true or false",
            dict: "a table, { key = value }",
        }
        raise ConfigError(f"expected {names[wanted]}, not {value!r}")
    return value


def _texts(value: object) -> list[str]:
    """Parse a string, or a list of them."""
    if value == []:
        raise ConfigError("the list is empty")
    return [_expect(item, str) for item in (value if isinstance(value, list) else [value])]


def _folder_name(value: object) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise ConfigError("expected the name of a folder, as a string")
    return value


def _filter(value: object) -> Filter:
    return parse_filter({name: _texts(texts) for name, texts in _expect(value, dict).items()})


def _conditions(value: object) -> dict[str, list[Condition]]:
    return {
        name: parse_conditions(name, _texts(texts)) for name, texts in _expect(value, dict).items()
    }


def _table_of(properties: Schema, patterns: Schema | None = None) -> Schema:
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return {**schema, "patternProperties": patterns} if patterns else schema


def _one_or_more(item: Schema) -> Schema:
    return {"anyOf": [item, {"type": "array", "items": item, "minItems": 1}]}


def _list_of(words: str, parse: Callable[[str], T], item: Schema) -> Value[list[T]]:
    return Value(words, lambda value: list(map(parse, _texts(value))), _one_or_more(item))


def _in_any_case(*names: str) -> str:
    """Spell a regular expression for `names`. A JSON schema cannot ask to ignore case."""

    def either(letter: str) -> str:
        return "[_-]" if letter == "_" else f"[{letter.upper()}{letter}]"

    return "|".join("".join(map(either, name)) for name in names)


def _flattened(prefix: str, table: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(f"{prefix}.{key}", value)
        else:
            yield f"{prefix}.{key}", value


def _amounts(
    words: str, parse: Callable[[object, Metric], T], suffixes: str = ""
) -> Value[list[tuple[Metric, T]]]:
    """Define a table from metrics to amounts. `suffixes` may follow a number, beside its unit."""

    def parse_all(value: object) -> list[tuple[Metric, T]]:
        amounts = dict(_expect(value, dict))
        # TOML reads op.LDG = 1 as a table inside a table.
        for prefix in ("op", "lint"):
            amounts |= _flattened(prefix, _expect(amounts.pop(prefix, {}), dict))
        for group in RULE_GROUPS:
            if (key := f"lint.{group}") in amounts:
                rules = (rule.metric for rule in chosen_rules([group]))
                amounts = dict.fromkeys(rules, amounts.pop(key)) | amounts
        parsed = []
        for name, amount in amounts.items():
            bounded = metric(name)
            try:
                parsed.append((bounded, parse(amount, bounded)))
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
        **_table_of({name: amount_in("count") for name in (*RULES, *RULE_GROUPS)}),
    }
    percentages = [name for name in METRICS if METRICS[name].unit == "percent"]
    amounts = [name for name in METRICS if name not in percentages]
    other_spellings = {
        f"^({_in_any_case(*amounts)})$": amount_in("bytes"),
        f"^({_in_any_case(*percentages)})$": amount_in("percent"),
        r"^[Oo][Pp][._][\w.]+$": amount_in("count"),
        f"^lint[._]({'|'.join(RULES)})$": amount_in("count"),
        rf"^lint\.({'|'.join(RULE_GROUPS)})$": amount_in("count"),
    }
    return Value(words, parse_all, _table_of(named, other_spellings))


def _allowance(amount: object, bounded: Metric) -> int | Fraction:
    if bounded.rollup == "minimum":
        raise ConfigError("it gets worse by falling, so bound it with min, and not with growth")
    return parse_growth(amount, bounded.unit)


_STRING: Schema = {"type": "string"}

FLAG = Value("true or false", lambda value: _expect(value, bool), {"type": "boolean"})
SENTENCE = Value("text", lambda value: " ".join(_expect(value, str).split()), _STRING)
FOLDER = Value("a folder", _folder_name, _STRING)
MODE: Value[Mode | None] = Value(
    "`error`, `maintainer`, `warn` or `off`",
    parse_mode,
    {"anyOf": [{"enum": list(MODES)}, {**_STRING, "pattern": f"^({_in_any_case(*MODES)})$"}]},
)
PATTERNS = _list_of("patterns", Pattern, _STRING)
INSTRUCTIONS = _list_of("instruction patterns", TextPattern, _STRING)
GPUS = _list_of("GPUs", gpu_number, {**_STRING, "pattern": r"^\s*[Ss][Mm]_[0-9]+[AaFf]?\s*$"})
RULE_NAMES = Value(
    "lint rules",
    lambda value: chosen_rules(_texts(value)),
    _one_or_more({"enum": [*RULES, *RULE_GROUPS]}),
)
DIMENSION_NAMES = _list_of("dimensions", dimension, {"enum": list(DIMENSIONS)})
AMOUNTS = _amounts("metrics to amounts", lambda amount, bounded: parse_amount(amount, bounded.unit))
ALLOWANCES: Value[list[tuple[Metric, int | Fraction]]] = _amounts(
    "metrics to amounts or percentages", _allowance, "%"
)
FILTER = Value(
    "dimensions to patterns",
    _filter,
    _table_of({by.name: {"description": by.help, **PATTERNS.schema} for by in DIMENSIONS.values()}),
)
CONDITION_TABLE = Value(
    "conditions",
    _conditions,
    _table_of(
        {name: {"description": text, **PATTERNS.schema} for name, text in CONDITIONS.items()}
    ),
)
