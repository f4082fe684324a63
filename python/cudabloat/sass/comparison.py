"""What differs between two listings, once all that has merely moved is left out."""

import re
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from cudabloat.sass.instruction import Instruction
from cudabloat.sass.listing import Listing
from cudabloat.sass.operands import Constant, Immediate, Operand, Reference, Register
from cudabloat.symbols import comparable

ConstantNamer = Callable[[int, int, int], str | None]
"""From a bank, an offset and a size to what lies there."""

_CONTEXT = 3
# Past this, difflib needs its shortcut for frequent lines, which makes larger hunks.
_LONGEST_EXACT = 4000
_LOCAL_LABEL = re.compile(r"\.L_(?:x_)?\d+")
_NUMBERED_STRING = re.compile(r"(\$str|__unnamed_)\$?\d*")


class Line(NamedTuple):
    sign: Literal["-", "+", " "]
    instruction: Instruction


def changed_lines(
    old: Listing, new: Listing, old_names: ConstantNamer, new_names: ConstantNamer
) -> list[list[Line]]:
    """The hunks, each with a few unchanged instructions around it."""
    before, after = _without_padding(old), _without_padding(new)
    same = _alignment(_steady(before, old_names), _steady(after, new_names))
    # A branch is the same if it still leads to the same instruction.
    moved = {before[a].offset: after[b].offset for a, b in same}
    kept = set(moved.values())

    def retargeted(first: Instruction, second: Instruction) -> bool:
        pairs = zip(first.targets, second.targets)
        return any(a in moved and b in kept and moved[a] != b for a, b in pairs)

    same = [(a, b) for a, b in same if not retargeted(before[a], after[b])]
    lines: list[Line] = []
    for (a, b), (next_a, next_b) in zip([(-1, -1), *same], [*same, (len(before), len(after))]):
        lines += (Line("-", one) for one in before[a + 1 : next_a])
        lines += (Line("+", one) for one in after[b + 1 : next_b])
        lines += (Line(" ", one) for one in after[next_b : next_b + 1])
    return list(_hunks(lines))


def _without_padding(listing: Listing) -> list[Instruction]:
    end = len(listing.instructions)
    while end and listing.instructions[end - 1].is_padding:
        end -= 1
    return listing.instructions[:end]


def _alignment(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The indexes of the pairs that are the same."""
    head = next((n for n, (a, b) in enumerate(zip(old, new)) if a != b), min(len(old), len(new)))
    ends = list(zip(old[head:][::-1], new[head:][::-1]))
    tail = next((n for n, (a, b) in enumerate(ends) if a != b), len(ends))
    first, second = old[head : len(old) - tail], new[head : len(new) - tail]
    matcher = SequenceMatcher(None, first, second, autojunk=len(second) > _LONGEST_EXACT)
    runs = [(head + a, head + b, size) for a, b, size in matcher.get_matching_blocks()]
    runs = [(0, 0, head), *runs, (len(old) - tail, len(new) - tail, tail)]
    return [(a + n, b + n) for a, b, size in runs for n in range(size)]


def _hunks(lines: list[Line]) -> Iterator[list[Line]]:
    changed = [n for n, line in enumerate(lines) if line.sign != " "]
    start = 0
    for before, n, after in zip([None, *changed], changed, [*changed[1:], None]):
        if before is None or n - before > 2 * _CONTEXT + 1:
            start = max(n - _CONTEXT, 0)
        if after is None or after - n > 2 * _CONTEXT + 1:
            yield lines[start : n + _CONTEXT + 1]


def _steady(instructions: list[Instruction], name_of: ConstantNamer) -> list[str]:
    """Each instruction as text, without addresses, name hashes and offsets into constant banks."""
    texts: list[str] = []
    writers: dict[str, int] = {}
    moves: dict[int, int] = {}
    for index, one in enumerate(instructions):
        operands = [_operand(one, operand, name_of) for operand in one.operands]
        # Two kinds of address reach their use through a register: that of a return,
        if one.mnemonic == "CALL" and (move := moves.get(one.offset + 16)) is not None:
            texts[move] = f"MOV {instructions[move].operands[0]}, return address"
        # and the slot of a function in bank 4.
        for n, slot in enumerate(one.operands):
            if isinstance(slot, Constant) and slot.bank == 4 and slot.registers:
                register = slot.registers[0].name
                number = (
                    instructions[writers[register]].moved_number if register in writers else None
                )
                if number is not None and (name := name_of(4, number + slot.offset, 8)):
                    texts[writers[register]] = f"MOV {register}, {_steady_name(name)}"
                    operands[n] = f"c[{register}]"
        texts.append(f"{one.predicate or ''} {one.opcode} {', '.join(operands)}")
        if one.operands and isinstance(first := one.operands[0], Register):
            writers[first.name] = index
            if one.moved_number:
                moves[one.moved_number] = index
    return texts


def _operand(instruction: Instruction, operand: Operand, name_of: ConstantNamer) -> str:
    is_last = operand is instruction.operands[-1]
    if isinstance(operand, Immediate) and is_last and instruction.targets:
        return "address"
    if isinstance(operand, Constant) and operand.bank is not None:
        is_wide = "64" in instruction.opcode or instruction.mnemonic.startswith("D")
        indexes = [register.name for register in operand.registers if register.index is not None]
        # The size 0 asks for a table, whose entries may be addresses.
        if name := name_of(operand.bank, operand.offset, 0 if indexes else 8 if is_wide else 4):
            return re.sub(r"\[.*\]", lambda _: f"[{_steady_name(name)}]{indexes}", operand.text)
    text = operand.text.replace(".reuse", "")
    if isinstance(operand, Reference | Constant):
        return _steady_name(_LOCAL_LABEL.sub("label", text))
    return text


def _steady_name(text: str) -> str:
    return _NUMBERED_STRING.sub(r"\1", comparable(text))
