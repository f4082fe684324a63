"""Computes the value of each row, for the metrics that `metrics` lists.

What a row holds depends on the metric's rollup. For a sum, it is the row's own share. For a maximum
or a minimum, every row of a function has that function's figure. For a count, a row has a number
that identifies the thing to count, since the query counts the distinct values of a group.
"""

from collections.abc import Callable, Sequence

import numpy as np

from cudabloat.base.units import apportion
from cudabloat.binary.model import HOST_KINDS, Contents, Resource
from cudabloat.library.occupancy import Occupancy
from cudabloat.library.table import bodies, variables
from cudabloat.library.table.copies import rows_of_copied_members
from cudabloat.library.table.dimensions import KERNEL, KIND, PART, ROLE, SOURCE
from cudabloat.library.table.occupancy import max_blocks, occupancies
from cudabloat.library.table.rows import (
    NO_VALUE,
    Column,
    Ints,
    Labels,
    Mask,
    Table,
    WeightedOffsets,
    combine,
)
from cudabloat.library.table.unknowns import causes_of, damaged_rows, opaque_rows, unsized_rows

_NO_LOG, _NOT_IN_LOG = 1, 2
_CAUSES_OF_NO_TIME = [None, "only a build tree's Ninja log has it", "Ninja's log lacks a source"]


def file_size(table: Table) -> Column:
    return Column(table.file_size)


def installed_size(table: Table) -> Column:
    return Column(table.installed_size)


def device_size(table: Table) -> Column:
    return Column(table.file_size * _is_device_code(table), table.cached(unsized_rows))


def host_size(table: Table) -> Column:
    return Column(table.file_size * ~_is_device_code(table), table.cached(unsized_rows))


def unpacked_size(table: Table) -> Column:
    return Column(table.unpacked_size, table.cached(damaged_rows))


def code_size(table: Table) -> Column:
    return Column(table.unpacked_size * table.is_category("code"), table.cached(damaged_rows))


def ptx_size(table: Table) -> Column:
    return _file_size_of(table, KIND.labels(table).equal("ptx"))


def debug_size(table: Table) -> Column:
    return _file_size_of(table, PART.labels(table).equal("debug") & _is_device_code(table))


def duplicate_size(table: Table) -> Column:
    in_repeated_body: Mask = np.append(table.cached(bodies.repeats), False)[table.body]
    is_copy = in_repeated_body | variables.repeated_rows(table)
    is_copy |= table.cached(rows_of_copied_members)
    is_unknown = variables.rows_that_may_repeat(table) & ~is_copy
    return Column(table.file_size * is_copy, causes_of(table, is_unknown, "variables"))


def images(table: Table) -> Column:
    is_counted = KIND.labels(table).equal("sass", "ptx")
    return Column(np.where(is_counted, table.extent, NO_VALUE), table.cached(damaged_rows))


def kernels(table: Table) -> Column:
    return _in_kernels(table, KERNEL.labels(table).codes)


def kernel_bodies(table: Table) -> Column:
    return _in_kernels(table, table.body)


def resource(name: Resource, table: Table) -> Column:
    """Return a figure that the cubin records for each function, such as its registers."""
    return _from_contents(table, lambda contents: _sum_of_resources(contents, [name]), name)


def spills(names: Sequence[Resource], table: Table) -> Column:
    """Return the bytes of spill stores, of spill loads, or of both."""

    def spill_instructions(body: int) -> WeightedOffsets:
        # Most build steps read no code, and should not wait for its readers.
        from cudabloat.library.table.code import code_of

        marks = code_of(table).spills(body)
        sizes = {"spill_stores": marks.stores, "spill_loads": marks.loads}
        return marks.offsets, np.sum([sizes[name] for name in names], axis=0)

    totals = _from_contents(table, lambda contents: _sum_of_resources(contents, names), "spills")
    return Column(table.by_instruction(totals.values, spill_instructions), totals.causes)


