"""Suggests a pattern in the place of one that matches nothing. It matches when it is pasted."""

import glob
import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from cudabloat.base.errors import nearest
from cudabloat.base.lazy_regex import regex
from cudabloat.base.patterns import Pattern

_ANONYMOUS = "(anonymous namespace)"
_SHORTEST_WORD = 3
# Neither TOML nor a shell takes these characters as they are.
_NEEDS_QUOTING = regex(r"""["'\\]""")


def suggested_pattern(text: str, labels: Collection[str]) -> str | None:
    """Return the pattern that was probably meant by `text`, which matches none of the labels."""
    word = _bare_name(text.removeprefix("re:").strip("^$.*"))
    by_name = defaultdict(list)
    for label in labels:
        by_name[_bare_name(label)].append(label)

    # The name is right, and the pattern only lacks the namespace, the folder or the parameters.
    names = (name for name in by_name if len(word) >= _SHORTEST_WORD and word in name)
    related = by_name.get(word) or [label for name in names for label in by_name[name]]
    for wider in _widened(text):
        if Pattern(wider).matches_any(related):
            return wider

    name = nearest(word, by_name, likeness=0.7)
    if not name and len(word) >= _SHORTEST_WORD:
        by_start = {name[: len(word)]: name for name in by_name}
        name = by_start.get(nearest(word, by_start, likeness=0.75) or "")
    return _pattern_for(nearest(text, by_name[name], likeness=0) or "") if name else None


def did_you_mean_pattern(suggestion: str | None) -> str:
    """Return the end of a message that offers a suggestion, or "" if there is none."""
    return f"; did you mean '{suggestion}'?" if suggestion else ""


def _widened(text: str) -> Iterator[str]:
    """Yield the pattern with more and more stars around it."""
    if not text.startswith("re:"):
        start, end = text.rstrip("*"), text.lstrip("*")
        yield from (f"{start}*", f"*/{end}", f"*{end}", f"*{text.strip('*')}*")


def _head(label: str) -> str:
    """Return a label up to its template arguments or parameters."""
    masked = label.replace(_ANONYMOUS, "_" * len(_ANONYMOUS))
    bracket = re.search(r"(?<=\w)[<(]", masked)
    return label[: bracket.start()] if bracket else label


def _bare_name(label: str) -> str:
    """Return what people misspell: a name without its namespace, folder, suffix or arguments."""
    name = re.split(r"::|[/ ]", _head(label))[-1].strip("*")
    return name.partition(".")[0] or name


def _pattern_for(label: str) -> str:
    """Return a pattern for a label. For a function, it matches every instantiation."""
    head = _head(label)
    if head == label and not _NEEDS_QUOTING.search(label):
        return label
    return _NEEDS_QUOTING.sub("?", glob.escape(head)) + "*" * (head != label)
