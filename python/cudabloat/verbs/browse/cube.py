"""Packs the table for the page as a data cube: a cell for each kernel, architecture and source.

The cells are fine enough for every grouping that the page offers, so its script only adds them up
or takes their extreme. They are stored in columns, and `assets/cube.js` unpacks them. A diff has
the cells of the old side, and then those of the new side.
"""

import base64
import zlib
from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from itertools import accumulate, chain

import msgspec
import numpy as np
from msgspec.structs import replace

from cudabloat.base.program import escape_message
from cudabloat.base.short_names import ShortLabels
from cudabloat.binary.model import HOST_KINDS
from cudabloat.library.match.sides import Side
from cudabloat.library.occupancy import Occupancy
from cudabloat.library.table.bodies import kernels
from cudabloat.library.table.columns import has_compile_times
from cudabloat.library.table.copies import rows_of_parts
from cudabloat.library.table.dimensions import (
    ARCH,
    FILE,
    HOST_SOURCE,
    HOST_SYMBOL,
    HOST_TEMPLATE,
    KERNEL,
    KIND,
    LAUNCHED,
    MEMBER,
    NAMESPACE,
    PART,
    SOURCE,
    TARGET,
    TEMPLATE,
    VARIABLE,
    Dimension,
)
from cudabloat.library.table.host import divided_by_symbol
from cudabloat.library.table.host_sizes import SMALLER_SYMBOLS
from cudabloat.library.table.metrics import COMPILE_TIME, METRICS, Metric
from cudabloat.library.table.occupancy import occupancies
from cudabloat.library.table.query import Cells, cells, unknown_label_notes
from cudabloat.library.table.rows import NO_VALUE, Ints, Labels, Table, combine


def _content(table: Table) -> Labels[str]:
    """Label the bytes of functions alike, and all other device bytes by their `part`.

    The dimension `part` itself would split every kernel's cell in three.
    """
    parts = PART.labels(table)
    names = {"prelink": "pre-link copies", "container": "headers and padding"}
    labels = [name and names.get(name, f"common device {name}") for name in parts.names]
    codes = np.where(table.body >= 0, len(labels), parts.codes)
    codes[KIND.labels(table).equal(*HOST_KINDS)] = len(labels) + 1
    return Labels([*labels, "kernels and functions", "host code and data"], codes)


CONTENT = Dimension("content", "functions, and the kinds of bytes around them", _content)
_DIMENSIONS = (TARGET, FILE, MEMBER, ARCH, SOURCE, NAMESPACE, TEMPLATE, KERNEL, CONTENT, VARIABLE)
_MOST_HOST_SYMBOLS = 5000
_ABOUT_A_METRIC = ("name", "help", "unit", "rollup", "counts_spills", "counts_distinct_kernels")


def _largest_host_symbols(table: Table) -> Labels[str]:
    """Name only the largest symbols, as all those of a large library would outweigh the page."""
    assert table.host_names
    labels = table.host_names.largest_symbols(_MOST_HOST_SYMBOLS, SMALLER_SYMBOLS)
    return labels.take(table.host_piece)


def _with_host_symbols(
    sides: Sequence[Side], by: Sequence[Dimension]
) -> tuple[Sequence[Side], list[Dimension]]:
    """Divide the sides by host symbol, and return them with the dimensions that they gain.

    The sides of a diff stay as they are unless both have their binaries.
    """
    if len(sides) > 1 and not all(all(side.table.files.binaries) for side in sides):
        return sides, []
    divided = [Side(*divided_by_symbol(*side)) for side in sides]
    symbols = (
        HOST_SYMBOL if HOST_SYMBOL in by else replace(HOST_SYMBOL, compute=_largest_host_symbols)
    )
    return divided, [HOST_SOURCE, HOST_TEMPLATE, symbols]


