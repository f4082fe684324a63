"""Writes files whole or not at all, and makes their names safe to show."""

import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from cudabloat.base.errors import CudaBloatError, InputError
from cudabloat.base.lazy_regex import regex
from cudabloat.base.replacing import replace_files

_CONTROL = regex(
    r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# cmd.exe and PowerShell both pass these characters on as they are.
_PLAIN_ON_WINDOWS = regex(r"[\w+=:./\\~-]+")


def write_atomically(path: Path, *chunks: bytes) -> None:
    """Replace `path`, so that a reader sees the old file or the new one."""
    write_together({path: chunks})


def write_together(contents: Mapping[Path, Sequence[bytes]]) -> None:
    """Replace several files, but none unless all of them could be written."""
    try:
        replace_files(contents.items())
    except OSError as error:
        raise CudaBloatError(f"{error.filename}: cannot write it: {error.strerror}") from None


def read_head(path: Path, size: int = 8192) -> bytes:
    """Return the first bytes of a file that a user named."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: not a regular file")
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from None


def write_if_changed(path: Path, data: bytes) -> None:
    """Write a file unless it holds `data` already.

    The build tool watches such a file, and a new time stamp would cause work.
    """
    # Windows does not open a file while another process replaces it.
    with suppress(OSError):
        if path.is_file() and path.read_bytes() == data:
            return
    write_atomically(path, data)


def printable(text: str) -> str:
    """Escape whatever in `text` would steer a terminal or cannot be encoded."""
    if text.isprintable():
        return text
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def shell_command(*words: str) -> str:
    """Quote a command for the user to paste into this system's shell."""
    return " ".join(map(_quote_for_cmd if sys.platform == "win32" else shlex.quote, words))


def _quote_for_cmd(word: str) -> str:
    """Quote a word for cmd.exe, and for the program that then splits its own command line.

    `subprocess.list2cmdline` knows only the latter, so `gemm<float>` would redirect the output.
    """
    if _PLAIN_ON_WINDOWS.fullmatch(word):
        return word
    # A percent sign can only be escaped outside the quotes, and backslashes double before a quote.
    parts = (re.sub(r'(\\+)(?="|\Z)', r"\1\1", part).replace('"', '""') for part in word.split("%"))
    return "^%".join(f'"{part}"' for part in parts)


def relative_label(path: Path, root: Path) -> str:
    """Return a name for `path` that is the same on every machine: from `root`, or the bare name."""
    inside = path.is_relative_to(root)
    return printable(path.relative_to(root).as_posix() if inside else path.name)
