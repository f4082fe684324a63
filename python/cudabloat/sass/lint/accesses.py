"""These are the detectors of the rules `generic-access` and `narrow-access`."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import chain

from cudabloat.sass.instruction import Instruction
from cudabloat.sass.lint.addresses import Addresses
from cudabloat.sass.lint.alignment import WIDEST, Alignments
from cudabloat.sass.lint.function import Function, Occurrence, address_of
from cudabloat.sass.lint.rules import ATOMICS
from cudabloat.sass.registers import access_bits, effects_of

_ORDERED = ("STRONG", "MMIO")
_FENCES = ("BAR", "MEMBAR", "ATOM", "ATOMG", "RED", "REDG", "LD", "ST")
_PER_THREAD = ("S2R", "CALL", "LDL", *ATOMICS)


def generic_accesses(function: Function) -> Iterator[Occurrence]:
    """Yield each generic load and store of an array's element.

    Libraries choose the generic form for what is volatile or atomic, and ptxas adds accesses of its
    own around an atomic. A scalar, such as a GEMM's `*alpha`, is too little to matter.
    """
    addresses = Addresses(function)
    of_atomics = set(map(addresses.of, function.having("ATOM", "QSPC")))
    for access in function.having("LD", "ST"):
        if _is_ordered(access) or (of_atomics and addresses.of(access) in of_atomics):
            continue
        if not _is_of_scalar(function, access):
            yield Occurrence(access.offset)


def narrow_accesses(function: Function) -> Iterator[Occurrence]:
    """Yield the first of each set of adjacent accesses that fill an aligned 4, 8 or 16 bytes."""
    alignments = Alignments(function)
    for neighbours in _sets_of_neighbours(function):
        size, merged_size = _size(next(iter(neighbours.values()))), WIDEST
        while merged_size > size and merged_size >= 4:
            for start in sorted(neighbours):
                offsets = range(start, start + merged_size, size)
                if not all(offset in neighbours for offset in offsets):
                    continue
                first = neighbours[start]
                is_aligned = alignments.of_address(first) >= merged_size
                if is_aligned and not _is_of_scalar(function, first):
                    yield Occurrence(min([neighbours.pop(offset).offset for offset in offsets]))
            merged_size //= 2


def _is_of_scalar(function: Function, access: Instruction) -> bool:
    """Tell whether a block's threads all use one address, and not in an innermost loop."""
    if (loop := function.listing.loop_at(access.offset)) and not loop.children:
        return False
    address = address_of(access)
    pending = [(access, register.name) for register in (address.registers if address else ())]
    seen: set[int] = set()
    while pending:
        reader, register = pending.pop()
        # A uniform register holds one value for its warp.
        for writer in function.writers(reader, register) if register.startswith("R") else ():
            if not writer or (
                writer.mnemonic in _PER_THREAD and "CTAID" not in writer.operand_text
            ):
                return False
            if writer.offset not in seen:
                seen.add(writer.offset)
                pending += ((writer, source) for source in chain(*effects_of(writer).reads))
    return True


def _sets_of_neighbours(function: Function) -> Iterator[dict[int, Instruction]]:
    """Yield the accesses whose addresses differ by a constant, each under its constant.

    Loads cannot move past a store that might change their memory, nor stores past a load. So a set
    lies within one region between those, unless it reads read-only memory.
    """
    candidates = {access.offset for access in function.having("LDG", "STG")}
    addresses = Addresses(function)
    for block in function.listing.blocks:
        sets: dict[Hashable, dict[int, Instruction]] = defaultdict(dict)
        region, direction = 0, ""
        for instruction in block.instructions:
            if instruction.mnemonic in _FENCES:
                region += 1
            if instruction.offset not in candidates:
                continue
            is_read_only = "CONSTANT" in instruction.modifiers
            if not is_read_only and instruction.mnemonic != direction:
                region, direction = region + 1, instruction.mnemonic
            # A predicate may be set anew between two accesses, as by a check of each index.
            if instruction.predicate or _is_ordered(instruction) or _size(instruction) >= WIDEST:
                continue
            base, offset = addresses.of(instruction)
            key = instruction.opcode, base, 0 if is_read_only else region
            sets[key][offset] = instruction
        yield from sets.values()


def _size(access: Instruction) -> int:
    return access_bits(access.modifiers) // 8


def _is_ordered(access: Instruction) -> bool:
    return any(name in _ORDERED for name in access.modifiers)
