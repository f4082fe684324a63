"""Finds the kernels that are shipped but that no trace launched, and adds up their bytes."""

from collections.abc import Sequence
from functools import cached_property

from cudabloat.binary.model import HOST_KINDS
from cudabloat.library.launches import (
    FEWEST_REGISTERS,
    LAUNCH_CAVEAT,
    loaded_places,
    namesakes,
    traced_gpus,
    without_other_variants,
)
from cudabloat.library.library import Library, Names, as_list
from cudabloat.library.table import bodies
from cudabloat.library.table.dimensions import ARCH, KIND, LAUNCHED, PART, Dimension, dimension
from cudabloat.library.table.metrics import METRICS, Metric, metric
from cudabloat.library.table.query import Filter, Node, query, select
from cudabloat.library.table.rows import Mask
from cudabloat.profilers.events import Trace
from cudabloat.verbs.gpu.compiled import CodeFinder
from cudabloat.verbs.gpu.result import UnusedKernel, UnusedReport

_TOTAL_METRICS = [METRICS["kernels"], METRICS["unpacked_size"], METRICS["file_size"]]


class Unused:
    """What no trace launched, as `unused()` returns it. That holds for these workloads only."""

    def __init__(self, library: Library, where: Filter) -> None:
        """Select `where` in a library that was loaded with its traces."""
        self.library, self.rows = library, select(library.table, where)

    @property
    def kernels(self) -> list[UnusedKernel]:
        """List the kernels that were never launched, the largest first."""
        nodes = self.query("kernel").children
        return [UnusedKernel(node.label or "", node.known("file_size")) for node in nodes]

    @property
    def device_size(self) -> dict[str, int]:
        """Return the device bytes in four parts.

        Those are `never_launched`, `launched`, `other_architectures` and `outside_kernels`.
        """
        sizes = self.library.table.file_size
        return {name: int(sizes[rows].sum()) for name, rows in self._parts.items()}

    @cached_property
    def gpus(self) -> list[str]:
        """List the architectures of the GPUs that were traced, such as `sm_90`."""
        return [f"sm_{number}" for number in self._gpu_numbers]

    def query(self, by: Names = (), metrics: Names = ("file_size",)) -> Node:
        """Query the kernels that were never launched, as `Library.query()` does all rows."""
        dimensions, figures = list(map(dimension, as_list(by))), list(map(metric, as_list(metrics)))
        return query(self.library.table, self._parts["never_launched"], dimensions, figures)

    # What follows is for the rest of the package, and is not in the manual.

    def report(
        self, groupings: Sequence[Sequence[Dimension]], show: Sequence[Metric]
    ) -> UnusedReport:
        """Add up each part of `device_size`, and the unused kernels in each of the groupings."""
        table, parts = self.library.table, self._parts
        metrics = show or [METRICS["file_size"], METRICS["kernels"]]
        return UnusedReport(
            origin=self.library.origin,
            gpus=self.gpus,
            traces=len(self.library.traces),
            device_size=self.device_size,
            totals={name: query(table, rows, [], _TOTAL_METRICS) for name, rows in parts.items()},
            total_metrics=_TOTAL_METRICS,
            trees=[(by, query(table, parts["never_launched"], by, metrics)) for by in groupings],
            metrics=metrics,
            short_labels=table.cached(bodies.short_labels),
            caveat=LAUNCH_CAVEAT,
            notes=list(filter(None, map(self._other_code_note, self.library.traces))),
        )

    def _other_code_note(self, trace: Trace) -> str | None:
        """Name a kernel that a trace ran as other code than the library has, if there is one."""
        table, finder = self.library.table, CodeFinder(self.library, trace.origin)
        symbols = table.cached(bodies.symbols)
        is_named = namesakes(table, trace.launches)
        launched = without_other_variants(table, is_named, trace.launches) & bodies.is_sass(table)
        fitting = {
            (symbols[body], max(registers, FEWEST_REGISTERS))
            for body in launched.nonzero()[0].tolist()
            if (registers := self.library.code.resource(body, "registers")) is not None
        }
        named = set(symbols.present(is_named))
        examples = {(launch.symbol, launch.setup): launch for launch in trace.launches}
        # To find a launch's code takes a pass over the table, so only the suspects are looked up.
        for (symbol, setup), launch in examples.items():
            is_suspect = symbol in named and (symbol, setup.registers) not in fitting
            if is_suspect and finder.find(launch).warning:
                name = table.cached(bodies.short_labels)[launch.kernel]
                return (
                    f"{trace.origin} ran other code for {name} than {self.library.origin} has, "
                    "so it is of another build or another variant."
                )
        return None

    @cached_property
    def _parts(self) -> dict[str, Mask]:
        table = self.library.table
        launched = LAUNCHED.labels(table)
        device = self.rows & ~KIND.labels(table).equal(*HOST_KINDS)
        is_loaded = loaded_places(table, self._gpu_numbers)[table.extent]
        other_archs = ARCH.applies(table) & ~is_loaded & ~PART.labels(table).equal("prelink")
        return {
            "never_launched": device & launched.equal("no"),
            "launched": device & launched.equal("yes"),
            "other_architectures": device & other_archs,
            "outside_kernels": device & ~other_archs & ~LAUNCHED.applies(table),
        }

    @cached_property
    def _gpu_numbers(self) -> list[int]:
        return traced_gpus(self.library.traces)
