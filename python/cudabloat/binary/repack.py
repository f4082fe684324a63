"""What a file would save if its images were packed in another way, found by doing so."""

import itertools
import tempfile
import zlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import lz4.block
import zstandard

from cudabloat.binary.damage import Damage
from cudabloat.binary.fatbin import Entry
from cudabloat.binary.ledger import Payload
from cudabloat.binary.stripping import without_debug_info
from cudabloat.binary.survey import Survey
from cudabloat.binary.workers import READERS, default_jobs
from cudabloat.errors import InputError
from cudabloat.model import Compression

# `--compress-mode=size` gives what zstd does at this level, at some 2 MB a second.
_SIZE_LEVEL, _QUICK_LEVEL = 19, 9
_SAMPLE_SIZE, _LARGEST_SAMPLED = 48 * 1024**2, 12 * 1024**2
_MOST_DRAWS = 400
_GOLDEN_RATIO = 0.6180339887


class Saving(NamedTuple):
    size: int
    sampled: bool


class _Item(NamedTuple):
    payload: Payload
    cost: int
    """Its bytes in the file, without the header."""
    zipped: bool
    """Whether the file compresses it once more. Deflate stands in for every such method."""

    @property
    def entry(self) -> Entry:
        return self.payload.entry


def by_compressing(path: Path, method: Compression, jobs: int | None) -> Saving:
    def saved(item: _Item, data: bytes) -> float:
        if item.entry.start == item.entry.payload_start:
            return 0  # A bare image is in no fatbin, and no flag compresses it.
        head = data[:_LARGEST_SAMPLED]
        packed = _packed_size(head, method, item.zipped, _SIZE_LEVEL)
        return item.cost - packed * len(data) / len(head)

    return _measure(path, saved, jobs)


def by_stripping(path: Path, jobs: int | None) -> Saving:
    def saved(item: _Item, data: bytes) -> float:
        entry = item.entry
        images = [data[slot.offset : slot.offset + slot.size] for slot in entry.slots]
        before, after = (
            _packed_size(b"".join(parts), entry.compression, item.zipped, _QUICK_LEVEL)
            for parts in (images, map(without_debug_info, images))
        )
        # The header then names the source too.
        names = 0 if item.zipped else sum(len(slot.identifier) for slot in entry.slots)
        return item.cost * (1 - after / before) + names

    return _measure(path, saved, jobs)


def _packed_size(data: bytes, method: Compression | None, zipped: bool, level: int) -> int:
    if method == "zstd":
        data = zstandard.compress(data, level)
    elif method == "lz4":
        data = lz4.block.compress(data, store_size=False)
    return len(zlib.compress(data) if zipped else data)


def _measure(path: Path, saved: Callable[[_Item, bytes], float], jobs: int | None) -> Saving:
    def fraction(item: _Item) -> float:
        try:
            with item.payload.path.open("rb") as file:
                return saved(item, item.payload.unpack(file)) / item.cost
        except Damage as damage:
            raise InputError(f"{path}: {damage}") from None

    with tempfile.TemporaryDirectory(prefix="cudabloat-", ignore_cleanup_errors=True) as scratch:
        items = _items(path, Path(scratch))
        sampled = sum(item.entry.unpacked_size for item in items) > _SAMPLE_SIZE
        weights = _sample(items) if sampled else Counter({item: item.cost for item in items})
        pool = ThreadPoolExecutor(jobs or default_jobs())
        try:
            total = sum(
                f * weight for f, weight in zip(pool.map(fraction, weights), weights.values())
            )
        finally:
            pool.shutdown(cancel_futures=True)
    return Saving(round(total * sum(item.cost for item in items) / (weights.total() or 1)), sampled)


def _items(path: Path, scratch: Path) -> list[_Item]:
    survey = Survey(lambda: scratch)
    survey.add_file(path)
    items = []
    for payload, images in (pair for site in survey.sites for pair in site.payloads):
        # In a plain tar, or stored in a zip, an entry costs just its own bytes.
        zipped = sum(image.file_size for image in images) != payload.entry.end - payload.entry.start
        cost = sum(image.file_size if zipped else image.stored_size for image in images)
        if cost and payload.entry.unpacked_size and all(image.kind in READERS for image in images):
            items.append(_Item(payload, cost, zipped))
    return items


def _sample(items: list[_Item]) -> Counter[_Item]:
    """Images drawn in proportion to their bytes, evenly over kinds and sizes."""
    items = sorted(items, key=lambda i: (i.entry.slots[0].kind, i.entry.unpacked_size))
    ends = list(itertools.accumulate(item.cost for item in items))
    drawn, room = Counter[_Item](), _SAMPLE_SIZE
    for draw in range(_MOST_DRAWS):
        item = items[bisect_right(ends, (0.5 + draw * _GOLDEN_RATIO) % 1 * ends[-1])]
        room -= 0 if item in drawn else min(item.entry.unpacked_size, _LARGEST_SAMPLED)
        if room < 0:
            break
        drawn[item] += 1
    return drawn
