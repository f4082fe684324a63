"""This is the detector of the rule `serialized-wgmma`.

A group of wgmma instructions ends in one with the operand `gsb0`, and `WARPGROUP.DEPBAR` waits
until no more than some number of groups are in flight. Where ptxas says C7510, it has made each
instruction a group and waits for it. For C7517 it cuts one group in two.
"""

from collections.abc import Iterator
from itertools import chain, pairwise

from cudabloat.sass.instruction import Instruction
from cudabloat.sass.lint.function import Cause, Function, Occurrence, is_move
from cudabloat.sass.lint.local_memory import shortage_of_registers
from cudabloat.sass.lint.rules import WGMMA
from cudabloat.sass.registers import effects_of

# Between two stages of a pipeline, its author waits on purpose, to get new data or to hand some on.
_EXCHANGES = ("BAR", "SYNCS", "LDS", "LDSM", "STS", "STSM", "LDG", "STG", "LDGSTS", "SHFL")

_OUTSIDE_CALL = Cause(
    "the kernel calls a function outside its code",
    "Remove the printf, assert or other call, even if it never runs. -DNDEBUG removes asserts, "
    "and __forceinline__ a call of your own.",
)
_CALL_BETWEEN = Cause(
    "a call stands between two wgmma",
    "Move it behind the wait, or inline it. A division or a root calls a routine too.",
)
_USED_BETWEEN = Cause("the accumulators are used between two wgmma of one sum")

_Blame = tuple[Cause | None, tuple[int, ...]]


def serialized(function: Function) -> Iterator[Occurrence]:
    """Yield each wgmma that the next one waits for, with the cause where the code shows it."""
    listing, instructions = function.listing, function.listing.instructions
    starts = [n for n, instruction in enumerate(instructions) if instruction.mnemonic in WGMMA]
    # Each segment is a wgmma and what follows it, up to the next wgmma.
    segments = [instructions[start:end] for start, end in pairwise([*starts, len(instructions)])]
    waits_for_each = all(
        _ends_group(segment[0]) and any(map(_waits_for_all, segment)) for segment in segments
    )
    interrupted = [
        (first, between)
        for (first, *between), (second, *_) in pairwise(segments)
        if listing.loop_at(first.offset) is listing.loop_at(second.offset)
        and _is_interrupted(first, between, second)
    ]
    if not waits_for_each:
        for first, between in interrupted:
            yield Occurrence(first.offset, *_interruption(first, between))
        return

    # One cause makes ptxas serialize the whole function.
    blames = (_interruption(first, between) for first, between in interrupted)
    blame = _cause_in_function(function, [first for first, *_ in segments]) or next(
        (blame for blame in blames if blame[0]), (None, ())
    )
    for first, *_ in segments[:-1]:
        yield Occurrence(first.offset, *blame)


def _cause_in_function(function: Function, wgmmas: list[Instruction]) -> _Blame | None:
    """Blame the calls that leave the function, or else the cap under which the wgmma spill."""
    if calls := [call.offset for call in function.having("CALL") if "ABS" in call.modifiers]:
        return _OUTSIDE_CALL, tuple(calls)
    caps = {function.cap_at(wgmma.offset) for wgmma in wgmmas}
    for cap in map(function.cap_at, sorted(function.spills())):
        if cap and cap in caps:
            saving = "The kernel spills too, so this is the likely cause. Use smaller tiles"
            return shortage_of_registers(cap, saving), ()
    return None


def _interruption(first: Instruction, between: list[Instruction]) -> _Blame:
    """Blame what follows a wgmma: a call, or else the first use of its accumulators."""
    if calls := [call.offset for call in between if call.mnemonic == "CALL"]:
        return _CALL_BETWEEN, tuple(calls)
    accumulators = {*chain(*effects_of(first).writes)}
    for user in between:
        effects = effects_of(user)
        if not is_move(user) and accumulators & {*chain(*effects.reads, *effects.writes)}:
            return _USED_BETWEEN, (user.offset,)
    return None, ()


def _is_interrupted(first: Instruction, between: list[Instruction], second: Instruction) -> bool:
    """Tell whether one sum is interrupted by a wait or a call, with no exchange to explain that."""
    exchanges_data = any(instruction.mnemonic in _EXCHANGES for instruction in between)
    if not _ends_group(first) or exchanges_data:
        return False
    accumulator, *inputs = (operand.text for operand in second.operands)
    # A predicate can make it start a new sum.
    continues_sum = accumulator in inputs and not any("UP" in text for text in inputs)
    if first.operands[0].text != accumulator or not continues_sum:
        return False
    return any(
        _waits_for_all(instruction) or instruction.mnemonic == "CALL" for instruction in between
    )


def _ends_group(wgmma: Instruction) -> bool:
    return wgmma.operand_text.endswith("gsb0")


def _waits_for_all(instruction: Instruction) -> bool:
    is_wait = instruction.opcode.startswith("WARPGROUP.DEPBAR")
    return is_wait and instruction.operand_text.endswith("0x0")
