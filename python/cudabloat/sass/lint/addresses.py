"""Writes an address as a sum, so that two which differ by a constant can be recognized.

The compiler folds a constant into the access only where the index cannot wrap around. For an
unsigned index, it computes each address anew.
"""

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from cudabloat.sass.dataflow import ENTRY
from cudabloat.sass.instruction import Instruction
from cudabloat.sass.lint.function import (
    LOP3_OR,
    Function,
    address_of,
    is_move,
    packed_literal,
    source_operands,
)
from cudabloat.sass.operands import Constant, Immediate, Operand, Register

STACK_POINTER = "R1"
_LONGEST_CHAIN = 12


class Sum(NamedTuple):
    """A value as multiples of values that are not followed further, plus a constant."""

    terms: frozenset[tuple[Hashable, int]] = frozenset()
    constant: int = 0

    def times(self, factor: int) -> "Sum":
        terms = frozenset((value, count * factor) for value, count in self.terms if factor)
        return Sum(terms, self.constant * factor)


class Addresses:
    """The addresses of one function's accesses."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._known: dict[int, Sum | None] = {}
        self._depth = 0

    def of(self, access: Instruction) -> Sum:
        if not (address := address_of(access)):
            return _opaque(access.offset)
        registers = (self._of_operand(access, register) for register in address.registers)
        return _total(*registers, Sum(constant=address.offset))

    def _of_operand(self, reader: Instruction, operand: Operand) -> Sum:
        match operand:
            case Immediate(value=int(number)):
                return _number(number)
            case Constant(registers=(), text=text):
                return _opaque(text.removeprefix("-")).times(-1 if text[0] == "-" else 1)
            case Register(index=None):
                return Sum()
            case Register(name=name, text=text) if text[0] != "~":
                return self._of_register(reader, name).times(-1 if operand.negated else 1)
        return _opaque((reader.offset, operand.text))

    def _of_register(self, reader: Instruction, register: str) -> Sum:
        if register == STACK_POINTER:
            return _opaque(register)
        definitions = self._function.definitions(reader, register)
        match definitions:
            case [(index, 0)] if index != ENTRY and self._depth < _LONGEST_CHAIN:
                if index not in self._known:
                    self._known[index] = None
                    self._depth += 1
                    self._known[index] = self._compute(self._function.listing.instructions[index])
                    self._depth -= 1
                if (known := self._known[index]) is not None:
                    return known
        return _opaque((register, definitions))

    def _compute(self, writer: Instruction) -> Sum | None:
        """Return what an instruction writes, or None if that is no sum."""
        mnemonic, inputs = writer.mnemonic.removeprefix("U"), source_operands(writer)

        def value(operand: Operand) -> Sum:
            return self._of_operand(writer, operand)

        if (literal := packed_literal(writer)) is not None:
            return _number(literal)
        if "HI" in writer.modifiers or "X" in writer.modifiers:
            return None
        match mnemonic, inputs:
            case _, [*_, source] if is_move(writer):
                return value(source)
            case (("IADD" | "IADD3" | "VIADD"), _):
                return _total(*map(value, inputs))
            case "IMAD", [first, second, addend]:
                return _total(_product(value(first), value(second)), value(addend))
            case "LEA", [shifted, addend, Immediate(value=int(bits))]:
                return _total(value(shifted).times(1 << (bits & 31)), value(addend))
            case "SHF", [shifted, Immediate(value=int(bits)), _] if "L" in writer.modifiers:
                return value(shifted).times(1 << (bits & 31))
            case "LOP3", [first, Immediate(value=int(bits)), _, table] if (
                table.text == LOP3_OR and bits > 0
            ):
                # To set bits that are known to be clear is to add them.
                total, step = value(first), 1 << bits.bit_length()
                counts = (total.constant, *(count for _, count in total.terms))
                if not any(count % step for count in counts):
                    return _total(total, Sum(constant=bits))
        return None


def _opaque(value: Hashable) -> Sum:
    return Sum(frozenset({(value, 1)}))


def _number(bits: int) -> Sum:
    return Sum(constant=bits - 2**32 if 2**31 <= bits < 2**32 else bits)


def _total(*sums: Sum) -> Sum:
    counts = Counter[Hashable]()
    for addend in sums:
        counts.update(dict(addend.terms))
    terms = frozenset((value, count) for value, count in counts.items() if count)
    return Sum(terms, sum(addend.constant for addend in sums))


def _product(first: Sum, second: Sum) -> Sum:
    if not first.terms:
        return second.times(first.constant)
    return _opaque(frozenset({first, second})) if second.terms else first.times(second.constant)
