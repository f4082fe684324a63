"""These records tell where images lie in a file, whatever kind of container holds them.

Container     a fatbin, an offload binary or a bundle; a bare image gets one too
  Entry       one payload, perhaps compressed, with its header and padding
    Slot      one image in the unpacked payload; most entries have just one
"""

from msgspec import Struct

from cudabloat.base.lazy_regex import regex
from cudabloat.binary.bounds import Bytes
from cudabloat.binary.model import Compression, Kind

_ZEROS = regex(rb"\0*")


class Slot(Struct, frozen=True):
    """Where an image lies in an unpacked payload."""

    kind: Kind
    arch: str | None
    offset: int
    size: int
    identifier: str = ""
    """The name of its source, which a fatbin records under -G and -lineinfo."""
    reason: str | None = None
    """Why it could not be opened or measured, if so."""
    options: str | None = None
    """The compiler's options, which a fatbin records for LTO-IR."""

    def cut_from(self, unpacked: Bytes) -> Bytes:
        is_whole = not self.offset and self.size == len(unpacked)
        return unpacked if is_whole else unpacked[self.offset : self.offset + self.size]


class Entry(Struct, frozen=True):
    """A payload, with the header and the padding around it, and the images in it."""

    start: int
    end: int
    payload_start: int
    payload_size: int
    compression: Compression | None
    unpacked_size: int
    slots: tuple[Slot, ...]
    dropped_zeros: int = 0
    """How many zeros are missing at the end of the payload, as in CuPy's cache."""


class Container(Struct, frozen=True):
    """A stretch of a file that holds images."""

    start: int
    end: int
    entries: list[Entry]
    error: str | None = None
    """Why the bytes after its entries cannot be read, if so."""


def bare_image(
    kind: Kind, start: int, size: int, arch: str | None = None, reason: str | None = None
) -> Container:
    """Describe an image that has no header and is not compressed."""
    return bare_payload((Slot(kind, arch, 0, size, reason=reason),), start, size, None, size)


def bare_payload(
    slots: tuple[Slot, ...], start: int, size: int, compression: Compression | None, unpacked: int
) -> Container:
    """Describe a payload that has no header, such as a zstd frame in a data section."""
    end = start + size
    return Container(start, end, [Entry(start, end, start, size, compression, unpacked, slots)])


def end_of_padding(data: memoryview, start: int) -> int:
    """Return the offset of the first byte from `start` on that is not zero."""
    zeros = _ZEROS.match(data, start)
    return zeros.end() if zeros else start
