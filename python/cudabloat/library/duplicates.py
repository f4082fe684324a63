"""Finds what is shipped more than once: copies of a kernel or a variable, and twin kernels."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cudabloat.base.symbols import source_of
from cudabloat.library.table import bodies, variables
from cudabloat.library.table.copies import shipped
from cudabloat.library.table.rows import Extent, Ints, Mask, Table, combine


class KernelCopy(NamedTuple):
    """One function or variable in one image."""

    kernel: str
    """Its label in the dimension `kernel` or `variable`."""
    symbol: str
    source: str | None
    extent: Extent
    file_size: int
    unpacked_size: int

    @property
    def origin(self) -> str | None:
        """Return the name of its source, or else that of the archive's member that holds it."""
        return self.source or self.extent.member.name


class Duplicate(NamedTuple):
    """Identical bodies or variables for one architecture. All but the first are waste."""

    arch: str
    copies: list[KernelCopy]

    @property
    def wasted_file_size(self) -> int:
        return sum(copy.file_size for copy in self.copies[1:])

    @property
    def wasted_unpacked_size(self) -> int:
        return sum(copy.unpacked_size for copy in self.copies[1:])


def find_copies(table: Table, rows: Mask) -> list[Duplicate]:
    """Find the bodies with one name and content. Defining them in one source would merge them."""
    functions = ~table.cached(bodies.roles).equal("callee")
    return _group_identical(table, rows, functions, table.cached(bodies.identities))


def find_variable_copies(table: Table, rows: Mask) -> list[Duplicate]:
    """Find the user's device variables with one name and content, the most wasteful first."""
    names, is_counted = table.cached(variables.names), shipped(table, rows)

    def copy_in(row: int) -> KernelCopy:
        number = int(table.variable[row])
        extent, variable = table.cached(variables.listed)[number]
        source = extent.source or source_of(variable.symbol)
        sizes = int(table.file_size[row]), variable.size
        return KernelCopy(names[number] or "", variable.symbol, source, extent, *sizes)

    groups = (
        [copy_in(row) for row in group if is_counted[row]]
        for group in table.cached(variables.copies)
    )
    return by_waste(Duplicate(group[0].extent.arch or "", group) for group in groups if group[1:])


def by_waste(duplicates: Iterable[Duplicate]) -> list[Duplicate]:
    return sorted(duplicates, key=lambda duplicate: -duplicate.wasted_file_size)


def find_twins(table: Table, rows: Mask) -> list[Duplicate]:
    """Find the kernels with other names and the same SASS, as for `int` and `unsigned`."""
    archs = table.cached(bodies.archs)
    candidates = table.cached(bodies.roles).equal("kernel") & ~table.cached(bodies.repeats)
    candidates &= bodies.is_sass(table)
    content = combine(archs.codes, table.cached(bodies.digests).codes)
    return _group_identical(table, rows, candidates, content)


def _group_identical(table: Table, rows: Mask, candidates: Mask, identity: Ints) -> list[Duplicate]:
    """Group the candidate bodies that have some of `rows` by identity, the most wasteful first."""

    def per_body(sizes: Ints) -> Ints:
        return np.bincount(table.body + 1, sizes, len(identity) + 1)[1:].astype(np.int64)

    candidates = candidates & (per_body(shipped(table, rows).astype(np.int64)) > 0)
    is_repeated = np.bincount(identity, candidates)[identity] > 1
    chosen = (candidates & is_repeated).nonzero()[0]
    names = (bodies.kernels, bodies.symbols, bodies.sources)
    groups: dict[int, list[KernelCopy]] = defaultdict(list)
    for key, kernel, symbol, source, extent, file_size, unpacked_size in zip(
        identity[chosen].tolist(),
        *(table.cached(column).take(chosen).tolist() for column in names),
        table.extent_of_body[chosen].tolist(),
        per_body(table.file_size)[chosen].tolist(),
        per_body(table.unpacked_size)[chosen].tolist(),
    ):
        groups[key].append(
            KernelCopy(kernel, symbol, source, table.extents[extent], file_size, unpacked_size)
        )
    return by_waste(Duplicate(copies[0].extent.arch or "", copies) for copies in groups.values())
