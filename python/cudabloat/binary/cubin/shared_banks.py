"""Makes digests that stay the same when a cubin's shared constant banks shift.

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
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from cudabloat.base.symbols import is_numbered, steady_name
from cudabloat.binary import elf
from cudabloat.binary.bounds import decode, string_at
from cudabloat.binary.cubin import digests
from cudabloat.binary.cubin.batches import Batch
from cudabloat.binary.cubin.layout import CubinLayout
from cudabloat.binary.cubin.opcodes import CODES
from cudabloat.binary.cubin.relocations import read_relocations
from cudabloat.binary.cubin.variables import VARIABLE_TYPES

Ints = NDArray[np.int64]

VARIABLES, ADDRESSES = 3, 4

_LDC, _LDCU, _BAR = 0xB82, 0x7AC, 0xB1D
_MOVE_NUMBER, _ALWAYS = 0x802, 7
_RZ = 0xFF
_SLOT, _BANK_SIZE = 8, 64 * 1024
# BAR has the number of its barrier where the others have a bank.
_READS_CONSTANT = np.array([code >> 9 in (3, 5) and code != _BAR for code in range(CODES)])


class BankEntry(NamedTuple):
    """What lies at an offset of a bank."""

    symbol: int
    inside: int
    """The offset within the variable, or within its address."""
    addend: int = 0


class SharedBanks:
    """The constant banks 3 and 4 of a cubin, which all its functions share."""

    def __init__(self, layout: CubinLayout) -> None:
        self._layout = layout
        self._hashes: dict[int, int] = {}

    @property
    def has_entries(self) -> bool:
        return bool(self._addresses or self._variables)

    def entry(self, bank: int, offset: int) -> BankEntry | None:
        """Return what lies at an offset of a bank, if anything does."""
        if bank == ADDRESSES:
            row = self._addresses.get(offset - offset % _SLOT)
            return BankEntry(row[2], offset % _SLOT, *row[3:]) if row else None
        index = bisect_right(self._variables, offset, key=lambda variable: variable[0])
        if bank != VARIABLES or not index:
            return None
        start, size, symbol = self._variables[index - 1]
        return BankEntry(symbol, offset - start) if offset - start < size else None

    def steady_digests(self, batch: Batch, seeds: Sequence[int]) -> dict[int, str]:
        """Digest each function that reads these banks, by what it reads and not by the offsets."""
        readers = _readers(batch)
        if not len(readers):
            return {}
        starts = np.array(batch.starts)
        functions = starts.searchsorted(readers, "right") - 1
        holders, fields, keys = _find_offsets(batch, readers)
        names = self._hash_entries(keys)
        known = ((names != 0) & (holders >= starts[functions])).nonzero()[0]

        # A hash of what is read stands in for each offset, until the digests are taken.
        holders = holders[known]
        low, high = batch.low[holders], batch.high[holders]
        batch.low[holders], batch.high[holders] = low ^ fields[known], high ^ names[known]
        steady = {}
        for number in np.bincount(functions[known]).nonzero()[0].tolist():
            steady[batch.functions[number]] = digests.digest(batch.bodies[number], seeds[number])
        batch.low[holders], batch.high[holders] = low, high
        return steady

    def _hash_entries(self, keys: Ints) -> Ints:
        """Hash what lies at each key, with 0 where nothing does."""
        # np.unique would import numpy.ma, which a build step cannot afford.
        hashes = np.bincount(keys)
        for key in hashes.nonzero()[0].tolist():
            if key not in self._hashes:
                entry = self.entry(VARIABLES + (key & 1), key >> 1)
                self._hashes[key] = xxh3_64_intdigest(self._identity(entry)) >> 1 if entry else 0
            hashes[key] = self._hashes[key]
        return hashes[keys]

    def _identity(self, entry: BankEntry) -> bytes:
        layout = self._layout
        name_at, _, _, section, start, size = layout.symbols[entry.symbol]
        name = decode(string_at(layout.strings, name_at))
        identity = f"{steady_name(name)} {entry.inside} {entry.addend} ".encode(errors="replace")
        # Strings are numbered through the source, so only their text tells them apart.
        if is_numbered(name) and section < len(layout.cubin.sections):
            identity += layout.contents(layout.cubin.sections[section])[start : start + size]
        return identity

    @cached_property
    def _addresses(self) -> dict[int, tuple[int, ...]]:
        """Map each offset of bank 4 to its relocation: offset, type, symbol and any addend."""
        layout, symbol_count = self._layout, len(self._layout.symbols)
        return {
            row[0]: row
            for section in layout.sections_named(b".rel.nv.constant4", b".rela.nv.constant4")
            if section[elf.SIZE]
            for row in read_relocations(layout, section).tolist()
            if row[2] < symbol_count
        }

    @cached_property
    def _variables(self) -> list[tuple[int, int, int]]:
        """List the offset, the size and the symbol of each variable in bank 3, in order."""
        sections = self._layout.indexes_named(b".nv.constant3")
        if not sections:
            return []
        return sorted(
            (start, size, number)
            for number, (_, info, _, section, start, size) in enumerate(self._layout.symbols)
            if section in sections and info & 0xF in VARIABLE_TYPES and size
        )


def _readers(batch: Batch) -> Ints:
    """Find the instructions that read bank 3 or 4."""
    banks = np.frombuffer(batch.code, "<u2")[3::8].copy()
    # The subtraction wraps round for the banks below.
    banks -= VARIABLES << 6
    banks &= 30 << 6
    near = (banks == 0).nonzero()[0]
    readers: Ints = near[_READS_CONSTANT.take(batch.codes.take(near))]
    return readers


def _find_offsets(batch: Batch, readers: Ints) -> tuple[Ints, Ints, Ints]:
    """Find the instruction that holds each reader's offset, and the bits in which it does.

    The third array has a key for what is read: twice the offset, plus 1 in the bank of addresses.
    """
    word = batch.low[readers]
    opcodes, is_address = word & CODES - 1, word & 31 << 54 == ADDRESSES << 54
    shifts = 38 - (opcodes == _LDCU)
    offsets = (word & (1 << 54) - 1) >> shifts
    holders, fields = readers.copy(), offsets << shifts

    registers = word >> 24 & 0xFF
    indexed = ((opcodes == _LDC) & is_address & (registers != _RZ)).nonzero()[0]
    if len(indexed):
        moves = _last_moves(batch, readers[indexed], registers[indexed])
        numbers = batch.low[moves] >> 32 & 0xFFFFFFFF
        holders[indexed], fields[indexed] = moves, numbers << 32
        offsets[indexed] += numbers
    return holders, fields, np.minimum(offsets, _BANK_SIZE) << 1 | is_address


def _last_moves(batch: Batch, loads: Ints, registers: Ints) -> Ints:
    """Find for each load the last instruction before it to put a number in its register, or -1."""
    moves = (batch.codes == _MOVE_NUMBER).nonzero()[0]
    # Bits 12 to 15 are the predicate, and the next eight the register.
    targets, wanted = batch.low[moves] >> 12 & 0xFFF, registers << 4 | _ALWAYS
    keys = np.concatenate(([-1], targets << 32 | moves))
    keys.sort()
    nearest = keys[keys.searchsorted(wanted << 32 | loads) - 1]
    return np.where(nearest >> 32 == wanted, nearest & 0xFFFFFFFF, -1)
