"""The inventory accounts for each byte of an artifact, and lists the payloads that hold images."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from msgspec import Struct
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from cudabloat.base.files import printable
from cudabloat.base.units import apportion
from cudabloat.binary.bounds import Bytes
from cudabloat.binary.containers.compression import decompress
from cudabloat.binary.containers.entries import Container, Entry
from cudabloat.binary.containers.file_view import FileView
from cudabloat.binary.host.layout import HostLayout
from cudabloat.binary.model import Fatbin, Image, Kind, Member, Part, Region

# A region is merged only with a recent one, as an object may have thousands of sections.
_RECENT_REGIONS = 64


class Payload(Struct, frozen=True):
    """An entry, with what a worker needs to find its bytes."""

    path: Path
    base: int
    """The offset in the file from which the entry's own offsets count."""
    entry: Entry
    keys: tuple[str, ...]
    """A hash for each of its images, which names the image's contents."""

    def unpack(self, file: BinaryIO) -> Bytes:
        """Read and decompress the payload, from `path` opened as `file`."""
        entry = self.entry
        file.seek(self.base + entry.payload_start)
        payload = file.read(entry.payload_size) + bytes(entry.dropped_zeros)
        return decompress(payload, entry.compression, entry.unpacked_size)


class LocatedFatbin(Struct):
    """A fatbin of the artifact, with where it lies and the payloads of its images."""

    member: Member
    fatbin: Fatbin
    offset: int
    source_stem: str | None
    """The name of its source without the extension, if the host's symbol table has that."""
    payloads: list[tuple[Payload, list[Image]]]

    @property
    def location(self) -> str:
        """Return its member, section and offset, as a message gives them."""
        offset = f"offset {self.offset:#x}" if self.offset else None
        return ", ".join(filter(None, (self.member.name, self.fatbin.section, offset)))


class HostFile(NamedTuple):
    """A library, executable or object that has just been added as the last member."""

    member: Member
    view: FileView
    layout: HostLayout
    images: list[tuple[int, int]]
    """Where each of its containers of device code starts and ends."""


class Inventory:
    """The members of one artifact. Damage goes to `problems`, and the rest is still read."""

    def __init__(self) -> None:
        self.members: list[Member] = []
        self.linked_members: list[Member] = []
        """Those that are programs or shared libraries, even if they are damaged."""
        self.fatbins: list[LocatedFatbin] = []
        self.problems: list[str] = []
        self.visit_host_file: Callable[[HostFile], None] = lambda _: None
        """Gets each host file while its bytes are at hand, which in a package is not for long."""

    def payloads(self) -> Iterator[tuple[Payload, list[Image]]]:
        """Yield each payload with its images."""
        for located in self.fatbins:
            yield from located.payloads

    def add_problem(self, location: str | None, message: str) -> None:
        self.problems.append(printable(f"{location}: {message}" if location else message))

    def add_member(self, name: str | None) -> Member:
        self.members.append(Member(printable(name) if name else None))
        return self.members[-1]

    def add_container(
        self,
        view: FileView,
        member: Member,
        container: Container,
        section: str | None = None,
        prelink: bool = False,
        source_stem: str | None = None,
    ) -> None:
        """Add a container's header as a region of `member`, and its images as a fatbin."""
        start, end = container.start, container.end
        entries, error = container.entries, container.error
        fatbin = Fatbin([], section, prelink=prelink)
        located = LocatedFatbin(member, fatbin, start, source_stem, [])

        header_end = entries[0].start if entries else start if error else end
        part: Part = "prelink" if prelink else "container"
        add_region(view, member, start, header_end, section, "other", part)
        for entry in entries:
            images = _images(entry, view.zipped_size(entry.start, entry.end))
            fatbin.images.extend(images)
            located.payloads.append((_payload(view, entry), images))
            fatbin.lto_options = entry.slots[0].options or fatbin.lto_options
        if error:
            damage_start = entries[-1].end if entries else start
            size, zipped_size = end - damage_start, view.zipped_size(damage_start, end)
            fatbin.images.append(Image("other", None, 0, size, 0, None, zipped_size, damaged=True))
            self.add_problem(located.location, error)
        if fatbin.images:
            member.fatbins.append(fatbin)
            self.fatbins.append(located)


def add_region(
    view: FileView,
    member: Member,
    start: int,
    end: int,
    section: str | None,
    kind: Kind,
    part: Part,
) -> None:
    """Count bytes that are in no image, in the member's region with the same labels."""
    if end <= start:
        return
    zipped_size = view.zipped_size(start, end)
    for region in reversed(member.regions[-_RECENT_REGIONS:]):
        if region.section == section and region.part == part and region.kind == kind:
            region.size += end - start
            if zipped_size is not None:
                region.zipped_size = (region.zipped_size or 0) + zipped_size
            return
    member.regions.append(Region(kind, part, end - start, section, zipped_size))


def _images(entry: Entry, zipped: int | None) -> list[Image]:
    """Return an entry's images. Those of a concatenated group share its bytes in proportion."""
    header = entry.end - entry.start - entry.payload_size
    if len(entry.slots) == 1:
        slot = entry.slots[0]
        sizes = header, entry.payload_size, slot.size
        return [Image(slot.kind, slot.arch, *sizes, entry.compression, zipped, reason=slot.reason)]
    weights = [slot.size for slot in entry.slots]
    shares = (apportion(total, weights) for total in (header, entry.payload_size, zipped or 0))
    return [
        Image(
            *(slot.kind, slot.arch, header_share, stored_share, slot.size, entry.compression),
            zipped_size=zipped and zipped_share,
            grouped=True,
        )
        for slot, header_share, stored_share, zipped_share in zip(entry.slots, *shares)
    ]


def _payload(view: FileView, entry: Entry) -> Payload:
    seed = xxh3_64_intdigest(view.data[entry.payload_start :][: entry.payload_size])
    keys = [
        xxh3_64_hexdigest(
            f"{entry.compression} {slot.kind} {slot.offset} {slot.size}".encode(), seed
        )
        for slot in entry.slots
    ]
    return Payload(view.path, view.base, entry, tuple(keys))
