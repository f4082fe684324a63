"""Defines the metrics: the figures that a query rolls up over groups of rows.

To add one, add an entry to `METRICS`, with a function that gives its value for each row; those are
in `columns`. It then works in reports, diffs, budgets, CMake properties and Python. All that other
code needs to know about a metric is in its fields, so nothing depends on a metric's name.
"""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import Literal

import numpy as np
from msgspec import Struct

from cudabloat.base.errors import QueryError, unknown_name
from cudabloat.base.units import Unit
from cudabloat.binary.model import HOST_KINDS, KINDS, PARTS, Kind, Part
from cudabloat.library.table import columns, occupancy, variables
from cudabloat.library.table.dimensions import ARCH, KERNEL, Dimension
from cudabloat.library.table.instructions import count_instructions, count_matches, mnemonic_counter
from cudabloat.library.table.rows import Column, Ints, Mask, Table
from cudabloat.sass.instruction_pattern import TextPattern
from cudabloat.sass.lint.rules import Rule, rule

_DEVICE_KINDS = tuple(kind for kind in KINDS if kind not in HOST_KINDS)


class Metric(Struct, frozen=True):
    """A figure of a group of rows, such as its bytes on disk or its most registers."""

    name: str
    help: str
    unit: Unit
    rollup: Literal["sum", "maximum", "minimum", "count", "checksum"]
    """How the values of rows make the figure of their group.

    `count` counts the distinct values. `checksum` differs where the distinct values differ.
    """
    compute: Callable[[Table], Column]
    """Returns the value of every row."""
    compute_among: Callable[[Table, Mask], Column] | None = None
    """Returns the values of the selected rows, where that spares disassembling the others."""
    adds_up_within: Callable[[Table], Ints] | None = None
    """Numbers the rows, where those with one number add up before a maximum is taken."""

    # These say in which rows it can be other than zero.
    kinds: tuple[Kind, ...] = _DEVICE_KINDS
    parts: tuple[Part, ...] = PARTS
    is_of_functions: bool = False
    """Whether only the rows of functions have it, unlike the headers and tables of an image."""
    is_of_variables: bool = False
    """Whether the rows of device variables have it too."""
    is_of_some_kernels: bool = False
    """Whether a kernel may simply have no value, as one without `__launch_bounds__` has none."""
    needs_sass: bool = False
    """Whether PTX and LTO-IR will have a value too, but only once they are compiled to SASS."""

    # These say what it counts.
    counts_host_bytes: bool = False
    counts_images: bool = False
    counts_distinct_kernels: bool = False
    """Whether a kernel that lies in several images counts once, so that counts do not add up."""
    counts_spills: bool = False
    """Whether it counts spills. A callee has its own, and those of a function's lines add up."""
    mnemonic: str | None = None
    """The instructions that it counts, where the manifest has their number."""
    pattern: TextPattern | None = None
    """The instructions that it counts, where finding them may take a disassembly."""
    lint_rule: Rule | None = None
    """The rule whose findings it counts."""
    omits_dynamic_shared: bool = False
    """Whether a launch's dynamic shared memory would change it, where no file records that."""

    # These say what else can change it, while the code stays the same.
    depends_on_names: bool = False
    """Whether it counts the bytes of symbols and paths, which vary from build to build."""
    depends_on_other_images: bool = False
    """Whether the very same image can have another figure in another build."""
    with_callees: Literal["deepest chain", "sum"] | None = None
    """How a device link combines a relocatable function's figure with those of its callees."""
    awaits_link: Callable[[Table], Mask] | None = None
    """Selects the bodies whose figure is not known until a device link."""

    @property
    def is_extreme(self) -> bool:
        """Tell whether a group has the figure of its worst function, and so none if it is empty."""
        return self.rollup in ("maximum", "minimum")

    @property
    def is_per_kernel(self) -> bool:
        """Tell whether only a kernel has it, unlike a size or a count of a whole file."""
        return self.needs_sass or self.is_extreme

    @property
    def counts_instructions(self) -> bool:
        """Tell whether it counts chosen instructions, as `op.LDG` does."""
        return bool(self.mnemonic or self.pattern)

    @property
    def mnemonics(self) -> list[str]:
        """List its `mnemonic`, if it has one."""
        return [self.mnemonic] if self.mnemonic else []

    @property
    def default_groups(self) -> list[Dimension]:
        """Return the dimensions by which its growth is judged where a budget names none.

        Over a whole selection, a new spill could hide behind a larger one, and a new lint finding
        behind one that was mended.
        """
        return [KERNEL, ARCH] if self.counts_spills or self.lint_rule else []

    def column(self, table: Table, rows: Mask | Ints | None = None) -> Column:
        """Return a value for each row. If `rows` are given, only their values need be right."""
        if self.compute_among and rows is not None:
            wanted = np.zeros(len(table), bool)
            wanted[rows] = True
            return self.compute_among(table, wanted)
        return table.cached(self.compute)


