"""Makes the records of a kernel's loops, for `explain --loops`, and pairs them with old ones."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from cudabloat.base.errors import ToolError
from cudabloat.binary.cubin.line_table import Chain, Frame
from cudabloat.library.locating import FunctionCopy
from cudabloat.library.table.lines import is_system_header
from cudabloat.sass.instruction import Instruction
from cudabloat.sass.loops import Loop, main_loop_of, pair_loops, ranked_mix
from cudabloat.verbs.explain.result import ExplainedKernel, ExplainedLoop, LoopChange, LoopLine
from cudabloat.verbs.explain.source_text import source_text

Loops = dict[Loop, ExplainedLoop]
"""The record of each loop of a kernel and its callees. A loop comes before those inside it."""


def describe_loops(kernel: ExplainedKernel, copies: Iterable[FunctionCopy]) -> Loops:
    """Describe the loops in the copies of a kernel and its callees, and note what is unknown."""
    loops: Loops = {}
    for copy in copies:
        function = _Function(copy, has_spills=kernel.spills is not None)
        outermost = [loop for loop in function.listing.loops if not loop.parent]
        loops |= {loop: function.describe(loop) for loop in _with_inner_loops(outermost)}
        if function.why_no_liveness:
            kernel.notes.append(f"the live registers are unknown: {function.why_no_liveness}")
    if main := main_loop_of(list(loops)):
        loops[main].is_main = True
    return loops


def loop_changes(old: Loops, new: Loops) -> list[LoopChange]:
    """List each new loop with its old self, and then the loops that are gone."""
    return [
        LoopChange(old[before] if before else None, new[after] if after else None)
        for before, after in pair_loops(list(old), list(new))
    ]


def _with_inner_loops(loops: Sequence[Loop]) -> Iterator[Loop]:
    for loop in loops:
        yield loop
        yield from _with_inner_loops(loop.children)


class _Function:
    """One function's listing, with the lines, spills and live registers of its instructions."""

    def __init__(self, copy: FunctionCopy, has_spills: bool) -> None:
        self.listing = copy.code.listing(copy.body)
        self._index, self._names = copy.code.line_index(copy.body), copy.code.frame_names(copy.body)
        self._built_at, self._has_spills = copy.built_at, has_spills
        marks = copy.cubin.all_spills_in(copy.symbol)
        self._spills = dict(zip(marks.offsets.tolist(), (marks.stores + marks.loads).tolist()))
        self._live: dict[int, int] = {}
        self.why_no_liveness: str | None = None
        try:
            if self.listing.loops and (live := self.listing.live_registers):
                offsets = (instruction.offset for instruction in self.listing.instructions)
                self._live = dict(zip(offsets, live["GPR"]))
        except ToolError as error:
            self.why_no_liveness = str(error)

    def describe(self, loop: Loop) -> ExplainedLoop:
        statement = self._statement(loop)
        by_line: dict[Frame, list[Instruction]] = defaultdict(list)
        for instruction in loop.instructions:
            if statement and (frame := _line_beside(statement, self._chain(instruction))):
                by_line[frame].append(instruction)
        live = (self._live.get(instruction.offset) for instruction in loop.instructions)
        return ExplainedLoop(
            offset=loop.header.offset,
            function=self._names.bare_function(self._index.at(loop.header.offset).function),
            depth=loop.depth,
            is_spin=loop.is_spin,
            line=self._names.label(statement[0]) if statement else None,
            text=self._text(statement[0]) if statement else None,
            inlined_at=list(map(self._names.label, statement[1:])),
            instructions=len(loop.instructions),
            mix=ranked_mix(loop.instructions),
            spills=self._spills_of(loop.instructions),
            live_registers=max(filter(None, live), default=None),
            lines=[self._line(frame, by_line[frame]) for frame in sorted(by_line)],
        )

    def _statement(self, loop: Loop) -> Chain:
        """Return the line of a loop's `for` or `while`, and the calls that have inlined it.

        That is the line of the branch back to its header. The branch may come from a helper that
        tests the condition, so a call counts only if most of the loop is inlined through it.
        """
        latches = (block for block in loop.blocks if loop.header.index in block.successors)
        chains = [self._chain(instruction) for instruction in loop.instructions]
        branches = filter(None, (self._chain(block.instructions[-1]) for block in latches))
        statement = min(branches, key=len, default=next(filter(None, chains), ()))
        while len(statement) > 1:
            inside = sum(chain[1 - len(statement) :] == statement[1:] for chain in chains)
            if 2 * inside > len(chains) and not is_system_header(statement[0].file):
                break
            statement = statement[1:]
        return statement

    def _line(self, frame: Frame, instructions: Sequence[Instruction]) -> LoopLine:
        return LoopLine(
            label=self._names.label(frame),
            file=posixpath.normpath(frame.file),
            line=frame.line,
            text=self._text(frame),
            instructions=len(instructions),
            mix=ranked_mix(instructions),
            spills=self._spills_of(instructions),
        )

    def _chain(self, instruction: Instruction) -> Chain:
        return self._index.at(instruction.offset).chain

    def _text(self, frame: Frame) -> str | None:
        return source_text(frame.file, self._built_at).at(frame.line)

    def _spills_of(self, instructions: Sequence[Instruction]) -> int | None:
        spills = (self._spills.get(instruction.offset, 0) for instruction in instructions)
        return sum(spills) if self._has_spills else None


def _line_beside(statement: Chain, chain: Chain) -> Frame | None:
    """Return the frame of `chain` in the function of a loop's `statement`, if it has one.

    ptxas puts a loop's waits at the kernel's end, where they seem to belong to another function.
    """
    outermost = chain[-len(statement) :]
    return outermost[0] if outermost and outermost[1:] == statement[1:] else None
