"""Lays out the source lines of explained kernels as data for the HTML page.

A page is meant to be shared, so no path of this machine goes into it, and source text goes in only
when that is asked for.
"""

from typing import NamedTuple

from cudabloat.base.short_names import ELLIPSIS
from cudabloat.verbs.explain.result import ExplainedKernel, SourceLine
from cudabloat.verbs.explain.view.lines import cap_sentence

_MOST_LINES = 60
# Only a generated file has longer lines, and every kernel would repeat them.
_LONGEST_TEXT = 5000


class _PageLine(NamedTuple):
    """One source line, with its fields in the order in which `source.js` reads them."""

    file: str
    line: int
    function: str
    code_size: int
    spills: int | None
    text: str | None


def annotated_source(kernel: ExplainedKernel, with_text: bool) -> dict[str, object]:
    """Return the worst lines of a kernel, in the order in which they stand in their files."""
    lines = [_page_line(line, with_text) for line in kernel.lines[:_MOST_LINES]]
    return {
        "arch": kernel.arch,
        "lines": sorted(lines, key=lambda line: (line.file, line.line, line.function)),
        "more": len(kernel.lines) - len(lines),
        # The cause of the cap may quote the source, so it counts as source text.
        "cap": kernel.cap and with_text and cap_sentence(kernel.cap, kernel.registers),
    }


def _page_line(line: SourceLine, with_text: bool) -> _PageLine:
    text = None
    if with_text and line.text is not None:
        text = line.text.expandtabs(4).rstrip()
        if len(text) > _LONGEST_TEXT:
            text = text[:_LONGEST_TEXT] + ELLIPSIS
    file = line.label.rpartition(":")[0]
    return _PageLine(file, line.line, line.function, line.code_size, line.spills, text)
