"""Finds where a PTX module in a data section starts and ends.

It tells a module from the text around it, and from a template that a program fills in.

A module may have no NUL at its end: Rust, Go and `ld -b binary` put the next string straight after
it. So it ends with the last of its statements.
"""

from cudabloat.base.lazy_regex import regex
from cudabloat.binary.bounds import FormatError

VERSION_DIRECTIVE = b".version"

# An open comment ends at the next header, or each of many headers would read all that follows it.
_COMMENT = rb"//[^\n\0]*|/\*[^\0]*?(?:\*/|(?=\0|\.version\s+[\d.]+\s+\.target)|\Z)"
_SPACE_OR_COMMENT = regex(rb"\s+|" + _COMMENT)
_VERSION = regex(rb"\.version\s+\d+\.\d+")
_TARGET = regex(rb"\.target\s{1,16}(?:sm|compute)_\d+[af]?(?:\s*,\s*\w+)*(?=[\s/.])")
_LINE = regex(rb'\.address_size\s+\d+|\.file\s+\d+\s+"[^"\0]*"(?:\s*,\s*\d+)*')
_STATEMENT = regex(
    rb"\.(?:visible|extern|weak|common|entry|func|global|const|shared|local|tex|pragma|alias"
    rb"|section)[\s(.]"
)
# No statement holds a control character, the next module, or what printf or a shell fills in.
_NOT_PTX = rb"[\0-\x08]|\.version\s|%%|\$\{|%s\s*\n"
_IN_HEAD = regex(_COMMENT + rb'|"[^"\n\0]*"|[{};]|(' + _NOT_PTX + rb")")
_IN_BRACES = regex(_COMMENT + rb'|"[^"\n\0]*"|[{}]|(' + _NOT_PTX + rb")")
_FUNCTION = regex(rb"\.(?:entry|func)\b")
_PARAMETERS = rb"(?:\(\s*(?:\.[^()]*)?\)\s*)?"
_SIGNATURE = regex(
    rb"\.(?:entry|func)\s*(?:\.attribute\s*\([^()]*(?:\([^()]*\)\s*)?\)\s*)?"
    + (_PARAMETERS + rb"[A-Za-z_$][\w$]*\s*" + _PARAMETERS)
    + rb"(?:\.[\w\s.,]*)?\Z"
)
_END_OF_LINE = regex(rb"[ \t\r]*\n")
_LONGEST_BANNER = 4096


def find_module(data: memoryview, version_at: int, earliest: int) -> tuple[int, int] | None:
    """Return the start and the end of the module whose `.version` is at `version_at`."""
    try:
        end = _end_of_module(data, version_at)
        if end is None:
            return None
        from cudabloat.binary.ptx.reader import read_ptx  # This imports numpy.

        start = _start_of_banner(data, version_at, earliest)
        return (start, end) if read_ptx(bytes(data[start:end])).symbols else None
    except FormatError:
        return None


def has_header(data: memoryview) -> bool:
    """Tell whether `data` starts as a module does."""
    return _end_of_header(data, _skip_space(data, 0)) is not None


def is_module(data: memoryview) -> bool:
    """Tell whether `data` starts with a whole module that defines a function."""
    return find_module(data, _skip_space(data, 0), 0) is not None


def _skip_space(data: memoryview, position: int) -> int:
    while skipped := _SPACE_OR_COMMENT.match(data, position):
        position = skipped.end()
    return position


def _end_of_header(data: memoryview, start: int) -> int | None:
    version = _VERSION.match(data, start)
    target = _TARGET.match(data, _skip_space(data, version.end())) if version else None
    return target.end() if target else None


def _end_of_module(data: memoryview, start: int) -> int | None:
    end = _end_of_header(data, start)
    while end is not None:
        position = _skip_space(data, end)
        following = bytes(data[position : position + 1])
        if line := _LINE.match(data, position):
            end = line.end()
        elif following == b";":
            end = position + 1
        elif _STATEMENT.match(data, position):
            end = _end_of_statement(data, position)
        elif following == b"\0":
            return position + 1
        else:
            rest = _END_OF_LINE.match(data, end)
            return rest.end() if rest else end
    return None


def _end_of_statement(data: memoryview, start: int) -> int | None:
    """Return where a declaration or a definition ends, or None if it is not whole PTX."""
    position, depth = start, 0
    while token := (_IN_BRACES if depth else _IN_HEAD).search(data, position):
        position = token.end()
        if token[1]:
            return None
        if token[0] == b"{":
            if not depth and _is_placeholder(data, start, token.start()):
                return None
            depth += 1
        elif token[0] == b"}":
            depth -= 1
        if token[0] in (b";", b"}") and depth <= 0:
            return None if depth else position
    return None


def _is_placeholder(data: memoryview, start: int, brace: int) -> bool:
    """Tell whether a function lacks a real name or real parameters, or has escaped braces."""
    head = _SPACE_OR_COMMENT.sub(b" ", bytes(data[start:brace]))
    function = _FUNCTION.search(head)
    if not function:
        return False
    return bytes(data[brace : brace + 2]) == b"{{" or not _SIGNATURE.match(head, function.start())


def _start_of_banner(data: memoryview, version_at: int, earliest: int) -> int:
    """Return the start of the comment lines before `.version`, which name the compiler."""
    before = bytes(data[max(earliest, version_at - _LONGEST_BANNER) : version_at])
    start = position = version_at
    for line in reversed(before.rpartition(b"\0")[2].splitlines(keepends=True)):
        position -= len(line)
        if b"//" in line and line.endswith(b"\n"):
            start = position + line.index(b"//")
        if line.strip() and not (line.lstrip().startswith(b"//") and line.endswith(b"\n")):
            break
    return start
