"""`diff --sass` divides a kernel's changed instructions between its main loop and the rest."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, zip_longest

from cudabloat.sass.instruction import Instruction
from cudabloat.sass.listing import Listing
from cudabloat.sass.loops import Loop, pair_loops
from cudabloat.sass.modifiers import instruction_mix, kind_of
from cudabloat.verbs.diff.disassembled import Disassembled
from cudabloat.verbs.diff.result import ChangedCode, ChangedLoop, HunkLine, OpcodeChange

_EXCERPT_LENGTH = 14

_Hunks = list[list[HunkLine]]


def divide_by_loop(
    old: Disassembled, new: Disassembled, hunks: _Hunks
) -> tuple[ChangedLoop | None, list[ChangedLoop], ChangedCode]:
    """Return the change of the main loop, the other loops that differ, and all outside the main."""
    pairs = pair_loops(old.listing.loops, new.listing.loops)
    main = _main_pair(pairs, old.listing, new.listing)
    old_main, new_main = map(_offsets, main)
    _, outside = _split(hunks, old_main, new_main)

    # A change counts only for the innermost loop around it.
    touched = {
        (old if line.sign == "-" else new).listing.loop_at(line.instruction.offset)
        for line in chain(*hunks)
        if line.sign != " "
    } - {None}
    others = [pair for pair in pairs if pair != main and not touched.isdisjoint(pair)]
    describe = partial(_changed_loop, old, new, hunks)
    other_loops = sorted((describe(*pair) for pair in others), key=_rank)
    rest = _changed_code(
        old, new, _outside(old.listing, old_main), _outside(new.listing, new_main), outside
    )
    return describe(*main) if any(main) else None, other_loops, rest


def _main_pair(
    pairs: list[tuple[Loop | None, Loop | None]], old: Listing, new: Listing
) -> tuple[Loop | None, Loop | None]:
    """Choose the pair with the new main loop, or else the one with the old."""
    with_new = (pair for pair in pairs if new.main_loop and pair[1] is new.main_loop)
    with_old = (pair for pair in pairs if old.main_loop and pair[0] is old.main_loop)
    return next(chain(with_new, with_old), (None, None))


def _offsets(loop: Loop | None) -> set[int]:
    return {instruction.offset for instruction in loop.instructions} if loop else set()


def _outside(listing: Listing, offsets: set[int]) -> list[Instruction]:
    return [
        instruction
        for instruction in listing.instructions
        if instruction.offset not in offsets and not instruction.is_padding
    ]


def _split(hunks: _Hunks, old_offsets: set[int], new_offsets: set[int]) -> tuple[_Hunks, _Hunks]:
    """Cut the hunks into those that lie at these offsets, and the others."""

    def is_inside(line: HunkLine) -> bool:
        return line.instruction.offset in (old_offsets if line.sign == "-" else new_offsets)

    inside, outside = _Hunks(), _Hunks()
    for hunk in hunks:
        for pieces, wanted in ((inside, True), (outside, False)):
            piece = [line for line in hunk if is_inside(line) == wanted]
            if any(line.sign != " " for line in piece):
                pieces.append(piece)
    return inside, outside


def _rank(loop: ChangedLoop) -> tuple[int, int]:
    """Order loops by their change of spills, and then by their changed instructions."""
    code = loop.code
    return -abs(code.spills[1] - code.spills[0]), -code.removed - code.added


def _changed_loop(
    old: Disassembled, new: Disassembled, hunks: _Hunks, before: Loop | None, after: Loop | None
) -> ChangedLoop:
    side, loop = (new, after) if after else (old, before)
    assert loop
    # The branch that closes a loop has the line of its `for` or `while`.
    closing = next(
        (branch for branch in loop.instructions[::-1] if loop.header.offset in branch.targets),
        loop.instructions[-1],
    )
    inside, _ = _split(hunks, _offsets(before), _offsets(after))
    olds, news = (version.instructions if version else [] for version in (before, after))
    return ChangedLoop(
        status="changed" if before and after else "added" if after else "removed",
        offset=loop.header.offset,
        line=side.sources([closing.offset]).get(closing.offset),
        depth=loop.depth,
        code=_changed_code(old, new, olds, news, inside),
    )


def _changed_code(
    old: Disassembled,
    new: Disassembled,
    olds: list[Instruction],
    news: list[Instruction],
    hunks: _Hunks,
) -> ChangedCode:
    before, after = instruction_mix(olds), instruction_mix(news)
    mix = [
        OpcodeChange(kind, before[kind], after[kind])
        for kind in before | after
        if before[kind] != after[kind]
    ]
    mix.sort(key=lambda change: (-abs(change.new - change.old), change.mnemonic))
    signs = Counter(line.sign for line in chain(*hunks))
    return ChangedCode(
        instructions=(len(olds), len(news)),
        spills=(_count_at(old.spills, olds), _count_at(new.spills, news)),
        mix=mix,
        removed=signs["-"],
        added=signs["+"],
        hunks=hunks,
        excerpt=_excerpt(hunks, mix),
    )


def _count_at(offsets: set[int], instructions: Iterable[Instruction]) -> int:
    return sum(instruction.offset in offsets for instruction in instructions)


def _excerpt(hunks: _Hunks, mix: list[OpcodeChange]) -> list[HunkLine]:
    """Choose a few changed lines, in their order.

    They are taken in turn from each kind of instruction whose count has changed. The others, which
    mostly read other registers or stand elsewhere, only fill up the room that is left.
    """
    changed = [line for line in chain(*hunks) if line.sign != " "]
    by_kind = defaultdict(list)
    for index, line in enumerate(changed):
        by_kind[line.sign, kind_of(line.instruction)].append(index)
    telling = (by_kind["+" if change.new > change.old else "-", change.mnemonic] for change in mix)
    ranked = dict.fromkeys([*_in_turn(telling), *range(len(changed))])
    return [changed[index] for index in sorted(list(ranked)[:_EXCERPT_LENGTH])]


def _in_turn(groups: Iterable[list[int]]) -> Iterator[int]:
    return (index for index in chain(*zip_longest(*groups)) if index is not None)
