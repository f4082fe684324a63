"""The metrics. One that is added here works in reports, in budgets, in CMake and in Python."""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from cudabloat.binary.opcodes import INSTRUCTION_SIZE
from cudabloat.cliffs.catalog import Rule, rule
from cudabloat.errors import QueryError, unknown_name
from cudabloat.model import HOST_KINDS, Contents, Resource
from cudabloat.sass.steps import TextStep
from cudabloat.table import bodies
from cudabloat.table.compile_times import compile_time
from cudabloat.table.copied_members import rows_of_copies
from cudabloat.table.dimensions import KERNEL, KIND, PART, ROLE
from cudabloat.table.mnemonics import count_mnemonic, undecodable
from cudabloat.table.occupancy import Occupancy, occupancies
from cudabloat.table.patterns import count_matches
from cudabloat.table.rows import Column, Found, Ints, Labels, Mask, Table
from cudabloat.table.unknowns import causes_of, damaged_rows, opaque_rows, unsized_rows
from cudabloat.units import Unit

NO_VALUE = -1
"""In a column whose rollup is not `sum`, a row that the metric does not apply to."""

OF_WHOLE_FILES = ("file_size", "installed_size")
"""The metrics that count host bytes too."""


class Metric(Struct, frozen=True):
    name: str
    help: str
    unit: Unit
    rollup: Literal["sum", "maximum", "minimum", "count", "checksum"]
    """`count` counts the distinct values, and `checksum` differs where those differ."""
    compute: Callable[[Table], Column]
    needs_sass: bool = False
    """PTX and LTO-IR have no value until they are compiled."""
    pattern: TextStep | None = None
    """The instructions that it counts, where those may need a disassembly."""
    adds_within_function: bool = False
    """Its maximum is over functions, and the lines of each add up."""
    among: Callable[[Table, Mask], Column] | None = None
    """Computes it for some rows alone, where that spares a disassembly of the others."""

    @property
    def depends_on_other_images(self) -> bool:
        """Whether an image can have another figure in another build, and yet be the same."""
        return self.name in ("duplicate_size", "compile_time")

    @property
    def is_extreme(self) -> bool:
        """Whether a group has the figure of its worst function, and so none if it is empty."""
        return self.rollup in ("maximum", "minimum")

    @property
    def follows_names(self) -> bool:
        """Whether it counts the bytes of symbols and paths, which vary from build to build."""
        return (self.unit, self.rollup) == ("bytes", "sum") and self.name != "code_size"

    @property
    def mnemonics(self) -> list[str]:
        return [self.name[3:]] if self.name.startswith("op.") and not self.pattern else []

    def column(self, table: Table, rows: Mask | Ints | None = None) -> Column:
        """Return the values of at least these `rows`."""
        if self.among and rows is not None:
            wanted = np.zeros(len(table), bool)
            wanted[rows] = True
            return self.among(table, wanted)
        return table.cached(self.compute)


def _bytes_where(rows: Callable[[Table], Mask]) -> Callable[[Table], Column]:
    return lambda table: Column(table.file_size * rows(table), table.cached(damaged_rows))


def _device(table: Table) -> Mask:
    return ~KIND.labels(table).equal(*HOST_KINDS)


def _repeated(table: Table) -> Mask:
    of_functions: Mask = np.append(table.cached(bodies.repeats), False)[table.body]
    return of_functions | table.cached(rows_of_copies)


def _images(table: Table) -> Column:
    readable = table.of_places(lambda place: place.item.kind in ("sass", "ptx"))[table.place]
    return Column(np.where(readable, table.place, NO_VALUE), table.cached(damaged_rows))


def _of_kernels(identity: Callable[[Table], Ints]) -> Callable[[Table], Column]:
    def compute(table: Table) -> Column:
        is_kernel = ROLE.labels(table).equal("kernel")
        return Column(np.where(is_kernel, identity(table), NO_VALUE), table.cached(opaque_rows))

    return compute