# Each of these makes a metric with the fields that a family of them shares.
_size = partial(Metric, unit="bytes", rollup="sum", depends_on_names=True)
_of_functions = partial(Metric, kinds=("sass", "ptx"), is_of_functions=True)
_of_sass = partial(Metric, kinds=("sass",), is_of_functions=True, needs_sass=True)
_instruction_count = partial(_of_sass, unit="count", rollup="sum")
_resource = partial(_of_sass, unit="bytes", rollup="maximum")

METRICS = {
    metric.name: metric
    for metric in (
        _size(
            "file_size",
            "bytes on disk; for a wheel or package, the packed bytes",
            compute=columns.file_size,
            kinds=KINDS,
            counts_host_bytes=True,
        ),
        _size(
            "installed_size",
            "bytes on disk once a wheel or package is unpacked",
            compute=columns.installed_size,
            kinds=KINDS,
            counts_host_bytes=True,
        ),
        _size("device_size", "bytes on disk of device code", compute=columns.device_size),
        _size(
            "host_size",
            "bytes on disk of all that is not device code, so `file_size` less `device_size`",
            compute=columns.host_size,
            kinds=HOST_KINDS,
            counts_host_bytes=True,
        ),
        _size(
            "unpacked_size",
            "bytes of device images after decompression",
            compute=columns.unpacked_size,
        ),
        _size(
            "code_size",
            "bytes of SASS after decompression",
            compute=columns.code_size,
            kinds=("sass",),
            parts=("code",),
            is_of_functions=True,
            depends_on_names=False,
        ),
        _size("ptx_size", "bytes on disk of PTX", compute=columns.ptx_size, kinds=("ptx",)),
        _size(
            "debug_size",
            "bytes on disk of device debug and line info; `.debug_frame`, which every cubin has, "
            "counts as metadata instead",
            compute=columns.debug_size,
            parts=("debug",),
        ),
        _size(
            "duplicate_size",
            "bytes on disk of identical copies after the first",
            compute=columns.duplicate_size,
            kinds=("sass", "ptx"),
            is_of_functions=True,
            is_of_variables=True,
            depends_on_other_images=True,
        ),
        Metric(
            "images",
            "cubins and PTX modules",
            unit="count",
            rollup="count",
            compute=columns.images,
            counts_images=True,
        ),
        _of_functions(
            "kernels",
            "distinct kernels",
            unit="count",
            rollup="count",
            compute=columns.kernels,
            counts_distinct_kernels=True,
        ),
        _of_functions(
            "copies",
            "kernel bodies, in SASS and in PTX",
            unit="count",
            rollup="count",
            compute=columns.kernel_bodies,
        ),
        _instruction_count(
            "instructions",
            "SASS instructions, with the padding that cuobjdump lists too",
            compute=count_instructions,
        ),
        _resource(
            "registers",
            "registers per thread",
            unit="count",
            compute=partial(columns.resource, "registers"),
        ),
        _resource(
            "stack",
            "bytes of stack per thread, with the callees' frames; in relocatable code, only the "
            "function's own frame",
            compute=partial(columns.resource, "stack"),
            with_callees="deepest chain",
        ),
        _resource(
            "shared",
            "bytes of static shared memory per block, without the 1,024 that the driver reserves "
            "from sm_90; for a Triton kernel, the dynamic bytes too",
            compute=partial(columns.resource, "shared"),
            omits_dynamic_shared=True,
            with_callees="sum",
        ),
        _resource(
            "constant",
            "bytes of the function's own constant banks, with its parameters",
            compute=partial(columns.resource, "constant"),
        ),
        Metric(
            "constant_bank",
            "a module's bytes of the 64 KiB for `__constant__` variables",
            unit="bytes",
            rollup="maximum",
            compute=variables.constant_bank,
            adds_up_within=variables.banks_of_rows,
            kinds=("sass", "ptx"),
        ),
        _resource(
            "spill_stores",
            "bytes spilled to local memory, as `ptxas -v` prints them for a kernel",
            compute=partial(columns.spills, ["spill_stores"]),
            counts_spills=True,
        ),
        _resource(
            "spill_loads",
            "bytes of spills loaded again, as `ptxas -v` prints them for a kernel",
            compute=partial(columns.spills, ["spill_loads"]),
            counts_spills=True,
        ),
        _resource(
            "spills",
            "`spill_stores` and `spill_loads` together",
            compute=partial(columns.spills, ["spill_stores", "spill_loads"]),
            counts_spills=True,
        ),
        _of_functions(
            "launch_bounds",
            "threads per block in `__launch_bounds__`",
            unit="count",
            rollup="maximum",
            compute=columns.launch_bounds,
            is_of_some_kernels=True,
        ),
        _of_sass(
            "max_block",
            "the most threads per block that a kernel can launch with: what its registers allow, "
            "and at most its launch bounds or 1,024; bound it with `min`",
            unit="count",
            rollup="minimum",
            compute=columns.max_block,
            is_of_some_kernels=True,
            awaits_link=occupancy.awaits_link,
        ),
        _of_sass(
            "occupancy",
            "theoretical occupancy, in per cent",
            unit="percent",
            rollup="minimum",
            compute=columns.occupancy,
            omits_dynamic_shared=True,
            is_of_some_kernels=True,
            awaits_link=occupancy.awaits_link,
        ),
    )
}
"""The metrics that a manifest alone can answer, apart from the family `op.<MNEMONIC>`."""

