"""Parses one budget from the table that declares it, whether in TOML or in CMake code.

A budget that could never fail is refused here.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

from msgspec import Struct

from cudabloat.base.errors import ConfigError, CudaBloatError, unknown_name
from cudabloat.base.file_names import is_package_name
from cudabloat.base.patterns import Pattern, matches_one_of
from cudabloat.binary.model import BoundKind, Declaration, Mode
from cudabloat.library.table.dimensions import ARCH, Dimension
from cudabloat.library.table.metrics import Metric, lint_metric, metric
from cudabloat.library.table.query import Filter
from cudabloat.sass.instruction_pattern import TextPattern
from cudabloat.verbs.check.budgets import keys, values
from cudabloat.verbs.check.budgets.conditions import Condition
from cudabloat.verbs.check.budgets.keys import BOUNDS, BaselineFolder, Key, Schema

_TARGET = Key(
    "target", values.PATTERNS, "The CMake targets that it covers. By default it covers all."
)
_WHEN = Key("when", values.CONDITION_TABLE, "The builds that it is for.")
_WHERE = Key("where", values.FILTER, "Selects the rows that match in every dimension.")
_EXCEPT = Key("except", values.FILTER, "Leaves out the rows that match in every dimension.")
_EACH = Key(
    "each",
    values.DIMENSION_NAMES,
    "Makes the bounds hold for each group. By default they hold for the selection as a whole.",
)
_MAX = Key("max", values.AMOUNTS, "The most that each metric may be.")
_MIN = Key("min", values.AMOUNTS, "The least that each metric may be.")
_GROWTH = Key("growth", values.ALLOWANCES, "How far each metric may rise above its baseline.")
_REQUIRE = Key(
    "require",
    values.INSTRUCTIONS,
    "Each must occur in every selected kernel, for every architecture.",
)
_FORBID = Key("forbid", values.INSTRUCTIONS, "None may occur in the selection.")
_LINT = Key("lint", values.RULE_NAMES, "None may find anything in the selection.")
_GPUS = Key("gpus", values.GPUS, "Each, such as `sm_80`, must have code for every selected kernel.")
_REASON = Key("reason", keys.SENTENCE, "Printed with a failure.")
_OPTIONAL = Key(
    "optional",
    keys.FLAG,
    "Lets it find nothing to judge, or be turned off by `when`, in some builds.",
)

KEYS: tuple[Key[Any], ...] = (
    *(_TARGET, _WHEN, _WHERE, _EXCEPT, _EACH),
    *(_MAX, _MIN, _GROWTH, _REQUIRE, _FORBID, _LINT, _GPUS),
    *(_REASON, _OPTIONAL),
)


class Limit(Struct, frozen=True):
    """A fixed bound. `require` is a minimum of one in each kernel, `forbid` a maximum of zero."""

    kind: BoundKind
    subject: Metric | TextPattern
    amount: int
    size_unit: str | None = None
    """The unit that the user wrote, such as `MB`. It is None for a count or a percentage."""

    @property
    def name(self) -> str:
        return self.subject.name if isinstance(self.subject, Metric) else self.subject.text

    @property
    def is_upper(self) -> bool:
        return self.kind in ("max", "forbid")


class Growth(Struct, frozen=True):
    """A bound on how far a metric may rise above its baseline."""

    metric: Metric
    allowance: int | Fraction
    """An amount, or a fraction of the baseline."""
    size_unit: str | None = None
    """The unit that the user wrote, such as `KiB`. It is None for a count or a percentage."""

    def allowed_over(self, base: int) -> int:
        """Return by how much a figure may rise above `base`."""
        allowance = self.allowance
        return int(base * allowance) if isinstance(allowance, Fraction) else allowance


class Budget(Struct, frozen=True):
    """A selection of a target's code, with the bounds that it must meet."""

    id: str
    """A hash of its text, which is the same on any machine and at any line of its file."""
    origin: str
    """The name of its TOML file, or `CMake`."""
    place: str
    """The `file:line` to show. Several budgets may have the same."""
    targets: list[Pattern]
    """The targets that it covers. An empty list covers every target."""
    when: dict[str, list[Condition]]
    where: Filter
    exclude: Filter
    each: list[Dimension]
    limits: list[Limit]
    growths: list[Growth]
    gpus: list[int]
    baseline: BaselineFolder
    reason: str | None
    optional: bool
    mode: Mode = "error"

    def covers(self, target: str) -> bool:
        return not self.targets or matches_one_of(self.targets, target)

    def names(self, target: str) -> bool:
        """Tell whether a pattern matches this target, other than one that matches every target."""
        return any(
            pattern.matches(target) and not pattern.matches_everything for pattern in self.targets
        )

    @property
    def scope(self) -> str:
        """Say what is measured, such as `for each kernel and arch where arch=sm_90*`."""

        def spelled(word: str, chosen: Filter) -> list[str]:
            terms = (f"{by.name}={p.text}" for by, patterns in chosen.items() for p in patterns)
            return [word, *sorted(terms)] if chosen else []

        groups = ["for each", " and ".join(by.name for by in self.each)] if self.each else []
        return " ".join(groups + spelled("where", self.where) + spelled("except", self.exclude))

    @property
    def dimensions(self) -> list[Dimension]:
        """List the dimensions by which it selects or groups."""
        return [*self.where, *self.exclude, *self.each]

    @property
    def name_dimensions(self) -> list[Dimension]:
        """List the dimensions of `where` that hold the user's own names, such as `kernel`.

        A pattern that matches none of those is a mistake. The other dimensions have a fixed set of
        labels, and a build may well have no PTX or no sm_90.
        """
        return [by for by in self.where if by is not ARCH and not by.vocabulary]

    @property
    def metrics(self) -> list[Metric]:
        of_limits = (limit.subject for limit in self.limits if isinstance(limit.subject, Metric))
        return [*of_limits, *(growth.metric for growth in self.growths)]

    @property
    def bound_keys(self) -> list[str]:
        return [
            *(bound_key(limit.kind, limit.name) for limit in self.limits),
            *(bound_key("growth", growth.metric.name) for growth in self.growths),
            *(bound_key("gpus", f"sm_{gpu}") for gpu in self.gpus),
        ]


