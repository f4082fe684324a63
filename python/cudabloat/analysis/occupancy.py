"""How many blocks of a kernel fit on a multiprocessor, and what keeps more from fitting.

The arithmetic is that of the toolkit's `cuda_occupancy.h`. Dynamic shared memory is chosen at the
launch, so a binary does not show it, and it may lower the result.
"""

from typing import NamedTuple

USUAL_THREADS = 256
"""The block size that is assumed for a kernel without `__launch_bounds__`."""

_WARP, _REGISTER_FILE, _REGISTER_STEP = 32, 65536, 256


class _Multiprocessor(NamedTuple):
    threads: int
    blocks: int
    shared_kib: int
    partitions: int = 4


_MULTIPROCESSORS = {
    number: _Multiprocessor(*limits)
    for numbers, limits in {
        (50,): (2048, 32, 64),
        (52, 61, 70): (2048, 32, 96),
        (60,): (2048, 32, 64, 2),
        (75,): (1024, 16, 64),
        (80,): (2048, 32, 164),
        (86, 88): (1536, 16, 100),
        (87,): (1536, 16, 164),
        (89, 120, 121): (1536, 24, 100),
        (90, 100, 103): (2048, 32, 228),
        (101, 110): (1536, 24, 228),
        (107,): (1024, 16, 228),
    }.items()
    for number in numbers
}


class Occupancy(NamedTuple):
    threads: int
    blocks: int
    percent: int
    """Of the warps that the multiprocessor can hold."""
    limited_by: list[str]
    """Empty where no further block would have room for its warps."""


def occupancy(sm: int, registers: int, shared: int, threads: int) -> Occupancy | None:
    """None for a GPU whose limits this release does not know."""
    limits = _MULTIPROCESSORS.get(sm)
    if not limits:
        return None
    warps = _round_up(threads, _WARP) // _WARP
    per_warp = _round_up(max(registers, 1) * _WARP, _REGISTER_STEP)
    # From sm_80 the driver takes 1 KiB of each block's shared memory.
    per_block = _round_up(shared + 1024, 128) if sm >= 80 else _round_up(shared, 256)
    room = {
        "registers": _REGISTER_FILE // limits.partitions // per_warp * limits.partitions // warps,
        "shared memory": limits.shared_kib * 1024 // max(per_block, 1),
        "the number of blocks": limits.blocks,
    }
    most = limits.threads // _WARP // warps
    blocks = min(most, *room.values())
    limited_by = [name for name, fitting in room.items() if fitting == blocks < most]
    return Occupancy(threads, blocks, 100 * blocks * warps * _WARP // limits.threads, limited_by)


def _round_up(amount: int, step: int) -> int:
    return -(-amount // step) * step
