"""Shows the loops of `explain --loops`: all of a kernel's, and then its main loop by line."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from string import digits

from cudabloat.base.units import plural
from cudabloat.output.printout import Sheet, arrow
from cudabloat.verbs.explain.result import ExplainedKernel, ExplainedLoop, LoopChange
from cudabloat.verbs.explain.view.activity import bytes_cell, collapse_spaces, text_cell

_FIELDS = ("offset", "line", "depth", "instructions", "spills", "live_registers", "mix")
LOOP_COLUMNS = ("function", "is_main", "is_spin", *_FIELDS, "lines", "text")
LOOP_CHANGE_COLUMNS = (*LOOP_COLUMNS, *(f"old_{name}" for name in _FIELDS))

_FIGURES = ["instructions", "spills", "live registers"]
_MOST_MNEMONICS = 6
_Cells = list[str | float | None]


def loop_sheets(kernel: ExplainedKernel, loops: Sequence[ExplainedLoop], most: int) -> list[Sheet]:
    """Return the table of a kernel's loops, and that of its main loop's `most` largest lines."""
    changes = kernel.change and kernel.change.loops
    pairs = changes or [LoopChange(loop, loop) for loop in loops]
    sheet = Sheet(["loop", "line", "mix"], list(_FIGURES), prose=["mix"])
    functions = {loop.function for loop in loops}
    working = (pair for pair in pairs if not _either(pair).is_spin)
    for _, group in groupby(working, key=_code_of):
        copies = list(group)
        pair = max(copies, key=lambda copy: _either(copy).live_registers or 0)
        loop = _either(pair)
        name = "  " * (loop.depth - 1) + f"{loop.offset:#06x}{_remark(pair)}"
        name += f" ({len(copies):,} copies)" if len(copies) > 1 else ""
        place = loop.line or (loop.function if len(functions) > 1 else "")
        sheet.rows.append([name, place, _mix_cell(pair), *_figure_cells(pair)])
    sheet.drop_empty()
    spins = [sum(bool(loop and loop.is_spin) for loop in side) for side in _sides(pairs)]
    if any(spins):
        were = f" (before: {spins[0]})" if spins[0] != spins[1] else ""
        sheet.footer = f"{plural(spins[1], 'spin loop')}{were} not shown"
    elif not pairs:
        sheet.footer = "it has no loop"
    main = next((loop for loop in loops if loop.is_main and loop.lines), None)
    return [sheet, _lines_sheet(main, most)] if main and most else [sheet]


def loop_rows(kernel: ExplainedKernel, is_comparison: bool) -> Iterator[_Cells]:
    """Yield the cells of `LOOP_COLUMNS` for each loop, or those of `LOOP_CHANGE_COLUMNS`."""
    changes = kernel.change and kernel.change.loops
    for pair in changes or [LoopChange(None, loop) for loop in kernel.loops or ()]:
        new, loop = pair.new, _either(pair)
        lines = " ".join(line.label for line in new.lines) if new else None
        yield [
            *(loop.function, int(bool(new and new.is_main)), int(loop.is_spin)),
            *(*_field_cells(new), lines, collapse_spaces(new.text) if new else None),
            *(_field_cells(pair.old) if is_comparison else ()),
        ]


def _field_cells(loop: ExplainedLoop | None) -> _Cells:
    if not loop:
        return [None] * len(_FIELDS)
    mix = " ".join(f"{mnemonic}={count}" for mnemonic, count in loop.mix.items())
    return [*attrgetter(*_FIELDS[:-1])(loop), mix]


def _either(pair: LoopChange) -> ExplainedLoop:
    loop = pair.new or pair.old
    assert loop
    return loop


def _code_of(pair: LoopChange) -> object:
    """Return what is equal among the copies that unrolling or inlining makes of a loop."""
    return [
        loop and (loop.function, loop.depth, loop.is_main, loop.line, loop.mix, loop.spills)
        for loop in (pair.old, pair.new)
    ]


def _sides(pairs: Sequence[LoopChange]) -> list[list[ExplainedLoop | None]]:
    return [[pair.old for pair in pairs], [pair.new for pair in pairs]]


def _remark(pair: LoopChange) -> str:
    if not pair.new:
        return " (old)"
    return " main" * pair.new.is_main + ("" if pair.old else " (new)")


def _mix_cell(pair: LoopChange) -> str:
    """List a loop's leading mnemonics. Of a loop that has changed, list how their counts have."""
    old, new = (loop.mix if loop else {} for loop in (pair.old, pair.new))
    if not old or not new or old == new:
        return _counts(new or old)
    growth = {mnemonic: new.get(mnemonic, 0) - old.get(mnemonic, 0) for mnemonic in new | old}
    largest = sorted(filter(growth.get, growth), key=lambda mnemonic: -abs(growth[mnemonic]))
    return _counts({mnemonic: growth[mnemonic] for mnemonic in largest}, sign="+")


def _counts(mix: Mapping[str, int], sign: str = "") -> str:
    counts = [f"{count:{sign},} {mnemonic}" for mnemonic, count in mix.items()]
    return ", ".join(counts[:_MOST_MNEMONICS] + ["…"] * (len(counts) > _MOST_MNEMONICS))


def _figure_cells(pair: LoopChange) -> list[str]:
    """Return the cells of `_FIGURES`, as `old -> new` where they differ."""
    sides = (
        (f"{loop.instructions:,}", bytes_cell(loop.spills), str(loop.live_registers or "unknown"))
        for loop in (pair.old, pair.new)
        if loop
    )
    return [arrow(*texts) for texts in zip(*sides)]


def _lines_sheet(loop: ExplainedLoop, most: int) -> Sheet:
    """Return the largest lines of the main loop, in the order of the source."""
    sheet = Sheet(["line", "text", "mix"], ["instructions", "spills"], prose=["text", "mix"])
    sheet.title = f"main loop at {loop.line}"
    if loop.inlined_at:
        sheet.title += f", inlined at {loop.inlined_at[0]}"
    in_its_file = (loop.line or "").rstrip(digits)
    largest = sorted(loop.lines, key=lambda line: (-(line.spills or 0), -line.instructions))[:most]
    for line in loop.lines:
        if line in largest:
            figures = f"{line.instructions:,}", bytes_cell(line.spills) if loop.spills else ""
            label = line.label.removeprefix(in_its_file)
            sheet.rows.append([label, text_cell(line.text), _counts(line.mix), *figures])
    sheet.drop_empty()
    return sheet.cut_from(len(loop.lines))
