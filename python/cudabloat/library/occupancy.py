"""Computes how many blocks of a kernel fit on a multiprocessor, and what limits them.

The arithmetic is that of the toolkit's `cuda_occupancy.h`. Dynamic shared memory is chosen at the
launch, so a binary does not show it, and it may lower the result.
"""

from functools import lru_cache
from typing import NamedTuple

from cudabloat.base.arch import Arch
from cudabloat.binary.model import UNKNOWN_OPCODE, Contents

_ASSUMED_THREADS = 256
"""The block size that is assumed for a kernel without `__launch_bounds__`."""

_WARP_SIZE = 32
REGISTERS_PER_MULTIPROCESSOR = 65536
_REGISTER_ALLOCATION_UNIT = 256
_MOST_BARRIERS = 16
_LARGEST_BLOCK = 1024


class _Multiprocessor(NamedTuple):
    """The most that one multiprocessor can hold at a time."""

    threads: int
    blocks: int
    shared_kib: int
    barriers: int | None = None
    """It is None before sm_90, where barriers do not limit the number of blocks."""
    partitions: int = 4
    """The registers are split evenly between these, and all of a warp's lie in one."""


_MULTIPROCESSORS = {
    number: limits
    for numbers, limits in {
        (50,): _Multiprocessor(2048, 32, 64),
        (52, 61, 70): _Multiprocessor(2048, 32, 96),
        (60,): _Multiprocessor(2048, 32, 64, partitions=2),
        (75,): _Multiprocessor(1024, 16, 64),
        (80,): _Multiprocessor(2048, 32, 164),
        (86, 88): _Multiprocessor(1536, 16, 100),
        (87,): _Multiprocessor(1536, 16, 164),
        (89,): _Multiprocessor(1536, 24, 100),
        (90, 100): _Multiprocessor(2048, 32, 228, 64),
        (103,): _Multiprocessor(2048, 32, 228, 32),
        (101, 110): _Multiprocessor(1536, 24, 228, 24),
        (107,): _Multiprocessor(1024, 16, 228, 16),
        (120, 121): _Multiprocessor(1536, 24, 100, 24),
    }.items()
    for number in numbers
}


class Demand(NamedTuple):
    """The resources that one block of a kernel needs, on the architecture `sm`."""

    sm: int
    registers: int
    """The registers of each thread."""
    shared: int
    threads: int | None
    """It is None for a kernel without `__launch_bounds__`."""
    barriers: int


class Occupancy(NamedTuple):
    """How many `blocks` of so many `threads` run at once on a multiprocessor."""

    demand: Demand
    threads: int
    blocks: int
    percent: int
    """Their share of the warps that the multiprocessor can hold, rounded down."""
    limited_by: tuple[str, ...]
    """The resources that run out. It is empty if the limit on warps allows no further block."""


@lru_cache(maxsize=4096)
def occupancy(demand: Demand) -> Occupancy | None:
    """Compute the occupancy, or return None for a GPU whose limits this release does not know."""
    sm, registers, shared, bound, barriers = demand
    threads = bound or _ASSUMED_THREADS
    limits = _MULTIPROCESSORS.get(sm)
    if not limits:
        return None
    warps = _round_up(threads, _WARP_SIZE) // _WARP_SIZE
    # From sm_80 the driver takes 1 KiB of each block's shared memory.
    per_block = _round_up(shared + 1024, 128) if sm >= 80 else _round_up(shared, 256)
    room = {
        "registers": _warps_that_fit(registers, limits.partitions) // warps,
        "shared memory": limits.shared_kib * 1024 // max(per_block, 1),
        "the number of blocks": limits.blocks,
    }
    # Every block that fits has one barrier of its own.
    if limits.barriers and barriers > 1:
        room["barriers"] = limits.barriers // barriers
    most = limits.threads // _WARP_SIZE // warps
    blocks = min(most, *room.values())
    limited_by = tuple(name for name, fitting in room.items() if fitting == blocks < most)
    percent = 100 * blocks * warps * _WARP_SIZE // limits.threads
    return Occupancy(demand, threads, blocks, percent, limited_by)


def occupancy_of(arch: Arch, contents: Contents, index: int) -> Occupancy | str:
    """Return the occupancy of an image's kernel, or the reason why it is unknown."""
    registers, shared = contents.resources["registers"][index], contents.resources["shared"][index]
    if registers is None or shared is None:
        return contents.unknown.get("shared", "its registers or shared memory are not recorded")
    barriers = (contents.barriers or {}).get(index, 1)
    demand = Demand(arch.number, registers, shared, contents.launch_bounds[index], barriers)
    result = occupancy(demand)
    if not result:
        return f"this release does not know the limits of {arch}"
    if contents.barriers is None and _may_use_barriers(contents, index):
        worst = occupancy(demand._replace(barriers=_MOST_BARRIERS))
        if worst and worst.blocks < result.blocks:
            return "its manifest does not record barriers; measure the binary again"
    return result


def max_block_of(arch: Arch, contents: Contents, index: int) -> int | str:
    """Return the most threads that a kernel can launch with, or the reason why that is unknown."""
    registers = contents.resources["registers"][index]
    if registers is None:
        return "its registers are not recorded"
    if arch.number not in _MULTIPROCESSORS:
        return f"this release does not know the limits of {arch}"
    # sm_60 has two partitions, but refuses a block that would not fit the four of sm_61.
    threads = _warps_that_fit(registers, partitions=4) * _WARP_SIZE
    return min(threads, contents.launch_bounds[index] or _LARGEST_BLOCK, _LARGEST_BLOCK)


def _warps_that_fit(registers: int, partitions: int) -> int:
    """Count the warps for which one multiprocessor has registers."""
    per_warp = _round_up(max(registers, 1) * _WARP_SIZE, _REGISTER_ALLOCATION_UNIT)
    return REGISTERS_PER_MULTIPROCESSOR // partitions // per_warp * partitions


def _may_use_barriers(contents: Contents, index: int) -> bool:
    columns = (contents.opcodes.get(name) for name in ("BAR", "CALL", UNKNOWN_OPCODE))
    return any(column[index] for column in columns if column)


def _round_up(amount: int, step: int) -> int:
    return -(-amount // step) * step
