"""Compares two listings of a function, and leaves out what was only moved or renamed.

An instruction is unchanged if the other side has one that

- is equal but for the names of its registers,
- takes each value from the counterpart of the instruction that it takes it from, and
- stands in the same place, or was only scheduled elsewhere within its block.

An instruction with side effects keeps its order among the others, and a load may not pass one.
Throughout, `a` is the index of an old instruction and `b` that of a new one.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from enum import IntEnum
from itertools import accumulate
from typing import Literal, NamedTuple

from cudabloat.base.symbols import steady_name
from cudabloat.sass.dataflow import ENTRY, Use, uses_in
from cudabloat.sass.instruction import Instruction
from cudabloat.sass.listing import Listing
from cudabloat.sass.operands import LOCAL_LABEL, Address, Constant, Immediate, Operand, Reference
from cudabloat.sass.pairing import DefUseGraph, Pair, alignment, longest_increasing, pair_up
from cudabloat.sass.registers import effects_of

ConstantNamer = Callable[[int, int, int], str | None]
"""A function that names what lies in constant memory, given a bank, an offset and a size."""

_CONTEXT = 3
_ADDRESS_BANK = 4
# In `[P0+4]`, P0 is a variable of that name.
_REGISTER = re.compile(r"\b(U?[RP])\d+\b(?!\+\d+\])")
_READS_SHARED_STATE = re.compile(r"LD[GLS]?|LDSM|TEX|TLD4?|TXD|SHFL|VOTEU?|MATCH|REDUX")
_HAS_SIDE_EFFECTS = re.compile(r".*GMMA|U?SETMAXREG|B2R|BMOV|ELECT|SU(?:LD|ATOM)")
_ENDS_BLOCK = re.compile(r"BR[AX]U?|JM[PX]U?|CALL|RET|EXIT|KILL|BSYNC|WARPSYNC")


class Line(NamedTuple):
    """One line of a hunk: an instruction that was removed, added or kept."""

    sign: Literal["-", "+", " "]
    instruction: Instruction


class Difference(NamedTuple):
    """The result of comparing two listings."""

    hunks: list[list[Line]]
    """Each has a few unchanged instructions around it, as the new listing spells them."""
    renamed: int
    """How many of the unchanged instructions have other registers."""
    reordered: int
    """How many of them were scheduled elsewhere."""


class _Mobility(IntEnum):
    """How far a scheduler can move an instruction without changing what the code does."""

    FIXED = 0
    BETWEEN_SIDE_EFFECTS = 1
    WITHIN_BLOCK = 2


class _ComparedListing:
    """One side of a comparison, with what the comparison needs to know of each instruction."""

    def __init__(self, listing: Listing, name_of: ConstantNamer) -> None:
        self.instructions = instructions = _without_padding(listing)
        uses = uses_in(listing)[: len(instructions)]
        self.texts = _normalized_texts(instructions, uses, name_of)
        self.index_at = {
            instruction.offset: index for index, instruction in enumerate(listing.instructions)
        }
        self.graph = DefUseGraph([_REGISTER.sub(r"\1#", text) for text in self.texts], uses)
        self.mobilities = list(map(_mobility, instructions))
        targets = {offset for instruction in instructions for offset in instruction.targets}
        self._block_borders = [
            (instruction.offset in targets, bool(_ENDS_BLOCK.fullmatch(instruction.mnemonic)))
            for instruction in instructions
        ]
        """For each instruction, whether it starts a block and whether it ends one."""

    def regions(self, mobility: _Mobility) -> list[int]:
        """Number the regions within which an instruction of this mobility may move.

        Item 2n is for instruction n, and the next is for the place right after it.
        """
        stops_at_side_effects = mobility == _Mobility.BETWEEN_SIDE_EFFECTS
        borders: list[bool] = []
        for (starts, ends), passed in zip(self._block_borders, self.mobilities):
            borders += starts, ends or (stops_at_side_effects and passed == _Mobility.FIXED)
        return list(accumulate(map(int, borders)))


def difference(
    old: Listing, new: Listing, old_names: ConstantNamer, new_names: ConstantNamer
) -> Difference:
    """Compare two listings of one function."""
    before, after = _ComparedListing(old, old_names), _ComparedListing(new, new_names)
    same, in_order = _unchanged(before, after, {})
    # A wrong pair keeps two instructions from their true counterparts, so pair up again, starting
    # from the pairs that have passed the check.
    if same and len(same) < min(len(before.instructions), len(after.instructions)):
        again = _unchanged(before, after, same)
        if len(again[0]) > len(same):
            same, in_order = again
    renamed = sum(before.texts[a] != after.texts[b] for a, b in same.items())
    reordered = len(same.keys() - dict(in_order).keys())
    return Difference(list(_hunks(_lines(before, after, same, in_order))), renamed, reordered)


def _unchanged(
    old: _ComparedListing, new: _ComparedListing, known: dict[int, int]
) -> tuple[dict[int, int], list[Pair]]:
    """Return the pairs that are unchanged, and the pairs that are in order, changed or not."""
    guessed = pair_up(old.graph, new.graph, known)
    in_order = _in_order(old, guessed)
    placed = dict(sorted([*in_order, *_rescheduled(old, new, guessed, in_order)]))
    counterparts = placed | _replacements(old, new, placed, in_order)
    _add_rewritten(old, new, placed, counterparts)
    return _FlowCheck(old, new, counterparts, in_order).passing(placed), in_order


def _mobility(instruction: Instruction) -> _Mobility:
    mnemonic, operands = instruction.mnemonic, instruction.operands
    is_timer = any(word in instruction.operand_text for word in ("CLOCK", "TIMER"))
    is_ordered = is_timer or "STRONG" in instruction.modifiers
    if is_ordered or _HAS_SIDE_EFFECTS.fullmatch(mnemonic) or not effects_of(instruction).writes:
        return _Mobility.FIXED
    if _READS_SHARED_STATE.fullmatch(mnemonic):
        return _Mobility.BETWEEN_SIDE_EFFECTS
    uses_memory = any(isinstance(operand, Address) for operand in operands)
    return _Mobility.FIXED if uses_memory else _Mobility.WITHIN_BLOCK


def _in_order(old: _ComparedListing, pairs: dict[int, int]) -> list[Pair]:
    """Choose the pairs that count as not having moved. Those that may not move come first."""
    fixed = longest_increasing(
        (a, b) for a, b in pairs.items() if old.mobilities[a] == _Mobility.FIXED
    )
    olds, news = [a for a, _ in fixed], [b for _, b in fixed]
    between_fixed = (
        (a, b)
        for a, b in pairs.items()
        if old.mobilities[a] != _Mobility.FIXED and bisect_left(olds, a) == bisect_left(news, b)
    )
    return longest_increasing([*fixed, *between_fixed])


def _rescheduled(
    old: _ComparedListing, new: _ComparedListing, pairs: dict[int, int], in_order: list[Pair]
) -> Iterator[Pair]:
    """Yield the pairs that are out of order, and have moved no further than they may."""
    moved = pairs.items() - set(in_order)
    for mobility in (_Mobility.BETWEEN_SIDE_EFFECTS, _Mobility.WITHIN_BLOCK):
        olds, news = old.regions(mobility), new.regions(mobility)
        same_regions = {(olds[2 * a + n], news[2 * b + n]) for a, b in in_order for n in (0, 1)}
        same_regions.add((0, 0))
        for a, b in moved:
            if old.mobilities[a] == mobility and (olds[2 * a], news[2 * b]) in same_regions:
                yield a, b


def _gaps(
    old: _ComparedListing, new: _ComparedListing, in_order: list[Pair]
) -> Iterator[tuple[range, range]]:
    """Yield the indexes before each pair, and those after the last."""
    ends = [*in_order, (len(old.instructions), len(new.instructions))]
    for (a, b), (next_a, next_b) in zip([(-1, -1), *in_order], ends):
        yield range(a + 1, next_a), range(b + 1, next_b)


def _replacements(
    old: _ComparedListing, new: _ComparedListing, pairs: dict[int, int], in_order: list[Pair]
) -> dict[int, int]:
    """Pair the changed instructions that stand in the same place and have the same mnemonic."""
    taken, replacements = set(pairs.values()), dict[int, int]()
    for before, after in _gaps(old, new, in_order):
        removed, added = [a for a in before if a not in pairs], [b for b in after if b not in taken]
        olds = [old.instructions[a].mnemonic for a in removed]
        news = [new.instructions[b].mnemonic for b in added]
        replacements |= {removed[i]: added[j] for i, j in alignment(olds, news)}
    return replacements


def _add_rewritten(
    old: _ComparedListing,
    new: _ComparedListing,
    placed: dict[int, int],
    counterparts: dict[int, int],
) -> None:
    """Pair the changed instructions that have an input and a reader in common.

    An IMAD that has become a LEA is an example.
    """
    taken = set(counterparts.values())
    for old_reader, new_reader in placed.items():
        for old_use, new_use in zip(old.graph.uses[old_reader], new.graph.uses[new_reader]):
            a, b = old_use.definitions[0].writer, new_use.definitions[0].writer
            if ENTRY in (a, b) or a in counterparts or b in taken:
                continue
            sources = {counterparts.get(writer) for _, writer in old.graph.writers[a]}
            if any(writer in sources for _, writer in new.graph.writers[b]):
                counterparts[a] = b
                taken.add(b)


class _FlowCheck:
    """The check that two paired instructions read the same values and have the same targets."""

    def __init__(
        self,
        old: _ComparedListing,
        new: _ComparedListing,
        counterparts: dict[int, int],
        in_order: list[Pair],
    ) -> None:
        self._old, self._new, self._counterparts = old, new, counterparts
        self._olds, self._news = [a for a, _ in in_order], [b for _, b in in_order]
        self._same: dict[int, int] = {}
        self._kept: set[int] = set()
        """The new instructions among the pairs of `_same`."""

    def passing(self, pairs: dict[int, int]) -> dict[int, int]:
        """Return those of `pairs` that a diff can leave out."""
        self._same = {a: b for a, b in pairs.items() if self._has_same_outputs(a, b)}
        self._kept = set(self._same.values())
        # A pair that fails changes what its readers can rely on, so they are checked again.
        pending = sorted(self._same, reverse=True)
        old_of = {b: a for a, b in self._same.items()}
        while pending:
            a = pending.pop()
            if a in self._same and not self._has_same_inputs(a, self._same[a]):
                b = self._same.pop(a)
                self._kept.remove(b)
                readers = {reader for _, reader in self._old.graph.readers[a]}
                readers |= {old_of[n] for _, n in self._new.graph.readers[b] if n in old_of}
                pending += (reader for reader in readers if reader < a)
        return self._same

    def _has_same_outputs(self, a: int, b: int) -> bool:
        """Compare the branch targets, and the registers of a result that has no reader."""
        old, new = self._old, self._new
        before, after = old.instructions[a], new.instructions[b]
        # A result that nothing is seen to read may be read by its name, as by a callee.
        is_read = old.graph.readers[a] or new.graph.readers[b]
        if not is_read and effects_of(before).writes != effects_of(after).writes:
            return False
        return len(before.targets) == len(after.targets) and all(
            bisect_left(self._olds, old.index_at[old_target])
            == bisect_left(self._news, new.index_at[new_target])
            for old_target, new_target in zip(before.targets, after.targets)
        )

    def _has_same_inputs(self, a: int, b: int) -> bool:
        olds, news = self._old.graph.uses[a], self._new.graph.uses[b]
        return len(olds) == len(news) and all(map(self._is_same_value, olds, news))

    def _is_same_value(self, old: Use, new: Use) -> bool:
        counterparts, same = self._counterparts, self._same
        if old.is_passed and old.register != new.register:
            return False
        if {(counterparts.get(a), result) for a, result in old.definitions} == set(new.definitions):
            return True
        if old.register != new.register:
            return False
        # A writer that the diff shows can be followed here by the register's name, and it may
        # overwrite a definition that still reaches on the other side.
        olds = {(same[a], result) for a, result in old.definitions if a in same}
        news = {(b, result) for b, result in new.definitions if b in self._kept}
        has_lost = any(a != ENTRY and a not in same for a, _ in old.definitions)
        has_gained = any(b != ENTRY and b not in self._kept for b, _ in new.definitions)
        return (olds <= news or has_gained) and (news <= olds or has_lost)


def _lines(
    old: _ComparedListing, new: _ComparedListing, same: dict[int, int], in_order: list[Pair]
) -> list[Line]:
    """List the whole new listing, with the removed instructions where they stood."""
    kept, lines = set(same.values()), list[Line]()
    for before, after in _gaps(old, new, [(a, b) for a, b in in_order if a in same]):
        lines += (Line("-", old.instructions[a]) for a in before if a not in same)
        shown = range(after.start, min(after.stop + 1, len(new.instructions)))
        lines += (Line(" " if b in kept else "+", new.instructions[b]) for b in shown)
    return lines


def _without_padding(listing: Listing) -> list[Instruction]:
    end = len(listing.instructions)
    while end and listing.instructions[end - 1].is_padding:
        end -= 1
    return listing.instructions[:end]


def _hunks(lines: list[Line]) -> Iterator[list[Line]]:
    changed = [n for n, line in enumerate(lines) if line.sign != " "]
    start = 0
    for before, n, after in zip([None, *changed], changed, [*changed[1:], None]):
        if before is None or n - before > 2 * _CONTEXT + 1:
            start = max(n - _CONTEXT, 0)
        if after is None or after - n > 2 * _CONTEXT + 1:
            yield lines[start : n + _CONTEXT + 1]


def _normalized_texts(
    instructions: list[Instruction], uses: list[list[Use]], name_of: ConstantNamer
) -> list[str]:
    """Return each instruction's text without addresses, name hashes and offsets into banks.

    Two kinds of address are first moved into a register: that of a return, and the slot of a
    function in the bank of addresses. The texts of those moves are rewritten as well.
    """
    texts: list[str] = []
    moves_by_number: dict[int, int] = {}
    rewritten_moves: dict[int, str] = {}
    for index, instruction in enumerate(instructions):
        operands = instruction.operands
        words = [_normalized_operand(instruction, operand, name_of) for operand in operands]
        if instruction.mnemonic == "CALL":
            move = moves_by_number.get(instruction.offset + 16)
            if move is not None:
                rewritten_moves[move] = f"MOV {instructions[move].operands[0]}, return address"
        for position, slot in enumerate(operands):
            if isinstance(slot, Constant) and slot.bank == _ADDRESS_BANK and slot.registers:
                register = slot.registers[0].name
                move = _only_writer(uses[index], register)
                number = None if move == ENTRY else instructions[move].moved_number
                if number is not None and (name := name_of(slot.bank, number + slot.offset, 8)):
                    rewritten_moves[move] = f"MOV {register}, {steady_name(name)}"
                    words[position] = f"c[{register}]"
        if (bits := instruction.unprinted_bits) is not None:
            words.append(hex(bits))
        texts.append(f"{instruction.predicate or ''} {instruction.opcode} {', '.join(words)}")
        if number := instruction.moved_number:
            moves_by_number[number] = index
    return [rewritten_moves.get(index, text) for index, text in enumerate(texts)]


def _only_writer(uses: list[Use], register: str) -> int:
    """Return the index of the instruction that defines `register`, or `ENTRY` unless just one."""
    writers = {writer for use in uses if use.register == register for writer, _ in use.definitions}
    return writers.pop() if len(writers) == 1 else ENTRY


def _normalized_operand(instruction: Instruction, operand: Operand, name_of: ConstantNamer) -> str:
    is_last = operand is instruction.operands[-1]
    if isinstance(operand, Immediate) and is_last and instruction.targets:
        return "address"
    if isinstance(operand, Constant) and operand.bank is not None:
        is_wide = "64" in instruction.opcode or instruction.mnemonic.startswith("D")
        indexes = [register.name for register in operand.registers if register.index is not None]
        # The size 0 asks for a table, whose entries may be addresses.
        if name := name_of(operand.bank, operand.offset, 0 if indexes else 8 if is_wide else 4):
            return re.sub(r"\[.*\]", lambda _: f"[{steady_name(name)}]{indexes}", operand.text)
    text = operand.text.replace(".reuse", "")
    if isinstance(operand, Reference | Constant):
        return steady_name(LOCAL_LABEL.sub("label", text))
    return text
