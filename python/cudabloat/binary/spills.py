"""Spill bytes, as `ptxas -v` prints them, from the binary alone.

From CUDA 12.6 a function's attribute 0x55 lists pairs (u32 type, u32 code offset), and type 1
marks a spill instruction. Their widths add up to ptxas's figures. Marks on STS and LDS are spills
to shared memory, which ptxas leaves out too. Older toolkits and `-G` builds write no marks.
"""

from collections.abc import Iterable

import numpy as np

from cudabloat.binary.damage import Buffer, Damage
from cudabloat.binary.nvinfo import pairs
from cudabloat.binary.opcodes import CODES, INSTRUCTION_SIZE

FIRST_TOOLKIT = (12, 6)

_SPILL = 1
_STL, _LDL = (0x387, 0x987), (0x983,)
# By bits 73 to 75: U8, S8, U16, S16, 32, 64, 128 and U.128.
_WIDTHS = (1, 1, 2, 2, 4, 8, 16, 16)


def marked_offsets(annotations: Iterable[bytes]) -> list[int]:
    return [offset for data in annotations for kind, offset in pairs(data) if kind == _SPILL]


def spill_bytes(code: Buffer, offsets: Iterable[int]) -> tuple[int, int]:
    """The bytes that the instructions at `offsets` store to and load from local memory."""
    stores = loads = 0
    for offset in offsets:
        if offset % INSTRUCTION_SIZE or offset >= len(code):
            raise Damage("a spill mark lies outside its function")
        opcode = (code[offset] | code[offset + 1] << 8) & (CODES - 1)
        if opcode in _STL:
            stores += _WIDTHS[code[offset + 9] >> 1 & 7]
        elif opcode in _LDL:
            loads += _WIDTHS[code[offset + 9] >> 1 & 7]
    return stores, loads


def uses_local_memory(code: Buffer) -> bool:
    codes = np.frombuffer(code, "<u2")[::8] & (CODES - 1)
    return any((codes == opcode).any() for opcode in (*_STL, *_LDL))
