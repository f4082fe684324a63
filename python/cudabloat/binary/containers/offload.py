"""Reads clang's containers of device code: offload binaries and offload bundles.

The section `.llvm.offloading` is a row of offload binaries. Offsets count from a binary's start:

    0x00 u32  0xAD10FF10
    0x04 u32  version, 1 or 2
    0x08 u64  size
    0x10 u64  offset of the entries: u16 image kind, u16 offload kind, u32 flags, u64 offset and u64
              count of the strings, u64 offset and u64 size of the image
    0x18 u64  count of the entries; version 1 has one entry, and this is its size

A string is u64 offset of its key and u64 offset of its value, and in version 2 also u64 size of its
value. We use `triple` and `arch`. An entry of version 2 may have strings and no image.

The section `.hip_fatbin` is a row of bundles. A bundle is `__CLANG_OFFLOAD_BUNDLE__`, u64 count,
and for each image u64 offset, u64 size, u64 length and the text of its target. A compressed bundle
is `CCOB`, u16 version, u16 method (0 zlib, 1 zstd), its size with the header, its unpacked size,
u64 hash, and the stream. The sizes are u32 in version 2 and u64 in 3; version 1 lacks the first.
With `-fgpu-rdc`, an object has a section for each image instead, named by the magic and the target.
"""

import zlib
from collections.abc import Iterator
from struct import Struct

from msgspec.structs import replace

from cudabloat.base.arch import Arch
from cudabloat.binary import elf
from cudabloat.binary.bounds import MAX_IMAGE_SIZE, Buffer, FormatError, check_limit, take, unpack
from cudabloat.binary.containers import compression, fatbin, opaque
from cudabloat.binary.containers.entries import Container, Entry, Slot, bare_image, end_of_padding
from cudabloat.binary.containers.file_view import HEAD_SIZE
from cudabloat.binary.host.layout import BUNDLE_SECTION, HIP_SECTION, Span, is_bitcode
from cudabloat.binary.model import Kind
from cudabloat.binary.ptx.header import is_ptx

_BINARY_MAGIC = b"\x10\xff\x10\xad"
_BUNDLE_MAGIC = BUNDLE_SECTION.encode()
_COMPRESSED_MAGIC = b"CCOB"

_BINARY = Struct("<4xIQQQ")
_BINARY_ENTRY = Struct("<8xQQQQ")
_STRINGS = {1: Struct("<QQ"), 2: Struct("<QQ8x")}
_BUNDLE = Struct("<24xQ")
_BUNDLE_ENTRY = Struct("<QQQ")
_COMPRESSED = Struct("<4xHH")
_COMPRESSED_SIZES = {1: Struct("<8xI8x"), 2: Struct("<8xII8x"), 3: Struct("<8xQQ8x")}
_ZLIB, _ZSTD = 0, 1
_LONGEST_TARGET = 256


def is_binary(head: Buffer) -> bool:
    return head[:4] == _BINARY_MAGIC


def is_bundle(head: Buffer) -> bool:
    return head[: len(_BUNDLE_MAGIC)] == _BUNDLE_MAGIC


def is_compressed_bundle(head: Buffer) -> bool:
    return head[:4] == _COMPRESSED_MAGIC and head[5:6] == b"\0"


def find_offloaded_code(data: memoryview, span: Span) -> Iterator[Container]:
    """Yield the containers in a span that holds nothing else but padding."""
    data, position, section = data[: span.end], span.start, span.section or ""
    if section.startswith(BUNDLE_SECTION):
        kind, arch = _identify(section.encode(), data[position:])
        yield bare_image(kind, position, span.end - position, arch)
        return
    while (position := end_of_padding(data, position)) < span.end:
        try:
            container = _read_container(data, position)
        except FormatError as error:
            container = Container(position, span.end, [], str(error))
        if not container and section.startswith(HIP_SECTION):
            container = bare_image("amd", position, span.end - position)
        if not container:
            message = "these bytes are not an offload container"
            container = Container(position, span.end, [], message)
        yield container
        position = container.end


def _read_container(data: memoryview, start: int) -> Container | None:
    if is_binary(data[start:]):
        return _read_binary(data, start)
    if is_bundle(data[start:]):
        return _read_bundle(data, start)
    if is_compressed_bundle(data[start:]):
        return _read_compressed_bundle(data, start)
    return None


def _identify(target: bytes, image: Buffer) -> tuple[Kind, str | None]:
    """Return an image's kind, and its architecture unless a reader will tell that."""
    if b"amdgcn" in target:
        return "amd", opaque.amd_arch(target) or opaque.amd_arch(image)
    if elf.is_cubin(image):
        return "sass", None
    if is_ptx(image[:HEAD_SIZE]):
        return "ptx", None
    if b"nvptx" in target and is_bitcode(image):
        gpu = Arch.parse(target.rpartition(b"-")[2].decode(errors="replace"))
        return "lto", str(Arch("lto", gpu.number, gpu.suffix)) if gpu else None
    return "other", None


