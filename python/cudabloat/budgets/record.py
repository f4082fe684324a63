"""One budget, from the table that declares it. A budget that could never fire is refused here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, partial
from typing import Literal, NamedTuple, TypeVar, get_args

from cudabloat.arch import conceivable_labels, gpu_number
from cudabloat.errors import ConfigError, CudaBloatError, unknown_name
from cudabloat.model import BoundKind, Declaration
from cudabloat.patterns import Pattern, matches_one_of
from cudabloat.sass.steps import TextStep
from cudabloat.table.dimensions import ARCH, Dimension, dimension
from cudabloat.table.metrics import Metric, metric
from cudabloat.table.query import Filter
from cudabloat.units import Unit, parse_amount, parse_growth

Mode = Literal["error", "warn", "off"]
MODES: tuple[Mode, ...] = get_args(Mode)
CONDITIONS = ("config", "cuda")
BOUNDS: tuple[BoundKind, ...] = get_args(BoundKind)
KEYS = ("target", "when", "where", "except", "each", *BOUNDS, "reason", "optional")

T = TypeVar("T")


@dataclass(frozen=True)
class Bound:
    """`require` is a minimum of one in every kernel, and `forbid` a maximum of none."""

    kind: BoundKind
    subject: Metric | TextStep
    limit: int

    @property
    def is_upper(self) -> bool:
        return self.kind in ("max", "forbid")


@dataclass(frozen=True)
class Growth:
    metric: Metric
    allowance: int | Fraction
    """An amount, or a fraction of the baseline."""


class Folder(NamedTuple):
    path: str
    label: str
    """What messages call it."""


@dataclass(frozen=True)
class Budget:
    place: str
    table: dict[str, object]
    """The budget as it was written."""
    mode: Mode
    targets: list[Pattern]
    """Empty for every target."""
    when: dict[str, list[Pattern]]
    where: Filter
    exclude: Filter
    each: list[Dimension]
    bounds: list[Bound]
    growths: list[Growth]
    baseline: Folder
    gpus: list[int]
    reason: str | None
    optional: bool

    def covers(self, target: str) -> bool:
        return not self.targets or matches_one_of(self.targets, target)

    def scope(self, each: Sequence[Dimension]) -> str:
        """What is measured, such as `for each kernel and arch where arch=sm_90*`."""

        def spelled(word: str, chosen: Filter) -> list[str]:
            terms = (f"{by.name}={p.text}" for by, patterns in chosen.items() for p in patterns)
            return [word, *sorted(terms)] if chosen else []

        groups = ["for each", " and ".join(by.name for by in each)] if each else []
        return " ".join(groups + spelled("where", self.where) + spelled("except", self.exclude))

    @property
    def mnemonics(self) -> list[str]:
        """Those that it counts, as globs."""
        subjects = [bound.subject for bound in self.bounds] + [one.metric for one in self.growths]
        return [mnemonic for subject in subjects for mnemonic in subject.mnemonics]

    @property
    def named(self) -> list[Dimension]:
        """Where matching nothing is a mistake; `kind = "ptx"` may well find no PTX."""
        return [by for by in self.where if by is not ARCH and not by.vocabulary]

    @property
    def can_miss(self) -> bool:
        """Whether selecting nothing is an error."""
        lower = any(not bound.is_upper for bound in self.bounds)
        return not self.optional and (bool(self.named) or lower)


def parse_budget(declaration: Declaration, mode: Mode, baseline: Folder) -> Budget:
    place, table = declaration.place, declaration.table

    def field(key: str, parse: Callable[[object], T], default: T) -> T:
        try:
            return parse(table[key]) if key in table else default
        except CudaBloatError as error:
            raise ConfigError(f"{key}: {error}", place) from None

    for key in table:
        if key not in KEYS:
            raise ConfigError(_unknown_key(key), place)
    bounds: list[Bound] = []
    for kind in ("max", "min", "require", "forbid"):
        bounds += field(kind, partial(_bounds, kind), list[Bound]())
    growths = field("growth", _growths, list[Growth]())
    gpus = field("gpus", lambda value: list(map(gpu_number, _texts(value))), list[int]())
    if not (bounds or growths or gpus):
        raise ConfigError(f"this budget bounds nothing; give it one of {', '.join(BOUNDS)}", place)
    return Budget(
        place=place,
        table=table,
        mode=mode,
        targets=field("target", _patterns, []),
        when=field("when", _conditions, {}),
        where=field("where", _filter, {}),
        exclude=field("except", _filter, {}),
        each=field("each", lambda value: list(map(dimension, _texts(value))), []),
        bounds=bounds,
        growths=growths,
        baseline=baseline,
        gpus=gpus,
        reason=field("reason", lambda value: " ".join(expect(value, str).split()), "") or None,
        optional=field("optional", lambda value: expect(value, bool), False),
    )


def parse_mode(value: object, place: str) -> Mode:
    for mode in MODES:
        if str(value).lower() == mode:
            return mode
    raise ConfigError(unknown_name("mode", str(value), MODES), place)


def expect(value: object, wanted: type[T]) -> T:
    if not isinstance(value, wanted):
        names: dict[type, str] = {
            str: "a string",
            bool: "true or false",
            dict: "a table, { key = value }",
        }
        raise ConfigError(f"expected {names[wanted]}, not {value!r}")
    return value


def _unknown_key(key: str) -> str:
    try:
        return (
            f"'{key}' is a metric, which belongs in a bound: max = {{ {metric(key).name} = ... }}"
        )
    except CudaBloatError:
        return unknown_name("key", key, KEYS)


def _texts(value: object) -> list[str]:
    if value == []:
        raise ConfigError("the list is empty")
    return [expect(item, str) for item in (value if isinstance(value, list) else [value])]


def _patterns(value: object) -> list[Pattern]:
    return list(map(Pattern, _texts(value)))


def _conditions(value: object) -> dict[str, list[Pattern]]:
    conditions = {}
    for name, texts in expect(value, dict).items():
        if name not in CONDITIONS:
            raise ConfigError(unknown_name("condition", name, CONDITIONS))
        conditions[name] = [Pattern(text, ignore_case=True) for text in _texts(texts)]
    return conditions


def _filter(value: object) -> Filter:
    parsed = {dimension(name): _patterns(texts) for name, texts in expect(value, dict).items()}
    for by, patterns in parsed.items():
        for pattern in patterns:
            if by.vocabulary and not pattern.matches_any(by.vocabulary):
                raise ConfigError(unknown_name(by.name, pattern.text, by.vocabulary))
            if by is ARCH and not pattern.matches_any(_every_arch()):
                raise ConfigError(
                    f"no architecture can match '{pattern.text}'; they read sm_90a or compute_90"
                )
    return parsed


_every_arch = cache(conceivable_labels)


def _bounds(kind: BoundKind, value: object) -> list[Bound]:
    if kind in ("require", "forbid"):
        return [Bound(kind, TextStep(text), int(kind == "require")) for text in _texts(value)]
    return [Bound(kind, *pair) for pair in _amounts(value, parse_amount)]


def _growths(value: object) -> list[Growth]:
    return [Growth(*pair) for pair in _amounts(value, parse_growth)]


def _amounts(value: object, parse: Callable[[object, Unit], T]) -> Iterator[tuple[Metric, T]]:
    amounts = dict(expect(value, dict))
    # TOML reads op.LDG = 1 as a table inside a table.
    amounts |= {f"op.{name}": count for name, count in expect(amounts.pop("op", {}), dict).items()}
    for name, amount in amounts.items():
        bounded = metric(name)
        try:
            yield bounded, parse(amount, bounded.unit)
        except ConfigError as error:
            raise ConfigError(f"{bounded.name}: {error}") from None
