"""This is the detector of the rule `cas-loop`.

A lock, an insertion into a hash table and a product all need compare-and-swap, and the compiler
makes such a loop itself for an atomic on `half`. So only a loop that one atomic could replace is
reported.
"""

from collections.abc import Iterator

from cudabloat.sass.instruction import Instruction
from cudabloat.sass.lint.function import (
    LOP3_AND,
    LOP3_OR,
    LOP3_XOR,
    Cause,
    Function,
    Occurrence,
    is_move,
    source_operands,
)
from cudabloat.sass.lint.rules import ATOMICS
from cudabloat.sass.loops import Loop
from cudabloat.sass.operands import Operand, Register

_FLOAT_SUMS = ("FADD", "FFMA", "DADD", "DFMA")
_INTEGER_SUMS = ("IADD", "IADD3", "VIADD", "IMAD")
_EXTREMES = ("IMNMX", "VIMNMX", "FMNMX")

_FLOAT_EXTREME = Cause(
    "a compare-and-swap loop finds a minimum or maximum of floats",
    "Floats that are not negative have the order of their bits, so atomicMin or atomicMax on an "
    "int will do. For a negative one, call the other of the two on an unsigned.",
)


def cas_loops(function: Function) -> Iterator[Occurrence]:
    """Yield the compare-and-swap of each loop that adds, takes an extreme, or combines bits."""
    for cas in function.having(*ATOMICS):
        if "CAS" not in cas.modifiers or not (loop := function.listing.loop_at(cas.offset)):
            continue
        *_, expected, wanted = cas.operands
        match [*_producers(function, cas, wanted).values()]:
            case [Instruction() as update] if update.offset in loop:
                old = _producers(function, cas, expected).keys()
                inputs = (_producers(function, update, item) for item in _accumulated(update))
                if (
                    old
                    and any(old == new.keys() for new in inputs)
                    and _is_native(cas, update, loop)
                ):
                    is_float_extreme = update.mnemonic == "FMNMX"
                    yield Occurrence(cas.offset, _FLOAT_EXTREME if is_float_extreme else None)


def _accumulated(update: Instruction) -> list[Operand]:
    """List the operands that may be the old value. As a factor, it would make a product."""
    inputs = source_operands(update)
    has_factors = update.mnemonic in ("FFMA", "DFMA", "IMAD") and "IADD" not in update.modifiers
    return [
        operand
        for operand in (inputs[-1:] if has_factors else inputs)
        if isinstance(operand, Register) and not operand.negated and not operand.absolute
    ]


def _is_native(cas: Instruction, update: Instruction, loop: Loop) -> bool:
    """Tell whether the GPU has an atomic for this update."""
    if update.mnemonic in _EXTREMES:
        return True
    # A second test makes the update conditional, as for a counter with a limit.
    tests = sum(
        instruction.mnemonic.endswith("SETP") and "EX" not in instruction.modifiers
        for block in loop.blocks
        for instruction in block.instructions
    )
    if tests > 1:
        return False
    if cas.mnemonic == "ATOMS" and ("64" in cas.modifiers or update.mnemonic in _FLOAT_SUMS):
        return False  # In shared memory, those atomics are loops too.
    if update.mnemonic == "LOP3":
        return source_operands(update)[-1].text in (LOP3_AND, LOP3_OR, LOP3_XOR)
    return update.mnemonic in (*_FLOAT_SUMS, *_INTEGER_SUMS)


def _producers(
    function: Function, reader: Instruction, operand: Operand
) -> dict[int, Instruction | None]:
    """Find what may have computed an operand, through any copies, by offset. None is a caller."""
    producers: dict[int, Instruction | None] = {}
    pending, seen = [(reader, operand)], set[int]()
    while pending:
        reader, operand = pending.pop()
        for writer in (
            function.writers(reader, operand.name) if isinstance(operand, Register) else ()
        ):
            if not writer or not is_move(writer):
                producers[writer.offset if writer else -1] = writer
            elif writer.offset not in seen:
                seen.add(writer.offset)
                pending.append((writer, writer.operands[-1]))
    return producers
