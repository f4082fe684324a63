"""Measures what images would weigh if they were compressed, or had no debug info.

It packs the images again and weighs the result. Of a large file it takes a sample, and an image
that was not drawn shrinks as the drawn ones of its architecture do.
"""

import itertools
import re
import zlib
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple

import cramjam
import zstandard

from cudabloat.binary import elf
from cudabloat.binary.bounds import string_at
from cudabloat.binary.containers.inventory import Payload
from cudabloat.binary.cubin.layout import CubinLayout
from cudabloat.binary.elf import Elf
from cudabloat.binary.model import Compression
from cudabloat.binary.workers import Progress, default_jobs

# `--compress-mode=size` gives what zstd does at this level, at some 2 MB a second.
_SIZE_LEVEL, _QUICK_LEVEL = 19, 9
_SAMPLE_SIZE, _QUICK_SAMPLE_SIZE = 48 * 1024**2, 8 * 1024**2
_PIECES, _PIECE_SIZE = 4, 96 * 1024
_MOST_DRAWS = 400
_GOLDEN_RATIO = 0.6180339887
_PTX_DEBUG = re.compile(
    rb"^[ \t]*(?:\.(?:loc|file)\s|\$L__(?:tmp|func_)).*\n|\.section\s+\.(?:nv_)?debug[^}]*\}",
    re.MULTILINE,
)


class Effort(NamedTuple):
    """How much work a measurement may take."""

    jobs: int | None = None
    is_quick: bool = False
    """A quick one takes a fraction of a second, where a full one may take half a minute."""
    progress: Progress | None = None

    @property
    def sample_size(self) -> int:
        return _QUICK_SAMPLE_SIZE if self.is_quick else _SAMPLE_SIZE

    @property
    def largest_sampled(self) -> int:
        return self.sample_size // (2 if self.is_quick else 4)


class Packing(NamedTuple):
    """How the images would be built differently. The default changes nothing."""

    compression: Compression | None = None
    drops_debug_info: bool = False

    def combined(self, other: "Packing") -> "Packing":
        return Packing(
            self.compression or other.compression, self.drops_debug_info or other.drops_debug_info
        )


class PayloadSize(NamedTuple):
    """What a payload and its header take of a file today."""

    size: int
    is_zipped: bool
    """Whether the file compresses it once more. Deflate stands in for every such method."""


class _Weight(NamedTuple):
    plain: float
    zipped: float


class _Repacked(NamedTuple):
    """A payload's weight with another packing, and with its own by the same compressor."""

    after: _Weight
    before: _Weight | None
    """It is None after a new compression, whose result is compared with the file itself."""


class Repacker:
    """Packs a sample of some payloads again, once for each `Packing` that is asked for."""

    def __init__(self, payloads: Sequence[Payload], effort: Effort) -> None:
        self._payloads, self._effort = payloads, effort
        self._size = sum(payload.entry.unpacked_size for payload in payloads)
        self._repacked: dict[Packing, dict[int, _Repacked]] = {}

    def is_sampled(self, packing: Packing) -> bool:
        """Tell whether a result for this packing rests on a part of the bytes."""
        return self._size > self._effort.sample_size or self._takes_quick_level(packing)

    def shares_left(self, packing: Packing, today: Sequence[PayloadSize]) -> list[float]:
        """Return the share of each payload's bytes that this packing would leave."""
        if packing not in self._repacked:
            self._repacked[packing] = self._repack_sample(packing)
        shares = {
            index: _share_left(self._payloads[index], repacked, today[index])
            for index, repacked in self._repacked[packing].items()
        }
        before, after = defaultdict[object, float](float), defaultdict[object, float](float)
        for index, share in shares.items():
            payload = self._payloads[index]
            # A payload's chance to be drawn is in proportion to its unpacked bytes.
            weight = self._draws[index] * today[index].size / payload.entry.unpacked_size
            for group in _groups(payload):
                before[group] += weight
                after[group] += weight * share

        def extrapolated(payload: Payload) -> float:
            drawn = (group for group in _groups(payload) if before[group])
            return next((after[group] / before[group] for group in drawn), 1.0)

        return [
            shares[index] if index in shares else extrapolated(payload)
            for index, payload in enumerate(self._payloads)
        ]

    def _takes_quick_level(self, packing: Packing) -> bool:
        is_large = self._size > _PIECES * _PIECE_SIZE
        return self._effort.is_quick and packing.compression == "zstd" and is_large

    @cached_property
    def _draws(self) -> Counter[int]:
        """Draw payloads in proportion to their bytes, evenly over architectures and sizes."""
        payloads, effort = self._payloads, self._effort
        if self._size <= effort.sample_size:
            return Counter(range(len(payloads)))
        sizes = [payload.entry.unpacked_size for payload in payloads]
        order = sorted(range(len(sizes)), key=lambda i: (_groups(payloads[i]), sizes[i]))
        ends = list(itertools.accumulate(sizes[index] for index in order))
        draws, room = Counter[int](), effort.sample_size
        # Multiples of the golden ratio cover the range evenly, however early the loop ends.
        for draw in range(_MOST_DRAWS):
            index = order[bisect_right(ends, (0.5 + draw * _GOLDEN_RATIO) % 1 * ends[-1])]
            if index not in draws:
                room -= min(sizes[index], effort.largest_sampled)
            if room < 0:
                break
            draws[index] += 1
        return draws

    def _repack_sample(self, packing: Packing) -> dict[int, _Repacked]:
        level, gain = _SIZE_LEVEL, 1.0
        if self._takes_quick_level(packing):
            most_drawn = (self._payloads[index] for index, _ in self._most_drawn)
            level, gain = _QUICK_LEVEL, _gain_of_size_level(most_drawn)

        def repack(index: int) -> _Repacked:
            payload = self._payloads[index]
            entry, data = payload.entry, _unpack(payload)
            new = data
            if packing.drops_debug_info:
                images = (bytes(slot.cut_from(data)) for slot in entry.slots)
                new = b"".join(map(without_debug_info, images))
            # A bare image is in no fatbin, and no flag compresses it.
            if packing.compression and entry.start != entry.payload_start:
                head = new[: self._effort.largest_sampled]
                plain, zipped = _weigh(head, packing.compression, level)
                scale = gain * len(new) / len(head)
                return _Repacked(_Weight(plain * scale, zipped * scale), None)
            return _Repacked(*(_weigh(b, entry.compression, _QUICK_LEVEL) for b in (new, data)))

        repacked: dict[int, _Repacked] = {}
        pool = ThreadPoolExecutor(self._effort.jobs or default_jobs())
        try:
            for index, result in zip(self._draws, pool.map(repack, self._draws)):
                repacked[index] = result
                if self._effort.progress:
                    self._effort.progress(len(repacked), len(self._draws))
        finally:
            pool.shutdown(cancel_futures=True)
        return repacked

    @property
    def _most_drawn(self) -> list[tuple[int, int]]:
        def rank(draw: tuple[int, int]) -> tuple[int, int]:
            return draw[1], self._payloads[draw[0]].entry.unpacked_size

        return sorted(self._draws.items(), key=rank, reverse=True)[:_PIECES]


