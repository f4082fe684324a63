"""Reads the files of CuPy's kernel cache.

    checksum    40 hex digits, or 32 from the releases that used MD5
    names       only for `name_expressions`: a magic, a count, and each name after its length
    image       a cubin, or PTX for a GPU that is newer than NVRTC

CuPy drops the last byte of what NVRTC returns, as if it ended a string. In a cubin it is a zero.
"""

from struct import Struct

from cudabloat.base.lazy_regex import regex
from cudabloat.binary import elf
from cudabloat.binary.bounds import Buffer, FormatError, take, unpack
from cudabloat.binary.containers.entries import Container, Entry, Slot
from cudabloat.binary.cubin.layout import end_of_cubin
from cudabloat.binary.ptx.header import is_ptx

FORMAT = "CuPy cache file"

_CHECKSUM = regex(rb"[0-9a-f]{40}|[0-9a-f]{32}")
_NAMES_MAGIC = b"\x93CUPYNE\0"
_NUMBER = Struct("<I")


def is_cache_file(head: Buffer) -> bool:
    if not (checksum := _CHECKSUM.match(head)):
        return False
    rest = head[checksum.end() :]
    return rest[: len(_NAMES_MAGIC)] == _NAMES_MAGIC or elf.is_cubin(rest) or is_ptx(rest)


def read_cache_file(data: memoryview) -> Container:
    """Describe a file as one image, whose header is all that CuPy has put before it."""
    try:
        start = _start_of_image(data)
        image = data[start:]
        if elf.is_cubin(image):
            slot = Slot("sass", None, 0, len(image) + _is_cut(image))
        else:
            from cudabloat.binary.ptx.reader import check_complete  # This imports numpy.

            check_complete(image)
            slot = Slot("ptx", None, 0, len(image))
    except FormatError as error:
        return Container(0, len(data), [], str(error))
    entry = Entry(0, len(data), start, len(image), None, slot.size, (slot,), slot.size - len(image))
    return Container(0, len(data), [entry])


def _start_of_image(data: memoryview) -> int:
    checksum = _CHECKSUM.match(data)
    assert checksum
    position = checksum.end()
    if data[position : position + len(_NAMES_MAGIC)] != _NAMES_MAGIC:
        return position
    position += len(_NAMES_MAGIC)
    (count,) = unpack(_NUMBER, data, position, "the list of names")
    position += _NUMBER.size
    for _ in range(count):
        (length,) = unpack(_NUMBER, data, position, "the list of names")
        position += len(take(data, position, _NUMBER.size + length, "the list of names"))
    if not elf.is_cubin(data[position:]) and not is_ptx(data[position:]):
        raise FormatError("no cubin or PTX follows its list of names")
    return position


def _is_cut(cubin: memoryview) -> bool:
    """Tell whether a cubin lacks its end. One that nvcc has compiled for CuPy is whole."""
    try:
        end_of_cubin(cubin)
    except FormatError:
        return True
    return False
