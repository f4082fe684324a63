"""Pages as GitHub-flavoured Markdown."""

import re

from cudabloat.render.sheets import Page, Sheet

_MARKUP = re.compile(r"[\\`*\[\]|~$@#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def to_markdown(page: Page) -> str:
    blocks = [
        f"**{escape(line)}**" if not n else escape(line) for n, line in enumerate(page.heading)
    ]
    for sheet in page.sheets:
        blocks += [f"**{escape(sheet.title)}**"] * bool(sheet.title)
        blocks += [_table(sheet), escape(sheet.footer)]
    blocks += map(escape, page.notes)
    return "\n\n".join(filter(None, blocks)) + "\n"


def escape(text: str) -> str:
    text = _MARKUP.sub(r"\\\g<0>", text).translate(_ENTITIES)
    body = text.lstrip(" ")
    return "&nbsp;" * (len(text) - len(body)) + body


def _table(sheet: Sheet) -> str:
    rule = [":--"] * len(sheet.labels) + ["--:"] * len(sheet.figures)
    rows = [
        map(escape, [*sheet.labels, *sheet.figures]),
        rule,
        *(map(escape, r) for r in sheet.rows),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
