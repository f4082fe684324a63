"""The metrics. One that is added here works in reports, in budgets, in CMake and in Python."""

import fnmatch
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from cudabloat.binary.opcodes import INSTRUCTION_SIZE, known_mnemonics
from cudabloat.errors import QueryError, did_you_mean, unknown_name
from cudabloat.model import HOST_KINDS, OPAQUE_KINDS, UNKNOWN_OPCODE, Contents, Resource
from cudabloat.table import bodies
from cudabloat.table.dimensions import KERNEL, KIND, PART, ROLE
from cudabloat.table.rows import Ints, Labels, Mask, Place, Table
from cudabloat.units import Unit

NO_VALUE = -1
"""In a column whose rollup is `maximum` or `count`, a row that the metric does not apply to."""


class Column(NamedTuple):
    """For each row, what is known of the value, and the cause if that is not all of it."""

    values: Ints
    causes: Labels[str] | None = None


@dataclass(frozen=True)
class Metric:
    name: str
    help: str
    unit: Unit
    rollup: Literal["sum", "maximum", "count", "checksum"]
    """`count` counts the distinct values, and `checksum` differs where those differ."""
    compute: Callable[[Table], Column]
    needs_sass: bool = False
    """PTX and LTO-IR have no value until they are compiled."""

    @property
    def follows_names(self) -> bool:
        """Whether it counts the bytes of symbols and paths, which vary from build to build."""
        return (self.unit, self.rollup) == ("bytes", "sum") and self.name != "code_size"

    @property
    def mnemonics(self) -> list[str]:
        return [self.name[3:]] if self.name.startswith("op.") else []

    def column(self, table: Table) -> Column:
        return table.cached(self.compute)


def _reason(place: Place) -> str | None:
    """Say why not even the extent of the device code in a place is known."""
    if not place.image or not place.image.reason:
        return None
    return ": ".join(filter(None, (place.member.name, place.image.reason)))


def _damage(place: Place) -> str | None:
    return "an image is damaged" if place.image and place.image.damaged else _reason(place)


def _opaque(place: Place) -> str | None:
    if place.image and not place.contents and not place.is_prelink:
        what = OPAQUE_KINDS.get(place.item.kind, "an image")
        return _damage(place) or f"{what} does not show its kernels"
    return None


def unsized_rows(table: Table) -> Labels[str]:
    return table.by_place(_reason)


def _damaged_rows(table: Table) -> Labels[str]:
    return table.by_place(_damage)


def _opaque_rows(table: Table) -> Labels[str]:
    return table.by_place(_opaque)


def _bytes_where(rows: Callable[[Table], Mask]) -> Callable[[Table], Column]:
    return lambda table: Column(table.file_size * rows(table), table.cached(_damaged_rows))


def _device(table: Table) -> Mask:
    return ~KIND.labels(table).equal(*HOST_KINDS)


def _repeated(table: Table) -> Mask:
    return np.append(table.cached(bodies.repeats), False)[table.body]


def _images(table: Table) -> Column:
    readable = table.of_places(lambda place: place.item.kind in ("sass", "ptx"))[table.place]
    return Column(np.where(readable, table.place, NO_VALUE), table.cached(_damaged_rows))


def _of_kernels(identity: Callable[[Table], Ints]) -> Callable[[Table], Column]:
    def compute(table: Table) -> Column:
        is_kernel = ROLE.labels(table).equal("kernel")
        return Column(np.where(is_kernel, identity(table), NO_VALUE), table.cached(_opaque_rows))

    return compute


def _of_bodies(table: Table, values: Callable[[Contents], list[int | None]], topic: str) -> Column:
    """A column from a list per image, in which None is unknown for the reason under `topic`."""
    items = list(table.of_bodies(lambda _, contents: values(contents)))
    known = np.array([0 if item is None else item for item in items] + [NO_VALUE], np.int64)
    unknown = np.array([item is None for item in items] + [False])[table.body]
    return Column(known[table.body], _causes(table, unknown, topic))