def _read_binary(data: memoryview, start: int) -> Container:
    version, size, entries_at, count = unpack(_BINARY, data, start, "an offload binary's header")
    if size < _BINARY.size:
        raise FormatError(f"an offload binary of {size} bytes, where the least is {_BINARY.size}")
    binary, end = take(data, start, size, "an offload binary"), start + size
    if version not in _STRINGS:
        return bare_image("other", start, size)
    table_size = _BINARY_ENTRY.size * (1 if version == 1 else count)
    table = take(binary, entries_at, table_size, "an offload binary's entry")
    entries: list[Entry] = []
    position = start
    for image_at, image_size, target in _offloaded_images(binary, table, _STRINGS[version]):
        image, image_at = take(binary, image_at, image_size, "an offloaded image"), start + image_at
        if image_at < position:
            raise FormatError("the images of an offload binary overlap")
        image_end = image_at + image_size
        if image[:8] == fatbin.SIGNATURE:
            inner = list(fatbin.read_entries(data[:image_end], image_at))
        else:
            slots = (Slot(*_identify(target, image), 0, image_size),)
            inner = [Entry(position, image_end, image_at, image_size, None, image_size, slots)]
        if entries and inner:
            entries[-1] = replace(entries[-1], end=inner[0].start)
        entries += inner
        position = image_end
    if entries:
        entries[-1] = replace(entries[-1], end=end)
    return Container(start, end, entries)


def _offloaded_images(
    binary: memoryview, table: memoryview, string: Struct
) -> list[tuple[int, int, bytes]]:
    """Return the offset, size and target of each image of an offload binary, in order."""
    images, strings_size = [], 0
    for strings_at, count, image_at, image_size in _BINARY_ENTRY.iter_unpack(table):
        pairs = take(binary, strings_at, count * string.size, "an offload binary's strings")
        strings_size += len(pairs)
        if strings_size > len(binary):
            raise FormatError("the strings of an offload binary overlap")
        strings = {_text(binary, key): _text(binary, at) for key, at in string.iter_unpack(pairs)}
        if image_size:
            target = strings.get(b"triple", b"") + b"--" + strings.get(b"arch", b"")
            images.append((image_at, image_size, target))
    return sorted(images)


def _text(binary: memoryview, offset: int) -> bytes:
    return bytes(binary[offset : offset + _LONGEST_TARGET]).partition(b"\0")[0]


def _read_table(bundle: Buffer) -> tuple[list[tuple[int, int, bytes]], int]:
    """Return the offset, size and target of each device image in order, and the bundle's end."""
    (count,) = unpack(_BUNDLE, bundle, 0, "a bundle's header")
    images, position, end = [], _BUNDLE.size, 0
    for _ in range(count):
        offset, size, length = unpack(_BUNDLE_ENTRY, bundle, position, "a bundle's table")
        if not 0 < length <= _LONGEST_TARGET:
            raise FormatError(f"a bundle names a target of {length:,} bytes")
        position += _BUNDLE_ENTRY.size
        target = bytes(take(bundle, position, length, "a bundle's table"))
        position += length
        end = max(end, offset + size)
        if size and not target.startswith(b"host-"):
            images.append((offset, size, target))
    images.sort()
    for offset, size, _ in images:
        if offset < position:
            raise FormatError("the images of a bundle overlap")
        position = offset + size
    return images, max(end, position)


def _read_bundle(data: memoryview, start: int) -> Container | None:
    images, size = _read_table(data[start:])
    if size == _BUNDLE.size:
        return None
    bundle, position = take(data, start, size, "a bundle"), start
    entries = []
    for offset, length, target in images:
        slots = (Slot(*_identify(target, bundle[offset : offset + length]), 0, length),)
        # Each image pays for the padding that aligns it.
        end = start + offset + length
        entries.append(Entry(position, end, start + offset, length, None, length, slots))
        position = end
    if entries:
        entries[-1] = replace(entries[-1], end=start + size)
    return Container(start, start + size, entries)


def slots_of_bundle(head: bytes, size: int) -> tuple[Slot, ...]:
    """Return the images of a packed bundle of `size` bytes, from its first unpacked bytes."""
    if not is_bundle(head):
        raise FormatError("a compressed bundle does not unpack to a bundle")
    check_limit(size, MAX_IMAGE_SIZE, "the unpacked bundle")
    images, end = _read_table(head)
    if end > size:
        raise FormatError("an image lies outside its compressed bundle")
    slots = tuple(Slot(*_identify(target, b""), at, length) for at, length, target in images)
    return slots or (Slot("other", None, 0, size),)


def _read_compressed_bundle(data: memoryview, start: int) -> Container | None:
    version, method = unpack(_COMPRESSED, data, start, "a compressed bundle's header")
    header = _COMPRESSED_SIZES.get(version)
    if not header or method not in (_ZLIB, _ZSTD) or (version, method) == (1, _ZLIB):
        return None
    *total, unpacked = unpack(header, data, start, "a compressed bundle's header")
    stream_at = start + header.size
    stream = data[stream_at:]
    head = compression.peek_frame(stream, HEAD_SIZE) if method == _ZSTD else _peek_zlib(stream)
    slots = slots_of_bundle(head, unpacked)
    stored = total[0] - header.size if total else compression.measure_frame(stream)[0]
    if stored <= 0:
        raise FormatError("a compressed bundle is no longer than its header")
    end = stream_at + len(take(stream, 0, stored, "a compressed bundle"))
    entry = Entry(start, end, stream_at, stored, None, unpacked, slots)
    return Container(start, end, [replace(entry, compression="zstd") if method == _ZSTD else entry])


def _peek_zlib(stream: memoryview) -> bytes:
    try:
        return zlib.decompressobj().decompress(stream[: 2 * HEAD_SIZE], HEAD_SIZE)
    except zlib.error:
        return b""
