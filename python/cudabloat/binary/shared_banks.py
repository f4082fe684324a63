"""The constant banks that a cubin's functions share, and digests that hold when those shift.

Bank 3 has the `__constant__` variables. Bank 4 has the addresses of `__device__` variables, of
strings and of the driver's functions, such as vprintf. Code names them by their offsets, so a new
variable in one kernel alters the bits of its neighbours. From sm_70 an instruction has

    bits 9-11    3 or 5 if an operand is a constant         bits 54-58   the bank
    bits 38-53   the offset; in LDCU from bit 37            bits 24-31   in LDC, an index register

A call loads its address in two steps: `MOV R0, 0x10` and `LDC.64 R8, c[0x4][R0]`.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from cudabloat.binary import digests, elf
from cudabloat.binary.cubin_layout import CubinLayout
from cudabloat.binary.damage import Buffer, decode, string_at
from cudabloat.binary.opcodes import CODES, INSTRUCTION_SIZE
from cudabloat.symbols import is_numbered, steady_name

Ints = NDArray[np.int64]

VARIABLES, ADDRESSES = 3, 4

_LDC, _LDCU, _BAR = 0xB82, 0x7AC, 0xB1D
_MOVE_NUMBER = 0x7802
_RZ = 0xFF
_SLOT = 8
# Enough to spare numpy's overhead, and little enough to stay in the CPU's cache.
_BATCH_BYTES = 1 << 20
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
        found = {}
        for batch in _batches(functions):
            code = bytearray().join(functions[n] for n in batch)
            starts = list(accumulate((len(functions[n]) for n in batch), initial=0))
            for n in self._rewrite(code, np.array(starts) // INSTRUCTION_SIZE):
                own = memoryview(code)[starts[n] : starts[n + 1]]
                found[batch[n]] = digests.digest(own, seeds[batch[n]])
        return found

    def _rewrite(self, code: bytearray, starts: Ints) -> list[int]:
        """Put a hash of what is read in the place of each offset, and list the functions hit."""
        words, halves = np.frombuffer(code, "<i8").reshape(-1, 2), np.frombuffer(code, "<u2")
        # The subtraction wraps round for the banks below.
        is_near = (halves[3::8] - np.uint16(VARIABLES << 6)) & (30 << 6) == 0
        near = is_near.nonzero()[0]
        readers = near[_READS_CONSTANT.take(halves[8 * near] & CODES - 1)]
        if not len(readers):
            return []
        word, functions = words[readers, 0], starts.searchsorted(readers, "right") - 1
        opcodes, banks, registers = word & CODES - 1, word >> 54 & 31, word >> 24 & 0xFF
        shifts = np.where(opcodes == _LDCU, 37, 38)
        offsets = (word & (1 << 54) - 1) >> shifts
        # The instruction that holds the offset, and the bits in which it does.
        holders, fields = readers.copy(), offsets << shifts

        is_indexed = (opcodes == _LDC) & (banks == ADDRESSES) & (registers != _RZ)
        if is_indexed.any():
            moves = _last_moves(halves, readers[is_indexed], registers[is_indexed])
            numbers = words[moves, 0] >> 32 & 0xFFFFFFFF
            holders[is_indexed], fields[is_indexed] = moves, numbers << 32
            offsets[is_indexed] += numbers

        # A bank has 64 KiB. np.unique would import numpy.ma, which a build step cannot afford.
        keys = np.minimum(offsets, 1 << 16) << 1 | (banks == ADDRESSES)
        hashes = np.bincount(keys)
        for key in hashes.nonzero()[0].tolist():
            hashes[key] = self._hash(VARIABLES + (key & 1), key >> 1)
        names = hashes[keys]
        is_known = (names != 0) & (holders >= starts[functions])
        words[holders[is_known], 0] ^= fields[is_known]
        words[holders[is_known], 1] ^= names[is_known]
        return list(map(int, np.bincount(functions[is_known]).nonzero()[0]))

    def _hash(self, bank: int, offset: int) -> int:
        """Hash what lies at an offset, or return 0 if nothing does."""
        if (bank, offset) not in self._hashes:
            found = self.entry(bank, offset)
            self._hashes[bank, offset] = (
                xxh3_64_intdigest(self._identity(found)) >> 1 if found else 0
            )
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


def _batches(functions: Sequence[Buffer]) -> Iterator[range]:
    start = size = 0
    for end, code in enumerate(functions, 1):
        size += len(code)
        if size >= _BATCH_BYTES or end == len(functions):
            yield range(start, end)
            start, size = end, 0


def _last_moves(halves: NDArray[np.uint16], loads: Ints, registers: Ints) -> Ints:
    """Find for each load the last instruction before it to put a number in its register, or -1."""
    moves = (halves[::8] == _MOVE_NUMBER).nonzero()[0]
    targets = halves[8 * moves + 1].astype(np.int64) & 0xFF
    keys = np.sort(np.append(targets << 32 | moves, -1))
    found = keys[keys.searchsorted(registers << 32 | loads) - 1]
    return np.where(found >> 32 == registers, found & 0xFFFFFFFF, -1)
