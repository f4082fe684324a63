"""Truncates names to the room that they have, so that what differs between them still shows.

The names of a template's instantiations often share their start and their end. Cutting either off
would leave a column of equal cells.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import count
from typing import Any

from cudabloat.base.names import short_name
from cudabloat.base.short_names import ELLIPSIS

_SHORTEST_HEAD = 3
_LONGEST_CONTEXT = 24
_NAMESPACES = re.compile(rf"^( *)(?:(?:\(anonymous namespace\)|\w+|{ELLIPSIS})::)+")
# A long run of letters and digits is taken apart at its capitals.
_WORD = re.compile(r"(?<![^\W_])[^\W_]{1,20}(?![^\W_])|[A-Z]?[a-z]+\d*|[A-Z]\d*|\d+|.", re.DOTALL)
_PHRASE = re.compile(r"[^,<>():]+[,<>():]* ?|[,<>():]+ ?")


def fit_column(cells: Sequence[str], width: int) -> list[str]:
    """Truncate the cells of a column to a width, so that cells which differ still do.

    Namespaces go first, and then the words that the cells share. Cells that would still be equal
    get a number.
    """
    if all(len(cell) <= width for cell in cells):
        return list(cells)
    unscoped = {
        cell: _NAMESPACES.sub(rf"\1{ELLIPSIS}", cell) if len(cell) > width else cell
        for cell in cells
    }
    uses = Counter(unscoped.values())
    unscoped = {cell: text if uses[text] == 1 else cell for cell, text in unscoped.items()}
    positions = _first_differences(set(unscoped.values()))
    truncated = {cell: _truncate(text, positions[text], width) for cell, text in unscoped.items()}
    uses, numbers = Counter(truncated.values()), count(1)
    for cell, text in truncated.items():
        if uses[text] > 1 and len(cell) > width:
            mark = f"{ELLIPSIS}({next(numbers)})"
            truncated[cell] = text[: max(width - len(mark), 0)] + mark
    return [truncated[cell] for cell in cells]


def cut_column(cells: Sequence[str], width: int) -> list[str]:
    """Cut off the end of each cell that is too long, so that what is left is as it was written."""
    return [cell if len(cell) <= width else cell[: width - 1] + ELLIPSIS for cell in cells]


def differences(old: str, new: str) -> list[str]:
    """Return the stretch in which each of two names differs, with the argument before it."""
    names = [short_name(old), short_name(new)]
    sides = [_PHRASE.findall(name) for name in (names if len(set(names)) > 1 else (old, new))]
    start = _shared_length(sides)
    shared_end = _shared_length([phrases[start:][::-1] for phrases in sides])
    if start > 0 and len(sides[0][start - 1]) <= _LONGEST_CONTEXT:
        start -= 1
    return [
        ELLIPSIS * (start > 0)
        + "".join(phrases[start : len(phrases) - shared_end])
        + ELLIPSIS * (shared_end > 0)
        for phrases in sides
    ]


def _shared_length(sequences: Sequence[Any]) -> int:
    """Return the length of the start that all the sequences have in common."""
    first, last = min(sequences), max(sequences)
    unequal = (index for index, (left, right) in enumerate(zip(first, last)) if left != right)
    return next(unequal, len(first))


def _first_differences(texts: Collection[str]) -> dict[str, list[int]]:
    """List for each text the positions at which it first differs from some of the others."""
    positions: dict[str, list[int]] = {text: [] for text in texts}
    pending = [list(texts)]
    while pending:
        if len(group := pending.pop()) > 1:
            position, branches = _shared_length(group), defaultdict(list)
            for text in group:
                positions[text].append(position)
                branches[text[position : position + 1]].append(text)
            pending += branches.values()
    return positions


def _truncate(text: str, positions: list[int], width: int) -> str:
    """Keep the words at these positions, and as much of the start as there is room for."""
    if len(text) <= width:
        return text
    spans = [_word_at(text, position) for position in positions]
    # Short template arguments stay whole, as they tell the kernel from those outside this column.
    bracket = text.find("<")
    if bracket > 0 and len(text) - bracket <= width // 2:
        spans = [*(span for span in spans if span[1] <= bracket), (bracket, len(text))]
    for kept in range(len(spans), -1, -1):
        tail = _join_spans(text, spans[kept:])
        head = width - len(tail)
        if head >= max(spans[kept - 1][1] if kept else 0, _SHORTEST_HEAD):
            return text[: min([head, *(start for start, _ in spans[kept:])])] + tail
    return text[: width - 1] + ELLIPSIS


def _word_at(text: str, position: int) -> tuple[int, int]:
    """Return the span of the word at a position. A separator belongs to the word before it."""
    start = end = 0
    for word in _WORD.finditer(text):
        start, end = word.start() if word[0].isalnum() else start, word.end()
        if end > position:
            break
    return start, end


def _join_spans(text: str, spans: list[tuple[int, int]]) -> str:
    """Join these spans of a text, with an ellipsis for each gap that is wider than a separator."""
    joined, done = "", 0
    for start, end in spans:
        is_close = joined and start - done <= len(", ")
        joined += text[done:end] if is_close else ELLIPSIS + text[start:end]
        done = end
    return joined + ELLIPSIS * (done < len(text))
