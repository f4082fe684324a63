"""Defines `Listing`, the SASS of one function with its blocks and loops."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from cudabloat.sass.flow import Block, Edge, blocks_of
from cudabloat.sass.instruction import Instruction
from cudabloat.sass.loops import Loop, loops_of, main_loop_of
from cudabloat.sass.matching import Searchable

Liveness = dict[str, list[int]]


@dataclass(repr=False)
class Listing(Searchable):
    """The SASS of one function, with the callees inside its code and the padding at its end.

    >>> listing = cudabloat.load("libkernels.so").kernel("plain", arch="sm_90").sass
    >>> listing.count("STG"), listing.count("DFMA")
    (1, 0)
    """

    symbol: str | None
    arch: str | None
    instructions: list[Instruction]
    labels: dict[str, int]
    """The offset of each label."""
    liveness: Callable[[], Liveness | None] = field(default=lambda: None, compare=False)

    @cached_property
    def blocks(self) -> list[Block]:
        return blocks_of(self.instructions, self.arch)

    @cached_property
    def edges(self) -> list[Edge]:
        """List the edges between its blocks.

        As in nvdisasm's graph, a call leads to the instruction after it, not to its callee.
        """
        return [Edge(block.index, target) for block in self.blocks for target in block.successors]

    @cached_property
    def loops(self) -> list[Loop]:
        """List its natural loops and those of the callees in it, in the order of their headers."""
        return loops_of(self.blocks)

    @cached_property
    def main_loop(self) -> Loop | None:
        """Return the loop that does its work, such as the one over K in a matrix multiply.

        This is judged by the code alone. It is None if no loop does more than wait.
        """
        return main_loop_of(self.loops)

    def loop_at(self, offset: int) -> Loop | None:
        """Return the innermost loop around the instruction at `offset`, or None outside any."""
        return self._innermost_loops.get(offset)

    @cached_property
    def _innermost_loops(self) -> dict[int, Loop]:
        return {
            instruction.offset: loop
            for loop in sorted(self.loops, key=lambda loop: loop.depth)
            for block in loop.blocks
            for instruction in block.instructions
        }

    @cached_property
    def live_registers(self) -> Liveness | None:
        """Count the live registers of each class (GPR, PRED, UGPR, UPRED) at each instruction.

        This is None for a saved listing that was made without `nvdisasm --print-life-ranges`.
        """
        return self.liveness()

    def __repr__(self) -> str:
        return f"<{' for '.join(filter(None, (self.symbol or 'listing', self.arch)))}>"
