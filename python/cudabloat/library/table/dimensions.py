"""Defines the dimensions: the kinds of label by which rows are selected and grouped.

To add one, define it below and list it in `DIMENSIONS`. It then works in `--by`, in `--where`, in
budgets and in Python.
"""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from cudabloat.base.errors import QueryError, unknown_name
from cudabloat.base.names import namespace_of
from cudabloat.base.patterns import Pattern
from cudabloat.base.variants import KernelPattern
from cudabloat.binary.model import KINDS, PARTS
from cudabloat.library.table import bodies, variables
from cudabloat.library.table.rows import CATEGORIES, Extent, Labels, Mask, Table

if TYPE_CHECKING:
    from cudabloat.library.table.divided import DividedTable
    from cudabloat.library.table.host import HostNames

_LabelsOfTable = Callable[[Table], Labels[str]]


class Dimension(Struct, frozen=True):
    """A way to label rows. A row may have no label in it, as host code has no `arch`."""

    name: str
    help: str
    compute: _LabelsOfTable
    vocabulary: tuple[str, ...] | None = None
    """Every possible label, where those are fixed. A pattern that matches none is refused."""
    why_unknown: _LabelsOfTable | None = None
    """Gives a cause to each row whose label cannot be told, as in a stripped file."""
    pattern: type[Pattern] = Pattern
    """The kind of pattern that selects its labels."""

    def labels(self, table: Table) -> Labels[str]:
        """Return the label of each row."""
        return table.cached(self.compute)

    def applies(self, table: Table) -> Mask:
        """Select the rows that have a label."""
        return self.labels(table).codes.astype(bool)


def _from_extent(label: Callable[[Extent], str | None]) -> _LabelsOfTable:
    """Return a function that gives each row the label of its extent."""
    return lambda table: table.label_by_extent(label)


def _from_body(column: _LabelsOfTable) -> _LabelsOfTable:
    """Return a function that gives each row the label of its body."""
    return lambda table: table.cached(column).take(table.body)


def _sources(table: Table) -> Labels[str]:
    """Give each row the source of its body, or else that of its fatbin."""
    of_extents = [extent.source for extent in table.extents]
    both = Labels.of([*of_extents, *table.cached(bodies.sources).tolist()])
    return both.take(np.where(table.body < 0, table.extent, len(of_extents) + table.body))


def _namespaces(table: Table) -> Labels[str]:
    templates = TEMPLATE.labels(table)
    return Labels.of(name and namespace_of(name) for name in templates.names).take(templates.codes)


def _launched(table: Table) -> Labels[str]:
    if table.launched is None:
        raise QueryError("the dimension 'launched' needs a trace; give one with --trace")
    return table.launched


def _divided(table: Table) -> "DividedTable":
    """Return the table if it is divided by source line, and refuse it otherwise."""
    # Most build steps read no code, and should not wait for its readers.
    from cudabloat.library.table.divided import DividedTable

    if not isinstance(table, DividedTable):
        raise QueryError("'line' and 'inlined' are for reports, diffs and budgets")
    return table


def _from_host(column: "Callable[[HostNames], Labels[str]]") -> _LabelsOfTable:
    """Return a function that gives each row the label of its piece of the host bytes."""

    def labels(table: Table) -> Labels[str]:
        if not table.host_names:
            raise QueryError("the dimensions of host bytes are for reports, diffs and budgets")
        return column(table.host_names).take(table.host_piece)

    return labels


# These say where the bytes lie.
TARGET = Dimension(
    "target",
    "CMake target; for an input that has none, its file name",
    _from_extent(lambda extent: extent.artifact.target),
)
FILE = Dimension("file", "input file", _from_extent(lambda extent: extent.artifact.file))
MEMBER = Dimension(
    "member",
    "member of an archive, a package or an OBJECT library",
    _from_extent(lambda extent: extent.member.name),
)
SOURCE = Dimension(
    "source", "translation unit; its path in the project where the build knows it", _sources
)
SECTION = Dimension(
    "section", "section of the host file", _from_extent(lambda extent: extent.section)
)

# These say what the bytes are.
KIND = Dimension(
    "kind",
    "`host`, `sass`, `ptx`, or code that does not show its kernels, such as `lto`",
    _from_extent(lambda extent: extent.item.kind),
    vocabulary=KINDS,
)
ARCH = Dimension(
    "arch",
    "architecture, such as `sm_90`, `sm_90a`, `sm_100f`, `compute_90` or `lto_90`",
    _from_extent(lambda extent: extent.arch),
)
PART = Dimension(
    "part",
    "`code`, `data`, `metadata`, `debug`, `container` (headers and padding) or `prelink` (copies "
    "of relocatable code that are left in a linked file, and belong to no kernel)",
    lambda table: Labels[str].of(PARTS).take(table.part),
    vocabulary=PARTS,
)

