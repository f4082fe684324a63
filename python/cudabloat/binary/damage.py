"""How readers refuse bytes, and the limits past which they do so before allocating."""

from struct import Struct
from typing import Any

MAX_IMAGE_SIZE = 2 * 1024**3
MAX_UNPACKED_TOTAL = 128 * 1024**3
MAX_INSTALLED_SIZE = 16 * 1024**3
MAX_MEMBERS = 1_000_000
MAX_EXPANSION = 32 * 1024**3
FREE_EXPANSION, EXPANSION_PER_BYTE = 1024**3, 200
MAX_NESTING = 4
MAX_NAME_LENGTH = 64 * 1024

Buffer = bytes | bytearray | memoryview


class Damage(Exception):
    """Bytes that break their format. The caller knows the file and the place, and adds them."""


class Excess(Exception):
    """An input that is past a limit on the whole of it, so that no more of it is read."""


def take(data: Buffer, offset: int, size: int, what: str) -> memoryview:
    """`size` bytes of `data`, without a copy."""
    if offset + size > len(data):
        missing = offset + size - len(data)
        raise Damage(f"truncated: {what} ends {missing:,} bytes past the end")
    return memoryview(data)[offset : offset + size]


def unpack(layout: Struct, data: Buffer, offset: int, what: str) -> tuple[Any, ...]:
    return layout.unpack(take(data, offset, layout.size, what))


def check_limit(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise Damage(f"{what} is {size:,} bytes, over the limit of {limit:,}")


def decode(name: Buffer) -> str:
    check_limit(len(name), MAX_NAME_LENGTH, "a name")
    return str(name, "utf-8", "backslashreplace")


def string_at(strings: bytes, offset: int) -> bytes:
    """The NUL-terminated string at `offset` of a string table."""
    end = strings.find(0, offset, offset + MAX_NAME_LENGTH + 1)
    if end < 0:
        raise Damage(
            f"a name lies outside its string table, or is over the limit of {MAX_NAME_LENGTH:,}"
        )
    return strings[offset:end]
