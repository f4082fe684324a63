"""The attribute records of a cubin's `.nv.info` and `.nv.compat` sections.

A record is u8 format, u8 attribute, u16 value. In format 4 the value counts the bytes that follow.
"""

from collections.abc import Container
from struct import Struct

from cudabloat.binary.damage import Buffer, Damage

# In .nv.info.<function>
MAX_THREADS, REQUIRED_THREADS, ANNOTATIONS = 0x05, 0x10, 0x55
# In .nv.info, each with (u32 symbol, u32 value)
FRAME_SIZE, STACK_SIZE, REGISTERS = 0x11, 0x12, 0x2F
# In .nv.compat
ARCH_SPECIFIC = 0x09

_SIZED = 4
_PAIR = Struct("<II")


def read_records(section: Buffer, wanted: Container[int]) -> list[tuple[int, bytes]]:
    """The attribute and the data of the `wanted` records."""
    data = bytes(section)
    records = []
    position, end = 0, len(data)
    while position + 4 <= end:
        start = position + 2
        following = position + 4
        if data[position] == _SIZED:
            start = following
            following += data[position + 2] | data[position + 3] << 8
        if data[position + 1] in wanted:
            records.append((data[position + 1], data[start:following]))
        position = following
    if position != end:
        raise Damage("an attribute runs past the end of its .nv.info section")
    return records


def pairs(data: bytes) -> list[tuple[int, int]]:
    if len(data) % _PAIR.size:
        raise Damage("an attribute of .nv.info has the wrong size")
    return list(_PAIR.iter_unpack(data))
