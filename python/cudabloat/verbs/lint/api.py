"""Defines `lint()`, the function behind `cudabloat lint`, and selects the code that it checks."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cudabloat.base.errors import QueryError
from cudabloat.library.api import load
from cudabloat.library.library import Library, Names, Where, as_list
from cudabloat.library.loader import InputLike
from cudabloat.library.locating import CompileSettings
from cudabloat.library.table.calls import reachable
from cudabloat.library.table.dimensions import ARCH, FILE, KIND, MEMBER, SOURCE, TARGET
from cudabloat.library.table.named import with_kernels
from cudabloat.library.table.query import Filter, parse_filter, select
from cudabloat.library.table.rows import Mask, Table
from cudabloat.library.table.suggestions import did_you_mean_pattern, suggested_pattern
from cudabloat.sass.lint.rules import chosen_rules
from cudabloat.verbs.lint.copies import find_copies
from cudabloat.verbs.lint.findings import lint_rows, rows_hiding_kernels
from cudabloat.verbs.lint.folding import fold
from cudabloat.verbs.lint.result import LintResult

_IMAGE_DIMENSIONS = (TARGET, FILE, MEMBER, SOURCE, ARCH, KIND)


def lint(
    *paths: InputLike,
    rules: Names = "default",
    kernel: Names = (),
    where: Where | None = None,
    jobs: int | None = None,
    on_compile: Callable[[str], None] | None = None,
) -> LintResult:
    """Find performance cliffs in the SASS of the selected kernels, and of their callees.

    `rules` are names, among which `default` and `all` stand for several. Code that a rule could not
    check shows in the result's `unlinted`. To select no code at all is a `QueryError`.

    In a build folder, a source whose findings have no lines is compiled again with line info.
    `on_compile` is called with its name before that.

    >>> result = cudabloat.lint("libkernels.so", rules="div64", kernel="plain")
    >>> result.status, result.linted, result.findings
    (0, 1, [])
    """
    chosen, selection = chosen_rules(as_list(rules)), parse_filter(where or {})
    if not chosen:
        raise QueryError("there must be at least one rule")
    library = load(*paths, jobs=jobs)
    table = library.for_dimensions(selection).table
    selection = with_kernels(selection, as_list(kernel), [table])
    rows = _rows_to_lint(table, selection)
    copies, notes = find_copies(library, table, rows, chosen, CompileSettings(jobs, on_compile))
    result = lint_rows(table, rows, chosen, jobs, copies)
    if not result.linted and not result.unlinted:
        raise QueryError(_why_nothing_is_selected(library, table, selection))
    return replace(result, notes=notes, folded=fold(table, result.findings))


def _rows_to_lint(table: Table, where: Filter) -> Mask:
    """Select what matches `where`, what that calls, and the images that may hide a match."""
    of_images = {by: patterns for by, patterns in where.items() if by in _IMAGE_DIMENSIONS}
    rows = select(table, where) | (select(table, of_images) & rows_hiding_kernels(table))
    if table.is_divided:
        return rows
    reaches, is_called = table.cached(reachable), np.zeros(len(table.extent_of_body) + 1, bool)
    for callees in filter(None, map(reaches.get, table.bodies_in(rows).tolist())):
        is_called[callees.certain + callees.possible] = True
    rows |= is_called[table.body]
    return rows


def _why_nothing_is_selected(library: Library, table: Table, where: Filter) -> str:
    for by, patterns in where.items():
        labels = by.labels(table).present()
        if not any(pattern.matches_any(labels) for pattern in patterns):
            hint = did_you_mean_pattern(suggested_pattern(patterns[0].text, labels))
            return f"the {by.name} '{patterns[0].text}' matches nothing{hint}"
    return f"{library.origin} has no kernels to lint{' in that selection' if where else ''}"
