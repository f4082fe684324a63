"""Looking at the start of packed bytes, to leave packed what cannot hold device code."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

from cudabloat.binary.containers import COMPRESSIONS, identify
from cudabloat.binary.damage import MAX_NESTING, Buffer, Damage
from cudabloat.binary.packages import streams
from cudabloat.binary.packages.allowance import Allowance
from cudabloat.binary.window import HEAD_SIZE


def innermost_head(source: Iterable[Buffer], allowance: Allowance) -> bytes:
    """Return the first bytes of a file, beneath its layers of compression.

    A layer that gives no bytes for damage is returned itself, and opening it tells the cause.
    """
    rest, parts = iter(source), list[Buffer]()
    _fill(parts, rest)
    head = _head(parts)
    for _ in range(MAX_NESTING):
        method = identify(head)
        if method not in COMPRESSIONS:
            break
        chunks = streams.unpack(method, chain(parts, rest), streams.LONGEST_STEP)
        rest, parts = (chunk.data for chunk in allowance.metered(chunks)), []
        with suppress(Damage):
            _fill(parts, rest)
            if not parts:
                return b""
        if not parts:
            break
        head = _head(parts)
    return head


def is_numpy_archive(name: str, head: bytes) -> bool:
    """Tell an .npz, which may be large, and whose list of members lies at its very end."""
    first_name = head[30 : 30 + int.from_bytes(head[26:28], "little")]
    return name.endswith(".npz") and head.startswith(b"PK") and first_name.endswith(b".npy")


def _fill(parts: list[Buffer], source: Iterator[Buffer]) -> None:
    size = 0
    while size < HEAD_SIZE and (part := next(source, None)) is not None:
        parts.append(part)
        size += len(part)


def _head(parts: list[Buffer]) -> bytes:
    return b"".join(part[:HEAD_SIZE] for part in parts)[:HEAD_SIZE]
