"""The section and symbol tables of little-endian ELF64, for cubins and their hosts alike.

A large library holds over a million cubin sections, and pyelftools takes a minute over those of
libtorch_cuda. So the tables are numpy arrays over the file's own bytes.
"""

from struct import Struct

import numpy as np
from numpy.typing import NDArray

from cudabloat.binary.damage import Buffer, Damage, take, unpack

MAGIC = b"\x7fELF"
ELF64_LSB = MAGIC + b"\x02\x01"
EM_CUDA = 190
ET_REL, ET_EXEC = 1, 2
SHT_SYMTAB, SHT_STRTAB, SHT_RELA, SHT_NOBITS, SHT_REL = 2, 3, 4, 8, 9
SHT_SYMTAB_SHNDX = 18
SHF_EXECINSTR = 0x4
STT_FUNC, STT_FILE = 2, 4
SHN_LORESERVE, SHN_XINDEX = 0xFF00, 0xFFFF

Records = NDArray[np.void]

SECTION = np.dtype(
    {
        "names": ["name", "type", "flags", "address", "offset", "size", "link", "info"],
        "formats": ["<u4", "<u4", "<u8", "<u8", "<u8", "<u8", "<u4", "<u4"],
        "itemsize": 64,
    }
)
SYMBOL = np.dtype(
    {
        "names": ["name", "info", "other", "section", "value", "size"],
        "formats": ["<u4", "u1", "u1", "<u2", "<u8", "<u8"],
    }
)
_HEADER = Struct("<8xB7xHHI8xQQI2xHHHHH")


def is_cubin(head: Buffer) -> bool:
    return head[:4] == MAGIC and int.from_bytes(head[18:20], "little") == EM_CUDA


def records(table: Buffer, layout: np.dtype[np.void], what: str) -> Records:
    if len(table) % layout.itemsize:
        raise Damage(f"{what} ends in the middle of an entry")
    return np.frombuffer(table, layout)


class Elf:
    """The header and the section table of a file."""

    def __init__(self, data: Buffer) -> None:
        if data[:6] != ELF64_LSB:
            raise Damage("not a 64-bit little-endian ELF file")
        self.data = memoryview(data)
        header: tuple[int, ...] = unpack(_HEADER, data, 0, "the ELF header")
        self.abi_version, self.type, self.machine, self.version = header[:4]
        segments_at, sections_at, self.flags = header[4:7]
        segment_size, segment_count, section_size, count, self.names_index = header[7:]

        def sections(count: int) -> Records:
            table = take(data, sections_at, count * SECTION.itemsize, "the section table")
            return np.frombuffer(table, SECTION)

        if sections_at and section_size != SECTION.itemsize:
            raise Damage(f"section headers of {section_size} bytes, where ELF has 64")
        # Numbers too large for the header stand in the first section's.
        self.sections = sections((count or int(sections(1)["size"][0])) if sections_at else 0)
        if self.names_index == SHN_XINDEX and len(self.sections):
            self.names_index = int(self.sections["link"][0])
        take(data, segments_at, segment_count * segment_size, "the program header table")
        self.tables_end = max(
            _HEADER.size,
            sections_at + self.sections.nbytes,
            segments_at + segment_count * segment_size,
        )
        self._offsets, self._sizes = self.sections["offset"], self.sections["size"]

    def contents(self, index: int) -> memoryview:
        if not 0 < index < len(self.sections):
            raise Damage(f"a link to section {index}, which does not exist")
        return take(self.data, self._offsets.item(index), self._sizes.item(index), "a section")

    def linked_contents(self, index: int) -> memoryview:
        """The section that another one links to, such as the names of a symbol table."""
        return self.contents(self.sections["link"].item(index))

    def find(self, section_type: int) -> list[int]:
        indexes: list[int] = (self.sections["type"] == section_type).nonzero()[0].tolist()
        return indexes

    def symbols(self, index: int) -> tuple[Records, NDArray[np.intp]]:
        """The symbols of a table, and the index of each one's section, or 0."""
        symbols = records(self.contents(index), SYMBOL, "a symbol table")
        homes = symbols["section"].astype(np.intp)
        if len(self.sections) >= SHN_LORESERVE:
            homes[homes >= SHN_LORESERVE] = 0
            # A further table has the indexes that are too large for the field.
            for extension in self.find(SHT_SYMTAB_SHNDX):
                if self.sections["link"][extension] == index:
                    table = take(self.contents(extension), 0, 4 * len(homes), "a symbol table")
                    extended = symbols["section"] == SHN_XINDEX
                    homes[extended] = np.frombuffer(table, "<u4")[extended]
        homes[homes >= len(self.sections)] = 0
        return symbols, homes
