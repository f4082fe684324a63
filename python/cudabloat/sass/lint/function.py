"""Shows one function to the detectors: its instructions, and what wrote a register."""

import re
import struct
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain, pairwise
from operator import attrgetter
from pkgutil import resolve_name
from typing import NamedTuple

from cudabloat.sass.dataflow import ENTRY, INCOMING, Definition, ReachingDefinitions
from cudabloat.sass.flow import Block
from cudabloat.sass.instruction import Instruction
from cudabloat.sass.listing import Listing
from cudabloat.sass.operands import Address, Immediate, Operand, Predicate, Reference, Register
from cudabloat.sass.registers import effects_of
from cudabloat.sass.warp_roles import Cap, caps_of_roles

_TOOLKIT_ROUTINE = re.compile(r"(?:^|\$)(?:__cuda_sm\d+|__internal)_")
_SLOW_PATH = re.compile(r"slowpath|mediumpath|_full$")
# The last operand of LOP3 is a truth table. These are the tables for two inputs.
LOP3_AND, LOP3_OR, LOP3_XOR = "0xc0", "0xfc", "0x3c"
# A function outside the listing takes its first arguments, and returns its result, in these.
_ARGUMENTS, _RESULTS = ("R4", "R5", "R6", "R7"), ("R4", "R5")


class Cause(NamedTuple):
    """What a finding says in place of its rule's summary and cure, where the code tells more."""

    message: str
    cure: str | None = None


class Occurrence(NamedTuple):
    """One instruction that a rule reports."""

    offset: int
    cause: Cause | None = None
    blamed: tuple[int, ...] = ()
    """The offsets of the instructions that cause it, such as a call that serializes a wgmma."""
    loop_depth: int = 0

    @property
    def shown_at(self) -> int:
        """Return the offset whose source line a finding names."""
        return self.blamed[0] if self.blamed else self.offset


class Function:
    """A function that is being linted, with the callees inside its code.

    `spills` returns the offsets of its spill instructions, with those of the callees, and
    `declared_cap` the cap on its registers at the launch.
    """

    def __init__(
        self,
        listing: Listing,
        spills: Callable[[], Collection[int]],
        declared_cap: Callable[[], Cap | None] = lambda: None,
    ) -> None:
        self.listing, self.spills, self._read_cap = listing, spills, declared_cap
        self._arguments: dict[str, list[str]] = {}

    def detect(self, detector: str) -> list[Occurrence]:
        """Run the detector that a rule names, and return its occurrences in their order."""
        find: Callable[[Function], Iterable[Occurrence]] = resolve_name(f"{__package__}.{detector}")
        return [
            occurrence._replace(loop_depth=self.loop_depth(occurrence.offset))
            for occurrence in sorted(find(self), key=attrgetter("offset"))
        ]

    def having(self, *mnemonics: str) -> Iterator[Instruction]:
        """Yield the instructions with these mnemonics.

        Those in the toolkit's routines are left out, as nobody can edit them.
        """
        for instruction in self.listing.instructions:
            if instruction.mnemonic in mnemonics and not is_toolkit_routine(
                self._symbol_at(instruction.offset)
            ):
                yield instruction

    def definitions(self, reader: Instruction, register: str) -> tuple[Definition, ...]:
        """Return the definitions of `register` that reach `reader`."""
        return self._dataflow.reaching(_index_at(self.listing, reader.offset), register)

    def writers(self, reader: Instruction, register: str) -> list[Instruction | None]:
        """List the instructions behind `definitions`. None stands for a value from a caller."""
        return [
            None if writer == ENTRY else self.listing.instructions[writer]
            for writer, _ in self.definitions(reader, register)
        ]

    def arguments(self, call: Instruction) -> Collection[str]:
        """Name the registers whose values a CALL hands to its callee."""
        if (callee := callee_of(call)) not in self._code_by_symbol:
            return _ARGUMENTS
        if callee not in self._arguments:
            self._arguments[callee] = [
                register
                for reader in self._code_by_symbol[callee]
                if reader.mnemonic != "RET"
                for register in chain(*effects_of(reader).reads)
                if self.definitions(reader, register) == (INCOMING,)
            ]
        return self._arguments[callee]

    def cap_at(self, offset: int) -> Cap | None:
        """Return the cap on the registers of the code at `offset`, if that is known."""
        return self._role_caps.get(offset) or self._declared_cap

    def loop_depth(self, offset: int, callers: tuple[str, ...] = ()) -> int:
        """Count the loops around an instruction, with those around the calls that lead to it."""
        loop, symbol = self.listing.loop_at(offset), self._symbol_at(offset)
        calls = () if symbol in callers else self._calls_by_callee.get(symbol, ())
        outer = (self.loop_depth(call, (*callers, symbol)) for call in calls)
        return (loop.depth if loop else 0) + max(outer, default=0)

    def _symbol_at(self, offset: int) -> str:
        starts, symbols = self._symbols
        return symbols[bisect_right(starts, offset) - 1]

    @cached_property
    def _role_caps(self) -> dict[int, Cap]:
        return caps_of_roles(self.listing)

    @cached_property
    def _declared_cap(self) -> Cap | None:
        return self._read_cap()

    @cached_property
    def _calls_by_callee(self) -> dict[str, list[int]]:
        """List the calls of each callee. Of those in one loop, one stands for all."""
        calls: dict[str, dict[object, int]] = {}
        for call in self.having("CALL"):
            place = self._symbol_at(call.offset), self.listing.loop_at(call.offset)
            calls.setdefault(callee_of(call), {})[place] = call.offset
        return {callee: [*offsets.values()] for callee, offsets in calls.items()}

    @cached_property
    def _dataflow(self) -> ReachingDefinitions:
        return _WithoutSlowPaths(self.listing, self._code_by_symbol)

    @cached_property
    def _symbols(self) -> tuple[list[int], list[str]]:
        """Return the offsets and the symbols of the function and of the callees inside it."""
        labels = self.listing.labels.items()
        callees = sorted((offset, name) for name, offset in labels if offset and name[0] != ".")
        functions = [(0, self.listing.symbol or ""), *callees]
        return [offset for offset, _ in functions], [symbol for _, symbol in functions]

    @cached_property
    def _code_by_symbol(self) -> dict[str, list[Instruction]]:
        (starts, symbols), instructions = self._symbols, self.listing.instructions
        bounds = pairwise([*(_index_at(self.listing, start) for start in starts), None])
        return {symbol: instructions[start:end] for symbol, (start, end) in zip(symbols, bounds)}


