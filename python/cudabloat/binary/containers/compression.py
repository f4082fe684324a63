"""Decompresses the payloads of images, and does not trust the sizes that they claim."""

import threading

import cramjam
import zstandard

from cudabloat.binary.bounds import MAX_IMAGE_SIZE, Buffer, Bytes, FormatError, check_limit, take
from cudabloat.binary.model import Compression

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

_LONGEST_FRAME_HEADER = 18
_RLE_BLOCK = 1
# No valid stream expands further: LZ4 spends a byte on 255, and zstd 4 bytes on 128 KiB.
_BEST_RATIO: dict[Compression, int] = {"lz4": 256, "zstd": 32 * 1024}


class _PerThread(threading.local):
    """A zstd context takes a third as long to make as a small image takes to unpack."""

    def __init__(self) -> None:
        self.zstd = zstandard.ZstdDecompressor()


_contexts = _PerThread()


def decompress(payload: bytes, compression: Compression | None, size: int) -> Bytes:
    """Return the `size` bytes that `payload` holds. An impossible size allocates nothing."""
    check_limit(size, MAX_IMAGE_SIZE, "the unpacked image")
    if compression and size > len(payload) * _BEST_RATIO[compression]:
        raise FormatError(f"{len(payload):,} bytes of {compression} cannot unpack to {size:,}")
    data: Bytes
    try:
        if compression == "lz4":
            data = bytearray(size)
            block = size.to_bytes(4, "little") + payload
            del data[cramjam.lz4.decompress_block_into(block, data) :]
        elif compression == "zstd":
            declared = zstandard.frame_content_size(payload)
            if declared not in (size, -1):
                raise FormatError(f"its zstd frame holds {declared:,} bytes, not {size:,}")
            data = _contexts.zstd.decompress(payload, max_output_size=size)
        else:
            data = payload
    except (zstandard.ZstdError, cramjam.DecompressionError, OverflowError) as error:
        raise FormatError(f"its {compression} payload is corrupt ({error})") from None
    if len(data) != size:
        raise FormatError(f"it unpacks to {len(data):,} bytes, not {size:,}")
    return data


def peek_frame(data: Buffer, size: int) -> bytes:
    """Return the first unpacked bytes of the zstd frame that starts `data`, if one does."""
    try:
        return zstandard.ZstdDecompressor().stream_reader(data).read(size)
    except zstandard.ZstdError:
        return b""


def measure_frame(data: Buffer) -> tuple[int, int]:
    """Return the stored and the unpacked size of the zstd frame that starts `data`."""
    head = bytes(data[:_LONGEST_FRAME_HEADER])
    position, is_last = zstandard.frame_header_size(head), False
    while not is_last:
        block = int.from_bytes(take(data, position, 3, "a zstd frame"), "little")
        is_last = bool(block & 1)
        position += 3 + (1 if block >> 1 & 3 == _RLE_BLOCK else block >> 3)
    position += 4 * zstandard.get_frame_parameters(head).has_checksum
    frame = take(data, 0, position, "a zstd frame")
    unpacked = zstandard.frame_content_size(head)
    check_limit(unpacked, MAX_IMAGE_SIZE, "the unpacked image")
    return position, _count_unpacked(frame) if unpacked < 0 else unpacked


def _count_unpacked(frame: Buffer) -> int:
    size = 0
    try:
        reader = zstandard.ZstdDecompressor().stream_reader(frame)
        while chunk := reader.read(1024**2):
            size += len(chunk)
            check_limit(size, MAX_IMAGE_SIZE, "the unpacked image")
    except zstandard.ZstdError as error:
        raise FormatError(f"its zstd payload is corrupt ({error})") from None
    return size
