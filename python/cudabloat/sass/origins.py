"""For each value that an instruction reads, the instructions that may have written it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cudabloat.sass.flow import Block, blocks_of
from cudabloat.sass.instruction import Instruction
from cudabloat.sass.registers import effects_of

ENTRY = -1
"""Stands for the writer of a value that no instruction has written."""

# Where a function that the listing does not show takes its arguments, and a caller its results.
_PASSED = [f"R{number}" for number in range(4, 20)]


class Origin(NamedTuple):
    writer: int
    """The index of the instruction."""
    result: int
    """Which of the registers that it writes, from 0."""


class Input(NamedTuple):
    register: str
    origins: tuple[Origin, ...]
    is_passed: bool = False
    """It may go to a function outside the listing, which takes it by the register's name."""


_Guard = tuple[str, bool, int]
"""A predicate, whether it is negated, and where in the block it was last written."""


def inputs_of(instructions: Sequence[Instruction]) -> list[list[Input]]:
    """List for each instruction the registers that it reads, in the order of its operands."""
    return _Flow(instructions).inputs()


class _Flow:
    """A set of writes is an integer, with a bit for each register that each instruction writes."""

    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self._instructions = instructions
        self._effects = list(map(effects_of, instructions))
        self._blocks = blocks_of(instructions, None)
        self._index_at = {one.offset: index for index, one in enumerate(instructions)}
        self._origins: list[Origin] = []
        self._first_bit: list[int] = []
        self._of_register: dict[str, int] = defaultdict(int)
        for index, effects in enumerate(self._effects):
            self._first_bit.append(len(self._origins))
            for result, register in enumerate(one for span in effects.writes for one in span):
                self._of_register[register] |= 1 << len(self._origins)
                self._origins.append(Origin(index, result))
        self._calls = {
            block.index: self._index_at[last.targets[0]]
            for block in self._blocks
            if (last := block.instructions[-1]).mnemonic == "CALL"
            and last.targets
            and block.successors == [block.index + 1]
        }
        """For a block that calls a function inside the listing, the index at which that starts."""
        self._callees = sorted(set(self._calls.values()))

    def inputs(self) -> list[list[Input]]:
        found: list[list[Input]] = []
        for block, entering in zip(self._blocks, self._entering()):
            found += self._inputs_in(block, entering)
        return found

    def _indexes(self, block: Block) -> range:
        first = self._index_at[block.offset]
        return range(first, first + len(block.instructions))

    def _transfer(self, indexes: range) -> tuple[int, int]:
        """Return the writes that outlast some instructions, and those that they overwrite."""
        last: dict[str, int] = defaultdict(int)
        overwritten = set()
        for index in indexes:
            written = (one for span in self._effects[index].writes for one in span)
            for bit, register in enumerate(written, self._first_bit[index]):
                if not self._instructions[index].predicate:
                    last[register] = 0
                    overwritten.add(register)
                last[register] |= 1 << bit
        return sum(last.values()), sum(self._of_register[one] for one in overwritten)

    def _entering(self) -> list[int]:
        """Return for each block the writes that may reach its start."""
        transfers = [self._transfer(self._indexes(block)) for block in self._blocks]
        edges, entering = self._edges(), [0] * len(self._blocks)
        is_pending = [True] * len(self._blocks)
        while any(is_pending):
            for index, (made, lost) in enumerate(transfers):
                if not is_pending[index]:
                    continue
                is_pending[index] = False
                leaving = made | (entering[index] & ~lost)
                for target, passing in edges[index]:
                    merged = entering[target] | (leaving & passing)
                    if merged != entering[target]:
                        entering[target], is_pending[target] = merged, True
        return entering

    def _edges(self) -> list[list[tuple[int, int]]]:
        """List for each block where it leads, with the writes that can go that way."""
        edges = [[(target, -1) for target in block.successors] for block in self._blocks]
        ends = [*self._callees[1:], len(self._instructions)]
        for start, end in zip(self._callees, ends):
            inside = [block for block in self._blocks if start <= self._indexes(block)[0] < end]
            returns = [one.index for one in inside if one.instructions[-1].mnemonic == "RET"]
            _, lost = self._transfer(range(start, end))
            # Only the callees' own writes return, or one call would see the values of another.
            own = -1 << self._first_bit[self._callees[0]]
            for caller in (block for block, callee in self._calls.items() if callee == start):
                edges[caller] = [(caller + 1, ~lost), *((one.index, -1) for one in inside[:1])]
                for block in returns:
                    edges[block].append((caller + 1, own))
        return edges

    def _inputs_in(self, block: Block, entering: int) -> Iterator[list[Input]]:
        local: dict[str, list[tuple[Origin, _Guard | None]]] = defaultdict(list)
        earlier: dict[str, tuple[Origin, ...]] = {}

        def read(register: str, guard: _Guard | None) -> Input:
            origins, guards = list[Origin](), set[_Guard]()
            for origin, under in reversed(local.get(register, ())):
                if guard and under == _opposite(guard):
                    continue
                origins.append(origin)
                if not under or under == guard or _opposite(under) in guards:
                    return Input(register, tuple(origins))
                guards.add(under)
            if register not in earlier:
                earlier[register] = self._listed(entering & self._of_register[register])
            return Input(register, (*origins, *earlier[register]) or (Origin(ENTRY, 0),))

        for index in self._indexes(block):
            predicate, effects = self._instructions[index].predicate, self._effects[index]
            guard = None
            if predicate:
                writes = local.get(predicate.name)
                version = writes[-1][0].writer if writes else ENTRY
                guard = predicate.name, predicate.negated, version
            found = [read(register, guard) for span in effects.reads for register in span]
            if self._leaves_listing(block, index):
                passed = (read(register, guard) for register in _PASSED if register in local)
                found += (one._replace(is_passed=True) for one in passed)
            yield found
            for result, register in enumerate(one for span in effects.writes for one in span):
                local[register].append((Origin(index, result), guard))

    def _leaves_listing(self, block: Block, index: int) -> bool:
        mnemonic = self._instructions[index].mnemonic
        if mnemonic == "CALL":
            return not block.instructions[-1].targets
        return mnemonic == "RET" and not bisect_right(self._callees, index)

    def _listed(self, writes: int) -> tuple[Origin, ...]:
        found = []
        while writes:
            bit = writes.bit_length() - 1
            found.append(self._origins[bit])
            writes ^= 1 << bit
        return tuple(found)


def _opposite(guard: _Guard) -> _Guard:
    return guard[0], not guard[1], guard[2]