def _groups(payload: Payload) -> tuple[str, str, str]:
    """Name the groups of payloads that shrink as this one does, from the narrowest."""
    slot = payload.entry.slots[0]
    kind = f"{slot.kind} {payload.entry.compression}"
    return f"{kind} {slot.arch}", kind, "all"


def _share_left(payload: Payload, repacked: _Repacked, today: PayloadSize) -> float:
    entry, (after, before) = payload.entry, repacked
    header = entry.payload_start - entry.start
    if today.is_zipped:
        return after.zipped / (before.zipped if before else today.size)
    if not before:
        return (header + after.plain) / today.size
    # With debug or line info, the entry's header names the source too.
    names = sum(len(slot.identifier) for slot in entry.slots)
    return (header - names + (today.size - header) * after.plain / before.plain) / today.size


def _gain_of_size_level(payloads: Iterable[Payload]) -> float:
    """Tell what part of the quick level's bytes the size level leaves, on a piece of each payload.

    Whole images gain a little more, so a saving that rests on this is usually a little low.
    """
    images = map(_unpack, payloads)
    pieces = [data[max(len(data) - _PIECE_SIZE, 0) // 2 :][:_PIECE_SIZE] for data in images]
    slow, quick = (
        sum(len(zstandard.compress(piece, level)) for piece in pieces)
        for level in (_SIZE_LEVEL, _QUICK_LEVEL)
    )
    return slow / quick


def _unpack(payload: Payload) -> bytes:
    with payload.path.open("rb") as file:
        return bytes(payload.unpack(file))


def _weigh(data: bytes, method: Compression | None, level: int) -> _Weight:
    if method == "zstd":
        data = zstandard.compress(data, level)
    elif method == "lz4":
        data = bytes(cramjam.lz4.compress_block(data, store_size=False))
    return _Weight(len(data), len(zlib.compress(data)))


def without_debug_info(data: bytes) -> bytes:
    """Cut the debug and line info out of an image. The result can be weighed, but not loaded."""
    if not elf.is_cubin(data):
        return _PTX_DEBUG.sub(b"", data)
    kept, position = [], 0
    for start, size in sorted(_debug_extents(Elf(data))):
        kept.append(data[position : max(start, position)])
        position = max(start + size, position)
    return b"".join([*kept, data[position:]])


def _debug_extents(cubin: Elf) -> list[tuple[int, int]]:
    """List the offset and size of each debug section, and of its header, symbol and name."""
    layout, sections = CubinLayout(cubin), cubin.sections
    indexes = {i for i, category in enumerate(layout.categories) if category == "debug"}
    names = bytes(cubin.contents(cubin.names_index))
    extents = []
    for index in indexes:
        name, kind, _, _, start, size, _, _ = sections[index]
        extents += [
            (start, 0 if kind == elf.SHT_NOBITS else size),
            (cubin.sections_at + index * elf.SECTION.size, elf.SECTION.size),
            (sections[cubin.names_index][elf.OFFSET] + name, len(string_at(names, name)) + 1),
        ]
    table = sections[cubin.find(elf.SHT_SYMTAB) or 0]
    strings_at = sections[table[elf.LINK]][elf.OFFSET]
    for number, (name, _, _, section, _, _) in enumerate(layout.symbols):
        if section in indexes:
            extents += [
                (table[elf.OFFSET] + number * elf.SYMBOL.size, elf.SYMBOL.size),
                (strings_at + name, len(string_at(layout.strings, name))),
            ]
    return extents
