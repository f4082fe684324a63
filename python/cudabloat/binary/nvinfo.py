"""The attribute records of a cubin's `.nv.info` and `.nv.compat` sections.

A record is u8 format, u8 attribute, u16 value. In format 4 the value counts the bytes that follow.
"""

import re
from functools import cache

from cudabloat.binary.damage import Buffer, Damage

# In .nv.info.<function>
MAX_THREADS, REQUIRED_THREADS, ANNOTATIONS = 0x05, 0x10, 0x55
# In .nv.info, each with (u32 symbol, u32 value)
FRAME_SIZE, STACK_SIZE, REGISTERS = 0x11, 0x12, 0x2F
# In .nv.compat
ARCH_SPECIFIC = 0x09

_SIZED = 4
_USUAL_SIZES = (12, 4, 8, 16)


@cache
def _unwanted(wanted: tuple[int, ...]) -> re.Pattern[bytes]:
    """A run of other records. Most are of no interest, and `re` passes them faster than a loop."""
    other = b"[^%s]" % re.escape(bytes(wanted))
    sized = b"|".join(b"\\x%02x\\x00.{%d}" % (size, size) for size in _USUAL_SIZES)
    return re.compile(b"(?:\\x04%s(?:%s)|[^\\x04]%s..){0,256}" % (other, sized, other), re.DOTALL)


def read_records(section: Buffer, wanted: tuple[int, ...]) -> list[tuple[int, Buffer]]:
    """The attribute and the data of the `wanted` records."""
    found: list[tuple[int, Buffer]] = []
    skip, position, end = _unwanted(wanted).match, 0, len(section)
    while (skipped := skip(section, position)) and (position := skipped.end()) + 4 <= end:
        start, following = position + 2, position + 4
        if section[position] == _SIZED:
            start = following
            following += section[position + 2] | section[position + 3] << 8
        if section[position + 1] in wanted:
            found.append((section[position + 1], section[start:following]))
        if following > end:
            break
        position = following
    if position != end:
        raise Damage("an attribute runs past the end of its .nv.info section")
    return found


def pairs(records: list[Buffer]) -> tuple[memoryview, memoryview]:
    """The first and the second numbers of the (u32, u32) pairs in the data of some records."""
    data = b"".join(records)
    if len(data) % 8:
        raise Damage("an attribute of .nv.info has the wrong size")
    numbers = memoryview(data).cast("I")
    return numbers[::2], numbers[1::2]
