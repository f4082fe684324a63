"""The constant banks that a cubin's functions share, and digests that hold when those shift.

Bank 3 has the `__constant__` variables. Bank 4 has the addresses of `__device__` variables, of
strings and of the driver's functions, such as vprintf. Code names them by their offsets, so a new
variable in one kernel alters the bits of its neighbours. From sm_70 an instruction has

    bits 9-11    3 or 5 if an operand is a constant         bits 54-58   the bank
    bits 38-53   the offset; in LDCU from bit 37            bits 24-31   in LDC, an index register

A call loads its address in two steps: `MOV R0, 0x10` and `LDC.64 R8, c[0x4][R0]`.
"""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from cudabloat.binary import digests, elf
from cudabloat.binary.cubin_layout import CubinLayout
from cudabloat.binary.damage import Buffer, decode, string_at
from cudabloat.binary.opcodes import CODES, INSTRUCTION_SIZE
from cudabloat.symbols import is_numbered, steady_name

VARIABLES, ADDRESSES = 3, 4

_LDC, _LDCU, _BAR = 0xB82, 0x7AC, 0xB1D
_MOVE_NUMBER = b"\x02\x78"
_RZ = 0xFF
_SLOT = 8
_VARIABLE_TYPES = (1, 13)
# BAR has the number of its barrier where the others have a bank.
_READS_CONSTANT = np.array([code >> 9 in (3, 5) and code != _BAR for code in range(CODES)])


class Entry(NamedTuple):
    """What lies at an offset of a bank."""

    symbol: int
    inside: int
    """The offset within the variable, or within its address."""
    addend: int = 0


class SharedBanks:
    def __init__(self, layout: CubinLayout) -> None:
        self._layout = layout
        self._hashes: dict[tuple[int, int], int] = {}

    def entry(self, bank: int, offset: int) -> Entry | None:
        if bank == ADDRESSES:
            found = self._addresses.get(offset - offset % _SLOT)
            return found and found._replace(inside=offset % _SLOT)
        index = bisect_right(self._variables, offset, key=lambda variable: variable[0])
        if bank != VARIABLES or not index:
            return None
        start, size, symbol = self._variables[index - 1]
        return Entry(symbol, offset - start) if offset - start < size else None

    def steady_digests(self, functions: Sequence[Buffer], seeds: Sequence[int]) -> dict[int, str]:
        """Digest each function that reads these banks, with what it reads for where that lies."""
        if not self._addresses and not self._variables:
            return {}
        code = bytearray().join(functions)
        halves, words = np.frombuffer(code, "<u2"), memoryview(code).cast("Q")
        # The subtraction wraps round for the banks below.
        banks = (halves[3::8] >> 6 & 31) - np.uint16(VARIABLES)
        near = np.flatnonzero(banks <= ADDRESSES - VARIABLES)
        readers = near[_READS_CONSTANT.take(halves.take(8 * near) & CODES - 1)]
        starts = list(accumulate(map(len, functions), initial=0))
        rewritten = set()
        for index in readers.tolist():
            function = bisect_right(starts, index * INSTRUCTION_SIZE) - 1
            if self._rewrite(code, words, index, starts[function]):
                rewritten.add(function)
        return {
            n: digests.digest(memoryview(code)[starts[n] : starts[n + 1]], seeds[n])
            for n in sorted(rewritten)
        }

    def _rewrite(self, code: bytearray, words: memoryview, index: int, start: int) -> bool:
        """Put a hash of what an instruction reads in the place of its offset, if that is known."""
        word = words[2 * index]
        opcode, bank, register = word & CODES - 1, word >> 54 & 31, word >> 24 & 0xFF
        shift = 37 if opcode == _LDCU else 38
        offset = word >> shift & (1 << 54 - shift) - 1
        move = None
        if opcode == _LDC and bank == ADDRESSES and register != _RZ:
            at = code.rfind(_MOVE_NUMBER + bytes([register]), start, index * INSTRUCTION_SIZE)
            if at % INSTRUCTION_SIZE:
                return False
            move = at // 8
        slot = offset if move is None else offset + (words[move] >> 32)
        if not (name := self._hash(bank, slot)):
            return False
        if move is None:
            words[2 * index] = word ^ offset << shift
            words[2 * index + 1] ^= name
        else:
            # A second load through this move finds no slot, and leaves it alone.
            words[move] |= 0xFFFFFFFF << 32
            words[move + 1] ^= name
        return True

    def _hash(self, bank: int, offset: int) -> int:
        """Hash what lies at an offset, or return 0 if nothing does."""
        if (bank, offset) not in self._hashes:
            found = self.entry(bank, offset)
            self._hashes[bank, offset] = xxh3_64_intdigest(self._identity(found)) if found else 0
        return self._hashes[bank, offset]

    def _identity(self, entry: Entry) -> bytes:
        layout = self._layout
        name_at, _, _, section, start, size = layout.symbols[entry.symbol]
        name = decode(string_at(layout.strings, name_at))
        identity = f"{steady_name(name)} {entry.inside} {entry.addend} ".encode(errors="replace")
        # Strings are numbered through the source, so only their text tells them apart.
        if is_numbered(name) and section < len(layout.cubin.sections):
            identity += layout.contents(layout.cubin.sections[section])[start : start + size]
        return identity

    @cached_property
    def _addresses(self) -> dict[int, Entry]:
        layout = self._layout
        return {
            offset: Entry(symbol, 0, *addend)
            for section in layout.sections_named(b".rel.nv.constant4", b".rela.nv.constant4")
            if section[elf.SIZE]
            for offset, _, symbol, *addend in digests.relocations(layout, section).tolist()
            if symbol < len(layout.symbols)
        }

    @cached_property
    def _variables(self) -> list[tuple[int, int, int]]:
        """The offset, the size and the symbol of each, in order."""
        sections = self._layout.indexes_named(b".nv.constant3")
        if not sections:
            return []
        return sorted(
            (start, size, number)
            for number, (_, info, _, section, start, size) in enumerate(self._layout.symbols)
            if section in sections and info & 0xF in _VARIABLE_TYPES and size
        )
