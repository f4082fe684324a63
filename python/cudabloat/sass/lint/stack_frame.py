"""Tells what a function fills its local arrays with, and so why they are in local memory."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cudabloat.sass.dataflow import ENTRY
from cudabloat.sass.instruction import Instruction
from cudabloat.sass.lint.addresses import STACK_POINTER, Addresses
from cudabloat.sass.lint.function import Cause, Function, is_move, packed_literal
from cudabloat.sass.operands import Constant, Immediate, Register
from cudabloat.sass.registers import access_bits, span_from

COPIED_PARAMETER = Cause(
    "each thread copies a kernel parameter to local memory",
    "Declare the parameter const __grid_constant__, and copy only the members that change.",
)
_TABLE = Cause(
    "each thread builds a table of constants in local memory",
    "Declare the table static const, or __constant__.",
)

_WORD = 4
_PARAMETER_BANK = 0
# Fewer words than this may as well be scalars, such as the arguments of printf.
_LEAST_WORDS_OF_COPY = 12
# Counters start with one value, and a table has more.
_LEAST_VALUES_OF_TABLE, _WORDS_COMPARED = 3, 8


class _Word(NamedTuple):
    """What is stored in four bytes of the frame. It may be neither of these."""

    parameter_offset: int | None = None
    literal: int | float | None = None
    is_indexed: bool = False
    """Whether an index chooses among the words of the parameter."""


class StackFrame:
    """The frame of a function, given its accesses at `fixed` places and its `indexed` ones."""

    def __init__(
        self, function: Function, fixed: Sequence[Instruction], indexed: Sequence[Instruction]
    ) -> None:
        self._function, self._addresses = function, Addresses(function)
        stored = [
            (start + _WORD * number, word, store)
            for store in fixed
            if store.mnemonic == "STL" and (start := self._start_of(store)) is not None
            for number, word in enumerate(self._words_of(store))
        ]
        self._words: dict[int, _Word] = {}
        for place, word, _ in stored:
            self._words[place] = word if self._words.get(place, word) == word else _Word()
        self._written = {self._start_of(store) for store in indexed if store.mnemonic == "STL"}
        # A large parameter is copied by a loop, whose place in the frame is not followed.
        self._copying_stores = [
            store
            for store in indexed
            if store.mnemonic == "STL" and any(word.is_indexed for word in self._words_of(store))
        ]
        others = (access for access in indexed if access not in self._copying_stores)
        self._has_one_array = len(set(map(self._start_of, others)) - {None}) <= 1

        # The words of one copy all lie at the same distance from their originals.
        copies = [
            (place, word.parameter_offset - place, store)
            for place, word, store in stored
            if word.parameter_offset is not None
        ]
        sizes = Counter(distance for _, distance, _ in copies)
        self._copies = {
            place: store
            for place, distance, store in copies
            if sizes[distance] >= _LEAST_WORDS_OF_COPY
        }

    @property
    def first_copy(self) -> Instruction | None:
        """Return the first store that copies a parameter."""
        return next(iter(self._copies.values()), None)

    def cause_of(self, access: Instruction) -> Cause | None:
        """Tell what the array is that an indexed access goes to, if the code shows that."""
        if access in self._copying_stores or (self._copying_stores and self._has_one_array):
            return COPIED_PARAMETER
        if (start := self._start_of(access)) is not None:
            start -= start % _WORD
            places = [*range(start, start + _WORD * _WORDS_COMPARED, _WORD)]
            is_copy, is_written = start in self._copies, start in self._written
        else:
            # A callee gets a pointer, so all the frame must be of one kind.
            places = [*self._words]
            is_copy = bool(places) and self._copies.keys() == self._words.keys()
            is_written = bool(self._written)
        if is_copy:
            return COPIED_PARAMETER
        literals = {self._words[place].literal for place in places if place in self._words}
        is_table = None not in literals and len(literals) >= _LEAST_VALUES_OF_TABLE
        return _TABLE if is_table and not is_written and None not in self._written else None

    def _start_of(self, access: Instruction) -> int | None:
        """Return the place in the frame that an access has without its index."""
        terms, constant = self._addresses.of(access)
        return constant if (STACK_POINTER, 1) in terms else None

    def _words_of(self, store: Instruction) -> Iterator[_Word]:
        data, count = store.operands[-1], max(access_bits(store.modifiers) // 32, 1)
        if isinstance(data, Register) and data.index is None:
            yield from [_Word(literal=0)] * count
        elif isinstance(data, Register):
            yield from (self._word_in(store, name) for name in span_from(data.name, count))

    def _word_in(self, reader: Instruction, register: str) -> _Word:
        """Follow a register back through its copies."""
        definitions = self._function.definitions(reader, register)
        if len(definitions) != 1 or definitions[0].writer == ENTRY:
            return _Word()
        ((index, part),) = definitions
        writer = self._function.listing.instructions[index]
        if (literal := packed_literal(writer)) is not None:
            return _Word(literal=literal)
        if not is_move(writer) or writer.offset >= reader.offset:
            return _Word()
        match writer.operands[-1]:
            case source if source.text in ("RZ", "URZ", "SRZ"):
                return _Word(literal=0)
            case Immediate(value=value):
                return _Word(literal=value)
            case Constant(bank=bank, offset=offset, registers=index_registers) if (
                bank == _PARAMETER_BANK
            ):
                is_indexed = any(register.index is not None for register in index_registers)
                return _Word(offset + _WORD * part, is_indexed=is_indexed)
            case Register(name=name):
                return self._word_in(writer, span_from(name, part + 1)[-1])
        return _Word()
