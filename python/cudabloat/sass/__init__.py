"""One function's SASS in depth: its instructions, its control flow, and patterns over them.

>>> listing = cudabloat.sass.parse(Path("copy4.sass").read_text())
>>> listing.expect(load("global", width=128, operands="$v, *"), keeping("$v"), "STG.E.128 *, $v")
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cudabloat.sass.flow import Block, Edge
    from cudabloat.sass.idioms import atomic, conversion, load, reduction, store, tensor_core
    from cudabloat.sass.instruction import Control, Instruction, SourceLine
    from cudabloat.sass.listing import Listing
    from cudabloat.sass.loops import Loop
    from cudabloat.sass.matching import Match, any_of, any_order, keeping, repeat
    from cudabloat.sass.operands import (
        Address,
        Constant,
        Immediate,
        Keyword,
        Operand,
        Predicate,
        Reference,
        Register,
    )
    from cudabloat.sass.parser import parse, parse_all

__all__ = [
    "Address",
    "Block",
    "Constant",
    "Control",
    "Edge",
    "Immediate",
    "Instruction",
    "Keyword",
    "Listing",
    "Loop",
    "Match",
    "Operand",
    "Predicate",
    "Reference",
    "Register",
    "SourceLine",
    "any_of",
    "any_order",
    "atomic",
    "conversion",
    "keeping",
    "load",
    "parse",
    "parse_all",
    "reduction",
    "repeat",
    "store",
    "tensor_core",
]

_MODULES = ("operands", "instruction", "flow", "loops", "matching", "listing", "idioms", "parser")


def __getattr__(name: str) -> object:
    # A budget's patterns lie in this package too, and a build step must not wait for the rest.
    if name in __all__:
        modules = (import_module(f"{__name__}.{one}") for one in _MODULES)
        return next(getattr(module, name) for module in modules if hasattr(module, name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
