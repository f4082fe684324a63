"""Selects the rows of the kernels that a user has named, as `-k` does."""

from collections.abc import Iterable, Iterator

from cudabloat.base.kernel_search import NamedKernel, search_all
from cudabloat.library.table import bodies
from cudabloat.library.table.dimensions import NAMED
from cudabloat.library.table.query import Filter
from cudabloat.library.table.rows import Table


def with_kernels(where: Filter, names: Iterable[str], tables: Iterable[Table]) -> Filter:
    """Narrow a filter to the kernels with these names. Each name must find one in some table.

    A name is read in one way for all the tables, so that both sides of a diff select the same.
    """
    searches = search_all(names, (kernel for table in tables for kernel in kernels_of(table)))
    return {**where, NAMED: [*searches]} if searches else where


def kernels_of(table: Table) -> Iterator[NamedKernel]:
    kernels = table.cached(bodies.roles).equal("kernel").nonzero()[0]
    columns = (table.cached(column) for column in (bodies.distinct_names, bodies.symbols))
    labels, symbols = (column.take(kernels).tolist() for column in columns)
    return ((label or "", symbol or "") for label, symbol in zip(labels, symbols))
