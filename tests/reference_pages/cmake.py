"""Makes cmake.md from the `.rst:` comments of the module.

It knows only the reStructuredText that those comments use, and fails on any other.
"""

import re
import textwrap

from support import ROOT

HEAD = "<!-- `./dev generate` writes this page from the `.rst:` comments in cmake/. -->\n"


def page():
    """Return the module's own text, followed by that of each command."""
    files = [ROOT / "cmake/CudaBloat.cmake", *sorted(ROOT.glob("cmake/detail/*.cmake"))]
    pattern = re.compile(r"^#\[(=+)\[\.rst:\n(.*?)^#\]\1\]", re.MULTILINE | re.DOTALL)
    comments = [text for file in files for _, text in pattern.findall(file.read_text())]
    return "\n".join([HEAD, *(block for text in comments for block in markdown_blocks(text))])


def markdown_blocks(rst):
    # A block is a run of unindented lines, with all that is indented below it.
    for head, body in re.findall(r"((?:\S.*\n)+)((?:\n*  .*\n)*)", rst):
        body = textwrap.dedent(body).lstrip("\n")
        if title := re.fullmatch(r"(.*)\n([-^])\2+\n", head):
            yield f"{'#' if title[2] == '-' else '##'} {title[1]}\n"
        elif code := re.fullmatch(r"\.\. code-block:: (\w+)\n", head):
            yield f"```{code[1]}\n{body}```\n"
        elif command := re.fullmatch(r"\.\. command:: (\w+)\n", head):
            yield f"### `{command[1]}()`\n"
            yield from markdown_blocks(body)
        elif body:  # A term and its definition.
            yield f"### {inline_markdown(head)}"
            yield from markdown_blocks(body)
        else:
            yield inline_markdown(head)


def inline_markdown(rst):
    text = re.sub(r":command:`(\w+)`", r"[``\1()``](#\1)", rst)
    text = re.sub(r"(?<!`)`([^`<]+)\s<([^`>]+)>`_", r"[\1](\2)", text)
    assert not re.search(r"^\.\. |(?<!\S):\w+:`|>`_", text), f"unknown markup in: {rst}"
    return text.replace("``", "`").replace(".  ", ". ")
