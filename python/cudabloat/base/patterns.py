"""Patterns select labels, such as the names of kernels, architectures and targets."""

import fnmatch
import re
from collections.abc import Callable, Collection, Iterable

from cudabloat.base.errors import QueryError

_WILDCARDS = frozenset("*?[")


class Pattern:
    """A glob over the whole label, or `re:` and a regular expression that matches anywhere."""

    def __init__(self, text: str, ignore_case: bool = False) -> None:
        self.text = text
        flags = re.IGNORECASE if ignore_case else 0
        self.is_literal = not (ignore_case or text.startswith("re:") or _WILDCARDS & set(text))
        self._match: Callable[[str], object]
        try:
            if self.is_literal:
                self._match = text.__eq__
            elif text.startswith("re:"):
                self._match = re.compile(text[3:], flags).search
            else:
                self._match = re.compile(fnmatch.translate(text), flags).match
        except (re.error, OverflowError, RecursionError) as error:
            raise QueryError(f"'{text}' is not a valid pattern: {error}") from None

    def matches(self, label: str | None) -> bool:
        # A label pasted from a report matches itself, though it may hold `[` and `]`.
        return label is not None and (label == self.text or bool(self._match(label)))

    def matches_any(self, labels: Iterable[str | None]) -> bool:
        return any(map(self.matches, labels))

    def among(self, labels: Collection[str]) -> list[str]:
        """List those of the distinct `labels` that it matches."""
        if self.is_literal:
            return [self.text] if self.text in labels else []
        return list(filter(self.matches, labels))

    @property
    def matches_everything(self) -> bool:
        """Tell whether it matches any label, as `*` does."""
        # No narrower pattern would match a NUL.
        return self.matches("\0")

    def __repr__(self) -> str:
        return f"Pattern({self.text!r})"


def matches_one_of(patterns: Iterable[Pattern], label: str | None) -> bool:
    return any(pattern.matches(label) for pattern in patterns)
