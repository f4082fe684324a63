"""Reads from a cubin how many registers a kernel is launched with at most, and what says so."""

import math
import re

from cudabloat.binary.cubin.details import Cubin
from cudabloat.library.occupancy import REGISTERS_PER_MULTIPROCESSOR
from cudabloat.sass.warp_roles import MOST_REGISTERS, REGISTER_STEP, Cap

_LOWEST_MAXRREGCOUNT = 24


def declared_cap(cubin: Cubin, symbol: str, registers: int) -> Cap | None:
    """Return the cap of a kernel that uses this many `registers`, if its cubin records one.

    A cubin has the bound on the threads, but not the number of blocks in `__launch_bounds__`.
    """
    attributes = cubin.attributes(symbol)
    if not (cap := attributes.max_registers):
        return None
    options = cubin.ptxas_options
    option = re.search(r"maxrregcount[ =](\d+)", " ".join(options or ()))
    if cap >= MOST_REGISTERS:
        cause = "the hardware"
    elif threads := attributes.max_threads or attributes.required_threads:
        count = math.prod(threads)
        is_for_one_block = (cap + REGISTER_STEP) * count > REGISTERS_PER_MULTIPROCESSOR
        cause = f"__launch_bounds__({count}{'' if is_for_one_block else ', ...'})"
    elif option and cap in (int(option[1]), max(int(option[1]), _LOWEST_MAXRREGCOUNT)):
        cause = f"-maxrregcount={option[1]}"
    elif options:
        cause = f"__maxnreg__({cap})"
    else:
        cause = "-maxrregcount or __maxnreg__"
    return Cap(cap, cause, registers + REGISTER_STEP > cap)
