"""Two functions have the same code if their exact digests or their steady digests are equal.

SASS that reads a global variable holds an offset into a constant bank that its whole source shares,
so its exact digest changes when another kernel adds a variable. The steady digest covers the name
of what is read in place of the offset. Manifests of release 0.1.0 have only exact digests.

`digests_of` applies this to one function, and `checksums` to whole groups of rows in a query.
"""

from collections import defaultdict
from collections.abc import Container, Sequence, Set
from typing import NamedTuple

import numpy as np

from cudabloat.binary.model import Contents
from cudabloat.library.table import bodies
from cudabloat.library.table.dimensions import CATEGORY, KERNEL
from cudabloat.library.table.metrics import Metric
from cudabloat.library.table.rows import NO_VALUE, Column, Extent, Table


class Digests(NamedTuple):
    """The two digests of some code. Where it has no steady digest, the exact one stands twice."""

    exact: str
    steady: str


class _SteadyDigest(NamedTuple):
    kernel: str | None
    arch: str
    digest: str


def digests_of(table: Table, body: int, callees: Sequence[int] = ()) -> Digests:
    """Return the digests of a function, together with those of its `callees`."""
    if callees:
        parts = [digests_of(table, part) for part in (body, *callees)]
        return Digests._make(" ".join(sorted(digests)) for digests in zip(*parts))
    exact = table.cached(bodies.digests)[body] or ""
    steady = table.cached(_steady_digests).get(body)
    return Digests(exact, steady.digest if steady else exact)


def with_steady_digests(table: Table, exact_digests: Sequence[str]) -> Digests:
    """Return the digests of a kernel and its callees, which are given by their exact digests."""
    kernel, *callees = (table.cached(_body_by_digest)[digest] for digest in exact_digests)
    return digests_of(table, kernel, callees)


def checksums(old: Table, new: Table) -> list[Metric]:
    """Return `CODE` and `UNSCHEDULED_CODE` as they must be computed to compare these two tables.

    A checksum takes one digest of each function. That is the steady one where both tables have it.
    """
    old_digests, new_digests = (set(table.cached(_steady_digests).values()) for table in (old, new))
    shared = old_digests & new_digests
    renamed = _only_renamed(old, new)
    return [_checksum(with_control_bits, shared, renamed) for with_control_bits in (True, False)]


def _only_renamed(old: Table, new: Table) -> set[str]:
    """Return the new names of the renamed kernels whose SASS is the same on both sides."""
    names = set((old.new_names or {}).values())
    if not names:
        return set()
    before, after = _sass_digests(old, names), _sass_digests(new, names)
    common = before.keys() & after.keys()
    changed = {name for name, arch in common if before[name, arch] != after[name, arch]}
    return {name for name, _ in common} - changed


def _sass_digests(table: Table, names: set[str]) -> dict[tuple[str, str], set[str]]:
    """Return the steady digests that these kernels have, by name and architecture."""
    kernels, archs = table.cached(bodies.kernels), table.cached(bodies.archs)
    digests = defaultdict(set)
    for body in (kernels.where(names.__contains__) & bodies.is_sass(table)).nonzero()[0].tolist():
        digests[kernels[body] or "", archs[body] or ""].add(digests_of(table, body).steady)
    return digests


def _checksum(
    with_control_bits: bool, shared: Container[_SteadyDigest] = (), renamed: Set[str] = frozenset()
) -> Metric:
    """Make a metric of the digests. The functions in `shared` count by their steady digest.

    The PTX of the kernels that were only `renamed` does not count, as it spells out their names.
    """

    def of_image(_: Extent, contents: Contents) -> list[str]:
        if with_control_bits:
            return contents.digests
        return contents.unscheduled_digests or contents.digests

    def compute(table: Table) -> Column:
        digests = list(table.of_bodies(of_image))
        for body, steady in table.cached(_steady_digests).items() if shared else ():
            if steady in shared:
                digests[body] = steady.digest
        hashes = [int(digest[:15] or "0", 16) for digest in digests]
        values = np.array([*hashes, NO_VALUE], np.int64)[table.body]
        counts = CATEGORY.labels(table).equal("code", "ptx")
        if renamed:
            counts &= ~(table.is_category("ptx") & KERNEL.labels(table).where(renamed.__contains__))
        return Column(np.where(counts, values, NO_VALUE))

    name = "code" if with_control_bits else "unscheduled code"
    return Metric(name, "", "count", "checksum", compute)


CODE = _checksum(with_control_bits=True)
"""A checksum of the exact digests in a group of rows. Baselines store it."""
UNSCHEDULED_CODE = _checksum(with_control_bits=False)
"""The same without the control bits, so it is equal for code that was only rescheduled."""


def _body_by_digest(table: Table) -> dict[str | None, int]:
    return {digest: body for body, digest in enumerate(table.cached(bodies.digests).tolist())}


def _steady_digests(table: Table) -> dict[int, _SteadyDigest]:
    """Return the steady digest of each body that has one."""
    kernels, digests, first_body = table.cached(bodies.kernels), {}, 0
    for contents in (extent.contents for extent in table.extents if extent.contents):
        for index, digest in contents.steady_digests.items():
            if 0 <= index < len(contents.symbols):
                body = first_body + index
                digests[body] = _SteadyDigest(kernels[body], contents.arch, digest)
        first_body += len(contents.symbols)
    return digests
