"""Finding device code among other bytes.

Besides `.nv_fatbin`, libraries keep fatbins in `.data`, `.rodata` and private sections, for
`cuModuleLoadData`; libcufft has no other. Bare cubins lie there too, some in a zstd frame.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cudabloat.binary import compression, elf, fatbin
from cudabloat.binary.cubin_layout import end_of_cubin
from cudabloat.binary.damage import Damage
from cudabloat.binary.fatbin import Entry, Slot
from cudabloat.binary.layout import Span
from cudabloat.model import Compression, Kind

_FATBIN, _ZSTD, _ELF = (
    int.from_bytes(magic[:4], "little")
    for magic in (fatbin.SIGNATURE, compression.ZSTD_MAGIC, elf.MAGIC)
)
_CHUNK_SIZE = 256 * 1024


class Find(NamedTuple):
    """A fatbin or a bare image. With `damage`, the bytes after its entries are unreadable."""

    start: int
    end: int
    entries: list[Entry]
    damage: str | None = None


def bare_image(
    kind: Kind, start: int, size: int, packing: Compression | None = None, unpacked: int = 0
) -> Find:
    unpacked = unpacked if packing else size
    slots = (Slot(kind, None, 0, unpacked),)
    return Find(
        start, start + size, [Entry(start, start + size, start, size, packing, unpacked, slots)]
    )


def is_padding(data: memoryview) -> bool:
    return not np.count_nonzero(np.frombuffer(data, np.uint8))


def find_device_code(data: memoryview, span: Span) -> Iterator[Find]:
    """What lies in a span at multiples of 4, as compilers align it."""
    # COFF objects do not align their sections in the file.
    position, end, origin = span.start, span.end, span.start if span.section else 0
    data = data[:end]
    while (chunk := position + (origin - position) % 4) + 4 <= end:
        words = np.frombuffer(data, "<u4", min(_CHUNK_SIZE, end - chunk) // 4, chunk)
        for word in ((words == _FATBIN) | (words == _ZSTD) | (words == _ELF)).nonzero()[0].tolist():
            offset = chunk + 4 * word
            if offset >= position and (find := _examine(data, offset)):
                yield find
                position = find.end
        position = max(position, chunk + words.nbytes)


def _examine(data: memoryview, start: int) -> Find | None:
    rest = data[start:]
    if rest[:8] == fatbin.SIGNATURE:
        return _read_fatbin(data, start)
    try:
        if rest[:6] == elf.ELF64_LSB and elf.is_cubin(rest):
            return bare_image("sass", start, end_of_cubin(rest))
        if rest[:4] == compression.ZSTD_MAGIC and elf.is_cubin(compression.peek_frame(rest, 64)):
            size, unpacked = compression.measure_frame(rest)
            return bare_image("sass", start, size, "zstd", unpacked)
    except Damage as damage:
        return Find(start, len(data), [], str(damage))
    return None


def _read_fatbin(data: memoryview, start: int) -> Find | None:
    entries: list[Entry] = []
    end = len(data)
    try:
        end = fatbin.declared_end(data, start)
        # Code that writes or checks fatbins holds the signature too.
        if end > start + fatbin.HEADER_SIZE and not fatbin.has_known_entry(data, start):
            return None
        entries.extend(fatbin.read_entries(data, start))
    except Damage as damage:
        return Find(start, min(end, len(data)), entries, str(damage))
    return Find(start, end, entries)