class _WithoutSlowPaths(ReachingDefinitions):
    """The analysis that leaves out the paths through the slow part of a division or the like.

    They compute what the usual path does. Any other routine's CALL is the writer of its result.
    """

    follows_branch_conditions = True

    def __init__(self, listing: Listing, code_by_symbol: dict[str, list[Instruction]]) -> None:
        super().__init__(listing)
        self._listing = listing
        self._written_by = {
            symbol: {name for writer in code for name in chain(*effects_of(writer).writes)}
            for symbol, code in code_by_symbol.items()
            if is_toolkit_routine(symbol) and not _SLOW_PATH.search(symbol)
        }

    def _after_call(self, block: Block, register: str) -> Collection[Definition]:
        call = block.instructions[-1]
        if _SLOW_PATH.search(callee := callee_of(call)):
            return ()
        if is_toolkit_routine(callee) and register in self._written_by.get(callee, _RESULTS):
            return (Definition(_index_at(self._listing, call.offset), 0),)
        return (INCOMING,)


def _index_at(listing: Listing, offset: int) -> int:
    return bisect_left(listing.instructions, offset, key=attrgetter("offset"))


def is_toolkit_routine(symbol: str) -> bool:
    """Tell whether a function is one that the toolkit adds, as for a division."""
    return bool(_TOOLKIT_ROUTINE.search(symbol))


def callee_of(call: Instruction) -> str:
    """Return the symbol that a CALL names, or an empty string if it calls through a register."""
    return next((operand.name for operand in call.operands if isinstance(operand, Reference)), "")


def address_of(access: Instruction) -> Address | None:
    return next((operand for operand in access.operands if isinstance(operand, Address)), None)


def source_operands(instruction: Instruction) -> list[Operand]:
    """List the operands after the result, without the predicates."""
    return [operand for operand in instruction.operands if not isinstance(operand, Predicate)][1:]


def packed_literal(instruction: Instruction) -> int | None:
    """Return the number that `HFMA2 R0, -RZ, RZ, high, low` moves, as ptxas writes a MOV."""
    match instruction.mnemonic, source_operands(instruction):
        case "HFMA2", [Register(name="RZ"), _, Immediate(value=high), Immediate(value=low)]:
            with suppress(OverflowError):
                return int.from_bytes(struct.pack("<ee", low, high), "little")
    return None


def is_move(instruction: Instruction) -> bool:
    """Tell whether an instruction only copies its last operand."""
    mnemonic = instruction.mnemonic.removeprefix("U")
    if mnemonic == "IMAD":
        return all(factor.text == "RZ" for factor in source_operands(instruction)[:2])
    return mnemonic in ("MOV", "R2UR", "LDC", "LDCU", "CS2R")
