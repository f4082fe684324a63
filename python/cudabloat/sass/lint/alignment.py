"""Works out how an address is aligned, from the arithmetic that computes it.

It assumes that the pointer which the address starts from is aligned, as those of cudaMalloc are. It
assumes the same of a pitch or an offset among the parameters, but only if the rest of the index
is a multiple of the vector's width, as in `row * pitch + 4 * column`.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from cudabloat.sass.instruction import Instruction
from cudabloat.sass.lint.function import (
    LOP3_AND,
    LOP3_OR,
    Function,
    address_of,
    is_move,
    packed_literal,
    source_operands,
)
from cudabloat.sass.operands import Constant, Immediate, Operand, Register

WIDEST = 16
"""The bytes of the widest access that every GPU has."""

_LONGEST_CHAIN = 24


class _Value(NamedTuple):
    """What is known of a number. An alignment is a power of two, up to `WIDEST`."""

    proven: int = 1
    assumed: int = 1
    """Its alignment if the parameters in it are aligned."""
    has_index: bool = True
    """Whether it has a term that is no multiple of a parameter, nor a loop's counter."""


_PITCH = _Value(1, WIDEST, has_index=False)


class Alignments:
    """The alignments of one function's values."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._known: dict[tuple[int, bool], _Value] = {}
        self._in_progress: set[int] = set()

    def of_address(self, access: Instruction) -> int:
        """Return the alignment of an access's address."""
        if not (address := address_of(access)):
            return 1
        registers = (
            self._of_operand(access, register, is_pointer="U32" not in register.suffixes)
            for register in address.registers
        )
        proven, assumed, has_index = _sum([*registers, _number(address.offset)])
        return assumed if has_index else proven

    def _of_operand(self, reader: Instruction, operand: Operand, is_pointer: bool) -> _Value:
        if isinstance(operand, Immediate) and isinstance(operand.value, int):
            return _number(operand.value)
        if isinstance(operand, Constant):
            return _number(0) if is_pointer else _PITCH
        if not isinstance(operand, Register):
            return _Value()
        if operand.index is None:
            return _number(0)
        writers = self._function.writers(reader, operand.name)
        values = [self._of_result(writer, is_pointer) if writer else _Value() for writer in writers]
        return _sum(values) if values else _Value()

    def _of_result(self, writer: Instruction, is_pointer: bool) -> _Value:
        if writer.offset in self._in_progress:
            return _number(0)  # Around a loop, the first value and the step decide.
        if len(self._in_progress) > _LONGEST_CHAIN:
            return _Value()
        if (writer.offset, is_pointer) not in self._known:
            self._in_progress.add(writer.offset)
            self._known[writer.offset, is_pointer] = self._compute(writer, is_pointer)
            self._in_progress.remove(writer.offset)
        return self._known[writer.offset, is_pointer]

    def _compute(self, writer: Instruction, is_pointer: bool) -> _Value:
        mnemonic, inputs = writer.mnemonic.removeprefix("U"), source_operands(writer)

        def factor(operand: Operand) -> _Value:
            return self._of_operand(writer, operand, is_pointer=False)

        def term(operand: Operand) -> _Value:
            return self._of_operand(writer, operand, is_pointer)

        if (literal := packed_literal(writer)) is not None:
            return _number(literal)
        if "HI" in writer.modifiers or "X" in writer.modifiers:
            return _Value()
        match mnemonic, inputs:
            case _, [*_, source] if is_move(writer):
                return _number(0) if source.text == "SRZ" else term(source)
            case (("IADD" | "IADD3" | "VIADD" | "SEL"), [_, *_]):
                return _sum(map(term, inputs))
            case "IMAD", [first, Immediate(value=1), addend]:
                return _sum([term(first), term(addend)])
            case "IMAD", [first, second, addend]:
                return _sum([_product(factor(first), factor(second)), term(addend)])
            case "LEA", [shifted, addend, Immediate(value=int(bits))]:
                return _sum([_product(factor(shifted), _number(1 << (bits & 31))), term(addend)])
            case "SHF", [shifted, Immediate(value=int(bits)), _] if "L" in writer.modifiers:
                return _product(factor(shifted), _number(1 << (bits & 31)))
            case "LOP3", [masked, Immediate(value=int(mask)), _, table] if table.text == LOP3_AND:
                alignment = max(factor(masked).proven, _number(mask).proven)
                return _Value(alignment, alignment)
            case "LOP3", [first, second, _, table] if table.text == LOP3_OR:
                return _sum([term(first), term(second)])
        return _Value()


def _number(number: int) -> _Value:
    alignment = math.gcd(number, WIDEST)
    return _Value(alignment, alignment, has_index=False)


def _sum(values: Iterable[_Value]) -> _Value:
    proven, assumed, has_index = zip(*values)
    return _Value(min(proven), min(assumed), any(has_index))


def _product(first: _Value, second: _Value) -> _Value:
    is_row = any(value.assumed > value.proven and not value.has_index for value in (first, second))
    return _Value(
        min(first.proven * second.proven, WIDEST),
        min(first.assumed * second.assumed, WIDEST),
        (first.has_index or second.has_index) and not is_row,
    )
