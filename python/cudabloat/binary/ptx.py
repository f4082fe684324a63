"""PTX modules: text, divided between its functions.

A function runs from its `.entry` or `.func` line to the last closing brace before the next
declaration. Matching braces one by one would be too slow for the 390 MB of PTX in libcufft.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cudabloat.binary import ptx_bodies
from cudabloat.binary.damage import MAX_NAME_LENGTH, Buffer, Damage, decode
from cudabloat.binary.findings import Findings
from cudabloat.model import Category, Contents
from cudabloat.symbols import source_of

_COMMENT = re.compile(rb"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TARGET = re.compile(rb"\.target\s+(?:sm|compute)_(\d{1,10}[af]?)")
_RELEASE = re.compile(rb"release (\d{1,3}\.\d{1,3})")
_LINKAGE = re.compile(rb"[ \t]*(?:\.(visible|weak|extern)[ \t]+)?")
_DECLARATION = re.compile(
    rb"\.(entry|func)\s*(?:\.attribute\s*\([^()]*(?:\([^()]*\)\s*)?\)\s*)?(?:\([^()]*\)\s*)?([\w$%]+)"
)
_BODY_OR_END = re.compile(rb"\{|\)\s*(?:\.noreturn\s*)?;")
_THREADS = re.compile(rb"\.(?:max|req)ntid\s+(\d{1,4})(?:\s*,\s*(\d{1,4}))?(?:\s*,\s*(\d{1,4}))?")
_LINE_INFO = re.compile(rb"\n[ \t]*\.(?:loc|file)\s[^\n]*")
_FILE = re.compile(rb"\.file\s+\d")
_DEBUG_SECTION = re.compile(rb"\.section\s+\.(?:nv_)?debug")
_DEBUG_TARGET = re.compile(rb"\s*,\s*debug")
_HEAD, _PREAMBLE = 4096, 65536


class _Declaration(NamedTuple):
    start: int
    name_end: int
    name: bytes
    is_kernel: bool
    private: bool
    external: bool


def is_ptx(head: Buffer) -> bool:
    return _COMMENT.sub(b"", bytes(head)).lstrip().startswith(b".version")


def check_complete(text: Buffer) -> None:
    """Notice a cut file. Inside a fatbin, the entry's size does that."""
    code = _COMMENT.sub(b"", bytes(text)).rstrip(b"\0 \t\r\n")
    unfinished = code.rfind(b".entry") > code.rfind(b"}") and not code.endswith(b";")
    if unfinished or code.count(b"{") != code.count(b"}"):
        raise Damage("truncated: a function is not closed")


def read_ptx(data: Buffer) -> Findings:
    text = bytes(data)
    target = _TARGET.search(text)
    if not target:
        raise Damage("its payload is not PTX: there is no .target line")
    release = _RELEASE.search(text, 0, _HEAD)
    contents = Contents(
        arch=f"compute_{target[1].decode()}",
        common={},
        symbols=[],
        roles=[],
        private=[],
        digests=[],
        sizes={},
        launch_bounds=[],
        toolkit=release[1].decode() if release else None,
    )
    declarations = list(_declarations(text))
    has_line_info = _FILE.search(text, _last_statement(text)) or _FILE.search(text, 0, _HEAD)
    code_end = _end_of_code(text)
    if has_line_info:
        contents.debug_info = "full" if _DEBUG_TARGET.match(text, target.end()) else "lines"
    contents.asserts = any(declaration.name == b"__assertfail" for declaration in declarations)
    # The variables are declared before the functions.
    first = next((item.start for item in declarations if not item.external), 0)
    preamble = text[: min(first, _PREAMBLE)]
    digester = ptx_bodies.Digester(preamble, (declaration.name for declaration in declarations))

    symbols: list[str] = []
    sizes: dict[Category, list[int]] = {"debug": [], "ptx": []}
    for declaration, opening, end in _definitions(text, declarations, code_end):
        body = text[declaration.name_end : end]
        code = _LINE_INFO.sub(b"", body) if has_line_info else body
        symbols.append(decode(declaration.name))
        sizes["debug"].append(len(body) - len(code))
        sizes["ptx"].append(end - declaration.start - sizes["debug"][-1])
        contents.roles.append("kernel" if declaration.is_kernel else "function")
        contents.private.append(declaration.private)
        contents.digests.append(digester.digest(code, declaration.name))
        if idleness := ptx_bodies.idleness(code):
            contents.idle.setdefault(idleness, []).append(len(symbols) - 1)
        threads = _THREADS.search(text, declaration.name_end, opening)
        x, y, z = map(int, threads.groups(b"1")) if threads else (0, 0, 0)
        contents.launch_bounds.append(x * y * z or None)

    contents.sizes = {category: column for category, column in sizes.items() if any(column)}
    common: dict[Category, int] = {
        "debug": len(text) - code_end,
        "ptx": code_end - sum(map(sum, sizes.values())),
    }
    contents.common = {category: size for category, size in common.items() if size}
    contents.source = next(filter(None, map(source_of, symbols)), None)
    return Findings(contents, symbols)


def function_texts(text: bytes) -> dict[str, str]:
    """The definition of each function, by its symbol."""
    definitions = _definitions(text, list(_declarations(text)), _end_of_code(text))
    return {
        decode(declaration.name): text[declaration.start : end].decode(errors="replace") + "\n"
        for declaration, _, end in definitions
    }


def _last_statement(text: bytes) -> int:
    """The file table and the debug sections follow it, and hold no statement."""
    return max(text.rfind(b";\n"), 0)


def _end_of_code(text: bytes) -> int:
    debug_section = _DEBUG_SECTION.search(text, _last_statement(text))
    return debug_section.start() if debug_section else len(text)


def _definitions(
    text: bytes, declarations: list[_Declaration], code_end: int
) -> Iterator[tuple[_Declaration, int, int]]:
    """The declarations that have a body, with its start and its end."""
    limits = [*(declaration.start for declaration in declarations[1:]), code_end]
    for declaration, limit in zip(declarations, limits):
        opening = _BODY_OR_END.search(text, declaration.name_end, limit)
        if opening and opening[0] == b"{":
            yield declaration, opening.start(), _closing_brace(text, opening.end(), limit)


def _declarations(text: bytes) -> Iterator[_Declaration]:
    for position in sorted([*_find_all(text, b".entry"), *_find_all(text, b".func")]):
        # A directive starts its line; anywhere else it is part of a comment or a string.
        line = text.rfind(b"\n", max(position - 64, 0), position) + 1
        linkage = _LINKAGE.fullmatch(text, line, position)
        if linkage and (
            match := _DECLARATION.match(text, position, position + 2 * MAX_NAME_LENGTH)
        ):
            yield _Declaration(
                line,
                match.end(),
                match[2],
                match[1] == b"entry",
                not linkage[1],
                linkage[1] == b"extern",
            )


def _find_all(text: bytes, word: bytes) -> Iterator[int]:
    position = text.find(word)
    while position >= 0:
        yield position
        position = text.find(word, position + len(word))


def _closing_brace(text: bytes, start: int, limit: int) -> int:
    """The end of a body, which the initialisers of variables (`= {1, 2};`) may follow."""
    while (limit := text.rfind(b"}", start, limit)) >= 0:
        if text[limit + 1 : limit + 2] not in (b";", b",", b"}"):
            return limit + 1
    raise Damage("a function is not closed")
