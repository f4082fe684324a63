"""Unpacking compressed streams step by step, so that each step's cost is known."""

import bz2
import lzma
import zlib
from collections.abc import Callable, Iterable, Iterator
from math import isqrt
from typing import Any, NamedTuple

import lz4.frame
import zstandard

from cudabloat.binary.damage import Buffer, Damage

LONGEST_STEP = 1024
"""zstd makes up to 32 MiB of so many bytes, and takes no limit on its output."""

_SHORTEST_STEP = 16
_MOST_OUTPUT = 8 * 1024**2
_MOST_MEMORY = 2 * 1024**3
_DECODERS: dict[str, Callable[[], Any]] = {
    "deflate": lambda: zlib.decompressobj(-zlib.MAX_WBITS),
    "gzip": lambda: zlib.decompressobj(16 + zlib.MAX_WBITS),
    "bzip2": bz2.BZ2Decompressor,
    "xz": lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ, _MOST_MEMORY),
    "lzma": lambda: lzma.LZMADecompressor(lzma.FORMAT_ALONE, _MOST_MEMORY),
    "zstd": lambda: zstandard.ZstdDecompressor(max_window_size=_MOST_MEMORY).decompressobj(),
    "lz4": lz4.frame.LZ4FrameDecompressor,
}
# bz2 raises OSError, and lz4 RuntimeError.
_ERRORS = (zlib.error, lzma.LZMAError, zstandard.ZstdError, OSError, RuntimeError, MemoryError)


class Chunk(NamedTuple):
    data: Buffer
    consumed: int
    """The packed bytes that it took to get to the end of `data`."""


def step_for(packed_size: int) -> int:
    """Choose how many packed bytes to unpack at a time, which bounds the error of a cost."""
    return min(max(isqrt(packed_size) // 4, _SHORTEST_STEP), LONGEST_STEP)


def unpack(method: str, source: Iterable[Buffer], step: int) -> Iterator[Chunk]:
    """Unpack each frame in `source`. Zeros may lie between and after the frames."""
    decoder, consumed = _DECODERS[method](), 0
    try:
        for part in source:
            for start in range(0, len(part), step):
                piece = bytes(part[start : start + step])
                consumed += len(piece)
                while piece := piece if decoder else piece.lstrip(b"\0"):
                    decoder = decoder or _DECODERS[method]()
                    for data in _decode(method, decoder, piece):
                        if data:
                            yield Chunk(data, consumed)
                    if not decoder.eof:
                        break
                    piece = decoder.unused_data or b""
                    decoder = None
    except _ERRORS as error:
        raise Damage(f"its {method} stream is corrupt ({error})") from None
    if decoder:
        raise Damage(f"truncated: its {method} stream ends early")


def _decode(method: str, decoder: Any, piece: bytes) -> Iterator[bytes]:
    # Forty bytes of bzip2 can stand for 45 MB.
    if method == "bzip2":
        data = decoder.decompress(piece, _MOST_OUTPUT)
        while data:
            more = b"" if decoder.eof else decoder.decompress(b"", _MOST_OUTPUT)
            # The first call may stop within a block, whose cost belongs to all of it.
            if more and len(data) < _MOST_OUTPUT:
                data += more
            else:
                yield data
                data = more
    else:
        yield decoder.decompress(piece)
