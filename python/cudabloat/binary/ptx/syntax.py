"""Finds where the functions of a PTX module lie.

PTX is free-form. Its comments are those of C++, and a string has no escapes and may span lines.
At the top level, braces enclose a function's body, a variable's initialiser or a `.section`:

    [.visible | .weak | .extern] .entry <name> [(<parameters>)] <directives> { <body> }
    [.visible | .weak | .extern] .func [.attribute(...)] [(<result>)] <name> ... { <body> }

A declaration has `;` in place of the body. Among the directives, only `.pragma` ends in one.

libcufft has 390 MB of PTX, so no pattern runs over the bodies. They are searched for single bytes.
"""

import re
from collections.abc import Iterator

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cudabloat.base.lazy_regex import regex
from cudabloat.binary.bounds import Bytes, FormatError
from cudabloat.binary.ptx.header import COMMENT

_COMMENT_OR_STRING = regex(COMMENT + rb'|"[^"]*"?', re.DOTALL)
_DECLARATION = regex(
    rb"\.(?:(visible|weak|extern)\s*\.)?(entry|func)(?![\w$])\s*"
    rb"(?:\.attribute\s*\([^()]*(?:\([^()]*\)\s*)?\)\s*)?(?:\([^()]*\)\s*)?([\w$%]+)"
)
_PRAGMA = regex(rb"\.pragma[\s,]*;")
_BRACE_STEPS = np.zeros(256, np.intp)
_BRACE_STEPS[list(b"{}")] = 1, -1
_BANNER_SIZE = 1024
_CHUNK_SIZE = 256 * 1024
_NOT_CLOSED = "truncated: a function is not closed"


class PtxFunction(Struct):
    """A declaration or a definition, by its offsets in the module."""

    start: int
    name_end: int
    name: bytes
    is_kernel: bool
    linkage: bytes | None
    body: slice | None = None
    """The body with its braces, or None for a declaration."""


class Outline:
    """The top level of a module."""

    def __init__(self, text: Bytes) -> None:
        self.text = text
        self.code = _without_comments_and_strings(text)
        """The text, with spaces for its comments and strings."""
        self.functions: list[PtxFunction] = []
        self.outside_braces: list[slice] = []
        position = 0
        for block in _outermost_braces(self.code):
            self._add_functions(slice(position, block.start), block)
            position = block.stop
        self._add_functions(slice(position, len(text)), None)

    def definitions(self) -> list[tuple[PtxFunction, slice]]:
        return [(function, function.body) for function in self.functions if function.body]

    def check_complete(self) -> None:
        """Refuse a module that ends between a function's name and its body."""
        for last in self.functions[-1:]:
            declared = last.body or last.linkage == b"extern"
            if not declared and self._awaits_body(last, len(self.code)):
                raise FormatError(_NOT_CLOSED)

    def _add_functions(self, stretch: slice, block: slice | None) -> None:
        """Add the functions that are declared in a `stretch` of the top level, before `block`."""
        self.outside_braces.append(stretch)
        matches = _DECLARATION.finditer(self.code, stretch.start, stretch.stop)
        functions = [
            PtxFunction(self._with_indent(m.start()), m.end(), m[3], m[2] == b"entry", m[1])
            for m in matches
        ]
        if functions and block and self._awaits_body(functions[-1], block.start):
            functions[-1].body = block
        self.functions += functions

    def _awaits_body(self, function: PtxFunction, position: int) -> bool:
        """Tell whether a brace at `position` would open the function's body."""
        head = self.code[function.name_end : position]
        if b";" in head:
            head = _PRAGMA.sub(b"", head)
        return not (b";" in head or b"=" in head or b".section" in head)

    def _with_indent(self, position: int) -> int:
        while position and self.text[position - 1] in b" \t":
            position -= 1
        return position


def _without_comments_and_strings(text: Bytes) -> Bytes:
    if b"/" not in text and b'"' not in text:
        return text
    code = bytearray(text)
    if code.find(b"/", _BANNER_SIZE) >= 0:
        _blank_empty_comments(code)
    # These are the offsets of the next slash and the next quote, or -1.
    slash, quote = code.find(b"/"), code.find(b'"')
    while slash >= 0 or quote >= 0:
        start = slash if quote < 0 or 0 <= slash < quote else quote
        end = start + 1
        if match := _COMMENT_OR_STRING.match(code, start):
            end = match.end()
            code[start:end] = b" " * (end - start)
        if 0 <= slash < end:
            slash = code.find(b"/", end)
        if 0 <= quote < end:
            quote = code.find(b'"', end)
    return code


def _blank_empty_comments(code: bytearray) -> None:
    """Blank all at once the thousands of bare `//` that a fatbin leaves of nvcc's comments."""
    characters = np.frombuffer(code, np.uint8)
    starts = _positions(characters[1:-2], np.equal, "/") + 1
    starts = starts[characters[2:].take(starts) == ord("\n")]
    is_empty = characters[1:].take(starts) == ord("/")
    starts = starts[is_empty & (characters.take(starts - 1) <= ord(" "))]
    characters[starts] = characters[1:][starts] = ord(" ")


def _positions(characters: NDArray[np.uint8], compare: np.ufunc, other: str) -> NDArray[np.intp]:
    """Find the characters that compare true with `other`, in chunks that fit in the cache."""
    if len(characters) <= _CHUNK_SIZE:
        positions: NDArray[np.intp] = compare(characters, ord(other)).nonzero()[0]
        return positions
    starts = range(0, len(characters), _CHUNK_SIZE)
    return np.concatenate(
        [start + _positions(characters[start:][:_CHUNK_SIZE], compare, other) for start in starts]
    )


def _outermost_braces(code: Bytes) -> Iterator[slice]:
    characters = np.frombuffer(code, np.uint8)
    # One comparison finds both braces, and little else.
    positions = _positions(characters, np.greater_equal, "{")
    depths = np.add.accumulate(_BRACE_STEPS.take(characters.take(positions)))
    # The depth is 0 after each outermost block, and the next opening brace starts another.
    start = 0
    for index in (depths <= 0).nonzero()[0].tolist():
        if depths.item(index) < 0:
            raise FormatError("a brace closes nothing")
        if index > start:
            yield slice(positions.item(start), positions.item(index) + 1)
        start = index + 1
    if start < len(positions):
        raise FormatError(_NOT_CLOSED)
