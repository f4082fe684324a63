"""Gives each kernel of a table its occupancy, and the largest block that it can launch with."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from cudabloat.base.arch import Arch
from cudabloat.binary.model import Contents
from cudabloat.library.occupancy import Occupancy, max_block_of, occupancy_of
from cudabloat.library.table.calls import reachable
from cudabloat.library.table.rows import Mask, Table

_T = TypeVar("_T")

_AWAITS_LINK = "the device link will add the registers of the functions that it calls"


def occupancies(table: Table) -> list[Occupancy | str | None]:
    """List each body's occupancy, or why that is unknown. Only a SASS kernel has one."""
    return _of_kernels(table, occupancy_of)


def max_blocks(table: Table) -> list[int | str | None]:
    """List each body's most threads per block, or why that is unknown."""
    return _of_kernels(table, max_block_of)


def awaits_link(table: Table) -> Mask:
    """Select the relocatable bodies that call others. One more item is for rows without a body."""
    waiting = np.zeros(len(table.extent_of_body) + 1, bool)
    for body, called in table.cached(reachable).items():
        contents = table.extents[table.extent_of_body[body]].contents
        if contents and contents.relocatable:
            waiting[body] = bool(called.certain or called.possible or called.missing)
    return waiting


def _of_kernels(
    table: Table, compute: Callable[[Arch, Contents, int], _T | str]
) -> list[_T | str | None]:
    def of_image(contents: Contents) -> Iterator[_T | str | None]:
        arch = Arch.parse(contents.arch) if contents.resources else None
        for index, role in enumerate(contents.roles):
            yield compute(arch, contents, index) if arch and role == "kernel" else None

    results = list(table.of_bodies(lambda _, contents: of_image(contents)))
    for body in table.cached(awaits_link).nonzero()[0].tolist():
        if results[body]:
            results[body] = _AWAITS_LINK
    return results