class Cube:
    """The cells of one table, or of the two sides of a diff."""

    def __init__(
        self, sides: Sequence[Side], by: Sequence[Dimension], metrics: Sequence[Metric]
    ) -> None:
        """Make the cells, with `by` and `metrics` beside the usual dimensions and metrics."""
        of_host: list[Dimension] = []
        # A page by source line is about device code.
        if not any(side.table.is_divided for side in sides):
            sides, of_host = _with_host_symbols(sides, by)
        self._tables = [side.table for side in sides]
        self.short_labels = ShortLabels(
            name for table in self._tables for name in table.cached(kernels).present()
        )
        traced = [LAUNCHED] * all(table.launched for table in self._tables)
        self._by = list(dict.fromkeys([*_DIMENSIONS, *of_host, *traced, *by]))
        timed = [COMPILE_TIME] * all(map(has_compile_times, self._tables))
        # An image belongs to many cells, so their counts do not add up.
        wanted = {metric.name: metric for metric in (*METRICS.values(), *timed, *metrics)}
        self._metrics = [metric for metric in wanted.values() if not metric.counts_images]
        self._sides = [cells(side.table, side.rows, self._by, self._metrics) for side in sides]
        sizes = (len(side.labels[TARGET].codes) for side in self._sides)
        self._starts = list(accumulate(sizes, initial=0))
        self._labels = {
            dimension: _concatenate(self._labels_of_sides(dimension)) for dimension in self._by
        }

    def _labels_of_sides(self, by: Dimension) -> list[Labels[str]]:
        """Return each side's labels. Two compared files count as one, whatever their names."""
        of_sides = [side.labels[by] for side in self._sides]
        if by in (TARGET, FILE) and all(len(table.artifacts) == 1 for table in self._tables):
            (artifact,) = self._tables[-1].artifacts
            names = [None, getattr(artifact, by.name)]
            return [Labels(names, np.ones_like(labels.codes)) for labels in of_sides]
        return of_sides

    @cached_property
    def codes(self) -> dict[str, dict[str, int]]:
        """Map each dimension's labels to their codes."""
        return {
            by.name: {name: code for code, name in enumerate(labels.names) if name}
            for by, labels in self._labels.items()
        }

    def cells_of(self, bodies: Ints) -> list[int]:
        """List the cells that hold these bodies of the new side, and the old side's like cells."""
        first_new = self._starts[-2]
        of_rows = self._sides[-1].of_row[np.isin(self._tables[-1].body, bodies)]
        holding = np.unique(of_rows[of_rows >= 0]) + first_new
        functions = reduce(combine, (self._labels[by].codes for by in (TARGET, ARCH, KERNEL)))
        copies = reduce(combine, (self._labels[by].codes for by in (SOURCE, MEMBER)), functions)
        # An old copy that has moved to another source counts, but not one that lives on elsewhere.
        other_copies = np.setdiff1d(copies[first_new:], copies[holding])
        is_alike = np.isin(functions, functions[holding]) & ~np.isin(copies, other_copies)
        return list(map(int, chain(np.flatnonzero(is_alike[:first_new]), holding)))

    def cells_of_code(self, bodies: Sequence[int]) -> list[int]:
        """List the cells that hold the code of these bodies of the new side."""
        holding = {int(self._cells_of_bodies[-1][body]) for body in bodies} - {-1}
        return sorted(cell + self._starts[-2] for cell in holding)

    @cached_property
    def _cells_of_bodies(self) -> list[Ints]:
        return list(map(_cell_of_each_body, self._tables, self._sides))

    def pack(self, document: dict[str, object]) -> str:
        """Pack `document` together with the labels and figures of the cells."""
        labels = {by.name: column for by, column in self._labels.items()}
        columns = {f"label {name}": column.codes for name, column in labels.items()}
        metrics = []
        for metric in self._metrics:
            sides = [side.columns[metric] for side in self._sides]
            values = np.concatenate([side.values for side in sides])
            columns[f"value {metric.name}"] = values - NO_VALUE
            causes = _concatenate(
                side.causes or Labels[str]([None], side.values * 0) for side in sides
            )
            if len(causes.names) > 1:
                columns[f"cause {metric.name}"] = causes.codes
            about = {key: getattr(metric, key) for key in _ABOUT_A_METRIC}
            metrics.append({**about, "causes": causes.names})
        lowest = Labels.of(chain(*map(_lowest_occupancies, self._tables, self._sides)))
        columns["occupancy"] = lowest.codes
        columns["is part"] = np.concatenate(list(map(_are_parts, self._tables, self._sides)))
        header = {
            "shortLabels": [name and self.short_labels[name] for name in labels["kernel"].names],
            "labels": {name: column.names for name, column in labels.items()},
            "unknownLabels": {by.name: self._unknown_labels(by) for by in self._by},
            "metrics": metrics,
            "sides": self._starts,
            "occupancies": [occupancy and _fields(occupancy) for occupancy in lowest.names],
        }
        return _pack(document | header, columns)

    def _unknown_labels(self, by: Dimension) -> list[str]:
        notes = (note for table in self._tables for note in unknown_label_notes(table, {}, [by]))
        return list(map(escape_message, dict.fromkeys(notes)))

    def pack_opcodes(self) -> str:
        """Pack each cell's counts of mnemonics. They outweigh all else, so they load apart."""
        images = [
            [extent.contents for extent in table.extents if extent.contents]
            for table in self._tables
        ]
        mnemonics = sorted({name for side in images for image in side for name in image.opcodes})
        numbers, width = {name: n for n, name in enumerate(mnemonics)}, len(mnemonics) or 1
        keys, counts = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
        for cell_of_body, start, contents in zip(self._cells_of_bodies, self._starts, images):
            firsts = accumulate((len(image.symbols) for image in contents), initial=0)
            for image, first in (pair for pair in zip(contents, firsts) if pair[0].opcodes):
                of_bodies = cell_of_body[first : first + len(image.symbols)]
                matrix = np.array(list(image.opcodes.values()), np.int64) * (of_bodies >= 0)
                names, bodies = matrix.nonzero()
                codes = np.array([numbers[name] for name in image.opcodes])
                keys.append((of_bodies[bodies] + start) * width + codes[names])
                counts.append(matrix[names, bodies])
        distinct, groups = np.unique(np.concatenate(keys), return_inverse=True)
        columns = {
            "lengths": np.bincount(distinct // width, minlength=self._starts[-1]),
            "mnemonics": distinct % width,
            "counts": np.bincount(groups, np.concatenate(counts)).astype(np.int64),
        }
        return _pack({"mnemonics": mnemonics}, columns)


def _concatenate(sides: Iterable[Labels[str]]) -> Labels[str]:
    """Join columns end to end, with only the labels that occur. Sorted ones compress far better."""
    columns = list(sides)
    names = [None, *sorted({name for column in columns for name in column.present()})]
    numbers = {name: number for number, name in enumerate(names)}
    codes = [
        np.array([numbers.get(name, 0) for name in column.names])[column.codes]
        for column in columns
    ]
    return Labels(names, np.concatenate(codes))


def _cell_of_each_body(table: Table, side: Cells) -> Ints:
    """Return the cell with each body's code, or -1 where the page leaves that out."""
    cell_of_body, code = np.full(len(table.extent_of_body), -1), table.is_category("code")
    cell_of_body[table.body[code]] = side.of_row[code]
    return cell_of_body


def _are_parts(table: Table, side: Cells) -> Ints:
    """Mark with 1 the cells of the libraries that are linked into other targets."""
    marks = np.zeros(len(side.labels[TARGET].codes), np.int64)
    if (parts := table.cached(rows_of_parts)) is not None:
        marks[side.of_row[parts & (side.of_row >= 0)]] = 1
    return marks


def _lowest_occupancies(table: Table, side: Cells) -> list[Occupancy | None]:
    """Return the lowest occupancy in each cell, which also says what limits it."""
    lowest: list[Occupancy | None] = [None] * len(side.labels[TARGET].codes)
    of_bodies, rows = table.cached(occupancies), table.is_category("code") & (side.of_row >= 0)
    rows &= table.body >= 0
    for body, cell in zip(table.body[rows].tolist(), side.of_row[rows].tolist()):
        occupancy, before = of_bodies[body], lowest[cell]
        if isinstance(occupancy, Occupancy) and (not before or occupancy.percent < before.percent):
            lowest[cell] = occupancy
    return lowest


def _fields(occupancy: Occupancy) -> dict[str, object]:
    figures = {
        name: getattr(occupancy, name) for name in ("threads", "blocks", "percent", "limited_by")
    }
    return {**figures, "declared": occupancy.demand.threads is not None}


def _pack(header: dict[str, object], columns: dict[str, Ints]) -> str:
    """Return a line of JSON and then the columns that it lists, deflated and in base64.

    A column is stored as the lowest byte of each value, then the next higher byte of each, and so
    on as far as any is not zero.
    """
    layout, planes = [], []
    for name, column in columns.items():
        depth = (int(column.max(initial=0)).bit_length() + 7) // 8
        layout.append((name, len(column), depth))
        planes += [(column >> 8 * byte).astype(np.uint8).tobytes() for byte in range(depth)]
    line = msgspec.json.encode({**header, "layout": layout})
    return base64.b64encode(zlib.compress(b"".join([line, b"\n", *planes]))).decode()
