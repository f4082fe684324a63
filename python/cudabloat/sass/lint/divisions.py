"""This is the detector of the rule `div64`."""

import re
from collections.abc import Iterator

from cudabloat.sass.lint.function import Function, Occurrence, callee_of

_DIVISION = re.compile(r"__cuda_sm\d+_(?:div|rem)_[su]64")


def divisions(function: Function) -> Iterator[Occurrence]:
    """Yield each call of the toolkit's routines for 64-bit division and remainder."""
    for call in function.having("CALL"):
        if _DIVISION.search(callee_of(call)):
            yield Occurrence(call.offset)
