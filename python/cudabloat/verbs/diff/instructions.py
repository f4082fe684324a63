"""`diff --sass` finds the instructions that differ, for each kernel and architecture.

The digests show which functions have the same code, so only the others are disassembled.
"""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from cudabloat.base.arch import arch_order
from cudabloat.library.match.functions import FunctionVersion, match_functions
from cudabloat.library.match.launch_attributes import attribute_changes
from cudabloat.library.match.pairs import Criterion
from cudabloat.library.match.sides import Side
from cudabloat.library.table.code import code_of
from cudabloat.library.table.metrics import METRICS
from cudabloat.library.table.query import query
from cudabloat.sass.comparison import difference
from cudabloat.sass.instruction import Instruction
from cudabloat.sass.listing import Listing
from cudabloat.sass.modifiers import modifier_changes
from cudabloat.verbs.diff.disassembled import Disassembled, disassemble
from cudabloat.verbs.diff.loops import divide_by_loop
from cudabloat.verbs.diff.result import ChangedFigure, HunkLine, InstructionChanges, Unlisted

_BATCH_SIZE = 40
_FIGURES = [
    METRICS[name] for name in ("registers", "spills", "stack", "shared", "occupancy", "code_size")
]


def changed_instructions(
    old: Side,
    new: Side,
    last_resort: Sequence[Criterion[FunctionVersion]],
    top: int | None,
    jobs: int | None,
) -> tuple[list[InstructionChanges], Counter[Unlisted]]:
    """List the changes of the `top` functions whose size has changed most, and count the rest."""
    old_code, new_code = code_of(old.table), code_of(new.table)
    unlisted, pending = Counter[Unlisted](), []
    for pair in match_functions(old, new, last_resort):
        if not pair.old or not pair.new:
            unlisted["added" if pair.new else "removed"] += 1
        elif pair.status != "same" or attribute_changes(
            old_code, pair.old.body, new_code, pair.new.body
        ):
            rank = -abs(pair.growth), pair.new.name, arch_order(pair.new.arch)
            pending.append((rank, pair.old, pair.new))
        else:
            unlisted["same" if pair.old.digests.exact == pair.new.digests.exact else "moved"] += 1
    pending.sort(key=lambda entry: entry[0])

    changes: list[InstructionChanges] = []
    while pending and (top is None or len(changes) < top):
        size = _BATCH_SIZE if top is None else min(top - len(changes), _BATCH_SIZE)
        batch, pending = pending[:size], pending[size:]
        old_functions = disassemble(old_code, [function for _, function, _ in batch], jobs)
        new_functions = disassemble(new_code, [function for _, _, function in batch], jobs)
        for before, after in zip(old_functions, new_functions):
            change = _compare(before, after)
            if change.hunks or change.figures or change.attributes:
                changes.append(change)
            elif change.renamed or change.reordered:
                unlisted["renamed"] += 1
            else:
                is_alike = _has_same_control_bits(before.listing, after.listing)
                unlisted["moved" if is_alike else "rescheduled"] += 1
    unlisted["unread"] = len(pending)
    return changes, unlisted


def _compare(old: Disassembled, new: Disassembled) -> InstructionChanges:
    constant_names = (
        partial(side.code.cubin(body).constant_name, side.code.symbol(body))
        for side, body in ((old, old.function.body), (new, new.function.body))
    )
    hunks, renamed, reordered = difference(old.listing, new.listing, *constant_names)
    lines = [line for hunk in hunks for line in hunk]
    # The unchanged lines around a change are those of the new side.
    old_sources = old.sources([line.instruction.offset for line in lines if line.sign == "-"])
    new_sources = new.sources([line.instruction.offset for line in lines if line.sign != "-"])

    def annotate(sign: str, instruction: Instruction) -> HunkLine:
        sources = old_sources if sign == "-" else new_sources
        return HunkLine(sign, instruction, sources.get(instruction.offset))

    annotated = [[annotate(*line) for line in hunk] for hunk in hunks]
    main_loop, other_loops, rest = divide_by_loop(old, new, annotated)
    return InstructionChanges(
        kernel=new.function.name,
        arch=new.function.arch,
        old_kernel=old.function.name,
        old_arch=old.function.arch,
        hunks=annotated,
        renamed=renamed,
        reordered=reordered,
        figures=_changed_figures(old, new),
        attributes=attribute_changes(old.code, old.function.body, new.code, new.function.body),
        modifiers=modifier_changes(old.aspects, new.aspects),
        main_loop=main_loop,
        other_loops=other_loops,
        rest=rest,
    )


def _changed_figures(old: Disassembled, new: Disassembled) -> list[ChangedFigure]:
    """List the figures that are known on both sides, and differ."""
    before, after = (
        query(side.code.table, np.equal(side.code.table.body, side.function.body), [], _FIGURES)
        for side in (old, new)
    )
    values = ((metric, before[metric.name], after[metric.name]) for metric in _FIGURES)
    return [
        ChangedFigure(metric, was, now)
        for metric, was, now in values
        if was is not None and now is not None and was != now
    ]


def _has_same_control_bits(old: Listing, new: Listing) -> bool:
    pairs = zip(old.instructions, new.instructions)
    return all(before.control == after.control for before, after in pairs)
