"""Reads the attribute records of a cubin's `.nv.info` and `.nv.compat` sections.

A record is u8 format, u8 attribute, u16 value. In format 4 the value counts the bytes that follow.
"""

from collections.abc import Container, Iterator

from cudabloat.binary.bounds import Buffer, FormatError

# These attributes stand in .nv.info.<function>.
MAX_THREADS, REQUIRED_THREADS, ANNOTATIONS = 0x05, 0x10, 0x55
PARAMETER, LARGE_PARAMETER, PARAMETER_SIZE = 0x17, 0x45, 0x19
MAX_REGISTERS, EXITS, CLUSTER, BARRIERS = 0x1B, 0x1C, 0x3D, 0x4C
EXPLICIT_CLUSTER, MAX_CLUSTER_BLOCKS, BLOCKS_ARE_CLUSTERS = 0x3E, 0x3F, 0x5B
INDIRECT_BRANCHES, DRIVER_CALLS = 0x34, 0x46
# These stand in .nv.info, each with a u32 symbol and a u32 value.
FRAME_SIZE, STACK_SIZE, REGISTERS = 0x11, 0x12, 0x2F
# This one stands in .nv.compat.
ARCH_SPECIFIC = 0x09

_SIZED = 4


def read_records(section: Buffer, wanted: Container[int]) -> list[tuple[int, memoryview]]:
    """List the attribute and the 32-bit words of each `wanted` record.

    In formats 1 to 3, the only word is the record's own head.
    """
    words = memoryview(section)[: len(section) // 4 * 4].cast("I")
    records = []
    position, end = 0, len(words)
    while position < end:
        head, start = words[position], position
        position += 1
        if head & 0xFF == _SIZED:
            start = position
            position += head >> 18
        if head >> 8 & 0xFF in wanted:
            records.append((head >> 8 & 0xFF, words[start:position]))
    if 4 * position != len(section):
        raise FormatError("an attribute runs past the end of its .nv.info section")
    return records


def numbers_in(words: memoryview, attribute: int) -> list[int]:
    """Return the numbers in the `words` of a launch attribute's record. A flag has none."""
    if attribute in (EXPLICIT_CLUSTER, BLOCKS_ARE_CLUSTERS):
        return []
    return [head >> 16 for head in words[:1]] if attribute == MAX_REGISTERS else list(words[:3])


def barriers_in_flags(flags: int) -> int:
    """Read the barriers where the old ABI has them: in the flags of the code's section."""
    return flags >> 20 & 0x1F


def read_values(section: Buffer) -> Iterator[tuple[int, bytes]]:
    """Yield the attribute and the value of every record."""
    position = 0
    for attribute, words in read_records(section, range(256)):
        form, data = section[position], words.tobytes()
        position += len(data) + 4 * (form == _SIZED)
        yield attribute, data if form == _SIZED else data[2 : 1 + form]