COMPILE_TIME = Metric(
    "compile_time",
    "milliseconds to compile the CUDA sources",
    unit="ms",
    rollup="sum",
    compute=columns.compile_time,
    depends_on_other_images=True,
)
"""This one is not among `METRICS`, as it comes from Ninja's log, and no manifest has it."""


def metric(name: str) -> Metric:
    """Return the metric that a user has named, in any case, and with `_` for the first dot.

    Whether the mnemonic of an `op.` metric exists depends on the input, so the query checks that.
    """
    if name.lower().startswith(("lint.", "lint_")):
        return lint_metric(rule(name[len("lint.") :]))
    if name.lower().startswith(("op.", "op_")) and (opcode := name[len("op.") :]):
        return _opcode_metric(opcode)
    normal = name.lower().replace("-", "_")
    if normal == COMPILE_TIME.name:
        return COMPILE_TIME
    if normal not in METRICS:
        raise QueryError(unknown_name("metric", name, [*METRICS, COMPILE_TIME.name]))
    return METRICS[normal]


def pattern_metric(step: TextPattern, name: str) -> Metric:
    """Return a metric that counts the instructions which match a pattern."""
    return _instruction_count(
        name,
        f"{step.text} instructions",
        compute=lambda table: count_matches(step, table, np.ones(len(table), bool)),
        compute_among=partial(count_matches, step),
        pattern=step,
    )


@cache
def lint_metric(lint_rule: Rule) -> Metric:
    """Return the metric that counts the findings of a lint rule."""

    def count_among(table: Table, rows: Mask) -> Column:
        # A build step without a budget on lint findings should not wait for the rules.
        from cudabloat.library.table.occurrences import count_occurrences

        return count_occurrences(lint_rule, table, rows)

    return _instruction_count(
        lint_rule.metric,
        lint_rule.summary,
        compute=lambda table: count_among(table, np.ones(len(table), bool)),
        compute_among=count_among,
        lint_rule=lint_rule,
    )


def _opcode_metric(opcode: str) -> Metric:
    """Return the metric that counts a mnemonic such as LDG, or an opcode such as LDG.E.128."""
    if not re.fullmatch(r"\w+(?:\.\w+)*", opcode.upper(), re.ASCII):
        raise QueryError(f"'{opcode}' is not an opcode, such as HGMMA or LDG.E.128")
    if "." not in opcode:
        return _mnemonic_metric(opcode.upper())
    # nvdisasm writes all in capitals, except for the x in a shape such as 64x16x16.
    spelled = re.sub(r"(?<=\d)X(?=\d)", "x", opcode.upper())
    return pattern_metric(TextPattern(spelled), f"op.{spelled}")


@cache
def _mnemonic_metric(mnemonic: str) -> Metric:
    return _instruction_count(
        f"op.{mnemonic}",
        f"{mnemonic} instructions",
        compute=mnemonic_counter(mnemonic),
        mnemonic=mnemonic,
    )
