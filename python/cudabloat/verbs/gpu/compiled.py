"""Finds in a library the code that a launch ran.

A profile holds the cubin that ran, so the digests can be compared. A trace has only the kernel's
name and its registers, which can rule a kernel out but cannot prove that it is the same.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from cudabloat.base.arch import arch_order
from cudabloat.base.errors import InputError
from cudabloat.binary.cubin.calls import count_inner_calls
from cudabloat.library.launches import (
    FEWEST_REGISTERS,
    AnyLaunch,
    loaded_places,
    namesakes,
    without_other_variants,
)
from cudabloat.library.library import Library
from cudabloat.library.profiled_code import ProfiledCode
from cudabloat.library.table import bodies
from cudabloat.library.table.calls import reachable
from cudabloat.library.table.metrics import METRICS, metric
from cudabloat.library.table.query import query
from cudabloat.profilers.counters import ProfiledLaunch
from cudabloat.verbs.gpu.result import Compiled

_FIGURES = [METRICS["code_size"], METRICS["spills"]]


class FoundCode(NamedTuple):
    """The code of one launch, or why it is not known."""

    code: Compiled | None = None
    note: str | None = None
    """Why there is no code."""
    warning: str | None = None
    """Why this launch shows that the code found for the others may not be what ran either."""
    labels: tuple[str, ...] = ()
    """The labels of the kernels that it can be, with their variants."""


class CodeFinder:
    """Finds the launches of the trace or profile named `run` in one library."""

    def __init__(self, library: Library, run: str) -> None:
        self._library, table = library, library.table
        self._loaded_bodies = cache(lambda gpu: loaded_places(table, [gpu])[table.extent_of_body])
        self._profiled = ProfiledCode(run)

    def find(self, launch: AnyLaunch) -> FoundCode:
        """Return the code that a launch ran."""
        library, table = self._library, self._library.table
        # PTX has no SASS until the driver has compiled it.
        named = namesakes(table, [launch])
        is_named = named & self._loaded_bodies(_gpu_of(launch)) & bodies.is_sass(table)
        if not is_named.any():
            return FoundCode(note=f"{library.origin} has no SASS of it for this GPU")
        candidates = (
            (is_named & without_other_variants(table, named, [launch])).nonzero()[0].tolist()
        )
        if not (isinstance(launch, ProfiledLaunch) and launch.cubin):
            return self._by_registers(candidates, max(launch.setup.registers, FEWEST_REGISTERS))
        for body in candidates or is_named.nonzero()[0].tolist():
            if self._profiled.ran_same_code(launch, library, body):
                return FoundCode(self._compiled(body), labels=self._labels([body]))
        return FoundCode(note=f"its code in {library.origin} is not the code that ran")

    def _by_registers(self, candidates: list[int], registers: int) -> FoundCode:
        """Choose the kernel that can have run with this many registers."""
        origin, digests = self._library.origin, self._library.table.cached(bodies.digests)
        fitting = [body for body in candidates if self._registers(body) in (None, registers)]
        fitting = fitting or [
            body
            for body in candidates
            if self._may_gain_registers(body) and (self._registers(body) or 0) < registers
        ]
        if not fitting:
            return FoundCode(
                note=f"it ran with other registers or another setup than it has in {origin}, "
                "so that is other code",
                warning=f"{origin} is not the build that ran, so the code of any kernel may differ",
            )
        distinct = {digests[body]: body for body in fitting}
        codes = list(map(self._compiled, distinct.values()))
        labels = self._labels(fitting)
        if len({(code.code_size, code.spills) for code in codes}) > 1:
            note = f"{origin} has several kernels of this name that it could be"
            return FoundCode(note=note, labels=labels)
        return FoundCode(codes[0], labels=labels)

    def _labels(self, kernels: list[int]) -> tuple[str, ...]:
        names = self._library.table.cached(bodies.distinct_names)
        return tuple(names[body] or "" for body in kernels)

    def _registers(self, body: int) -> int | None:
        """Return a kernel's registers as a profiler reports them."""
        registers = self._library.code.resource(body, "registers")
        return None if registers is None else max(registers, FEWEST_REGISTERS)

    def _may_gain_registers(self, body: int) -> bool:
        """Tell whether a kernel calls code outside its own, which adds to its registers.

        A device link adds those of the callees, and the driver adds those of assert or printf.
        """
        code, table = self._library.code, self._library.table
        extent = code.extent(body)
        counts = extent.contents.opcodes.get("CALL") if extent.contents else None
        if not counts or not counts[code.index(body)]:
            return False
        try:
            sass = code.cubin(body).code_of(code.symbol(body))
        except InputError:
            # A manifest without its binary does not tell where the calls lead.
            return True
        rows = np.isin(table.body, self._with_all_callees(body))
        calls = query(table, rows, [], [metric("op.CALL")]).known("op.CALL")
        return calls > count_inner_calls(sass, arch_order(extent.arch)[1])

    def _with_all_callees(self, body: int) -> list[int]:
        """List a kernel and all that it certainly calls, with the callees inside its code."""
        callees = self._library.table.cached(reachable).get(body)
        return [body, *(callees.certain if callees else ())]

    def _compiled(self, body: int) -> Compiled:
        table, functions = self._library.table, self._with_all_callees(body)
        total = query(table, np.isin(table.body, functions), [], _FIGURES)
        digests = filter(None, (table.cached(bodies.digests)[function] for function in functions))
        return Compiled(total.known("code_size"), total["spills"], tuple(sorted(digests)))


def _gpu_of(launch: AnyLaunch) -> int:
    """Return the SM number of a launch's GPU, or 0 if its trace does not tell."""
    if isinstance(launch, ProfiledLaunch):
        return launch.gpu[1]
    return launch.gpu.arch.number if launch.gpu else 0
