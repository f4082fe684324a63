"""Selects the rows of the kernels that a user has named, as `-k` does."""

from collections.abc import Iterable, Iterator, Sequence

from cudabloat.base.kernel_search import NamedKernel, search_all
from cudabloat.library.table import bodies
from cudabloat.library.table.calls import reachable
from cudabloat.library.table.dimensions import NAMED
from cudabloat.library.table.query import Filter
from cudabloat.library.table.rows import Table


def with_kernels(where: Filter, names: Iterable[str], tables: Iterable[Table]) -> Filter:
    """Narrow a filter to the kernels with these names. Each name must find one in some table.

    A name is read in one way for all the tables.
    """
    searches = search_all(names, (kernel for table in tables for kernel in kernels_of(table)))
    return {**where, NAMED: [*searches]} if searches else where


def with_compared_kernels(where: Filter, names: Sequence[str], old: Table, new: Table) -> Filter:
    """Narrow a diff to the kernels with these old or new names, and to what they call.

    Both sides select the same, so a function that only one of them calls is not taken for new.
    """
    if not names:
        return where
    new_labels = dict(_new_labels(old))
    kernels = [*kernels_of(old), *kernels_of(new), *((label, "") for label in new_labels)]
    searches = search_all(names, kernels)
    for search in searches:
        search.labels |= {new_labels[label] for label in search.labels & new_labels.keys()}
        search.labels |= {*_callees(old, search.labels), *_callees(new, search.labels)}
    return {**where, NAMED: [*searches]}


def _new_labels(table: Table) -> Iterator[tuple[str, str]]:
    """Yield the label that each renamed kernel had, with the one that it has in the table."""
    former = {now: before for before, now in (table.new_names or {}).items()}
    kernels = table.cached(bodies.roles).equal("kernel").nonzero()[0]
    columns = (table.cached(column) for column in (bodies.kernels, bodies.distinct_names))
    for name, label in zip(*(column.take(kernels).tolist() for column in columns)):
        if name and label and name in former:
            yield label.replace(name, former[name], 1), label


def _callees(table: Table, callers: set[str]) -> Iterator[str]:
    labels = table.cached(bodies.distinct_names)
    for body, callees in table.cached(reachable).items():
        if labels[body] in callers:
            yield from (labels[callee] or "" for callee in callees.certain + callees.possible)


def kernels_of(table: Table) -> Iterator[NamedKernel]:
    kernels = table.cached(bodies.roles).equal("kernel").nonzero()[0]
    columns = (table.cached(column) for column in (bodies.distinct_names, bodies.symbols))
    labels, symbols = (column.take(kernels).tolist() for column in columns)
    return ((label or "", symbol or "") for label, symbol in zip(labels, symbols))
