"""Tells how many registers each part of a warp-specialized kernel may use.

`setmaxnreg` moves registers between the warps of a block, so that a producer may have 24 and a
consumer 240. A role is the code that runs under one such count.
"""

from collections import defaultdict
from itertools import chain
from typing import NamedTuple

from cudabloat.sass.listing import Listing
from cudabloat.sass.operands import Immediate
from cudabloat.sass.registers import effects_of

SETMAXNREG = "USETMAXREG"
MOST_REGISTERS = 255
REGISTER_STEP = 8


class Cap(NamedTuple):
    """The most registers that some code may use."""

    registers: int
    cause: str
    is_reached: bool
    """Whether the code uses them all."""
    set_at: int | None = None
    """The offset of the `setmaxnreg`, if that is the cause."""


def caps_of_roles(listing: Listing) -> dict[int, Cap]:
    """Map the offset of each instruction that runs after a `setmaxnreg` to its cap.

    Code that several roles share, such as a callee, has the lowest of their caps.
    """
    counts = {
        instruction.offset: int(operand.value)
        for instruction in listing.instructions
        if instruction.mnemonic == SETMAXNREG
        for operand in instruction.operands
        if isinstance(operand, Immediate)
    }
    role_at: dict[int, int] = {}
    for start in sorted(counts, key=lambda start: -counts[start]):
        role_at |= dict.fromkeys(_offsets_after(listing, start), start)

    used: dict[int, int] = defaultdict(int)
    for instruction in listing.instructions:
        if (role := role_at.get(instruction.offset)) is not None:
            written = chain(*effects_of(instruction).writes)
            used[role] = max(
                [used[role], *(int(name[1:]) + 1 for name in written if name[0] == "R")]
            )
    caps = {
        role: Cap(count, "setmaxnreg", used[role] + REGISTER_STEP >= count, role)
        for role, count in counts.items()
    }
    return {offset: caps[role] for offset, role in role_at.items()}


def _offsets_after(listing: Listing, start: int) -> list[int]:
    """List what can run between the `setmaxnreg` at `start` and the next, with the callees."""
    block_at = {block.offset: block for block in listing.blocks}
    first = block_at[max(offset for offset in block_at if offset <= start)]
    pending, seen, offsets = [(first, start + 1)], set[int](), []
    while pending:
        block, lowest = pending.pop()
        for instruction in block.instructions:
            if instruction.offset < lowest:
                continue
            if instruction.mnemonic == SETMAXNREG:
                break
            offsets.append(instruction.offset)
        else:
            last = block.instructions[-1]
            callees = last.targets if last.mnemonic == "CALL" else ()
            following = {*block.successors, *(block_at[offset].index for offset in callees)}
            pending += ((listing.blocks[index], 0) for index in following - seen)
            seen |= following
    return offsets
