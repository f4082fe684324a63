"""The first pass over an input: account for every byte, and list the payloads to unpack."""

import mmap
import os
import stat
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import BinaryIO, NamedTuple

from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from cudabloat.binary import archive, elf, fatbin, host_coff, host_elf, ptx
from cudabloat.binary.compression import check_claim, decompress
from cudabloat.binary.damage import MAX_NESTING, Buffer, Damage
from cudabloat.binary.embedded import Find, bare_image, find_device_code, is_padding
from cudabloat.binary.fatbin import Entry
from cudabloat.binary.layout import Layout, Span
from cudabloat.errors import InputError
from cudabloat.files import printable
from cudabloat.model import Fatbin, Image, Kind, Member, Part, Region
from cudabloat.units import share_out

HEAD_SIZE = 8192

_ZIP_MAGIC = b"PK\x03\x04"
_FORMATS: dict[str, Callable[[Buffer], bool]] = {
    "cubin": elf.is_cubin,
    "elf": lambda head: head[:4] == elf.MAGIC,
    "fatbin": lambda head: head[:4] == fatbin.SIGNATURE[:4],
    "archive": lambda head: head[:8] in (archive.MAGIC, archive.THIN_MAGIC),
    "wheel": lambda head: head[:4] == _ZIP_MAGIC,
    "coff": lambda head: host_coff.is_image(head) or host_coff.is_object(head),
    "ptx": ptx.is_ptx,
}


def identify(head: Buffer) -> str | None:
    """The format of a file that starts with `head`, if it is one that we read."""
    return next((name for name, matches in _FORMATS.items() if matches(head)), None)


class Payload(NamedTuple):
    """An entry, with what a worker needs to find its bytes."""

    path: Path
    base: int
    entry: Entry
    keys: tuple[str, ...]
    """A hash for each of its images, which names the image's contents."""

    def unpack(self, file: BinaryIO) -> bytes:
        """Its unpacked bytes, from `path` opened as `file`."""
        entry = self.entry
        check_claim(entry.compression, entry.payload_size, entry.unpacked_size)
        file.seek(self.base + entry.payload_start)
        return decompress(file.read(entry.payload_size), entry.compression, entry.unpacked_size)


class Site(NamedTuple):
    """A fatbin of the artifact, with the clues to its source and the payloads of its images."""

    member: Member
    fatbin: Fatbin
    place: str
    stem: str | None
    payloads: list[tuple[Payload, list[Image]]]


class _Window(NamedTuple):
    """Part of a mapped file."""

    data: memoryview
    path: Path
    base: int = 0
    zipped_up_to: Callable[[int], int] | None = None

    def narrow(self, start: int, size: int) -> "_Window":
        return self._replace(data=self.data[start : start + size], base=self.base + start)

    def zipped(self, start: int, end: int) -> int | None:
        cost = self.zipped_up_to
        return cost(self.base + end) - cost(self.base + start) if cost else None


def _map(path: Path) -> _Window:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError(f"{path}: not a regular file")
        with path.open("rb") as file:
            empty = not os.fstat(file.fileno()).st_size
            data = b"" if empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot read it: {getattr(error, 'strerror', error)}") from None
    return _Window(memoryview(data), path)