def _causes(table: Table, unknown: Mask, topic: str) -> Labels[str]:
    def cause(place: Place) -> str | None:
        return (
            place.contents.unknown.get(topic, "not recorded") if place.contents else _damage(place)
        )

    causes = table.by_place(cause)
    return Labels(causes.names, causes.codes * (unknown | (table.cached(_damaged_rows).codes > 0)))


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


def _undecodable(table: Table) -> Mask:
    """The code of GPUs so old that not even its instructions can be counted."""
    old = table.of_places(lambda p: bool(p.contents and not p.contents.opcodes))[table.place] > 0
    return old & table.is_category("code")


def _instructions(table: Table) -> Column:
    unknown = table.cached(_undecodable)
    counted = table.is_category("code") & ~unknown
    return Column(
        table.unpacked_size // INSTRUCTION_SIZE * counted, _causes(table, unknown, "opcodes")
    )


def _counts(table: Table, mnemonic: str) -> Ints:
    counts = table.of_bodies(lambda _, c: c.opcodes.get(mnemonic) or [0] * len(c.symbols))
    per_row: Ints = np.append(np.fromiter(counts, np.int64), 0)[table.body]
    return per_row * table.is_category("code")


def opcode_causes(table: Table) -> Labels[str]:
    unknown = table.cached(_undecodable) | (_counts(table, UNKNOWN_OPCODE) > 0)
    return _causes(table, unknown, "opcodes")


@cache
def opcode_metric(mnemonic: str) -> Metric:
    def compute(table: Table) -> Column:
        return Column(_counts(table, mnemonic), table.cached(opcode_causes))

    return Metric(f"op.{mnemonic}", f"{mnemonic} instructions", "count", "sum", compute, True)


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
            lambda table: Column(table.unpacked_size, table.cached(_damaged_rows)),
        ),
        _size(
            "code_size",
            "bytes of SASS after decompression",
            lambda t: Column(t.unpacked_size * t.is_category("code"), t.cached(_damaged_rows)),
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
        _per_kernel(
            "spill_stores",
            "spills to local memory",
            "bytes",
            _resource("spill_stores", topic="spills"),
        ),
        _per_kernel(
            "spill_loads", "reloads of spills", "bytes", _resource("spill_loads", topic="spills")
        ),
        _per_kernel(
            "spills",
            "`spill_stores` and `spill_loads` together",
            "bytes",
            _resource("spill_stores", "spill_loads", topic="spills"),
        ),
        Metric(
            "launch_bounds",
            "threads per block in `__launch_bounds__`",
            "count",
            "maximum",
            _launch_bounds,
        ),
    )
}


def metric(name: str) -> Metric:
    """Whether an `op.<MNEMONIC>` exists depends on the input: see `check_mnemonics`."""
    prefix, mnemonic = name[:3].lower(), name[3:].upper()
    if prefix in ("op.", "op_") and mnemonic:
        if not (mnemonic.isascii() and mnemonic.replace("_", "").isalnum()):
            raise QueryError(f"'{name[3:]}' is not a bare mnemonic, such as LDG or HGMMA")
        return opcode_metric(mnemonic)
    normal = name.lower().replace("-", "_")
    if normal not in METRICS:
        raise QueryError(unknown_name("metric", name, METRICS))
    return METRICS[normal]


def mnemonics_in(table: Table) -> set[str]:
    images = (contents for artifact in table.artifacts for contents in artifact.contents.values())
    return {name for contents in images for name in contents.opcodes} - {UNKNOWN_OPCODE}


def check_mnemonics(table: Table, globs: Iterable[str]) -> None:
    """Refuse a misspelt mnemonic, which would count as zero for ever."""
    for glob in globs:
        if not fnmatch.filter(known_mnemonics(), glob):
            known = known_mnemonics() | table.cached(mnemonics_in)
            if not fnmatch.filter(known, glob):
                hint = did_you_mean(glob, known)
                raise QueryError(f"no GPU that we know has the mnemonic '{glob}'{hint}")