# These say which function the bytes belong to.
NAMESPACE = Dimension("namespace", "scope of a function, such as `cub::detail`", _namespaces)
TEMPLATE = Dimension(
    "template",
    "qualified name without arguments, such as `blas::gemm`",
    _from_body(bodies.templates),
)
KERNEL = Dimension(
    "kernel",
    "stable signature, such as `blas::gemm<half, 256>(half*)`; device functions have one too, but "
    "are not counted as kernels",
    _from_body(bodies.kernels),
    pattern=KernelPattern,
)
SYMBOL = Dimension("symbol", "mangled name, as it stands in the file", _from_body(bodies.symbols))

VARIABLE = Dimension(
    "variable",
    "`__device__` or `__constant__` variable, such as `noise::table`",
    lambda table: table.cached(variables.names).take(table.variable),
    why_unknown=variables.why_unnamed,
)

# These need more than the manifest: the binary's symbols or line table, or a trace.
_why_no_symbol = _from_host(lambda names: names.why_unnamed)
HOST_SYMBOL = Dimension(
    "host_symbol",
    "host function or variable, such as `blas::plan(int)`",
    _from_host(lambda names: names.symbols),
    why_unknown=_why_no_symbol,
)
HOST_TEMPLATE = Dimension(
    "host_template",
    "qualified name of a host symbol up to its first arguments, such as `std::vector`, or a kind "
    "of overhead, such as `(CUDA launch stubs)`",
    _from_host(lambda names: names.templates),
    why_unknown=_why_no_symbol,
)
HOST_SOURCE = Dimension(
    "host_source",
    "translation unit of host bytes",
    _from_host(lambda names: names.sources),
    why_unknown=_from_host(lambda names: names.why_no_source),
)
LINE = Dimension(
    "line",
    "`file:line` of an instruction: the innermost outside the toolkit's headers",
    lambda table: _divided(table).lines,
)
INLINED = Dimension(
    "inlined", "the function that this line stands in", lambda table: _divided(table).functions
)
LAUNCHED = Dimension(
    "launched",
    "`yes` or `no`, for the kernels that a traced GPU could run; it needs `--trace`",
    _launched,
    vocabulary=("yes", "no"),
)

DIMENSIONS = {
    dimension.name: dimension
    for dimension in (
        *(TARGET, FILE, MEMBER, SOURCE, SECTION),
        *(KIND, ARCH, PART),
        *(NAMESPACE, TEMPLATE, KERNEL, SYMBOL, VARIABLE),
        *(HOST_SOURCE, HOST_TEMPLATE, HOST_SYMBOL),
        *(LINE, INLINED, LAUNCHED),
    )
}
"""The dimensions that a user can name."""

OF_LINES = (LINE, INLINED)
"""The dimensions that need a table with a row for each source line; see `table_for`."""
OF_HOST = (HOST_SOURCE, HOST_TEMPLATE, HOST_SYMBOL)
"""The dimensions that need a table with a row for each host symbol."""

# Only the package itself groups by these.
CATEGORY = Dimension(
    "category", "finer than `part`", lambda table: Labels[str].of(CATEGORIES).take(table.category)
)
ROLE = Dimension(
    "role",
    "`kernel`, `function` or `callee`",
    lambda table: Labels[str].of(table.cached(bodies.roles).tolist()).take(table.body),
)
NAMED = Dimension("kernel", "what `-k` searches", _from_body(bodies.distinct_names))
DIGEST = Dimension("digest", "content of a body", _from_body(bodies.digests))


def dimension(name: str) -> Dimension:
    """Return the dimension that a user has named."""
    if name not in DIMENSIONS:
        raise QueryError(unknown_name("dimension", name, DIMENSIONS))
    return DIMENSIONS[name]


def table_for(table: Table, dimensions: Collection[Dimension]) -> Table:
    """Return the table, divided by host symbol and by source line as these dimensions need."""
    # Most build steps read no symbols and no code, and should not wait for their readers.
    if not table.host_names and any(by in OF_HOST for by in dimensions):
        from cudabloat.library.table.host import HostTable

        table = table.cached(HostTable)
    if not table.is_divided and any(by in OF_LINES for by in dimensions):
        from cudabloat.library.table.divided import DividedTable

        table = table.cached(DividedTable)
    return table
