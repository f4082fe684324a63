"""Reads fatbins, the containers in which nvcc embeds cubins, PTX, LTO-IR and Tile IR.

A fatbin is u32 0xBA55ED50, u16 version 1, u16 header size 16, u64 size of its entries. An entry:

    0x00 u16  kind: 1 PTX, 2 cubin, 8 LTO-IR or OptiX IR, 0x80 Tile IR, 0x100 concatenated group
    0x04 u32  header size; the payload follows
    0x08 u64  payload size, padded to 8
    0x10 u32  exact compressed size, or 0
    0x14 u32  0, or the offset of a pair (u32 offset, u32 length) that locates the options
    0x1c u32  SM number
    0x20 u32  offset and, at 0x24, length of the source's name under -G and -lineinfo
    0x28 u64  flags: 0x2000 LZ4 block, 0x8000 zstd frame, 0x100000 "a", 0x200000 "f"
    0x38 u64  unpacked size, or 0

A concatenated group (`nvcc --concat`) is one compressed stream of several images. At the offset
in 0x14 stand u32 count and u32 table size, and then an entry header for each image, in which 0x04
is the image's offset in the unpacked stream.
"""

from collections.abc import Iterator
from functools import lru_cache
from struct import Struct

import msgspec
from msgspec.structs import replace

from cudabloat.base.arch import Arch
from cudabloat.binary.bounds import (
    MAX_IMAGE_SIZE,
    Buffer,
    FormatError,
    check_limit,
    decode,
    take,
    unpack,
)
from cudabloat.binary.containers import opaque
from cudabloat.binary.containers.entries import Entry, Slot
from cudabloat.binary.model import Compression, Kind

SIGNATURE = b"\x50\xed\x55\xba\x01\x00\x10\x00"
HEADER_SIZE = 16

_HEADER = Struct("<8xQ")
_ENTRY = Struct("<H2xIQII4xIIIQ8xQ")
_PAIR = Struct("<II")
_GROUP = 0x100
_KINDS: dict[int, tuple[Kind, str]] = {
    1: ("ptx", "compute"),
    2: ("sass", "sm"),
    8: ("lto", "lto"),
    0x80: ("tile", "sm"),
}
_LZ4, _ZSTD, _ARCH_SPECIFIC, _FAMILY_SPECIFIC = 0x2000, 0x8000, 0x100000, 0x200000


class _EntryHeader(msgspec.Struct):
    kind: int
    header_size: int
    padded_size: int
    compressed_size: int
    options_at: int
    number: int
    identifier_at: int
    identifier_size: int
    flags: int
    unpacked_size: int


def declared_end(data: Buffer, start: int) -> int:
    """Return where the fatbin at `start` says that it ends."""
    size: int = unpack(_HEADER, data, start, "the fatbin header")[0]
    return start + HEADER_SIZE + size


def has_known_entry(data: Buffer, start: int) -> bool:
    """Tell whether a signature in the middle of other data is followed by an entry header."""
    first = data[start + HEADER_SIZE : start + HEADER_SIZE + 4]
    return first[2:] == b"\x01\x01" or int.from_bytes(first[:2], "little") in (*_KINDS, _GROUP)


def read_entries(data: Buffer, start: int) -> Iterator[Entry]:
    """Yield the entries of the fatbin at `start`, and raise at the first damaged one."""
    end = declared_end(data, start)
    position = start + HEADER_SIZE
    while position < end:
        entry = _read_entry(data, position)
        if entry.end > end:
            raise FormatError("an entry runs past the end of its fatbin")
        yield entry
        position = entry.end


def _read_entry(data: Buffer, start: int) -> Entry:
    header = _EntryHeader(*unpack(_ENTRY, data, start, "an entry header"))
    if header.header_size < _ENTRY.size:
        raise FormatError(f"an entry header of {header.header_size} bytes, where the least is 64")
    whole = take(data, start, header.header_size + header.padded_size, "an entry")
    compression: Compression | None = None
    stored = unpacked = header.padded_size
    if header.flags & (_LZ4 | _ZSTD):
        compression = "zstd" if header.flags & _ZSTD else "lz4"
        stored, unpacked = header.compressed_size, header.unpacked_size
        if stored > header.padded_size:
            raise FormatError("a compressed payload is larger than its entry")
    check_limit(unpacked, MAX_IMAGE_SIZE, "the unpacked image")
    if header.kind == _GROUP:
        slots = _read_group(whole[: header.header_size], header.options_at, unpacked)
    else:
        slots = (_slot(whole, header, 0, unpacked),)
        # Only the payload tells OptiX IR from LTO-IR, and a compressed one is scrambled.
        nvvm = opaque.read_nvvm(whole[header.header_size :]) if slots[0].kind == "lto" else None
        if nvvm and nvvm.kind == "optix":
            slots = (replace(slots[0], kind=nvvm.kind, arch=nvvm.arch),)
    payload_start = start + header.header_size
    return Entry(start, start + len(whole), payload_start, stored, compression, unpacked, slots)


def _read_group(table: memoryview, position: int, unpacked_size: int) -> tuple[Slot, ...]:
    count, _ = unpack(_PAIR, table, position, "a group's table")
    position += _PAIR.size
    slots: list[Slot] = []
    used = 0
    for _ in range(count):
        inner = table[position:]
        header = _EntryHeader(*unpack(_ENTRY, inner, 0, "a group's table"))
        offset, size = header.header_size, header.padded_size
        if offset < used or offset + size > unpacked_size:
            raise FormatError("an image lies outside its concatenated group")
        used = offset + size
        slots.append(_slot(inner, header, offset, size))
        # An inner header does not store its length: it ends with the last of its strings.
        ends = [_ENTRY.size]
        if header.identifier_size:
            ends.append(header.identifier_at + header.identifier_size + 1)
        if header.options_at:
            ends.append(sum(unpack(_PAIR, inner, header.options_at, "an image's options")) + 1)
        position += (max(ends) + 7) // 8 * 8
    if not slots:
        raise FormatError("a concatenated group has no image")
    return tuple(slots)


def _slot(entry: memoryview, header: _EntryHeader, offset: int, size: int) -> Slot:
    if header.kind not in _KINDS:
        return Slot("other", None, offset, size)
    kind, prefix = _KINDS[header.kind]
    identifier = ""
    if header.identifier_size:
        identifier = decode(take(entry, header.identifier_at, header.identifier_size, "a name"))
    options = None
    if kind == "lto" and header.options_at:
        start, length = unpack(_PAIR, entry, header.options_at, "an image's options")
        options = decode(take(entry, start, length, "an image's options")).strip("\0 ")
    arch = _arch(prefix, header.number, header.flags)
    return Slot(kind, arch, offset, size, identifier, options=options)


@lru_cache(maxsize=256)
def _arch(prefix: str, number: int, flags: int) -> str:
    suffix = "a" if flags & _ARCH_SPECIFIC else "f" if flags & _FAMILY_SPECIFIC else ""
    return str(Arch(prefix, number, suffix))