def _of_bodies(table: Table, values: Callable[[Contents], list[int | None]], topic: str) -> Column:
    """A column from a list per image, in which None is unknown for the reason under `topic`."""
    items = list(table.of_bodies(lambda _, contents: values(contents)))
    known = np.array([0 if item is None else item for item in items] + [NO_VALUE], np.int64)
    unknown = np.array([item is None for item in items] + [False])[table.body]
    return Column(known[table.body], causes_of(table, unknown, topic))


def _resource(*names: Resource, topic: str = "") -> Callable[[Table], Column]:
    def values(contents: Contents) -> list[int | None]:
        if not contents.resources:
            return [NO_VALUE] * len(contents.symbols)
        first, *others = (contents.resources[name] for name in names)
        for other in others:
            first = [None if a is None or b is None else a + b for a, b in zip(first, other)]
        return first

    return lambda table: _of_bodies(table, values, topic or names[0])


def _launch_bounds(table: Table) -> Column:
    return _of_bodies(table, lambda c: [threads or NO_VALUE for threads in c.launch_bounds], "")


def _occupancy(table: Table) -> Column:
    found = [*table.cached(occupancies), None]
    percents = np.array([one.percent if isinstance(one, Occupancy) else NO_VALUE for one in found])
    own = Labels.of(one if isinstance(one, str) else None for one in found).take(table.body)
    damage = table.cached(damaged_rows)
    codes = np.where(damage.codes > 0, damage.codes + len(own.names) - 1, own.codes)
    return Column(percents[table.body], Labels([*own.names, *damage.names[1:]], codes))


def _instructions(table: Table) -> Column:
    unknown = table.cached(undecodable)
    counted = table.is_category("code") & ~unknown
    return Column(
        table.unpacked_size // INSTRUCTION_SIZE * counted, causes_of(table, unknown, "opcodes")
    )


@cache
def opcode_metric(mnemonic: str) -> Metric:
    text = f"{mnemonic} instructions"
    return Metric(f"op.{mnemonic}", text, "count", "sum", count_mnemonic(mnemonic), True)


def pattern_metric(step: TextStep, name: str) -> Metric:
    def compute(table: Table) -> Column:
        return count_matches(step, table, np.ones(len(table), bool))

    text, among = f"{step.text} instructions", partial(count_matches, step)
    return Metric(name, text, "count", "sum", compute, True, step, among=among)


def _spills(name: str, text: str, *resources: Resource) -> Metric:
    def compute(table: Table) -> Column:
        def find(body: int) -> Found:
            marks = table.code.spills(body)
            columns = {"spill_stores": marks.stores, "spill_loads": marks.loads}
            return marks.offsets, np.sum([columns[one] for one in resources], axis=0)

        totals, causes = _resource(*resources, topic="spills")(table)
        return Column(table.by_instruction(totals, find), causes)

    return replace(_per_kernel(name, text, "bytes", compute), adds_within_function=True)


def _size(name: str, text: str, compute: Callable[[Table], Column]) -> Metric:
    return Metric(name, text, "bytes", "sum", compute)


def _per_kernel(name: str, text: str, unit: Unit, compute: Callable[[Table], Column]) -> Metric:
    return Metric(name, text, unit, "maximum", compute, needs_sass=True)


