"""The readers trust no offset or size in a file, and check each one with these functions.

The limits let them refuse a hostile or corrupt input before they allocate memory for it.
"""

from struct import Struct
from typing import Any

MAX_IMAGE_SIZE = 2 * 1024**3
MAX_UNPACKED_TOTAL = 128 * 1024**3
MAX_INSTALLED_SIZE = 16 * 1024**3
MAX_MEMBERS = 1_000_000
# An input may unpack to FREE_EXPANSION plus EXPANSION_PER_BYTE times its size, up to this.
MAX_EXPANSION = 32 * 1024**3
FREE_EXPANSION, EXPANSION_PER_BYTE = 1024**3, 200
MAX_NESTING = 4
MAX_NAME_LENGTH = 64 * 1024

Bytes = bytes | bytearray
Buffer = Bytes | memoryview


class FormatError(Exception):
    """Bytes that break their format. The caller adds the file and the offset to the message."""


class LimitError(Exception):
    """An input that exceeds a limit on its whole size, so that no more of it is read."""


def take(data: Buffer, offset: int, size: int, what: str) -> memoryview:
    """Return `size` bytes of `data` without a copy. `what` names them if they are cut off."""
    if offset + size > len(data):
        raise _truncated(what, offset + size - len(data))
    return memoryview(data)[offset : offset + size]


def unpack(layout: Struct, data: Buffer, offset: int, what: str) -> tuple[Any, ...]:
    """Read a record without a view of it, which would take longer than the reading."""
    if offset + layout.size > len(data):
        raise _truncated(what, offset + layout.size - len(data))
    return layout.unpack_from(data, offset)


def _truncated(what: str, missing: int) -> FormatError:
    return FormatError(f"truncated: {what} ends {missing:,} bytes past the end")


def check_limit(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise FormatError(f"{what} is {size:,} bytes, over the limit of {limit:,}")


def decode(name: Buffer) -> str:
    check_limit(len(name), MAX_NAME_LENGTH, "a name")
    return str(name, "utf-8", "backslashreplace")


def string_at(strings: bytes, offset: int) -> bytes:
    """Return the NUL-terminated string at `offset` of a string table."""
    end = strings.find(0, offset, offset + MAX_NAME_LENGTH + 1)
    if end < 0:
        raise FormatError(
            f"a name lies outside its string table, or is over the limit of {MAX_NAME_LENGTH:,}"
        )
    return strings[offset:end]