class Survey:
    """The members of one artifact. Damage goes to `problems`, and the rest is still read."""

    def __init__(self, scratch: Callable[[], Path]) -> None:
        self._scratch = scratch
        self.members: list[Member] = []
        self.sites: list[Site] = []
        self.problems: list[str] = []

    def add_file(self, path: Path, name: str | None = None) -> str:
        """Add a file, as a member if it has a `name`, and return its format."""
        window = _map(path)
        found = identify(window.data[:HEAD_SIZE])
        if found == "wheel":
            return self._add_wheel(window)
        if not found and not name:
            what = "not a library, executable, object, wheel, fatbin, cubin, PTX file or manifest"
            raise InputError(f"{path}: {what if window.data else 'the file is empty'}")
        return self._add(window, name, depth=0)

    def _note(self, *parts: str | None) -> None:
        self.problems.append(printable(": ".join(filter(None, parts))))

    def _new_member(self, name: str | None) -> Member:
        self.members.append(Member(printable(name) if name else None))
        return self.members[-1]

    def _add(self, window: _Window, name: str | None, depth: int) -> str:
        member, data = self._new_member(name), window.data
        found = identify(data[:HEAD_SIZE])
        if found == "archive":
            self._add_archive(window, member, depth)
            return "static library"
        if found in ("cubin", "ptx"):
            find = bare_image("sass" if found == "cubin" else "ptx", 0, len(data))
            try:
                if found == "ptx":
                    ptx.check_complete(data)
            except Damage as damage:
                find = find._replace(entries=[], damage=str(damage))
            self._add_find(window, member, find, None)
            return found

        layout = Layout(found or "data", [Span(0, len(data), None, "data")])
        try:
            if found in ("elf", "coff"):
                layout = (host_elf if found == "elf" else host_coff).read_layout(data)
        except Damage as damage:
            self._note(member.name, str(damage))
            layout = layout._replace(format="damaged file")
        # A C++ object has thousands of small sections, and most cannot hold device code.
        plain: dict[tuple[str | None, Part], int] = {}
        for span in layout.cover(len(data)):
            if span.may_hold_device_code or window.zipped_up_to or layout.format == "fatbin":
                self._add_span(window, member, layout, span)
            else:
                plain[span[2:]] = plain.get(span[2:], 0) + span.end - span.start
        for (section, part), size in plain.items():
            _add_region(window, member, 0, size, section, "host", part)
        return layout.format

    def _add_span(self, window: _Window, member: Member, layout: Layout, span: Span) -> None:
        dedicated = span.holds_only_fatbins or layout.format == "fatbin"
        prelink = layout.linked and span.is_relocatable_code
        device_part: Part = "prelink" if prelink else "container"

        def add_gap(start: int, end: int) -> None:
            if not dedicated:
                _add_region(window, member, start, end, span.section, "host", span.part)
            elif not is_padding(window.data[start:end]):
                find = Find(start, end, [], "these bytes are not a fatbin")
                self._add_find(window, member, find, span.section)
            else:
                _add_region(window, member, start, end, span.section, "other", device_part)

        position = span.start
        if dedicated or span.may_hold_device_code:
            for find in find_device_code(window.data, span):
                if find.start > position:
                    add_gap(position, find.start)
                stem = layout.source_stems.get(find.start)
                self._add_find(window, member, find, span.section, prelink, stem)
                position = find.end
        if span.end > position:
            add_gap(position, span.end)

    def _add_find(
        self,
        window: _Window,
        member: Member,
        find: Find,
        section: str | None,
        prelink: bool = False,
        stem: str | None = None,
    ) -> None:
        offset = f"offset {find.start:#x}" if find.start else None
        place = ", ".join(filter(None, (member.name, section, offset)))
        site = Site(member, Fatbin([], section, prelink=prelink), place, stem, [])
        header_end = (
            find.entries[0].start if find.entries else find.start if find.damage else find.end
        )
        part: Part = "prelink" if prelink else "container"
        _add_region(window, member, find.start, header_end, section, "other", part)
        for entry in find.entries:
            images = _images(entry, window.zipped(entry.start, entry.end))
            site.fatbin.images.extend(images)
            site.payloads.append((_payload(window, entry), images))
        if find.damage:
            start = find.entries[-1].end if find.entries else find.start
            size, zipped = find.end - start, window.zipped(start, find.end)
            site.fatbin.images.append(Image("other", None, 0, size, 0, None, zipped, damaged=True))
            self._note(place, find.damage)
        if site.fatbin.images:
            member.fatbins.append(site.fatbin)
            self.sites.append(site)

    def _add_archive(self, window: _Window, own: Member, depth: int) -> None:
        position = 0
        try:
            if depth >= MAX_NESTING:
                raise Damage(f"archives are nested deeper than the limit of {MAX_NESTING}")
            for item in archive.read_members(window.data):
                _add_region(window, own, position, item.start, None, "host", "container")
                position = item.start if item.external else item.start + item.size
                if item.name is None:
                    _add_region(window, own, item.start, position, None, "host", "metadata")
                    continue
                # MSVC and thin archives record paths, which may be absolute.
                path = PureWindowsPath(item.name)
                name = path.name if path.anchor else path.as_posix()
                name = f"{own.name}({name})" if own.name else name
                if not item.external:
                    self._add(window.narrow(item.start, item.size), name, depth + 1)
                elif own.name:
                    raise Damage("a thin archive inside another file has no members to read")
                else:
                    self._add(_map(window.path.parent / item.name), name, depth + 1)
        except (Damage, InputError) as damage:
            self._note(own.name, str(damage))
        _add_region(window, own, position, len(window.data), None, "host", "container")

    def _add_wheel(self, window: _Window) -> str:
        from cudabloat.binary.wheel import Wheel

        own = self._new_member(None)
        remaining = len(window.data)
        with window.path.open("rb") as file:
            try:
                wheel = Wheel(file, remaining)
            except Damage as damage:
                raise InputError(f"{window.path}: {damage}") from None
            for item in wheel.members:
                remaining -= item.compress_size
                try:
                    if identify(wheel.head(item, HEAD_SIZE)) not in (None, "wheel"):
                        copy = self._scratch() / str(len(self.members))
                        cost = wheel.inflate(item, copy)
                        self._add(_map(copy)._replace(zipped_up_to=cost.up_to), item.filename, 1)
                        continue
                except Damage as damage:
                    self._note(item.filename, str(damage))
                region = Region("host", "data", item.file_size, None, item.compress_size)
                self._new_member(item.filename).regions.append(region)
        own.regions.append(Region("host", "container", 0, None, remaining))
        return "wheel"


def _add_region(
    window: _Window,
    member: Member,
    start: int,
    end: int,
    section: str | None,
    kind: Kind,
    part: Part,
) -> None:
    if end <= start:
        return
    zipped = window.zipped(start, end)
    for region in reversed(member.regions[-64:]):
        if region.section == section and region.part == part and region.kind == kind:
            region.size += end - start
            if zipped is not None:
                region.zipped_size = (region.zipped_size or 0) + zipped
            return
    member.regions.append(Region(kind, part, end - start, section, zipped))


def _images(entry: Entry, zipped: int | None) -> list[Image]:
    """The images of an entry. Those of a concatenated group share its bytes in proportion."""
    header = entry.end - entry.start - entry.payload_size
    if len(entry.slots) == 1:
        kind, arch, _, size, _ = entry.slots[0]
        return [Image(kind, arch, header, entry.payload_size, size, entry.compression, zipped)]
    weights = [slot.size for slot in entry.slots]
    shares = (share_out(total, weights) for total in (header, entry.payload_size, zipped or 0))
    return [
        Image(
            *(slot.kind, slot.arch, own_header, stored, slot.size, entry.compression),
            zipped_size=zipped and cost,
            grouped=True,
        )
        for slot, own_header, stored, cost in zip(entry.slots, *shares)
    ]


def _payload(window: _Window, entry: Entry) -> Payload:
    seed = xxh3_64_intdigest(window.data[entry.payload_start :][: entry.payload_size])
    keys = (
        xxh3_64_hexdigest(
            f"{entry.compression} {slot.kind} {slot.offset} {slot.size}".encode(), seed
        )
        for slot in entry.slots
    )
    return Payload(window.path, window.base, entry, tuple(keys))
