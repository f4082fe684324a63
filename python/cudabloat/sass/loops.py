"""Finds the natural loops among a listing's blocks, picks the main one, and pairs old with new.

An edge closes a loop if its target lies on every path to its source. A branch to a lower offset is
not enough, as ptxas puts rare paths at the end of a function, and they jump back.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

from cudabloat.sass.flow import Block
from cudabloat.sass.instruction import Instruction
from cudabloat.sass.matching import Searchable
from cudabloat.sass.registers import effects_of

_FLOAT_ARITHMETIC = ("FFMA", "FMUL", "FADD", "HFMA2", "HMUL2", "HADD2", "DFMA", "DMUL", "DADD")
_GLOBAL_LOADS = {"LD", "LDG", "LDGSTS", "UTMALDG", "UBLKCP"}
_GLOBAL_STORES = {"ST", "STG", "RED", "REDG", "ATOM", "ATOMG", "UTMASTG", "UTMAREDG"}
_STORES = _GLOBAL_STORES | {"STS", "STL", "STSM", "ATOMS"}
_TELLING = {*_FLOAT_ARITHMETIC, "MUFU", *_GLOBAL_LOADS, "LDS", "LDSM", "LDL", *_STORES}
_LONGEST_SPIN = 16
# The code does not say how often a loop runs, so each is taken to run this often.
_ASSUMED_TRIPS = 4
# One floating-point instruction marks a loop as the kernel's work as much as this many others do.
_ARITHMETIC_WEIGHT = 4
_LEAST_SIMILARITY = 0.5


@dataclass(repr=False, eq=False)
class Loop(Searchable):
    """Blocks that can repeat, and that are entered only through the `header`.

    `offset in loop` tells whether an instruction is part of it, or of a loop inside it. `count`,
    `find` and `expect` search those instructions, in the listing's order.

    >>> listing = cudabloat.load("libkernels.so").kernel("spilling", arch="sm_90").sass
    >>> all(loop.header.offset in loop for loop in listing.loops)
    True
    """

    header: Block
    blocks: list[Block]
    """Its blocks in the listing's order, with those of the loops inside it."""
    parent: "Loop | None" = None
    """The loop right around it."""
    children: "list[Loop]" = field(default_factory=list)
    """The loops right inside it."""
    instructions: list[Instruction] = field(init=False)
    """Its instructions in the listing's order, with those of the loops inside it."""

    def __post_init__(self) -> None:
        self.arch = self.header.arch
        self.instructions = [
            instruction for block in self.blocks for instruction in block.instructions
        ]

    @property
    def depth(self) -> int:
        """Return how deeply it is nested, which is 1 for an outermost loop."""
        return self.parent.depth + 1 if self.parent else 1

    @cached_property
    def mix(self) -> Counter[str]:
        """Count its instructions by mnemonic, with those of the loops inside it."""
        return Counter(instruction.mnemonic for instruction in self.instructions)

    @cached_property
    def is_spin(self) -> bool:
        """Tell whether it only waits, as for a barrier or a flag.

        Such a loop is short, stores nothing, and hands no value from one round to the next.
        """
        if len(self.instructions) > _LONGEST_SPIN or _STORES & self.mix.keys():
            return False
        written, inputs = set[str](), set[str]()
        for block in sorted(self.blocks, key=lambda block: block.offset < self.header.offset):
            for effects in map(effects_of, block.instructions):
                inputs |= {register for span in effects.reads for register in span} - written
                written |= effects.written
        return written.isdisjoint(inputs)

    def _whole_listing(self) -> Sequence[Instruction]:
        return self.header._whole_listing()

    def __contains__(self, offset: int) -> bool:
        return any(block.offset <= offset <= block.instructions[-1].offset for block in self.blocks)

    def __repr__(self) -> str:
        return f"<loop at {self.header.offset:#06x}, depth {self.depth}>"


def main_loop_of(loops: Sequence[Loop]) -> Loop | None:
    """Return the loop that does a function's work, or None if no loop does more than wait.

    That is the busiest loop. If it works on a tile that a loop around it loads from global memory,
    it is that outer loop, as in a tiled SGEMM. An outer loop that also stores results is one over
    the tiles of the output, as in a persistent kernel, and is not taken.
    """
    busiest = max((loop for loop in loops if not loop.is_spin), key=_work, default=None)
    loop = busiest
    while loop and not _GLOBAL_LOADS & loop.mix.keys():
        loop = loop.parent
        if loop and _GLOBAL_STORES & loop.mix.keys():
            return busiest
    return loop or busiest


