"""`explain` chooses the functions to show, the worst first.

Each is one body of SASS, given by its number in the table. Identical copies count once, and a
callee that lies inside a kernel's code is shown as a part of that kernel.
"""

from collections.abc import Iterable, Iterator
from itertools import zip_longest

import numpy as np

from cudabloat.base.errors import QueryError
from cudabloat.binary.model import Artifact, Verdict
from cudabloat.library.library import Library
from cudabloat.library.table import bodies
from cudabloat.library.table.metrics import METRICS, Metric, metric
from cudabloat.library.table.rows import Ints, Table

SPILLS, CODE_SIZE, REGISTERS = METRICS["spills"], METRICS["code_size"], METRICS["registers"]


def metric_of(verdict: Verdict) -> Metric | None:
    """Return the metric of a verdict on a maximum or on growth, or None for any other verdict."""
    if verdict.bound not in ("max", "growth") or not verdict.metric:
        return None
    try:
        return metric(verdict.metric)
    except QueryError:
        return None  # It is a pattern of instructions, or a metric of a later release.


def failures_of(library: Library) -> Iterator[tuple[Verdict, list[int]]]:
    """Yield the failed verdicts in the manifests, each with the functions behind it."""
    for item in library.inputs:
        for verdict in item.artifact.verdicts:
            if verdict.status == "failed":
                yield verdict, behind(verdict, item.artifact, library.table)


def behind(verdict: Verdict, artifact: Artifact, table: Table) -> list[int]:
    """List the functions behind a failure, those with the most of its metric first.

    The templates that the failure lists go before that, in its order, as they are what has grown.
    """
    # A verdict numbers the bodies of its own artifact, and the table may hold several artifacts.
    in_artifact = table.of_extents(lambda extent: extent.artifact is artifact)[table.extent_of_body]
    candidates, numbers = in_artifact.nonzero()[0], np.array(verdict.bodies, np.int64)
    functions = candidates[numbers[numbers < len(candidates)]]
    by = metric_of(verdict)
    # A pattern needs nvdisasm, a count ranks nothing, and a function's bytes are mostly its code.
    if not by or by.pattern or by.rollup == "count" or (by.unit, by.rollup) == ("bytes", "sum"):
        by = CODE_SIZE
    listed = [contributor.labels.get("template") for contributor in verdict.contributors]
    templates = table.cached(bodies.templates).take(functions).tolist()
    ranks = [listed.index(name) if name and name in listed else len(listed) for name in templates]
    order = np.lexsort((-value_per_body(table, by)[functions], np.array(ranks)))
    return _explainable(table, functions[order])


def worst_first(table: Table, functions: Ints) -> list[int]:
    """Order functions by their spills, and then by their size."""
    spills, sizes = (value_per_body(table, by)[functions] for by in (SPILLS, CODE_SIZE))
    return _explainable(table, functions[np.lexsort((-sizes, -spills))])


def interleave(table: Table, lists: Iterable[list[int]]) -> list[int]:
    """Merge lists of functions, so that the first of each list is near the top."""
    merged = [body for turn in zip_longest(*lists) for body in turn if body is not None]
    return _explainable(table, np.array(merged, np.int64))


def value_per_body(table: Table, by: Metric) -> Ints:
    """Roll a metric up from the rows of a table to its bodies."""
    values = np.zeros(len(table.extent_of_body) + 1, np.int64)
    combine = np.add if by.rollup == "sum" else np.maximum
    combine.at(values, table.body, by.column(table).values)
    # The rows of no body have the number -1, and so went into the last item.
    return values[:-1]


def _explainable(table: Table, functions: Ints) -> list[int]:
    """Keep one copy of the SASS, with a kernel in the place of each callee that lies inside it."""
    is_sass = table.of_extents(lambda extent: extent.item.kind == "sass")[table.extent_of_body] > 0
    roles, identities = table.cached(bodies.roles), table.cached(bodies.identities)
    first_copies: dict[int, int] = {}
    for body in functions[is_sass[functions]].tolist():
        if roles[body] == "callee":
            body = table.cached(_enclosing_kernels).get(body)
        if body is not None:
            first_copies.setdefault(int(identities[body]), body)
    return list(first_copies.values())


def _enclosing_kernels(table: Table) -> dict[int, int]:
    """Map each callee, whose symbol is `$kernel$callee`, to its kernel."""
    keys = list(zip(table.extent_of_body.tolist(), table.cached(bodies.symbols).tolist()))
    body_by_key = {key: body for body, key in enumerate(keys)}
    kernels = {}
    for callee in table.cached(bodies.roles).equal("callee").nonzero()[0].tolist():
        extent, symbol = keys[callee]
        if (key := (extent, (symbol or "")[1:].partition("$")[0])) in body_by_key:
            kernels[callee] = body_by_key[key]
    return kernels
