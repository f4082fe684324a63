"""The SASS functions of two aligned builds are paired by their name and architecture.

One name may have several different bodies, as when two targets or two configurations compile a
template with other flags. Among those, equal code pairs first, and then the nearest origin.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from cudabloat.library.match.pairs import Criterion, Pair, if_unique, match
from cudabloat.library.match.same_code import Digests, digests_of
from cudabloat.library.match.sides import Side
from cudabloat.library.table import bodies
from cudabloat.library.table.code import Code, code_of
from cudabloat.library.table.dimensions import KIND


@dataclass(slots=True, eq=False)
class FunctionVersion:
    """One body of a kernel or a device function, in one build."""

    body: int
    name: str
    arch: str
    target: str
    config: str | None
    digests: Digests
    code_size: int


_BY_CODE: list[Criterion[FunctionVersion]] = [
    Criterion(lambda function: (function.name, function.arch, function.digests.exact)),
    Criterion(lambda function: (function.name, function.arch, function.digests.steady)),
]
BY_ORIGIN: list[Criterion[FunctionVersion]] = [
    Criterion(lambda function: (function.name, function.arch, function.target, function.config)),
    Criterion(lambda function: (function.name, function.arch, function.target)),
    Criterion(lambda function: (function.name, function.arch, function.config)),
    Criterion(lambda function: (function.name, function.arch)),
]


ACROSS_ARCHS: Criterion[FunctionVersion] = Criterion(lambda function: function.name, if_unique)


def match_functions(
    old: Side, new: Side, last_resort: Sequence[Criterion[FunctionVersion]] = ()
) -> list[Pair[FunctionVersion]]:
    """Pair the selected SASS functions of two sides. Identical copies count as one."""
    return match(_sass_functions(old), _sass_functions(new), [*_BY_CODE, *BY_ORIGIN, *last_resort])


def function_version(code: Code, body: int, callees: Sequence[int] = ()) -> FunctionVersion:
    """Describe a function. Its digests and its size include those of the `callees`."""
    table, extent = code.table, code.extent(body)
    build = extent.artifact.build
    return FunctionVersion(
        body=body,
        name=table.cached(bodies.kernels)[body] or "",
        arch=extent.arch or "",
        target=extent.artifact.target,
        config=build.config if build else None,
        digests=digests_of(table, body, callees),
        code_size=sum(map(code.sizes.__getitem__, callees), code.sizes[body]),
    )


def _sass_functions(side: Side) -> list[FunctionVersion]:
    table, rows = side.whole_functions
    if not rows.any():
        return []
    code = code_of(table)
    sass = code.distinct(rows & KIND.labels(table).equal("sass"))
    return [function_version(code, body) for body in sass]
