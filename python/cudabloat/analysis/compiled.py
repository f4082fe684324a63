"""Finding, in a library, the code that a launch ran."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from cudabloat.analysis.launched import AnyLaunch, bodies_of, taken_places
from cudabloat.library import Library
from cudabloat.table import bodies
from cudabloat.table.calls import reach
from cudabloat.table.metrics import METRICS
from cudabloat.table.query import query

_FIGURES = [METRICS["code_size"], METRICS["spills"]]
# The profilers show a kernel that has fewer with this many.
_FEWEST_REGISTERS = 16


@dataclass(frozen=True)
class Compiled:
    """What the compiler made of a kernel, with the functions that it calls."""

    code_size: int
    spills: int | None
    digests: tuple[str, ...]
    """They are equal for equal code."""


class CodeFinder:
    def __init__(self, library: Library) -> None:
        self._library, table = library, library.table
        self._loaded = cache(lambda gpu: taken_places(table, [gpu])[table.place_of_body])

    def find(self, launch: AnyLaunch, gpu: int) -> Compiled | str:
        """Return the code of a launch on the GPU with this SM number, or why it is not known."""
        table, origin = self._library.table, self._library.origin
        # PTX has no SASS until the driver has compiled it.
        is_sass = table.cached(bodies.archs).where(lambda arch: arch.startswith("sm_"))
        named = (bodies_of(table, [launch]) & self._loaded(gpu) & is_sass).nonzero()[0].tolist()
        if not named:
            return f"{origin} has no SASS of it for this GPU"
        registers = max(launch.setup.registers, _FEWEST_REGISTERS)
        fitting = [body for body in named if self._registers(body) in (None, registers)]
        # A device link adds the registers of the callees, and the driver those of assert or printf.
        fitting = fitting or [
            body for body in named if self._calls(body) and (self._registers(body) or 0) < registers
        ]
        if not fitting:
            return f"it ran with other registers than it has in {origin}, so that is other code"
        distinct = {table.cached(bodies.digests)[body]: body for body in fitting}
        first, *others = map(self._compiled, distinct.values())
        if any((one.code_size, one.spills) != (first.code_size, first.spills) for one in others):
            return f"{origin} has several kernels of this name that it could be"
        return first

    def _registers(self, body: int) -> int | None:
        code = self._library.code
        contents = code.place(body).contents
        own = contents.resources["registers"][code.index(body)] if contents else None
        return None if own is None else max(own, _FEWEST_REGISTERS)

    def _calls(self, body: int) -> bool:
        code = self._library.code
        contents = code.place(body).contents
        calls = contents.opcodes.get("CALL") if contents else None
        return bool(calls and calls[code.index(body)])

    def _compiled(self, body: int) -> Compiled:
        table = self._library.table
        called = table.cached(reach).get(body)
        parts = [body, *(called.certain if called else ())]
        total = query(table, np.isin(table.body, parts), [], _FIGURES)
        digests = filter(None, (table.cached(bodies.digests)[part] for part in parts))
        return Compiled(total.known("code_size"), total["spills"], tuple(sorted(digests)))