def _work(loop: Loop) -> tuple[int, int]:
    """Estimate what a loop does outside its inner loops: on the tensor cores, and then in all."""
    own = loop.mix - sum((child.mix for child in loop.children), Counter[str]())
    tensor = sum(count for mnemonic, count in own.items() if mnemonic.endswith("MMA"))
    arithmetic = sum(own[mnemonic] for mnemonic in _FLOAT_ARITHMETIC)
    trips: int = _ASSUMED_TRIPS**loop.depth
    return trips * tensor, trips * (own.total() + _ARITHMETIC_WEIGHT * arithmetic)


def ranked_mix(instructions: Sequence[Instruction]) -> dict[str, int]:
    """Count instructions by mnemonic, with those first that tell what a loop does.

    The tensor cores lead, then arithmetic and accesses to memory, and then the rest.
    """

    def rank(item: tuple[str, int]) -> tuple[bool, bool]:
        mnemonic = item[0]
        return not mnemonic.endswith("MMA"), mnemonic not in _TELLING

    counts = Counter(instruction.mnemonic for instruction in instructions)
    return dict(sorted(counts.most_common(), key=rank))


def pair_loops(old: Sequence[Loop], new: Sequence[Loop]) -> list[tuple[Loop | None, Loop | None]]:
    """Pair the loops of two listings by their instructions, the most alike first.

    Each new loop is listed in its order, after its old one or None. The loops that are gone follow.
    """
    main_loops = main_loop_of(old), main_loop_of(new)
    # Two main loops are a pair however they differ, unless one has a far better match.
    scores = {
        pair: _similarity(*pair) + _LEAST_SIMILARITY * (pair == main_loops)
        for pair in product(old, new)
        if pair[0].is_spin == pair[1].is_spin
    }
    gone, old_of = dict.fromkeys(old), dict[Loop, Loop]()
    # The sort is stable, so equal loops pair in their order.
    for before, after in sorted(scores, key=lambda pair: -scores[pair]):
        if scores[before, after] >= _LEAST_SIMILARITY and before in gone and after not in old_of:
            old_of[after] = before
            del gone[before]
    return [*((old_of.get(loop), loop) for loop in new), *((loop, None) for loop in gone)]


def _similarity(old: Loop, new: Loop) -> float:
    """Rate two loops from 0 to 1, mostly by the mnemonics' shares, which unrolling keeps."""
    old_size, new_size = len(old.instructions), len(new.instructions)
    shares = sum(min(count / old_size, new.mix[name] / new_size) for name, count in old.mix.items())
    sizes = min(old_size, new_size) / max(old_size, new_size)
    return 0.8 * shares + 0.1 * sizes + 0.1 * (old.depth == new.depth)


def loops_of(blocks: Sequence[Block]) -> list[Loop]:
    """Return a loop for each header, in the order of the headers."""
    members: dict[int, set[int]] = {}
    for order in _functions(blocks):
        members |= _loops_in(blocks, order)

    loops: dict[int, Loop] = {}
    innermost: dict[int, Loop] = {}
    for header in sorted(members, key=lambda header: -len(members[header])):
        body = [blocks[index] for index in sorted(members[header])]
        loops[header] = loop = Loop(blocks[header], body, innermost.get(header))
        innermost |= dict.fromkeys(members[header], loop)
    ordered = [loops[header] for header in sorted(loops)]
    for loop in ordered:
        if loop.parent:
            loop.parent.children.append(loop)
    return ordered


def _functions(blocks: Sequence[Block]) -> Iterator[list[int]]:
    """Yield the blocks of the function, and of each callee inside it, in reverse postorder."""
    seen: set[int] = set()
    for entry in blocks:
        if entry.index in seen:
            continue
        seen.add(entry.index)
        finished, path = [], [(entry.index, iter(entry.successors))]
        while path:
            following = next((index for index in path[-1][1] if index not in seen), None)
            if following is None:
                finished.append(path.pop()[0])
            else:
                seen.add(following)
                path.append((following, iter(blocks[following].successors)))
        yield finished[::-1]


def _loops_in(blocks: Sequence[Block], order: list[int]) -> dict[int, set[int]]:
    """Return the blocks of each loop of one function, by its header."""
    rank = {index: position for position, index in enumerate(order)}
    predecessors = defaultdict(list)
    for index in order:
        block = blocks[index]
        for target in block.successors:
            if target != index or not block.instructions[-1].is_padding:
                predecessors[target].append(index)

    members: dict[int, set[int]] = {}
    for header in order:
        for latch in predecessors[header]:
            if rank[latch] < rank[header]:
                continue
            # Walk back from the latch. If that gets before the header without passing through it,
            # the cycle has a second entry and is not a natural loop.
            body, pending = {header, latch}, [] if latch == header else [latch]
            while pending and rank[pending[-1]] > rank[header]:
                earlier = set(predecessors[pending.pop()]) - body
                body |= earlier
                pending += earlier
            if not pending:
                members.setdefault(header, set()).update(body)
    return members