METRICS = {
    metric.name: metric
    for metric in (
        _size(
            "file_size",
            "bytes on disk; in a wheel or package, of that",
            lambda t: Column(t.file_size),
        ),
        _size(
            "installed_size",
            "bytes on disk once a wheel or package is unpacked",
            lambda t: Column(t.installed_size),
        ),
        _size(
            "device_size",
            "bytes on disk of device code",
            lambda t: Column(t.file_size * _device(t), t.cached(unsized_rows)),
        ),
        _size(
            "unpacked_size",
            "bytes of device images after decompression",
            lambda table: Column(table.unpacked_size, table.cached(damaged_rows)),
        ),
        _size(
            "code_size",
            "bytes of SASS after decompression",
            lambda t: Column(t.unpacked_size * t.is_category("code"), t.cached(damaged_rows)),
        ),
        _size(
            "ptx_size", "bytes on disk of PTX", _bytes_where(lambda t: KIND.labels(t).equal("ptx"))
        ),
        _size(
            "debug_size",
            "bytes on disk of device debug and line info",
            _bytes_where(lambda table: PART.labels(table).equal("debug") & _device(table)),
        ),
        _size(
            "duplicate_size",
            "bytes on disk of identical copies after the first",
            _bytes_where(_repeated),
        ),
        Metric("images", "cubins and PTX modules", "count", "count", _images),
        Metric(
            "kernels",
            "distinct kernels",
            "count",
            "count",
            _of_kernels(lambda t: KERNEL.labels(t).codes),
        ),
        Metric(
            "copies",
            "kernel bodies, in SASS and in PTX",
            "count",
            "count",
            _of_kernels(lambda t: t.body),
        ),
        Metric("instructions", "SASS instructions", "count", "sum", _instructions, needs_sass=True),
        _per_kernel("registers", "registers per thread", "count", _resource("registers")),
        _per_kernel(
            "stack", "stack per thread, with the callees' frames", "bytes", _resource("stack")
        ),
        _per_kernel("shared", "static shared memory per block", "bytes", _resource("shared")),
        _per_kernel("constant", "the kernel's own constant banks", "bytes", _resource("constant")),
        _spills("spill_stores", "spills to local memory", "spill_stores"),
        _spills("spill_loads", "reloads of spills", "spill_loads"),
        _spills(
            "spills", "`spill_stores` and `spill_loads` together", "spill_stores", "spill_loads"
        ),
        Metric(
            "launch_bounds",
            "threads per block in `__launch_bounds__`",
            "count",
            "maximum",
            _launch_bounds,
        ),
        Metric(
            "occupancy",
            "theoretical occupancy, in per cent",
            "percent",
            "minimum",
            _occupancy,
            needs_sass=True,
        ),
    )
}


@cache
def lint_metric(counted: Rule) -> Metric:
    def among(table: Table, rows: Mask) -> Column:
        # A build step without such a bound should not wait for the rules.
        from cudabloat.table.occurrences import count_occurrences

        return count_occurrences(counted, table, rows)

    def compute(table: Table) -> Column:
        return among(table, np.ones(len(table), bool))

    return Metric(counted.metric, counted.summary, "count", "sum", compute, True, among=among)


COMPILE_TIME = Metric("compile_time", "time to compile the CUDA sources", "ms", "sum", compile_time)
"""It is not among `METRICS`, as no manifest has it."""


def metric(name: str) -> Metric:
    """Whether an `op.<MNEMONIC>` exists depends on the input: see `check_mnemonics`."""
    if name.lower().startswith(("lint.", "lint_")):
        return lint_metric(rule(name[len("lint.") :]))
    prefix, mnemonic = name[:3].lower(), name[3:].upper()
    if prefix in ("op.", "op_") and mnemonic:
        if not re.fullmatch(r"\w+(?:\.\w+)*", mnemonic, re.ASCII):
            raise QueryError(f"'{name[3:]}' is not an opcode, such as HGMMA or LDG.E.128")
        if "." not in mnemonic:
            return opcode_metric(mnemonic)
        # A shape is written 64x16x16.
        opcode = re.sub(r"(?<=\d)X(?=\d)", "x", mnemonic)
        return pattern_metric(TextStep(opcode), f"op.{opcode}")
    normal = name.lower().replace("-", "_")
    if normal == COMPILE_TIME.name:
        return COMPILE_TIME
    if normal not in METRICS:
        raise QueryError(unknown_name("metric", name, [*METRICS, COMPILE_TIME.name]))
    return METRICS[normal]
