"""Reads the section and symbol tables of little-endian ELF64: cubins and host files.

A large library holds over a million cubin sections. pyelftools takes 57 s over those of
libtorch_cuda and `struct` takes 2 s, so the tables stay plain tuples.
"""

from functools import cached_property
from struct import Struct

from cudabloat.binary.bounds import Buffer, FormatError, take, unpack

MAGIC = b"\x7fELF"
ELF64_LSB = MAGIC + b"\x02\x01"
EM_CUDA = 190
ET_REL, ET_EXEC, ET_DYN = 1, 2, 3
SHT_SYMTAB, SHT_RELA, SHT_NOBITS, SHT_REL = 2, 4, 8, 9
SHT_DYNSYM, SHT_SYMTAB_SHNDX = 11, 18
SHF_EXECINSTR = 0x4
STT_FUNC, STT_FILE = 2, 4
SHN_LORESERVE, SHN_COMMON, SHN_XINDEX = 0xFF00, 0xFFF2, 0xFFFF

Section = tuple[int, int, int, int, int, int, int, int]
"""name, type, flags, address, offset, size, link, info"""
NAME, TYPE, FLAGS, ADDRESS, OFFSET, SIZE, LINK, INFO = range(8)
Symbol = tuple[int, int, int, int, int, int]
"""name, info (binding and type), st_other, section, value, size"""

SYMBOL = Struct("<IBBHQQ")
_HEADER = Struct("<8xB7xHHI8xQQI2xHHHHH")
SECTION = Struct("<IIQQQQII16x")
_TWO_BYTES = Struct("<H")


def is_cubin(head: Buffer) -> bool:
    return head[:4] == MAGIC and len(head) >= 20 and _TWO_BYTES.unpack(head[18:20])[0] == EM_CUDA


def is_linked(head: Buffer) -> bool:
    """Tell whether a file starts as a program or a shared library does."""
    return head[:6] == ELF64_LSB and int.from_bytes(head[16:18], "little") in (ET_EXEC, ET_DYN)


class Elf:
    """The header and the section table of a file."""

    def __init__(self, data: Buffer) -> None:
        if data[:6] != ELF64_LSB:
            raise FormatError("not a 64-bit little-endian ELF file")
        self.data = memoryview(data)
        header: tuple[int, ...] = unpack(_HEADER, data, 0, "the ELF header")
        self.abi_version, self.type, self.machine, self.version = header[:4]
        segments_at, sections_at, self.flags = header[4:7]
        segment_size, segment_count, section_size, count, self.names_index = header[7:]

        self.sections_at = sections_at
        self.sections: list[Section] = []
        if sections_at:
            if section_size != SECTION.size:
                raise FormatError(f"section headers of {section_size} bytes, where ELF has 64")
            # Counts too large for the header stand in the first section's.
            first = unpack(SECTION, data, sections_at, "the section table")
            count = count or first[SIZE]
            if self.names_index == SHN_XINDEX:
                self.names_index = first[LINK]
            table = take(data, sections_at, count * SECTION.size, "the section table")
            self.sections = list(SECTION.iter_unpack(table))
        self._types = [section[TYPE] for section in self.sections]
        take(data, segments_at, segment_count * segment_size, "the program header table")
        self.tables_end = max(
            _HEADER.size,
            sections_at + len(self.sections) * SECTION.size,
            segments_at + segment_count * segment_size,
        )

    def contents(self, index: int) -> memoryview:
        if not 0 < index < len(self.sections):
            raise FormatError(f"a link to section {index}, which does not exist")
        section = self.sections[index]
        return take(self.data, section[OFFSET], section[SIZE], f"section {index}")

    def find(self, section_type: int) -> int | None:
        """Return the index of the first section of a type."""
        return self._types.index(section_type) if section_type in self._types else None

    def symbols(self, index: int) -> list[Symbol]:
        """Return the symbols of a table. Those in no section have the section 0."""
        table = self.contents(index)
        if len(table) % SYMBOL.size:
            raise FormatError("a symbol table ends in the middle of a symbol")
        symbols: list[Symbol] = list(SYMBOL.iter_unpack(table))
        if len(self.sections) < SHN_LORESERVE:
            return symbols
        return [
            (name, info, st_other, self.symbol_section(index, number, section), value, size)
            for number, (name, info, st_other, section, value, size) in enumerate(symbols)
        ]

    def symbol_section(self, table: int, number: int, section: int) -> int:
        """Return a symbol's section, also in a file with more than its field can count."""
        if section < SHN_LORESERVE:
            return section
        extension = self._extensions.get(table)
        if extension is None:
            return 0
        extended = int.from_bytes(take(extension, number * 4, 4, "a symbol's section"), "little")
        # ptxas leaves the index 0xfff2 in the field, and may then give any other in the extension.
        # A symbol that really is common has 0 there.
        return section if extended and section == SHN_COMMON else extended

    @cached_property
    def _extensions(self) -> dict[int, memoryview]:
        """Map each symbol table to its table of extended section numbers."""
        return {
            section[LINK]: self.contents(index)
            for index, section in enumerate(self.sections)
            if section[TYPE] == SHT_SYMTAB_SHNDX
        }
