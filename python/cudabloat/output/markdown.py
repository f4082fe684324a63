"""Writes a printout as GitHub-flavoured Markdown, short enough for a comment if it must be."""

import re
from collections.abc import Iterator, Sized
from dataclasses import replace

from cudabloat.output.printout import CodeBlock, Printout, Sheet, escape_controls

_MARKUP = re.compile(r"[\\`*\[\]|~$@#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
# GitHub makes these a mention or a link even after a backslash, but not in a code span.
_LINKED = re.compile(r"((?:@[A-Za-z0-9][\w/-]*|#\d+)+)")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LONGEST_CELL = 200
_SHORTEST_ROW = 20
_SHORTENED = "Shortened to fit in a comment."


def to_markdown(printout: Printout, longest: int | None) -> str:
    """Return the Markdown. To fit in `longest` characters, cut long names and then long lists."""
    printout = escape_controls(printout)
    text = _render(printout)
    # What is folded gives way first.
    has_folds = any(section.folded_as for section in printout.with_sections())
    for is_all_cut in (False, True) if has_folds else (True,):
        most_rows = max(map(len, _lists(printout)), default=0)
        while longest and len(text) > longest and most_rows >= 0:
            text = f"{_render(_shorten(printout, most_rows, is_all_cut))}\n{_SHORTENED}\n"
            most_rows = min(most_rows * 3 // 4, most_rows - 1, longest // _SHORTEST_ROW)
    return text


def escape(text: str) -> str:
    """Escape what Markdown or GitHub would take for markup, and keep the leading spaces."""
    pieces = _LINKED.split(text)
    pieces[::2] = (_MARKUP.sub(r"\\\g<0>", plain).translate(_ENTITIES) for plain in pieces[::2])
    pieces[1::2] = (f"`{linked}`" for linked in pieces[1::2])
    text = "".join(pieces)
    body = text.lstrip(" ")
    return "&nbsp;" * (len(text) - len(body)) + body


def _lists(printout: Printout) -> Iterator[Sized]:
    for section in printout.with_sections():
        yield from (sheet.rows for sheet in section.sheets)
        yield from (block.code for block in section.code_blocks)
        yield from (section.code_blocks, section.notes)


def _shorten(printout: Printout, most_rows: int, is_cut: bool) -> Printout:
    """Shorten what is folded, and the rest too if `is_cut`."""
    is_cut = is_cut or bool(printout.folded_as)
    sections = [_shorten(section, most_rows, is_cut) for section in printout.sections]
    if not is_cut:
        return replace(printout, sections=sections)
    blocks = [
        replace(block, title=_truncate(block.title), code=[*map(_truncate, block.code[:most_rows])])
        for block in printout.code_blocks[:most_rows]
    ]
    return replace(
        printout,
        heading=list(map(_truncate, printout.heading)),
        sheets=[_shorten_sheet(sheet, most_rows) for sheet in printout.sheets],
        notes=list(map(_truncate, printout.notes[:most_rows])),
        code_blocks=blocks,
        sections=sections,
    )


def _shorten_sheet(sheet: Sheet, most_rows: int) -> Sheet:
    footer = sheet.footer if len(sheet.rows) <= most_rows else "and more"
    widths = [_LONGEST_CELL] * (len(sheet.labels) + len(sheet.figures))
    rows = replace(sheet, rows=sheet.rows[:most_rows]).fitted_rows(widths)
    return replace(sheet, rows=rows, footer=footer)


def _truncate(text: str) -> str:
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}..."


def _render(printout: Printout) -> str:
    paragraphs = [*map(_bold, printout.heading[:1]), *map(escape, printout.heading[1:])]
    for sheet in printout.sheets:
        paragraphs += [_bold(sheet.title), _table(sheet), escape(sheet.footer)]
    for block in printout.code_blocks:
        paragraphs += [_bold(block.title), _code(block), escape(block.remark)]
    paragraphs += map(escape, printout.notes)
    paragraphs += (_render(section).rstrip("\n") for section in printout.sections)
    if printout.folded_as and any(paragraphs):
        summary = f"<summary>{printout.folded_as.translate(_ENTITIES)}</summary>"
        paragraphs = [f"<details>{summary}", *paragraphs, "</details>"]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _bold(text: str) -> str:
    return f"**{escape(text)}**" if text else ""


def _table(sheet: Sheet) -> str:
    header = map(escape, [*sheet.labels, *sheet.figures])
    alignments = [":--"] * len(sheet.labels) + ["--:"] * len(sheet.figures)
    rows = [header, alignments, *(map(escape, row) for row in sheet.rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _code(block: CodeBlock) -> str:
    if block.is_diff:
        # A line of a diff starts with its sign and a space, and so cannot close the fence.
        return "\n".join(["```diff", *block.code, "```"])
    return "\n".join(f"    {line}" for line in block.code)
