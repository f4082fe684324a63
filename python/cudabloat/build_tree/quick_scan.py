"""Tells quickly whether a linked file may hold device code.

It says yes to all that the readers in `binary` would find, and to a little more, and then the
analyzer has the last word. The script of a build step imports this, so it imports next to nothing.
"""

import mmap
import os
import struct

TYPE_CHECKING = False  # To import typing would double the cost.
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

_ELF = b"\x7fELF\x02\x01"
_DEVICE_MACHINES = (b"\xbe\x00", b"\xe0\x00")  # NVIDIA, AMD
_FATBIN = b"\x50\xed\x55\xba"
_CODE_MAGICS = (
    _FATBIN + b"\x01",
    b"\x28\xb5\x2f\xfd",  # a zstd frame
    b"\xed\x43\x4e\x7f",  # OptiX IR or LTO-IR
    b"\x7fTileIR",
)
_PTX_TARGET = b".target"
# Only the analyzer can look into archives, compressed files and the containers of compilers.
_CONTAINER_MAGICS = (
    *(b"!<", b"PK\x03\x04", b"7z\xbc\xaf", b"Rar!", b"\xed\xab\xee\xdb", b"07070"),
    *(b"\x1f\x8b", b"\x1f\x9d", b"BZh", b"\xfd7zXZ", b"\x5d\0\0", b"LZIP", b"\x89LZO"),
    *(b"\x04\x22\x4d\x18", b"\x02\x21\x4c\x18", b"MSCF", b"hsqs"),
    *(_FATBIN, b"\x10\xff\x10\xad", b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"),
    b"BC\xc0\xde",  # LLVM bitcode, which may be for a GPU
)
# COFF cuts the name of a section to eight bytes, so only those are compared.
_FATBIN_SECTIONS = (b".nv_fatb", b"__nv_rel")
IMAGE_SECTIONS = (*_FATBIN_SECTIONS, b".hip_fat", b".llvm.of", b"__CLANG_OFFLOAD_BUNDLE__")
_DEVICE_SECTIONS = (*IMAGE_SECTIONS, b".nvFatBi", b".hipFatB")
LOADER_SYMBOLS = (
    *(b"__cudaRegister", b"__hipRegister"),
    *(b"cuModuleLoad", b"cuLibraryLoad", b"cudaLibraryLoad"),
)

_HEADER = struct.Struct("<16xHH20xQ12xHH")
SECTION = struct.Struct("<IIQ8xQQI20x")
_RELOCATABLE, _EXECUTABLE_FLAG, _EXTENDED = 1, 4, 0xFFFF
_PROGBITS, _SYMTAB, _DYNSYM = 1, 2, 11
_SMALLEST_CODE = 16
UNREADABLE = (OSError, ValueError, LookupError, OverflowError, struct.error)
_HEAD_SIZE = 8192
_CHUNK, _OVERLAP = 1 << 18, 32


def may_hold_device_code(path: "str | os.PathLike[str]") -> bool:
    try:
        with map_file(path) as data:
            if data[:8] == b"!<arch>\n":
                return any(_scan_file(data, start, end) for start, end in _archive_members(data))
            return _scan_file(data, 0, len(data))
    except UNREADABLE:
        return True  # The analyzer will say what is wrong with it.


def may_have_fatbin_section(path: "str | os.PathLike[str]") -> bool:
    """Tell whether an object file may have been compiled as CUDA, from its section names alone."""
    try:
        with map_file(path) as data:
            is_plain_elf = data[:6] == _ELF and data[18:20] not in _DEVICE_MACHINES
            return not is_plain_elf or names_fatbins(section_table(data, 0)[1])
    except UNREADABLE:
        return False


def is_host_elf_with_sections(head: bytes) -> bool:
    is_host_elf = head.startswith(_ELF) and not _is_device_elf(head)
    return is_host_elf and _HEADER.unpack_from(head)[2] != 0


def names_fatbins(section_names: bytes) -> bool:
    return _has_any(section_names, _FATBIN_SECTIONS)


def has_code_between(data: mmap.mmap, start: int, end: int) -> bool:
    """Tell whether some host data shows a sign of an image."""
    return _any_chunk(data, start, end, _has_code)


def map_file(path: "str | os.PathLike[str]") -> mmap.mmap:
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _archive_members(archive: mmap.mmap) -> "list[tuple[int, int]]":
    """List the start and end of each member, except the tables of symbols and of long names."""
    members, position = [], 8
    while position < len(archive):
        name, start = archive[position : position + 16], position + 60
        end = start + abs(int(archive[position + 48 : position + 58]))
        if name[:1] != b"/" or name[1:2].isdigit():
            members.append((start, end))
        position = end + end % 2
    return members


def _scan_file(data: mmap.mmap, start: int, end: int) -> bool:
    """Tell whether the file, or the archive member, from `start` to `end` may hold device code."""
    head = data[start : min(start + _HEAD_SIZE, end)]
    if head.startswith(_CONTAINER_MAGICS) or head.startswith(b"ustar", 257) or _is_device_elf(head):
        return True
    if head.lstrip().startswith((b".version", b"//", b"/*")) and b".version" in head:
        return True
    if not is_host_elf_with_sections(head):
        # Without ELF section headers, all of the file must be searched.
        has_names = _any_chunk(data, start, end, _has_symbol_or_section)
        return has_names or has_code_between(data, start, end)

    table, names = section_table(data, start)
    if _has_any(names, _DEVICE_SECTIONS):
        return True
    # A linked file names what it takes from other libraries in its dynamic symbols.
    imports = _SYMTAB if _HEADER.unpack_from(data, start)[0] == _RELOCATABLE else _DYNSYM
    sections = list(SECTION.iter_unpack(table))
    for name, kind, flags, offset, size, link in sections:
        if kind == imports:
            offset, size = sections[link][3:5]
            test = _has_symbol
        elif kind != _PROGBITS or flags & _EXECUTABLE_FLAG or size < _SMALLEST_CODE:
            continue
        elif names.startswith(b".gnu.lto_.symtab", name):
            test = _has_symbol_or_section
        elif names.startswith((b".debug", b".zdebug", b".eh_frame", b".gnu.lto_"), name):
            continue
        else:
            test = _has_code
        if _any_chunk(data, start + offset, start + offset + size, test):
            return True
    return False


def section_table(data: mmap.mmap, start: int) -> "tuple[bytes, bytes]":
    """Return the section headers of the ELF file at `start`, and the names of the sections."""
    _, _, table_at, count, names_index = _HEADER.unpack_from(data, start)
    table_at += start
    # A count or an index that is too large for the ELF header stands in the first section header.
    first = SECTION.unpack_from(data, table_at)
    count, names_index = count or first[4], first[5] if names_index == _EXTENDED else names_index
    table = data[table_at : table_at + count * SECTION.size]
    offset, size = SECTION.unpack_from(table, names_index * SECTION.size)[3:5]
    return table, data[start + offset : start + offset + size]


def _any_chunk(data: mmap.mmap, start: int, end: int, test: "Callable[[bytes], bool]") -> bool:
    positions = range(start, min(end, len(data)), _CHUNK)
    return any(test(data[at : min(at + _CHUNK + _OVERLAP, end)]) for at in positions)


def _has_symbol(data: bytes) -> bool:
    return _has_any(data, LOADER_SYMBOLS)


def _has_symbol_or_section(data: bytes) -> bool:
    return _has_any(data, LOADER_SYMBOLS + _DEVICE_SECTIONS)


def _has_code(data: bytes) -> bool:
    return (
        _has_any(data, _CODE_MAGICS)
        or any(map(_is_device_elf, _occurrences(data, _ELF[:4])))
        or any(map(_is_ptx_target, _occurrences(data, _PTX_TARGET)))
    )


def _is_device_elf(head: bytes) -> bool:
    return head[:4] == _ELF[:4] and head[18:20] in _DEVICE_MACHINES


def _is_ptx_target(text: bytes) -> bool:
    return text[len(_PTX_TARGET) :].lstrip().startswith((b"sm_", b"compute_"))


def _occurrences(data: bytes, needle: bytes) -> "Iterator[bytes]":
    """Yield each occurrence of `needle`, together with the few bytes that follow it."""
    position = len(data)
    while (position := data.rfind(needle, 0, position)) >= 0:
        yield data[position : position + _OVERLAP]


def _has_any(data: bytes, needles: "tuple[bytes, ...]") -> bool:
    # CPython's search skips further at each step when it starts from the end.
    return any(data.rfind(needle) >= 0 for needle in needles)
