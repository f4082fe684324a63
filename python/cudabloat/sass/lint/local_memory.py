"""These are the detectors of the rules `local-array` and `spill-in-loop`."""

from collections.abc import Iterator

from cudabloat.sass.instruction import Instruction
from cudabloat.sass.lint.addresses import STACK_POINTER
from cudabloat.sass.lint.function import Cause, Function, Occurrence, address_of, source_operands
from cudabloat.sass.lint.stack_frame import COPIED_PARAMETER, StackFrame
from cudabloat.sass.operands import Operand, Register
from cudabloat.sass.warp_roles import MOST_REGISTERS, Cap

_ADDITIONS = ("MOV", "IADD", "IADD3", "VIADD", "R2UR", "LDC", "LDCU")
# sinf, cosf and tanf reduce an argument above this in a local array, and then convert 64 bits of
# the result to a double. The array is used within this many bytes of code before that conversion.
_HUGE_ARGUMENT, _REDUCTION_BYTES = "105615", 100 * 16
# curand_init multiplies its state, word by word, with matrices of this many bytes.
_CURAND_MATRIX_BYTES = "0xc80"


def spills_in_loops(function: Function) -> Iterator[Occurrence]:
    """Yield each spill store and spill load that lies in a loop, with the cap at its place."""
    spills = function.spills()
    for access in function.having("LDL", "STL"):
        if access.offset in spills and function.listing.loop_at(access.offset):
            cap = function.cap_at(access.offset)
            yield Occurrence(
                access.offset, cap and shortage_of_registers(cap, "Keep fewer values alive")
            )


def shortage_of_registers(cap: Cap, saving: str) -> Cause:
    """Name a cap as a cause, or rule it out. `saving` says how to need fewer registers."""
    if not cap.is_reached:
        return Cause(
            f"it uses fewer than the {cap.registers} registers that {cap.cause} leaves",
            f"{saving}. The cap did not force the spills, so a higher one would not help.",
        )
    if cap.set_at is not None:
        cure = f"{saving}, or move registers to this warp role with setmaxnreg."
    elif cap.registers < MOST_REGISTERS:
        cure = f"{saving}, or allow more registers."
    else:
        cure = f"{saving}, as no thread can have more registers."
    return Cause(f"{cap.cause} leaves only {cap.registers} registers", cure)


def indexed_accesses(function: Function) -> Iterator[Occurrence]:
    """Yield each access to local memory that is not at a fixed place of the stack.

    Spills, saved registers and the arguments of printf all have fixed places. So has a parameter
    that is copied only for a callee, for which the start of the copy is yielded.
    """
    reductions, spills = _ends_of_argument_reductions(function), function.spills()
    indexed, fixed = [], []
    for access in function.having("LDL", "STL"):
        if access.offset in spills:
            continue
        address = address_of(access)
        if not address or not _varies(function, access, address.registers):
            fixed.append(access)
        elif not any(0 < end - access.offset < _REDUCTION_BYTES for end in reductions):
            indexed.append(access)
    indexed = [access for access in indexed if not _seeds_curand(function, access)]
    frame = StackFrame(function, fixed, indexed)
    for access in indexed:
        yield Occurrence(access.offset, frame.cause_of(access))
    if not indexed and frame.first_copy:
        yield Occurrence(frame.first_copy.offset, COPIED_PARAMETER)


def _seeds_curand(function: Function, access: Instruction) -> bool:
    if not (loop := function.listing.loop_at(access.offset)):
        return False
    return any(
        operand.text == _CURAND_MATRIX_BYTES
        for block in (loop.parent or loop).blocks
        for instruction in block.instructions
        if instruction.mnemonic.endswith(("IMAD", "MOV"))
        for operand in instruction.operands
    )


def _ends_of_argument_reductions(function: Function) -> list[int]:
    if not any(_HUGE_ARGUMENT in fsetp.operand_text for fsetp in function.having("FSETP")):
        return []
    return [i2f.offset for i2f in function.having("I2F") if i2f.modifiers == ("F64", "S64")]


def _varies(function: Function, access: Instruction, address: tuple[Register, ...]) -> bool:
    """Tell whether an index goes into an address, or the address advances in a loop."""
    pending: list[tuple[Instruction, Operand]] = [(access, register) for register in address]
    seen: set[int] = set()
    while pending:
        reader, operand = pending.pop()
        if not isinstance(operand, Register):
            continue
        if operand.index is None or operand.name == STACK_POINTER:
            continue
        for writer in filter(None, function.writers(reader, operand.name)):
            if not _only_adds(writer) or writer is reader:
                return True
            if writer.offset not in seen:
                seen.add(writer.offset)
                pending += ((writer, source) for source in source_operands(writer))
    return False


def _only_adds(instruction: Instruction) -> bool:
    if instruction.mnemonic == "IMAD":
        return "MOV" in instruction.modifiers or "IADD" in instruction.modifiers
    return instruction.mnemonic.removeprefix("U") in _ADDITIONS
