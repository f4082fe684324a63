"""This is the detector of the rule `div64`."""

import re
from collections.abc import Iterator

from cudabloat.sass.lint.function import Function, Occurrence, callee_of
from cudabloat.sass.lint.rules import WGMMA

_DIVISION = re.compile(r"__cuda_sm\d+_(?:div|rem)_[su]64")
_MATRIX_PRODUCTS = ("HMMA", "IMMA", "DMMA", "QMMA", "UTCHMMA", "UTCIMMA", "UTCQMMA", *WGMMA)


def divisions(function: Function) -> Iterator[Occurrence]:
    """Yield each call of the toolkit's routines for 64-bit division and remainder.

    Beside a loop that feeds the tensor cores, one that runs only once is too little to matter.
    """
    loop_depth = function.loop_depth
    has_main_loop = any(loop_depth(mma.offset) for mma in function.having(*_MATRIX_PRODUCTS))
    for call in function.having("CALL"):
        if _DIVISION.search(callee_of(call)) and (loop_depth(call.offset) or not has_main_loop):
            yield Occurrence(call.offset)