def launch_bounds(table: Table) -> Column:
    def of_image(contents: Contents) -> list[int | None]:
        return [threads or NO_VALUE for threads in contents.launch_bounds]

    return _from_contents(table, of_image, "launch_bounds")


def occupancy(table: Table) -> Column:
    """Return the occupancy in per cent."""
    results = table.cached(occupancies)
    percents = [result.percent if isinstance(result, Occupancy) else result for result in results]
    return _from_figures_or_causes(table, percents)


def max_block(table: Table) -> Column:
    return _from_figures_or_causes(table, max_blocks(table))


def _from_figures_or_causes(table: Table, of_bodies: list[int | str | None]) -> Column:
    """Make a column from each body's figure, or why it is unknown. Damage goes before any cause."""
    results = [*of_bodies, None]
    figures = [result if isinstance(result, int) else NO_VALUE for result in results]
    causes = Labels.of(result if isinstance(result, str) else None for result in results)
    causes, damage = causes.take(table.body), table.cached(damaged_rows)
    codes = np.where(damage.codes > 0, damage.codes + len(causes.names) - 1, causes.codes)
    return Column(np.array(figures)[table.body], Labels([*causes.names, *damage.names[1:]], codes))


def compile_time(table: Table) -> Column:
    """Share out the time to compile each source over its device code, by the unpacked bytes."""
    logs, sources = table.cached(_compile_logs), SOURCE.labels(table)
    artifacts = table.artifact_of_extent[table.extent]
    times = np.zeros(len(table), np.int64)
    causes = np.array([_NO_LOG if log is None else 0 for log in logs], np.int64)[artifacts]
    timed = np.flatnonzero((sources.codes > 0) & (causes == 0) & _is_device_code(table))
    groups = combine(artifacts[timed], sources.codes[timed])
    order = np.argsort(groups, kind="stable")
    for rows in np.split(timed[order], np.flatnonzero(np.diff(groups[order])) + 1):
        if len(rows):
            time = (logs[artifacts[rows[0]]] or {}).get(sources[rows[0]] or "")
            if time is None:
                causes[rows] = _NOT_IN_LOG
            else:
                times[rows] = apportion(time, table.unpacked_size[rows].tolist())
    return Column(times, Labels(_CAUSES_OF_NO_TIME, causes))


def has_compile_times(table: Table) -> bool:
    return any(table.cached(_compile_logs))


def _compile_logs(table: Table) -> list[dict[str, int] | None]:
    return [read() for read in table.files.compile_times] or [None] * len(table.artifacts)


def _is_device_code(table: Table) -> Mask:
    return ~KIND.labels(table).equal(*HOST_KINDS)


def _file_size_of(table: Table, rows: Mask) -> Column:
    return Column(table.file_size * rows, table.cached(damaged_rows))


def _in_kernels(table: Table, values: Ints) -> Column:
    """Keep the values of the rows that belong to kernels, and not to device functions."""
    is_kernel = ROLE.labels(table).equal("kernel")
    return Column(np.where(is_kernel, values, NO_VALUE), table.cached(opaque_rows))


def _from_contents(
    table: Table, of_image: Callable[[Contents], list[int | None]], topic: str
) -> Column:
    """Give each row the value of its function, from a list for each image.

    None in such a list is an unknown value, whose cause is `Contents.unknown[topic]`.
    """
    values = list(table.of_bodies(lambda _, contents: of_image(contents)))
    known = np.array([0 if value is None else value for value in values] + [NO_VALUE], np.int64)
    is_unknown = np.array([value is None for value in values] + [False])[table.body]
    return Column(known[table.body], causes_of(table, is_unknown, topic))


def _sum_of_resources(contents: Contents, names: Sequence[Resource]) -> list[int | None]:
    """Add up some resources for each function of an image. PTX has none."""
    if not contents.resources:
        return [NO_VALUE] * len(contents.symbols)
    sums, *addends = (contents.resources[name] for name in names)
    for addend in addends:
        sums = [None if a is None or b is None else a + b for a, b in zip(sums, addend)]
    return sums
