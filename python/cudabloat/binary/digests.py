"""Digests of functions, by which copies are recognised and changes noticed."""

from struct import Struct

import numpy as np
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from cudabloat.binary import elf
from cudabloat.binary.cubin_layout import CubinLayout
from cudabloat.binary.damage import Buffer, Damage, decode, string_at
from cudabloat.symbols import without_unit

# Bits 105 to 125 of an instruction schedule it: stall, yield, barriers, reuse.
_WITHOUT_CONTROL = np.tile(np.array([2**64 - 1, 2**41 - 1], np.uint64), 4096)
_RELOCATIONS = {b".rel": Struct("<QII"), b".rela": Struct("<QIIq")}


class Digester:
    """Digests the functions of one cubin, by what is the same wherever a function is compiled."""

    def __init__(self, layout: CubinLayout, has_control_bits: bool) -> None:
        self._layout = layout
        self._has_control_bits = has_control_bits
        self._targets: dict[int, int] = {}

    def digests(self, function: int, code: Buffer, shared: int) -> tuple[str, str]:
        """The digest of a function, and the one that ignores how its code is scheduled."""
        seed = self._surroundings(function, shared)
        whole = xxh3_64_hexdigest(code, seed)
        if not self._has_control_bits:
            return whole, whole
        words, step = np.frombuffer(code, "<u8"), len(_WITHOUT_CONTROL)
        for start in range(0, len(words), step):
            block = words[start : start + step]
            seed = xxh3_64_intdigest((block & _WITHOUT_CONTROL[: len(block)]).data, seed)
        return whole, f"{seed:016x}"

    def _surroundings(self, function: int, shared: int) -> int:
        """A hash of the function's shared memory, constant banks and relocations."""
        cubin, seed = self._layout.cubin, shared
        for prefix, index in sorted(self._layout.sections_of[function].items()):
            if prefix.startswith(b".nv.constant"):
                seed = xxh3_64_intdigest(cubin.contents(index), seed)
            elif prefix.startswith(b".rel") and cubin.sections[index][elf.SIZE]:
                layout = _RELOCATIONS[prefix[: prefix.index(b".", 1)]]
                table = cubin.contents(index)
                if len(table) % layout.size:
                    raise Damage("a relocation table ends in the middle of a relocation")
                relocations = sorted(
                    (offset, kind, self._target(symbol, function), addend)
                    for offset, kind, symbol, *addend in layout.iter_unpack(table)
                )
                seed = xxh3_64_intdigest(repr(relocations).encode(), seed)
        return seed

    def _target(self, symbol: int, function: int) -> int:
        """What a relocation points at, by name: its index depends on the rest of the cubin."""
        layout = self._layout
        if symbol >= len(layout.symbols):
            raise Damage("a relocation names a symbol that does not exist")
        name, _, _, section, _, _ = layout.symbols[symbol]
        if section < len(layout.owners) and layout.owners[section] == function:
            return 0
        if symbol not in self._targets:
            stable = without_unit(decode(string_at(layout.strings, name)))
            self._targets[symbol] = xxh3_64_intdigest(stable.encode())
        return self._targets[symbol]
