"""An image's bytes without its debug and line info, to weigh them. The result is no valid image."""

import re

from cudabloat.binary import elf
from cudabloat.binary.cubin_layout import CubinLayout
from cudabloat.binary.damage import string_at
from cudabloat.binary.elf import Elf

_PTX_DEBUG = re.compile(
    rb"^[ \t]*(?:\.(?:loc|file)\s|\$L__(?:tmp|func_)).*\n|\.section\s+\.(?:nv_)?debug[^}]*\}",
    re.MULTILINE,
)


def without_debug_info(data: bytes) -> bytes:
    if not elf.is_cubin(data):
        return _PTX_DEBUG.sub(b"", data)
    kept, position = [], 0
    for start, size in sorted(_debug_extents(Elf(data))):
        kept.append(data[position : max(start, position)])
        position = max(start + size, position)
    return b"".join([*kept, data[position:]])


def _debug_extents(cubin: Elf) -> list[tuple[int, int]]:
    """The debug sections, with their headers, symbols and names."""
    layout, sections = CubinLayout(cubin), cubin.sections
    indexes = {i for i, category in enumerate(layout.categories) if category == "debug"}
    names = bytes(cubin.contents(cubin.names_index))
    extents = []
    for index in indexes:
        name, kind, _, _, start, size, _, _ = sections[index]
        extents += [
            (start, 0 if kind == elf.SHT_NOBITS else size),
            (cubin.sections_at + index * elf.SECTION.size, elf.SECTION.size),
            (sections[cubin.names_index][elf.OFFSET] + name, len(string_at(names, name)) + 1),
        ]
    table = sections[cubin.find(elf.SHT_SYMTAB) or 0]
    for number, (name, _, _, section, _, _) in enumerate(layout.symbols):
        if section in indexes:
            extents += [
                (table[elf.OFFSET] + number * elf.SYMBOL.size, elf.SYMBOL.size),
                (
                    sections[table[elf.LINK]][elf.OFFSET] + name,
                    len(string_at(layout.strings, name)),
                ),
            ]
    return extents
