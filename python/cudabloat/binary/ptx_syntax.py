"""Where the functions of a PTX module lie.

PTX is free-form. Its comments are those of C++, and a string has no escapes and may span lines.
At the top level, braces enclose a function's body, a variable's initialiser or a `.section`:

    [.visible | .weak | .extern] .entry <name> [(<parameters>)] <directives> { <body> }
    [.visible | .weak | .extern] .func [.attribute(...)] [(<result>)] <name> ... { <body> }

A declaration has `;` in place of the body. Among the directives, only `.pragma` ends in one.

libcufft has 390 MB of PTX, so no pattern runs over the bodies. They are searched for single bytes.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cudabloat.binary.damage import Buffer, Damage

_COMMENT = rb"//[^\n]*|/\*.*?(?:\*/|\Z)"
_COMMENT_OR_STRING = re.compile(_COMMENT + rb'|"[^"]*"?', re.DOTALL)
_BEFORE_VERSION = re.compile(_COMMENT + rb"|\s+|#(?:line)?[ \t]*\d[^\n]*", re.DOTALL)
_DECLARATION = re.compile(
    rb"\.(?:(visible|weak|extern)\s*\.)?(entry|func)(?![\w$])\s*"
    rb"(?:\.attribute\s*\([^()]*(?:\([^()]*\)\s*)?\)\s*)?(?:\([^()]*\)\s*)?([\w$%]+)"
)
_PRAGMA = re.compile(rb"\.pragma[\s,]*;")
_END_OF_DECLARATION = re.compile(rb"[;=]|\.section")
_BRACE_STEPS = np.zeros(256, np.intp)
_BRACE_STEPS[list(b"{}")] = 1, -1
_BANNER_SIZE = 1024
_NOT_CLOSED = "truncated: a function is not closed"


class Function(NamedTuple):
    start: int
    name_end: int
    name: bytes
    is_kernel: bool
    linkage: bytes | None
    body: slice | None = None
    """With its braces. None for a declaration."""


def starts_with_version(head: Buffer) -> bool:
    return _after_comments(head) == b".version"


def is_all_comments(head: Buffer) -> bool:
    """Tell whether PTX might still start after `head`, as it does behind a long licence."""
    rest = _after_comments(head)
    return rest == b"/" or b".version".startswith(rest)


def _after_comments(head: Buffer) -> bytes:
    position = 0
    while skipped := _BEFORE_VERSION.match(head, position):
        position = skipped.end()
    return bytes(head[position : position + len(b".version")])


class Outline:
    """The top level of a module."""

    def __init__(self, text: bytes) -> None:
        self.text = text
        self.code = _without_comments_and_strings(text)
        """The text, with spaces for its comments and strings."""
        self.functions: list[Function] = []
        self.outside_braces: list[slice] = []
        position = 0
        for block in _outermost_braces(self.code):
            self._add_functions(slice(position, block.start), block)
            position = block.stop
        self._add_functions(slice(position, len(text)), None)

    def definitions(self) -> list[tuple[Function, slice]]:
        return [(function, function.body) for function in self.functions if function.body]

    def check_complete(self) -> None:
        """Refuse a module that ends between a function's name and its body."""
        for last in self.functions[-1:]:
            declared = last.body or last.linkage == b"extern"
            if not declared and self._awaits_body(last, len(self.code)):
                raise Damage(_NOT_CLOSED)

    def _add_functions(self, stretch: slice, block: slice | None) -> None:
        self.outside_braces.append(stretch)
        matches = _DECLARATION.finditer(self.code, stretch.start, stretch.stop)
        found = [
            Function(self._with_indent(m.start()), m.end(), m[3], m[2] == b"entry", m[1])
            for m in matches
        ]
        if found and block and self._awaits_body(found[-1], block.start):
            found[-1] = found[-1]._replace(body=block)
        self.functions += found

    def _awaits_body(self, function: Function, position: int) -> bool:
        return not _END_OF_DECLARATION.search(
            _PRAGMA.sub(b"", self.code[function.name_end : position])
        )

    def _with_indent(self, position: int) -> int:
        while position and self.text[position - 1] in b" \t":
            position -= 1
        return position


def _without_comments_and_strings(text: bytes) -> bytes:
    text = _without_empty_comments(text)
    pieces: list[bytes] = []
    copied = 0
    # The next of each, or -1.
    slash, quote = text.find(b"/"), text.find(b'"')
    while slash >= 0 or quote >= 0:
        start = slash if quote < 0 or 0 <= slash < quote else quote
        end = start + 1
        if match := _COMMENT_OR_STRING.match(text, start):
            end = match.end()
            pieces += (text[copied:start], b" " * (end - start))
            copied = end
        if 0 <= slash < end:
            slash = text.find(b"/", end)
        if 0 <= quote < end:
            quote = text.find(b'"', end)
    return b"".join([*pieces, text[copied:]])


def _without_empty_comments(text: bytes) -> bytes:
    """Blank all at once the thousands of bare `//` that a fatbin leaves of nvcc's comments."""
    if text.find(b"/", _BANNER_SIZE) < 0:
        return text
    characters = np.frombuffer(bytearray(text), np.uint8)
    starts = (characters[1:-2] == ord("/")).nonzero()[0] + 1
    is_empty = (characters[starts + 1] == ord("/")) & (characters[starts + 2] == ord("\n"))
    starts = starts[is_empty & (characters[starts - 1] <= ord(" "))]
    characters[starts] = characters[starts + 1] = ord(" ")
    return characters.tobytes()


def _outermost_braces(code: bytes) -> Iterator[slice]:
    characters = np.frombuffer(code, np.uint8)
    # One comparison finds both braces, and little else.
    positions = (characters >= ord("{")).nonzero()[0]
    steps = _BRACE_STEPS.take(characters.take(positions))
    depths = steps.cumsum()
    openings = positions[(steps > 0) & (depths == 1)].tolist()
    closings = positions[(steps < 0) & (depths <= 0)].tolist()
    if depths.min(initial=0) < 0:
        raise Damage("a brace closes nothing")
    if len(openings) != len(closings):
        raise Damage(_NOT_CLOSED)
    return (slice(opening, closing + 1) for opening, closing in zip(openings, closings))
