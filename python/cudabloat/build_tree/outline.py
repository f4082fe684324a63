"""Tells how a target's files differ from those of its last link, without reading any image.

An outline divides each byte of the files in one of two ways. What may be device code is hashed.
Of all else only the size counts, by section. So two links with the same digest have the same
manifest, apart from those sizes.

The script of a build step imports this, so it imports next to nothing.
"""

import mmap
import struct

from xxhash import xxh3_128

from cudabloat.binary.host.elf_sections import merged_name, part_of
from cudabloat.build_tree import marks, quick_scan

Labels = tuple[int, str | None, str]
"""The number of a member of the artifact, and the section and the part of one of its regions."""
_FileOutline = tuple[str, int, int, dict[Labels, int]]
"""A file's digest, its size, the number of its members, and the sizes of their host regions."""

_SHT_NULL, _SHT_SYMTAB, _SHT_NOBITS, _SHT_DYNSYM = 0, 2, 8, 11
_ARCHIVE_MAGIC, _THIN_MAGIC = b"!<arch>\n", b"!<thin>\n"
_ARCHIVE_HEADER_SIZE = 60


class Outline:
    """The digest of some files' device code and structure, and the sizes of their host regions."""

    def __init__(self, files: list[_FileOutline]) -> None:
        self.digest = " ".join(digest for digest, _, _, _ in files)
        self.file_size = sum(size for _, size, _, _ in files)
        self.sizes: dict[Labels, int] = {}
        first_member = 0
        for _, _, members, sizes in files:
            for (member, section, part), size in sizes.items():
                self.sizes[first_member + member, section, part] = size
            first_member += members


def outline_of(paths: list[str], cache_file: str) -> Outline | None:
    """Outline the files of a target, or return None if only the analyzer can read them.

    An OBJECT library may have hundreds of thousands of sections, and an edit changes few of its
    files. So `cache_file` keeps the outline of each, by its stamp and that of this code.
    """
    code = tuple(marks.stamps_of([__file__, quick_scan.__file__]).values())
    stamps = marks.stamps_of(paths)
    keys = [(path, stamps[path], code) for path in paths]
    earlier = marks.read_mark(cache_file) or {}
    try:
        files = {key: earlier.get(key) or _outline_file(key[0]) for key in keys}
    except quick_scan.UNREADABLE:
        return None
    if files.keys() != earlier.keys():
        marks.write_mark(cache_file, files)
    return Outline([files[key] for key in keys])


def _outline_file(path: str) -> _FileOutline:
    with quick_scan.map_file(path) as data:
        reader = _Reader()
        reader.add_file(data)
        return reader.hash.hexdigest(), len(data), reader.members, reader.sizes


class _Reader:
    """Collects the outline of one file."""

    def __init__(self) -> None:
        self.sizes: dict[Labels, int] = {}
        self.hash = xxh3_128()
        self.members = 0

    def add_file(self, data: mmap.mmap) -> None:
        if data[:8] == _THIN_MAGIC:
            raise ValueError("the members lie in other files")
        if data[:8] == _ARCHIVE_MAGIC:
            self._add_archive(data)
        else:
            self._add_member(data, 0, len(data))

    def _add_archive(self, data: mmap.mmap) -> None:
        library, position, headers, tables = self._new_member(), len(_ARCHIVE_MAGIC), len(data), 0
        while position < len(data):
            name, start = data[position : position + 16], position + _ARCHIVE_HEADER_SIZE
            size = int(data[position + 48 : position + 58])
            if not 0 <= size <= len(data) - start:
                raise ValueError("the archive is cut off")
            self._note(name)
            if name[:1] != b"/" or name[1:2].isdigit():
                self._add_member(data, start, start + size)
            else:
                tables += size
                if name.startswith(b"//"):
                    self._hash_bytes(data, start, start + size)
            headers -= size
            position = start + size + size % 2
        self.sizes[library, None, "container"] = headers
        if tables:
            self.sizes[library, None, "metadata"] = tables
        self._note(bool(tables))

    def _add_member(self, data: mmap.mmap, start: int, end: int) -> None:
        member, head = self._new_member(), data[start : start + 64]
        if not quick_scan.is_host_elf_with_sections(head):
            self._hash_bytes(data, start, end)
            return
        self._note(head[16:20])  # These are the file's type and its machine.

        table, names = quick_scan.section_table(data, start)
        sections = list(quick_scan.SECTION.iter_unpack(table))
        spans: dict[Labels, list[tuple[int, int]]] = {(member, None, "container"): []}
        gaps, position = spans[member, None, "container"], start
        for name_at, kind, flags, offset, size, link in sorted(sections, key=lambda row: row[3]):
            if not size or kind in (_SHT_NULL, _SHT_NOBITS):
                continue
            if not position <= start + offset <= end - size:
                raise ValueError("the sections overlap, or are cut off")
            own_name = names[name_at : names.index(b"\0", name_at)]
            name = (merged_name(names, name_at) or own_name).decode()
            gaps.append((position, start + offset))
            position = start + offset + size
            ranges = spans.setdefault((member, name, part_of(name, kind, flags)), [])
            ranges.append((start + offset, position))
            if kind in (_SHT_SYMTAB, _SHT_DYNSYM) and not quick_scan.names_fatbins(names):
                # A file without images may still load some, which only its imports show.
                symbols_at, symbols_size = sections[link][3:5]
                symbols = data[start + symbols_at : start + symbols_at + symbols_size]
                self._note([loader for loader in quick_scan.LOADER_SYMBOLS if loader in symbols])

        # A program may append a payload to its own file.
        gaps.append((position, end))
        has_payload = quick_scan.has_code_between(data, position, end)
        self._note((position < end, has_payload))
        for labels, ranges in spans.items():
            self._note(labels)
            if has_payload or _may_hold_images(data, labels, ranges):
                for range_start, range_end in ranges:
                    self._hash_bytes(data, range_start, range_end)
            else:
                self.sizes[labels] = sum(last - first for first, last in ranges)

    def _new_member(self) -> int:
        self.members += 1
        return self.members - 1

    def _note(self, fact: object) -> None:
        self.hash.update(ascii(fact).encode())

    def _hash_bytes(self, data: mmap.mmap, start: int, end: int) -> None:
        self.hash.update(struct.pack("<Q", end - start))
        with memoryview(data) as view:
            self.hash.update(view[start:end])


def _may_hold_images(data: mmap.mmap, labels: Labels, ranges: list[tuple[int, int]]) -> bool:
    _, section, part = labels
    if section and section.encode().startswith((*quick_scan.IMAGE_SECTIONS, b".gnu.lto_")):
        return True
    return part == "data" and any(quick_scan.has_code_between(data, *span) for span in ranges)
