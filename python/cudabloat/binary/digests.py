"""Digests of functions, by which copies are recognised and changes noticed.

They cover what is the same wherever a function is compiled: its code, shared memory, constant
banks, and relocations by the names of their targets.
"""

from functools import cache

import numpy as np
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from cudabloat.binary import elf
from cudabloat.binary.cubin_layout import CubinLayout
from cudabloat.binary.damage import Buffer, Damage, decode, string_at
from cudabloat.symbols import without_unit

# Bits 105 to 125 of an instruction schedule it: stall, yield, barriers, reuse.
_WITHOUT_CONTROL = np.tile(np.array([2**64 - 1, 2**41 - 1], np.uint64), 4096)
_REL = [("offset", "<u8"), ("type", "<u4"), ("symbol", "<u4")]
_RELOCATIONS = {elf.SHT_REL: np.dtype(_REL), elf.SHT_RELA: np.dtype([*_REL, ("addend", "<i8")])}


def surroundings(layout: CubinLayout, shared: list[int]) -> list[int]:
    """For each function, a hash of all but its code. It is a sum, as sections have no order."""
    hashes = shared.copy()
    for owner, bank in layout.contents(layout.owned("constant")):
        hashes[owner] += xxh3_64_intdigest(bank)

    @cache
    def name_hash(symbol: int) -> int:
        name = decode(string_at(layout.strings, layout.symbols["name"].item(symbol)))
        return xxh3_64_intdigest(without_unit(name).encode())

    sections, tables = layout.cubin.sections, layout.owned("reloc")
    tables = tables[sections["size"][tables] > 0]
    for kind, (owner, table) in zip(sections["type"][tables].tolist(), layout.contents(tables)):
        if kind in _RELOCATIONS:
            rows = elf.records(table, _RELOCATIONS[kind], "a relocation table")
            rows = rows.take(np.lexsort((rows["type"], rows["offset"])))
            symbols = rows["symbol"].astype(np.intp)
            if symbols.max() >= len(layout.symbols):
                raise Damage("a relocation names a symbol that does not exist")
            # Indexes depend on the rest of the cubin; the function's own name is left out too.
            others = symbols[layout.owners[layout.homes[symbols]] != owner].tolist()
            targets = np.fromiter(map(name_hash, others), np.uint64, len(others))
            rows["symbol"] = 0
            hashes[owner] += xxh3_64_intdigest(rows.tobytes() + targets.tobytes())
    return [value % 2**64 for value in hashes]


def digest(code: Buffer, surroundings: int) -> str:
    return xxh3_64_hexdigest(code, surroundings)


def unscheduled_digest(code: Buffer, surroundings: int) -> str:
    """The digest of 16-byte instructions without their control bits."""
    words, step, state = np.frombuffer(code, "<u8"), len(_WITHOUT_CONTROL), surroundings
    for start in range(0, len(words), step):
        block = words[start : start + step]
        state = xxh3_64_intdigest((block & _WITHOUT_CONTROL[: len(block)]).data, state)
    return f"{state:016x}"
