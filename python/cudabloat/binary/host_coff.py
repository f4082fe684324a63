"""Windows files: PE images (DLL, PYD, EXE) and COFF objects, plain or `/bigobj`.

A PE image has `MZ`, at 0x3c the offset of `PE\\0\\0`, and then the header that starts an object:
u16 machine, u16 sections, u32 time, u32 symbol table, u32 symbols, u16 size of the optional
header, u16 characteristics. The section table follows the optional header.
"""

from struct import Struct

from cudabloat.binary.damage import Buffer, Damage, decode, string_at, take, unpack
from cudabloat.binary.layout import Layout, Span
from cudabloat.model import Part

_PE_AT = Struct("<60xI")
_HEADER = Struct("<2xH4xIIHH")
_BIG_HEADER = Struct("<44xIII")
_SECTION = Struct("<8sI4xIII4xH2xI")
_U32 = Struct("<I")
_MACHINES = (b"\x64\x86", b"\x64\xaa", b"\x4c\x01")  # x86-64, ARM64, x86
_BIG_CLASS = bytes.fromhex("c7a1bad1eebaa94baf20faf66aa4dcb8")
_DLL, _EXECUTE, _DISCARDABLE = 0x2000, 0x20000000, 0x02000000
_RELOCATION_SIZE = 10


def is_image(head: Buffer) -> bool:
    return head[:2] == b"MZ"


def is_object(head: Buffer) -> bool:
    return _is_big(head) or (bytes(head[:2]) in _MACHINES and head[16:18] == b"\0\0")


def _is_big(head: Buffer) -> bool:
    return head[:4] == b"\0\0\xff\xff" and head[12:28] == _BIG_CLASS


def read_layout(data: memoryview) -> Layout:
    image, start = is_image(data), 0
    if image:
        start = unpack(_PE_AT, data, 0, "the DOS header")[0] + 4
        if bytes(take(data, start - 4, 4, "the PE signature")) != b"PE\0\0":
            raise Damage("the PE signature is missing")
    if _is_big(data):
        count, symbols_at, symbol_count = unpack(_BIG_HEADER, data, 0, "the COFF header")
        table_at, symbol_size, flags = _BIG_HEADER.size, 20, 0
    else:
        count, symbols_at, symbol_count, optional, flags = unpack(
            _HEADER, data, start, "the COFF header"
        )
        table_at, symbol_size = start + _HEADER.size + optional, 18

    spans, strings = [], b""
    if symbols_at:
        strings_at = symbols_at + symbol_count * symbol_size
        (size,) = unpack(_U32, data, strings_at, "the symbol table")
        strings = bytes(take(data, strings_at, size, "the string table"))
        spans.append(Span(symbols_at, strings_at + size, None, "metadata"))

    table = take(data, table_at, count * _SECTION.size, "the section table")
    for short, virtual, size, offset, fixups_at, fixups, traits in _SECTION.iter_unpack(table):
        name = _name(short.rstrip(b"\0"), strings)
        if offset and size:
            take(data, offset, size, f"the section {name}")
            # An image rounds its sections up to the file's alignment.
            size = min(size, virtual) if image and virtual else size
            spans.append(Span(offset, offset + size, name, _part(name, traits)))
        if fixups:
            size = len(take(data, fixups_at, fixups * _RELOCATION_SIZE, "a relocation table"))
            spans.append(Span(fixups_at, fixups_at + size, None, "metadata"))
    kind = "object file" if not image else "shared library" if flags & _DLL else "executable"
    return Layout(kind, spans, linked=image)


def _name(short: bytes, strings: bytes) -> str:
    """Without what follows `$`, which only orders the pieces of one section."""
    if short[:1] == b"/" and short[1:].isdigit():
        short = string_at(strings, int(short[1:]))
    return decode(short.partition(b"$")[0])


def _part(name: str, traits: int) -> Part:
    if traits & _EXECUTE:
        return "code"
    if name.startswith(".debug"):
        return "debug"
    return "metadata" if traits & _DISCARDABLE or name in (".pdata", ".xdata") else "data"
