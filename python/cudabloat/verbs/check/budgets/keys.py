"""Defines the keys of `[tool.cudabloat]`, and the simple kinds of value that they take.

Each kind has its parser, its JSON schema and its words for the manual in one place, so that the
three cannot drift apart. `values` has the kinds that need the table.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar, get_args

from msgspec import Struct

from cudabloat.base.errors import ConfigError, CudaBloatError, unknown_name
from cudabloat.binary.model import BoundKind, Mode

T = TypeVar("T")
Schema = dict[str, Any]

MODES: tuple[Mode, ...] = get_args(Mode)
"""The modes, the strictest first."""
BOUNDS: tuple[str, ...] = (*get_args(BoundKind), "lint")
"""The keys that bound something. `lint` stands for a `max` of zero for each of its rules."""


class BaselineFolder(NamedTuple):
    """The folder that holds the baselines of one TOML file's budgets."""

    path: str
    label: str
    """What messages call it."""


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
    return table_of({key.name: {"description": key.help, **key.value.schema} for key in keys})


def parse_mode(value: object) -> Mode:
    for mode in MODES:
        if str(value).lower() == mode:
            return mode
    raise ConfigError(unknown_name("mode", str(value), MODES))


def strictest(modes: Iterable[Mode]) -> Mode:
    return min(modes, key=MODES.index)


def expect(value: object, wanted: type[T]) -> T:
    if not isinstance(value, wanted):
        names: dict[type, str] = {
            str: "a string",
            bool: "true or false",
            dict: "a table, { key = value }",
        }
        raise ConfigError(f"expected {names[wanted]}, not {value!r}")
    return value


def _folder_name(value: object) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise ConfigError("expected the name of a folder, as a string")
    return value


def table_of(properties: Schema, patterns: Schema | None = None) -> Schema:
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return {**schema, "patternProperties": patterns} if patterns else schema


def in_any_case(*names: str) -> str:
    """Spell a regular expression for `names`. A JSON schema cannot ask to ignore case."""

    def either(letter: str) -> str:
        return "[_-]" if letter == "_" else f"[{letter.upper()}{letter}]"

    return "|".join("".join(map(either, name)) for name in names)


STRING: Schema = {"type": "string"}

FLAG = Value("true or false", lambda value: expect(value, bool), {"type": "boolean"})
SENTENCE = Value("text", lambda value: " ".join(expect(value, str).split()), STRING)
FOLDER = Value("a folder", _folder_name, STRING)
MODE: Value[Mode | None] = Value(
    "`error`, `maintainer`, `warn` or `off`",
    parse_mode,
    {"anyOf": [{"enum": list(MODES)}, {**STRING, "pattern": f"^({in_any_case(*MODES)})$"}]},
)
