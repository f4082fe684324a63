"""Divides ELF libraries, executables and objects into their sections."""

import io
from collections.abc import Iterator
from functools import cache, partial

from cudabloat.base.lazy_regex import regex
from cudabloat.binary import elf
from cudabloat.binary.bounds import FormatError, decode, string_at, take
from cudabloat.binary.elf import Elf
from cudabloat.binary.host.elf_sections import SHT_PROGBITS, merged_name, part_of
from cudabloat.binary.host.layout import (
    DEVICE_CODE_FUNCTIONS,
    GCC_LTO_SECTION,
    HostLayout,
    Span,
    lto_shows_device_code,
)
from cudabloat.binary.model import Cpu

NVCC_UNIT = regex(r"(?:tmpxft_\w+?_\w+?-\d+_)?(.+?)(?:\.compute_\w+)?\.cudafe1\.cpp")
_FATBIN_MARKER = b"fatbinData\0"
_INFO_AT, _LOCAL_LABEL_OR_FILE = 4, regex(rb"[\x00\x04]")
_SLIM_MARKER = b"__gnu_lto_slim"
_PF_X = 1
_CPUS: dict[int, Cpu] = {3: "x86", 62: "x86", 40: "arm", 183: "arm", 21: "power"}
"""By the header's `e_machine`."""


def read_layout(data: memoryview) -> HostLayout:
    if data[:6] == elf.ELF64_LSB:
        host = Elf(data)
        if host.sections:
            return _from_sections(host)
    return _from_segments(data)


def _format(elf_type: int, has_interpreter: bool) -> str:
    if elf_type == elf.ET_REL:
        return "object file"
    return "executable" if elf_type == elf.ET_EXEC or has_interpreter else "shared library"


def _from_sections(host: Elf) -> HostLayout:
    names = bytes(host.contents(host.names_index))
    spans: dict[int, Span] = {}
    for index, (name_at, kind, flags, _, offset, size, _, _) in enumerate(host.sections):
        if size and kind not in (0, elf.SHT_NOBITS):
            name = decode(merged_name(names, name_at) or string_at(names, name_at))
            take(host.data, offset, size, f"the section {name}")
            spans[index] = Span(offset, offset + size, name, part_of(name, kind, flags))
    fatbin_sections = [index for index, span in spans.items() if span.holds_only_fatbins]
    return HostLayout(
        _format(host.type, any(span.section == ".interp" for span in spans.values())),
        list(spans.values()),
        host.type != elf.ET_REL,
        _source_stems(host, fatbin_sections),
        partial(_imports, host),
        cache(partial(_symbol_sizes, host)),
        _is_slim_lto_with_cuda(host, list(spans.values())),
        _CPUS.get(host.machine),
    )


def _symbols(host: Elf, table: int) -> tuple[Iterator[elf.Symbol], bytes]:
    """Return the symbols of a table, and their names."""
    entries = host.contents(table)
    whole = entries[: len(entries) - len(entries) % elf.SYMBOL.size]
    return elf.SYMBOL.iter_unpack(whole), bytes(host.contents(host.sections[table][elf.LINK]))


def _imports(host: Elf) -> list[bytes]:
    """List the undefined symbols that register or load device code."""
    table = host.find(elf.SHT_SYMTAB if host.type == elf.ET_REL else elf.SHT_DYNSYM)
    if not table:
        return []
    symbols, names = _symbols(host, table)
    undefined = (name for name, _, _, section_index, _, _ in symbols if not section_index)
    return [string_at(names, at) for at in undefined if names.startswith(DEVICE_CODE_FUNCTIONS, at)]


def _symbol_sizes(host: Elf) -> dict[int, int]:
    """Return the size of each variable by its offset in the file."""
    table = host.find(elf.SHT_SYMTAB) or host.find(elf.SHT_DYNSYM)
    if not table:
        return {}
    symbols, names = _symbols(host, table)
    sizes, blobs = {}, {}
    for number, (name, _, _, section_index, address, size) in enumerate(symbols):
        section_index = host.symbol_section(table, number, section_index)
        section = host.sections[section_index] if 0 < section_index < len(host.sections) else None
        if section and section[elf.TYPE] == SHT_PROGBITS:
            offset = section[elf.OFFSET] + address - section[elf.ADDRESS]
            if size:
                sizes[offset] = size
            elif names.startswith(b"_binary_", name):
                blobs[string_at(names, name)] = offset
    # `ld -b binary` gives no size, but a symbol at each end.
    for blob, start in blobs.items():
        if end := blobs.get(blob.removesuffix(b"_start") + b"_end"):
            sizes[start] = sizes.get(start) or end - start
    return sizes


