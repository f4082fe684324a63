"""Defines one SASS instruction. From sm_70 it has 128 bits, and these schedule it:

105-108  cycles to stall          113-115  the barrier that it sets once it has read
109      clear to yield           116-121  a mask of the barriers that it waits for
110-112  the barrier that it      122-125  a mask of the operand slots to keep for reuse
         sets once it has written
"""

import math
from typing import NamedTuple

from msgspec import Struct

from cudabloat.sass.operands import Immediate, Operand, Predicate, parse_operands

_FIRST_CONTROL_BIT = 105
_NO_BARRIER = 7


class Control(NamedTuple):
    """How an instruction is scheduled.

    The compiler, not the hardware, keeps an instruction from reading a result too early.
    """

    stall: int
    """Cycles until the warp may issue again."""
    yields: bool
    """The scheduler should prefer another warp."""
    write_barrier: int | None
    read_barrier: int | None
    waits_for: tuple[int, ...]
    reuse: tuple[int, ...]


class SourceLine(NamedTuple):
    """The line of a source file that an instruction was compiled from."""

    file: str
    line: int


class Instruction(Struct):
    """One instruction of a listing."""

    offset: int
    predicate: Predicate | None
    mnemonic: str
    modifiers: tuple[str, ...]
    operand_text: str
    encoding: bytes | None = None
    """Its bytes as they lie in the cubin, or None where the listing does not show them."""
    targets: tuple[int, ...] = ()
    """The offsets in this listing that it names, such as where it branches to."""
    source: SourceLine | None = None

    @property
    def opcode(self) -> str:
        """Return the mnemonic with its modifiers, such as `LDG.E.128`."""
        return ".".join((self.mnemonic, *self.modifiers))

    @property
    def operands(self) -> tuple[Operand, ...]:
        return parse_operands(self.operand_text)

    @property
    def control(self) -> Control | None:
        """Decode how it is scheduled. This is None without an encoding, and before sm_70."""
        if not self.encoding or len(self.encoding) != 16:
            return None
        bits = int.from_bytes(self.encoding, "little") >> _FIRST_CONTROL_BIT
        write, read = (None if (n := bits >> at & 7) == _NO_BARRIER else n for at in (5, 8))
        waits_for = tuple(n for n in range(6) if bits >> 11 + n & 1)
        reuse = tuple(n for n in range(4) if bits >> 17 + n & 1)
        return Control(bits & 15, not bits & 16, write, read, waits_for, reuse)

    @property
    def is_padding(self) -> bool:
        """Tell whether it is a NOP or a branch to itself, with which a function is padded."""
        return self.mnemonic == "NOP" or self.targets == (self.offset,)

    @property
    def moved_number(self) -> int | None:
        """Return the number that it puts in a register, if that is all that it does."""
        value = self.operands[-1] if "MOV" in self.opcode and self.operands else None
        if isinstance(value, Immediate) and isinstance(value.value, int):
            return value.value
        return 0 if value and value.text in ("RZ", "URZ") else None

    @property
    def unprinted_bits(self) -> int | None:
        """Return the bits that its text does not tell: those of a NaN, or of an unnamed opcode."""
        if not self.encoding:
            return None
        bits = int.from_bytes(self.encoding, "little")
        if self.mnemonic == "?":
            return bits & (1 << _FIRST_CONTROL_BIT) - 1
        if "NAN" not in self.operand_text or not any(map(_is_nan, self.operands)):
            return None
        if len(self.encoding) == 16:
            return bits >> 32 & 0xFFFFFFFF
        # Before sm_70 the number starts at bit 20, and most opcodes hold only its upper part.
        return bits >> 20 & 0xFFFFFFFF if "32I" in self.mnemonic else (bits >> 20 & 0x7FFFF) << 12

    def __str__(self) -> str:
        guard = f"@{self.predicate} " if self.predicate else ""
        return f"{guard}{self.opcode} {self.operand_text}".rstrip()

    def __repr__(self) -> str:
        return f"<{self.offset:04x}: {self}>"


def _is_nan(operand: Operand) -> bool:
    return isinstance(operand, Immediate) and math.isnan(operand.value)