def bound_key(kind: BoundKind, name: str) -> str:
    """Name one bound of a budget, such as `max.spills`."""
    return f"{kind}.{name}"


def is_budgeted_package(target: str, budgets: Iterable[Budget]) -> bool:
    """Tell whether a target is a package, such as a wheel, that one of the budgets names."""
    return is_package_name(target) and any(budget.names(target) for budget in budgets)


def budget_schema() -> Schema:
    return {**keys.table_schema(KEYS), "anyOf": [{"required": [kind]} for kind in BOUNDS]}


def parse_budgets(
    declarations: Iterable[Declaration], origin: str, baseline: BaselineFolder
) -> list[Budget]:
    """Parse the budgets of one origin, whose name goes into their identities."""
    budgets, repeats = [], Counter[str]()
    for declaration in declarations:
        text = json.dumps(declaration.table, sort_keys=True, default=str)
        repeats[text] += 1
        digest = hashlib.sha256(ascii((origin, text, repeats[text])).encode())
        budgets.append(_parse_budget(declaration, digest.hexdigest()[:12], origin, baseline))
    return budgets


def _parse_budget(
    declaration: Declaration, identity: str, origin: str, baseline: BaselineFolder
) -> Budget:
    place, table = declaration.place, declaration.table
    for name in table:
        _check_key(name, place)
    budget = Budget(
        id=identity,
        origin=origin,
        place=place,
        targets=_TARGET.read(table, place, []),
        when=_WHEN.read(table, place, {}),
        where=_WHERE.read(table, place, {}),
        exclude=_EXCEPT.read(table, place, {}),
        each=_EACH.read(table, place, []),
        limits=[
            *(Limit("max", *bound) for bound in _MAX.read(table, place, [])),
            *(Limit("min", *bound) for bound in _MIN.read(table, place, [])),
            *(Limit("require", step, 1) for step in _REQUIRE.read(table, place, [])),
            *(Limit("forbid", step, 0) for step in _FORBID.read(table, place, [])),
            *(Limit("max", lint_metric(rule), 0) for rule in _LINT.read(table, place, [])),
        ],
        growths=[Growth(*bound) for bound in _GROWTH.read(table, place, [])],
        gpus=_GPUS.read(table, place, []),
        baseline=baseline,
        reason=_REASON.read(table, place, "") or None,
        optional=_OPTIONAL.read(table, place, False),
    )
    if not budget.bound_keys:
        raise ConfigError(f"this budget bounds nothing; give it one of {', '.join(BOUNDS)}", place)
    return budget


def _check_key(name: str, place: str) -> None:
    """Refuse an unknown key. If it is the name of a metric, say where that belongs."""
    names = [key.name for key in KEYS]
    if name in names:
        return
    try:
        bound = f"max = {{ {metric(name).name} = ... }}"
    except CudaBloatError:
        raise ConfigError(unknown_name("key", name, names), place) from None
    raise ConfigError(f"'{name}' is a metric, which belongs in a bound: {bound}", place)
