"""Defines `Kernel`, and finds kernels by name for `Library.kernel` and `kernels`.

A kernel's figures come from the manifest. Its SASS, PTX and cubin are read when they are asked for.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cudabloat.base.arch import arch_order
from cudabloat.base.errors import QueryError, did_you_mean
from cudabloat.base.kernel_search import KernelSearch
from cudabloat.binary.cubin.details import Attributes, Cubin, Resources
from cudabloat.binary.cubin.opcodes import known_mnemonics
from cudabloat.binary.model import UNKNOWN_OPCODE, Contents
from cudabloat.library.table import bodies
from cudabloat.library.table.calls import reachable
from cudabloat.library.table.code import Code
from cudabloat.library.table.dimensions import Dimension
from cudabloat.library.table.metrics import METRICS
from cudabloat.library.table.named import kernels_of
from cudabloat.library.table.query import cells, parse_filter, select
from cudabloat.library.table.rows import NO_VALUE, Labels, Mask, Table
from cudabloat.sass.listing import Listing

_MOST_CANDIDATES = 20


class Opcodes(dict[str, int]):
    """Counts by mnemonic. One that does not occur counts 0, but one that no GPU has is an error."""

    def __missing__(self, mnemonic: str) -> int:
        if mnemonic not in known_mnemonics():
            hint = did_you_mean(mnemonic, known_mnemonics() | self.keys())
            raise QueryError(f"no GPU that we know has the mnemonic '{mnemonic}'{hint}")
        return 0

    def __contains__(self, mnemonic: object) -> bool:
        return self[str(mnemonic)] > 0

    def get(self, mnemonic: str, default: Any = None, /) -> Any:
        return self[mnemonic] or default


@dataclass(frozen=True)
class Kernel:
    """One kernel for one architecture. Its figures are the metrics of the same names.

    A figure is None where it does not apply, as to PTX, and where it is unknown.
    """

    name: str
    symbol: str
    arch: str
    sources: tuple[str, ...]
    """The sources that hold a copy. The figures are those of one copy."""
    copies: int
    digest: str
    """A hash of its content, which is equal for equal code."""
    file_size: int
    unpacked_size: int
    code_size: int
    instructions: int | None
    registers: int | None
    stack: int | None
    shared: int | None
    constant: int | None
    spill_stores: int | None
    spill_loads: int | None
    spills: int | None
    launch_bounds: int | None
    """The most threads per block, or None where the kernel declares no bound."""
    max_block: int | None
    """The most threads that it can launch with, given its registers and its launch bounds."""
    occupancy: int | None
    """The theoretical occupancy in per cent, before any dynamic shared memory."""
    opcodes: Opcodes | None
    """The instructions by mnemonic. A mnemonic that no GPU has raises a `QueryError`."""
    unknown: dict[str, str]
    """The cause for each figure that is unknown."""
    _code: Code = field(repr=False, compare=False)
    _body: int = field(repr=False, compare=False)

    @cached_property
    def sass(self) -> Listing:
        """Return its instructions, which nvdisasm disassembles."""
        return self._code.listing(self._sass_body)

    @cached_property
    def ptx(self) -> str | None:
        """Return the newest PTX that its GPU could compile, or None if it was built without."""
        body = self._code.ptx_for(self._body)
        return None if body is None else self._code.ptx(body)

    @cached_property
    def callees(self) -> "list[Kernel]":
        """List the functions in its file that it calls or may call. Its figures leave them out."""
        reached = self._code.table.cached(reachable).get(self._body)
        called = sorted(reached.certain + reached.possible) if reached else []
        return list(_make_kernels(self._code, [[body] for body in called]))

    @cached_property
    def cubin(self) -> Cubin:
        """Return the cubin that holds it, and other functions too."""
        return self._code.cubin(self._sass_body)

    @property
    def resources(self) -> Resources:
        """Return the record that `cuobjdump -res-usage` prints for it."""
        return self.cubin.resources(self.symbol)

    @property
    def attributes(self) -> Attributes:
        """Return its parameters, bounds and barriers, as the cubin records them."""
        return self.cubin.attributes(self.symbol)

    @property
    def _sass_body(self) -> int:
        if not self.arch.startswith("sm_"):
            raise QueryError(f"{self.name} for {self.arch} is PTX, which has no SASS yet")
        return self._body


def find_kernel(code: Code, pattern: str, where: Mapping[str, str]) -> Kernel:
    """Return the one kernel that matches. SASS goes before PTX, unless `where` names an arch."""
    table = code.table
    named = named_kernels(table, pattern)
    chosen = _narrowed(table, named, where)
    if "arch" not in where and (sass := chosen & bodies.is_sass(table)).any():
        chosen = sass
    groups = _group_copies(table, chosen)
    if len(groups) != 1:
        what = f"{len(groups)} kernels match" if groups else "no kernel there matches"
        candidates = groups or _group_copies(table, named)
        raise _error_with_candidates(f"{what} '{pattern}'", table, candidates)
    return next(_make_kernels(code, groups))


def find_kernels(code: Code, pattern: str | None, where: Mapping[str, str]) -> list[Kernel]:
    """Return the kernels that match, without the PTX of any that has SASS, unless `where` asks."""
    table = code.table
    named = named_kernels(table, pattern)
    chosen = _narrowed(table, named, where)
    if where and not chosen.any():
        terms = ", ".join(f"{name}={text}" for name, text in where.items())
        raise _error_with_candidates(f"no kernel has {terms}", table, _group_copies(table, named))
    if "arch" not in where:
        names, sass = table.cached(bodies.kernels).codes, chosen & bodies.is_sass(table)
        chosen = sass | (chosen & ~np.isin(names, names[sass]))
    kernels = _make_kernels(code, _group_copies(table, chosen))
    order = {arch: arch_order(arch) for arch in table.cached(bodies.archs).names}
    return sorted(kernels, key=lambda kernel: (kernel.name, order[kernel.arch]))


def named_kernels(table: Table, pattern: str | None) -> Mask:
    """Select the bodies of the kernels that a name stands for, or of all kernels without one."""
    is_kernel = table.cached(bodies.roles).equal("kernel")
    if pattern is None:
        return is_kernel
    search = KernelSearch(pattern, set(kernels_of(table)))
    return is_kernel & table.cached(bodies.distinct_names).where(search.labels.__contains__)


def _narrowed(table: Table, chosen: Mask, where: Mapping[str, str]) -> Mask:
    """Keep those of the `chosen` bodies that have a row which passes the filter."""
    if not where:
        return chosen
    selected = np.zeros(len(chosen), bool)
    selected[table.bodies_in(select(table, parse_filter(where)))] = True
    return chosen & selected


def _group_copies(table: Table, chosen: Mask) -> list[list[int]]:
    """Group the bodies that have one name, architecture and content."""
    groups = defaultdict(list)
    identities = table.cached(bodies.identities)[chosen]
    for identity, body in zip(identities.tolist(), chosen.nonzero()[0].tolist()):
        groups[identity].append(body)
    return list(groups.values())


def _error_with_candidates(message: str, table: Table, groups: Sequence[list[int]]) -> QueryError:
    if not groups:
        return QueryError(message)
    columns = list(map(table.cached, (bodies.distinct_names, bodies.archs, bodies.sources)))
    lines = [
        "  ".join(filter(None, (column[copies[0]] for column in columns)))
        for copies in groups[:_MOST_CANDIDATES]
    ]
    if len(groups) > len(lines):
        lines.append("...")
    return QueryError("\n    ".join([f"{message}; the candidates are", *lines]))


def _body_numbers(table: Table) -> Labels[str]:
    return Labels([None, *map(str, range(len(table.extent_of_body)))], table.body + 1)


_BODY = Dimension("body", "one copy of a function", _body_numbers)
# A field of `Kernel` gets the metric of its name, measured on one copy. A count would then be 1.
_FIGURES = [
    metric
    for name in Kernel.__annotations__
    if (metric := METRICS.get(name)) and metric.rollup != "count"
]


def _make_kernels(code: Code, groups: Sequence[list[int]]) -> Iterator[Kernel]:
    """Make a `Kernel` of each group of copies. They must be sorted by their first bodies."""
    table = code.table
    firsts = np.array([copies[0] for copies in groups], np.int64)
    is_first = np.zeros(len(table.extent_of_body) + 1, bool)
    is_first[firsts] = True
    columns = cells(table, is_first[table.body], [_BODY], _FIGURES).columns
    values = {metric.name: column.values.tolist() for metric, column in columns.items()}
    causes = {
        metric.name: column.causes.tolist()
        for metric, column in columns.items()
        if column.causes and column.causes.codes.any()
    }

    names, symbols, sources = map(table.cached, (bodies.kernels, bodies.symbols, bodies.sources))
    images = table.extent_of_body[firsts]
    indexes_in_image = firsts - table.extent_of_body.searchsorted(images)
    for cell, (copies, image, index) in enumerate(
        zip(groups, images.tolist(), indexes_in_image.tolist())
    ):
        body, extent = copies[0], table.extents[image]
        contents = extent.contents
        assert contents
        unknown = {name: cause for name, column in causes.items() if (cause := column[cell])}
        figures = {
            name: None if name in unknown or column[cell] == NO_VALUE else column[cell]
            for name, column in values.items()
        }
        opcodes = _opcodes(contents, index)
        if opcodes is None:
            unknown["opcodes"] = contents.unknown.get("opcodes", "PTX has no SASS instructions")
        yield Kernel(
            name=names[body] or "",
            symbol=symbols[body] or "",
            arch=extent.arch or "",
            sources=tuple(filter(None, dict.fromkeys(sources[copy] for copy in copies))),
            copies=len(copies),
            digest=contents.digests[index],
            opcodes=opcodes,
            unknown=unknown,
            _code=code,
            _body=body,
            **figures,  # type: ignore[arg-type]
        )


def _opcodes(contents: Contents, index: int) -> Opcodes | None:
    """Return a function's counts by mnemonic, or None unless every instruction has a name."""
    counts = {name: count for name, column in contents.opcodes.items() if (count := column[index])}
    return Opcodes(counts) if counts and UNKNOWN_OPCODE not in counts else None
