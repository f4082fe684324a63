"""A diff disassembles a function once on each side, and asks that for its spills and lines."""

from functools import cached_property

from cudabloat.library.match.functions import FunctionVersion
from cudabloat.library.table.code import Code
from cudabloat.sass.listing import Listing
from cudabloat.sass.modifiers import Aspects, aspects_of


class Disassembled:
    """One side's version of a function, with its instructions."""

    def __init__(self, code: Code, function: FunctionVersion, listing: Listing) -> None:
        self.code, self.function, self.listing = code, function, listing

    @cached_property
    def spills(self) -> set[int]:
        """Return the offsets of the instructions that spill or reload."""
        body = self.function.body
        return set(self.code.cubin(body).spill_offsets(self.code.symbol(body)).tolist())

    def sources(self, offsets: list[int]) -> dict[int, str]:
        """Return the `file:line` of each instruction at `offsets` that has one."""
        if not offsets:
            return {}
        labels = zip(offsets, self.code.line_labels(self.function.body, offsets))
        return {offset: label for offset, label in labels if label}

    @property
    def aspects(self) -> Aspects:
        return aspects_of(self.listing, self.spills)


def disassemble(
    code: Code, functions: list[FunctionVersion], jobs: int | None = None
) -> list[Disassembled]:
    listings = dict(code.listings((function.body for function in functions), jobs))
    return [Disassembled(code, function, listings[function.body]) for function in functions]
