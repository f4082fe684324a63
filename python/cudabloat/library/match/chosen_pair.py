"""`diff --pair` compares two kernels that the user has named, whatever their names and code are.

Each side is narrowed to one copy of its kernel for each architecture, and the old kernel gets the
name of the new one. The rest of a diff then takes the two for one kernel that has changed.
"""

import shlex
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from cudabloat.base.arch import arch_order
from cudabloat.base.errors import QueryError
from cudabloat.library.library import Library
from cudabloat.library.match.sides import Side
from cudabloat.library.table import bodies
from cudabloat.library.table.code import code_of
from cudabloat.library.table.copies import shipped
from cudabloat.library.table.dimensions import ARCH, KERNEL, KIND, Dimension
from cudabloat.library.table.query import Filter, select

_MOST_CANDIDATES = 20


class ChosenKernel(NamedTuple):
    """One side of a pair."""

    name: str
    body_by_arch: dict[str, int]

    def rows_in(self, side: Side) -> Side:
        """Narrow a side to this kernel."""
        return side.where(np.isin(side.table.body, list(self.body_by_arch.values())))


def choose_pair(
    old: Library, new: Library, patterns: tuple[str, str], where: Filter
) -> tuple[ChosenKernel, ChosenKernel]:
    """Find the two kernels, for the architectures that both have, or else for the one of each."""
    before, after = _choose(old, patterns[0], where), _choose(new, patterns[1], where)
    if common := before.body_by_arch.keys() & after.body_by_arch.keys():
        return _only(before, common), _only(after, common)
    if len(before.body_by_arch) == len(after.body_by_arch) == 1:
        return before, after
    old_archs, new_archs = (sorted(side.body_by_arch, key=arch_order) for side in (before, after))
    raise QueryError(
        f"the two kernels have no architecture in common ({', '.join(old_archs)} against "
        f"{', '.join(new_archs)}); choose one of each, as with "
        f"--where arch={old_archs[-1]} --where arch={new_archs[-1]}"
    )


def arch_dimension(old: ChosenKernel, new: ChosenKernel) -> Dimension:
    """Return the dimension `arch`. Across two architectures, it gives both sides one label."""
    if old.body_by_arch.keys() == new.body_by_arch.keys():
        return ARCH
    label = " -> ".join([*old.body_by_arch, *new.body_by_arch])
    return replace(ARCH, compute=lambda table: table.label_by_extent(lambda _: label))


def _only(kernel: ChosenKernel, archs: Collection[str]) -> ChosenKernel:
    return ChosenKernel(kernel.name, {arch: kernel.body_by_arch[arch] for arch in archs})


def _choose(library: Library, pattern: str, where: Filter) -> ChosenKernel:
    table = library.for_dimensions(list(where)).table
    selected = select(table, where)
    try:
        named = _names_matching(library, pattern)
    except QueryError as error:
        kernels = table.cached(bodies.kernels).present(table.cached(bodies.roles).equal("kernel"))
        raise _with_candidates(f"{library.origin}: {error}", library, kernels) from None
    names = named.intersection(KERNEL.labels(table).present(selected))
    if not names:
        raise QueryError(f"{library.origin}: --where leaves no kernel that matches '{pattern}'")
    if len(names) > 1 and pattern not in names:
        message = f"{library.origin}: {len(names):,} kernels match '{pattern}'"
        raise _with_candidates(message, library, names)

    name = pattern if pattern in names else names.pop()
    rows = shipped(table, selected & KERNEL.labels(table).equal(name))
    if (sass := rows & KIND.labels(table).equal("sass")).any():
        rows = sass
    code, versions = code_of(table), defaultdict(list)
    for body in code.distinct(rows):
        versions[code.extent(body).arch or ""].append(body)
    for arch, copies in versions.items():
        if len(copies) > 1:
            raise QueryError(
                f"{library.origin}: '{pattern}' has {len(copies):,} different versions for {arch}; "
                f"{_how_to_choose(library, copies)}"
            )
    return ChosenKernel(name, {arch: copies[0] for arch, copies in versions.items()})


def _names_matching(library: Library, pattern: str) -> set[str]:
    return {kernel.name for kernel in library.kernels(pattern)}


def _with_candidates(message: str, library: Library, names: Collection[str]) -> QueryError:
    """Add a line for each name, which can be pasted into a shell."""
    lines = [shlex.quote(_spelling(library, name)) for name in sorted(names)[:_MOST_CANDIDATES]]
    if len(names) > len(lines):
        lines.append(f"and {len(names) - len(lines):,} more")
    heading = f"{message}\n    Name one of these:" if lines else message
    return QueryError("\n    ".join([heading, *lines]))


def _spelling(library: Library, name: str) -> str:
    """Return the short label of a kernel if that selects it alone, and else its whole name."""
    short = library.table.cached(bodies.short_labels)[name]
    with suppress(QueryError):
        if _names_matching(library, short) == {name}:
            return short
    return name


def _how_to_choose(library: Library, copies: list[int]) -> str:
    extents = list(map(library.code.extent, copies))
    labels_by_dimension: dict[str, list[str | None]] = {
        "target": [extent.artifact.target for extent in extents],
        "file": [extent.artifact.file for extent in extents],
        "member": [extent.member.name for extent in extents],
        "source": [extent.source for extent in extents],
    }
    for dimension, labels in labels_by_dimension.items():
        if all(labels) and len(set(labels)) == len(labels):
            options = (f"--where {shlex.quote(f'{dimension}={label}')}" for label in labels)
            return f"choose one with {' or '.join(options)}"
    return "give the file that holds the one to compare"
