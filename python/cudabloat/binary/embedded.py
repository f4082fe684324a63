"""Finding device code among other bytes.

Besides `.nv_fatbin`, libraries keep fatbins in `.data`, `.rodata` and private sections, for
`cuModuleLoadData`; libcufft has no other. Bare images lie there too, some in a zstd frame.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

from cudabloat.binary import compression, elf, embedded_ptx, fatbin, offload, opaque
from cudabloat.binary.cubin_layout import end_of_cubin
from cudabloat.binary.damage import Damage
from cudabloat.binary.fatbin import Entry, Slot
from cudabloat.binary.finds import Find, bare_image, end_of_padding, packed_images
from cudabloat.binary.layout import Span
from cudabloat.binary.window import HEAD_SIZE

_MARKS = (
    *(fatbin.SIGNATURE, compression.ZSTD_MAGIC, elf.MAGIC),
    *(opaque.NVVM_MAGIC, opaque.TILE_MAGIC, embedded_ptx.MARK),
)
_CHUNK_SIZE = 128 * 1024
_LONGEST_MARK = max(map(len, _MARKS))
_SMALLEST_CODE = 16

SymbolSizes = Callable[[], dict[int, int]]


def find_device_code(data: memoryview, span: Span, symbol_sizes: SymbolSizes) -> Iterator[Find]:
    """Yield what lies in a span, at any alignment."""
    data, position, taken = data[: span.end], span.start, span.start
    while position + _SMALLEST_CODE <= span.end:
        # Most fatbins follow one another, and need no search.
        position = end_of_padding(data, position)
        if data[position : position + 8] == fatbin.SIGNATURE:
            offsets, position = [position], position + 1
        else:
            offsets, position = _marks_in_chunk(data, position), position + _CHUNK_SIZE
        for offset in offsets:
            if offset >= taken and (find := _examine(data, offset, taken, symbol_sizes)):
                yield find
                taken = find.end
        position = max(position, taken)


def _marks_in_chunk(data: memoryview, start: int) -> list[int]:
    """Return the offsets of the marks that start in the chunk at `start`.

    numpy is three times as fast, but its import takes longer than most files do.
    """
    chunk, offsets = bytes(data[start : start + _CHUNK_SIZE + _LONGEST_MARK]), []
    for mark in _MARKS:
        # From the end, CPython's search skips further at each step.
        found = _CHUNK_SIZE
        while (found := chunk.rfind(mark, 0, found + len(mark) - 1)) >= 0:
            offsets.append(start + found)
    return sorted(offsets)


def _examine(data: memoryview, start: int, earliest: int, symbol_sizes: SymbolSizes) -> Find | None:
    rest = data[start:]
    if rest[:8] == fatbin.SIGNATURE:
        return _read_fatbin(data, start)
    if rest[:8] == embedded_ptx.MARK:
        module = embedded_ptx.find_module(data, start, earliest)
        return bare_image("ptx", module[0], module[1] - module[0]) if module else None
    try:
        if rest[:6] == elf.ELF64_LSB and elf.is_cubin(rest):
            return bare_image("sass", start, end_of_cubin(rest))
        if rest[:4] == compression.ZSTD_MAGIC:
            return _read_frame(rest, start)
    except Damage as damage:
        return Find(start, len(data), [], str(damage))
    return _measure_opaque(rest, start, symbol_sizes)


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


def _read_frame(frame: memoryview, start: int) -> Find | None:
    head = compression.peek_frame(frame, HEAD_SIZE)
    is_ptx, is_fatbin = embedded_ptx.has_header(memoryview(head)), head[:8] == fatbin.SIGNATURE
    named = ("sass", None) if elf.is_cubin(head) else opaque.identify(head)
    if not (named or is_ptx or is_fatbin or offload.is_bundle(head)):
        return None
    size, unpacked = compression.measure_frame(frame)
    slots: tuple[Slot, ...]
    if named:
        slots = (Slot(*named, 0, unpacked),)
    elif is_fatbin:
        slots = (Slot("unopened", None, 0, unpacked, reason="it is a fatbin in a zstd frame"),)
    elif is_ptx:
        compression.check_claim("zstd", size, unpacked)
        text = compression.decompress(bytes(frame[:size]), "zstd", unpacked)
        if not embedded_ptx.is_module(memoryview(text)):
            return None
        slots = (Slot("ptx", None, 0, unpacked),)
    else:
        slots = offload.slots_of_bundle(head, unpacked)
    return packed_images(slots, start, size, "zstd", unpacked)


def _measure_opaque(rest: memoryview, start: int, symbol_sizes: SymbolSizes) -> Find | None:
    """Return the opaque code at the start of `rest`. Its compilers hold its magic numbers too."""
    if (nvvm := opaque.read_nvvm(rest)) and nvvm.header_size < len(rest):
        with suppress(Damage):
            if nvvm.header_size < (size := symbol_sizes().get(start, 0)) <= len(rest):
                return bare_image(nvvm.kind, start, size, nvvm.arch)
        reason = "neither it nor a symbol records its length"
        return bare_image(nvvm.kind, start, nvvm.header_size, nvvm.arch, reason)
    with suppress(Damage):
        if opaque.is_tile(rest):
            return bare_image("tile", start, opaque.end_of_tile(rest))
        if opaque.is_amd(rest) and elf.Elf(rest).sections:
            size = end_of_cubin(rest)
            return bare_image("amd", start, size, opaque.amd_arch(rest[:size]))
    return None