def _is_slim_lto_with_cuda(host: Elf, spans: list[Span]) -> bool:
    """Tell whether this is a slim LTO object of GCC's that has device code. A fat one shows it."""
    lto_symbols = f"{GCC_LTO_SECTION}.symtab"
    tables = (span for span in spans if (span.section or "").startswith(lto_symbols))
    if not any(lto_shows_device_code(host.data[span.start : span.end]) for span in tables):
        return False
    table = host.find(elf.SHT_SYMTAB)
    return not table or _SLIM_MARKER in _symbols(host, table)[1]


def _source_stems(host: Elf, fatbin_sections: list[int]) -> dict[int, str]:
    """Map the offset of each fatbin to the name of its source, without the extension.

    nvcc points a local symbol `fatbinData` at each fatbin, after its unit's file symbol.
    """
    table = host.find(elf.SHT_SYMTAB) if fatbin_sections else None
    if not table:
        return {}
    entries, names = host.contents(table), host.contents(host.sections[table][elf.LINK])
    # Only a few of a library's symbols are of these two types, so only they are unpacked.
    types = bytes(entries[_INFO_AT :: elf.SYMBOL.size][: len(entries) // elf.SYMBOL.size])
    stems, file_at = {}, None
    for match in _LOCAL_LABEL_OR_FILE.finditer(types):
        number = match.start()
        symbol = elf.SYMBOL.unpack_from(entries, number * elf.SYMBOL.size)
        name, info, _, section_index, address, _ = symbol
        if info == elf.STT_FILE:
            file_at = name
        elif file_at is not None and names[name : name + len(_FATBIN_MARKER)] == _FATBIN_MARKER:
            section_index = host.symbol_section(table, number, section_index)
            file = bytes(names[file_at : file_at + 512]).partition(b"\0")[0]
            if section_index in fatbin_sections and (unit := NVCC_UNIT.fullmatch(decode(file))):
                section = host.sections[section_index]
                stems[section[elf.OFFSET] + address - section[elf.ADDRESS]] = unit[1]
    return stems


def _from_segments(data: memoryview) -> HostLayout:
    """Divide a file by its segments, if it has no section table or is not little-endian ELF64."""
    # Importing pyelftools takes as long as reading a small library, so it waits until needed.
    from elftools.common.exceptions import ELFError
    from elftools.common.utils import struct_parse
    from elftools.elf.structs import ELFStructs

    if len(data) < 6 or data[4] not in (1, 2) or data[5] not in (1, 2):
        raise FormatError("the ELF header has no valid class and byte order")
    structs = ELFStructs(little_endian=data[5] == 1, elfclass=32 * data[4])
    structs.create_basic_structs()
    try:
        header = struct_parse(structs.Elf_Ehdr, io.BytesIO(data[:64]))
        structs.create_advanced_structs(header.e_type, header.e_machine)
        size = header.e_phentsize * header.e_phnum
        table = io.BytesIO(take(data, header.e_phoff, size, "the program header table"))
        segments = [struct_parse(structs.Elf_Phdr, table) for _ in range(header.e_phnum)]
    except ELFError as error:
        raise FormatError(f"the ELF headers are corrupt ({error})") from None

    spans = []
    for segment in segments:
        if segment.p_type == "PT_LOAD":
            start, size = segment.p_offset, segment.p_filesz
            take(data, start, size, "a segment")
            spans.append(
                Span(start, start + size, None, "code" if segment.p_flags & _PF_X else "data")
            )
    elf_type = {"ET_REL": elf.ET_REL, "ET_EXEC": elf.ET_EXEC}.get(header.e_type, 0)
    has_interpreter = any(segment.p_type == "PT_INTERP" for segment in segments)
    spans = spans or [Span(0, len(data), None, "data")]
    cpu = _CPUS.get(int.from_bytes(data[18:20], "little" if structs.little_endian else "big"))
    return HostLayout(_format(elf_type, has_interpreter), spans, elf_type != elf.ET_REL, cpu=cpu)
