"""Adds the arguments that select and group rows, and applies them to a table."""

import argparse
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from cudabloat.base.errors import QueryError
from cudabloat.cli.options.values import assignment, names

if TYPE_CHECKING:
    from cudabloat.library.table.dimensions import Dimension
    from cudabloat.library.table.metrics import Metric
    from cudabloat.library.table.rows import Mask, Table

# A filter is searched for word by word if it is a truncated label, or a few plain words.
_WORDS = re.compile(r"…|^\w+(?: +\w+)+$")


class Kernels:
    """The argument of `add_kernel`."""

    kernel: list[str]


class Where(Kernels):
    """The arguments of `add_where`."""

    where: list[tuple[str, str]]
    arch: list[str]

    @property
    def patterns(self) -> dict[str, list[str]]:
        """Return the patterns by dimension. Those of one dimension are alternatives."""
        terms = [*self.where, *(("arch", arch) for arch in self.arch)]
        return {name: [text for by, text in terms if by == name] for name, _ in terms}


class Grouping(Where):
    """The arguments of `add_grouping`."""

    by: list[str]
    show: list[str]


class Filters(Where):
    """The arguments of `add_filters`."""

    filter: str | None


def add_grouping(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--by",
        type=names,
        action="extend",
        default=[],
        metavar="DIMENSIONS",
        help="group, such as arch,template",
    )
    add_where(parser)
    parser.add_argument(
        "--show",
        type=names,
        action="extend",
        default=[],
        metavar="METRICS",
        help="such as file_size,registers,op.LDG",
    )


def add_kernel(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-k",
        "--kernel",
        action="append",
        default=[],
        metavar="NAME",
        help="only these kernels, such as gemm or 'gemm<128>'; repeatable",
    )


def add_where(parser: argparse.ArgumentParser) -> None:
    add_kernel(parser)
    parser.add_argument(
        "--where",
        type=assignment,
        action="append",
        default=[],
        metavar="DIMENSION=PATTERN",
        help="keep the rows that match, such as 'arch=sm_90*'; repeatable",
    )
    parser.add_argument(
        "-a",
        "--arch",
        action="append",
        default=[],
        help="the same as --where arch=ARCH, but it must exist",
    )


def add_filters(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-r",
        "--filter",
        metavar="REGEX",
        help="as in cubloaty: list only the functions and variables with a match, in any case",
    )


def parse_grouping(options: Grouping) -> "tuple[list[Dimension], list[Metric]]":
    """Turn names into dimensions and metrics. Called first, it makes a misspelling fail fast."""
    if not (options.patterns or options.by or options.show):
        return [], []  # Writing a manifest needs no table.
    from cudabloat.library.table.dimensions import dimension
    from cudabloat.library.table.metrics import metric
    from cudabloat.library.table.query import parse_filter

    parse_filter(options.patterns)
    by, show = map(dimension, options.by), map(metric, options.show)
    return list(dict.fromkeys(by)), list(dict.fromkeys(show))


def require_archs(options: Where, *tables: "Table") -> None:
    """Refuse an `--arch` for which none of the inputs has code."""
    from cudabloat.base.arch import arch_order
    from cudabloat.library.table.dimensions import ARCH

    for arch in options.arch:
        present = {label for table in tables for label in ARCH.labels(table).present()}
        if not ARCH.pattern(arch).matches_any(present):
            names = ", ".join(sorted(present, key=arch_order)) or "none"
            raise QueryError(f"there is no code for '{arch}'; the architectures are {names}")


def filtered_rows(table: "Table", options: Filters) -> "tuple[Mask, Mask]":
    """Return what `-k`, `--where` and `--arch` select, and what `--filter` leaves of that."""
    from cudabloat.library.table.dimensions import KERNEL
    from cudabloat.library.table.named import with_kernels
    from cudabloat.library.table.query import parse_filter, select

    require_archs(options, table)
    rows = select(table, with_kernels(parse_filter(options.patterns), options.kernel, [table]))
    if not options.filter:
        return rows, rows
    if names := functions_by_label(table, options.filter):
        return rows, rows & KERNEL.labels(table).where(names.__contains__)
    return rows, rows & _matching(table, options.filter)


def functions_by_label(table: "Table", text: str) -> set[str]:
    """Return the functions that `--filter` finds as a short label or as words.

    There are none if it matches any as a regular expression, which takes precedence.
    """
    from cudabloat.library.table.bodies import short_labels

    with suppress(QueryError):
        if _matching(table, text).any():
            return set()
    short = table.cached(short_labels)
    return set(short.find(text) or (short.search(text) if _WORDS.search(text) else ()))


def _matching(table: "Table", regex: str) -> "Mask":
    """Select the rows of the functions and variables that have a match, in any case."""
    from cudabloat.base.patterns import Pattern
    from cudabloat.library.table.dimensions import KERNEL, SYMBOL, VARIABLE

    matches = Pattern(f"re:{regex}", ignore_case=True).matches
    # A filter that was written for cubloaty may expect the return type before the name.
    by_name = KERNEL.labels(table).where(lambda name: matches(name) or matches(f"void {name}"))
    return by_name | SYMBOL.labels(table).where(matches) | VARIABLE.labels(table).where(matches)
