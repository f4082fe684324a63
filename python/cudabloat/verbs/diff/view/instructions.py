"""`diff --sass` is shown as a unified diff, or with a row for each changed instruction.

For people, a kernel starts with its figures and its main loop, and fits on about one screen.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from cudabloat.base.units import format_pair, join_first, plural
from cudabloat.library.table.dimensions import KERNEL
from cudabloat.output.listings import instruction_line
from cudabloat.output.printout import CodeBlock, Printout, arrow, display_labels
from cudabloat.output.view import LONGEST_COMMENT, Rows, Style, View
from cudabloat.verbs.diff.result import (
    ChangedCode,
    ChangedLoop,
    HunkLine,
    InstructionChanges,
    InstructionDiff,
    Unlisted,
)
from cudabloat.verbs.diff.view.builds import pair_keys
from cudabloat.verbs.diff.view.wording import attribute_text, counts_text, heading

_HEADER = ("kernel", "arch", "status", "offset", "instruction", "line")
# A spreadsheet would take `+` and `-` for a formula.
_STATUS_OF_SIGN = {"+": "added", "-": "removed"}
_WIDEST = 72
_MOST_LINES, _MOST_LOOPS, _MOST_KINDS = 28, 4, 5
_UNLISTED: dict[Unlisted, str] = {
    "same": "unchanged",
    "moved": "with the same instructions, apart from addresses and offsets",
    "rescheduled": "with the same instructions, scheduled differently",
    "renamed": "with the same instructions, in other registers or in another order",
    "added": "only in the new build",
    "removed": "only in the old build",
    "unread": "changed but not shown; raise --top",
}


@dataclass
class InstructionDiffView(View):
    """The changed instructions of each kernel, and a count of the other functions."""

    diff: InstructionDiff
    shows_all: bool = False
    """Whether people too get every changed instruction and loop."""

    longest_markdown = LONGEST_COMMENT

    @property
    def caveats(self) -> list[str]:
        """Name the changes that have no row, as no instruction shows them."""
        return [
            f"{change.kernel}, {change.arch}: {fact}"
            for change in self.diff.changes
            if not change.hunks
            for fact in _facts(change)
        ]

    def printout(self, style: Style) -> Printout:
        changes, unlisted = self.diff.changes, self.diff.unlisted
        screens = [_KernelLines(change, self.shows_all) for change in changes]
        blocks = [
            CodeBlock(self._title(screen.change, style), screen.lines, "", is_diff=True)
            for screen in screens
        ]
        notes = [
            f"{plural(count, 'function')} {text}"
            for key, text in _UNLISTED.items()
            if (count := unlisted[key])
        ]
        if unlisted["added"] and unlisted["removed"]:
            notes.append("--pair OLD NEW compares a removed kernel with a new one.")
        if any(screen.is_shortened for screen in screens):
            notes.append("--all shows every changed instruction and loop.")
        if not (changes or unlisted["added"] or unlisted["removed"] or unlisted["unread"]):
            notes.insert(0, "No instruction has changed.")
        return Printout(heading(self.diff.summary), [], notes, blocks)

    def rows(self, style: Style) -> Rows:
        cells = (
            (change.kernel, change.arch, status, line.instruction.offset, _text(line), line.source)
            for change in self.diff.changes
            for hunk in change.hunks
            for line in hunk
            if (status := _STATUS_OF_SIGN.get(line.sign))
        )
        return Rows(_HEADER, cells)

    def document(self, style: Style) -> dict[str, object]:
        instructions = [dict(zip(_HEADER, row)) for row in self.rows(style).cells]
        kernels = list(map(_kernel_record, self.diff.changes))
        unlisted = {str(key): self.diff.unlisted[key] for key in _UNLISTED}
        summary = self.diff.summary
        lists = {"instructions": instructions, "kernels": kernels, "notes": summary.notes}
        return {**lists, **unlisted, **pair_keys(summary)}

    def _title(self, change: InstructionChanges, style: Style) -> str:
        summary = self.diff.summary
        title = f"{arrow(change.old_arch, change.arch)}: {_counts(change)}"
        # The heading names both kernels of a pair.
        if summary.pair:
            return title
        kernels = change.old_kernel, change.kernel
        names = display_labels(KERNEL, kernels, style.full_names, summary.short_labels)
        return f"{arrow(*names)}, {title}"


class _KernelLines:
    """The lines below one kernel's title."""

    def __init__(self, change: InstructionChanges, shows_all: bool) -> None:
        self.change, self._shows_all = change, shows_all
        self.lines = [f"  {fact}" for fact in _facts(change)]
        self.is_shortened = False
        self._room = _MOST_LINES
        main = change.main_loop
        if main and change.hunks:
            self.lines.append(f"@@ main {_loop_text(main)}")
            self._add_code(main.code, has_excerpt=True)
        self._add_other_loops()
        if change.rest.hunks:
            place = "outside the main loop" if main else "the whole function"
            self.lines.append(f"@@ {place}: {_sizes(change.rest)}")
            self._add_code(change.rest, has_excerpt=not (main and main.code.mix))

    def _add_other_loops(self) -> None:
        loops = self.change.other_loops
        shown = loops if self._shows_all else loops[:_MOST_LOOPS]
        self.lines += (f"@@ {_loop_text(loop)}" for loop in shown)
        if len(loops) > len(shown):
            self.lines.append(f"@@ and {plural(len(loops) - len(shown), 'more loop')}")
            self.is_shortened = True

    def _add_code(self, code: ChangedCode, has_excerpt: bool) -> None:
        """Add the mix, and then the whole hunks if they fit, or else the excerpt or nothing."""
        if code.mix:
            kinds = [f"{kind} {old:,} -> {new:,}" for kind, old, new in code.mix]
            most = len(kinds) if self._shows_all else _MOST_KINDS
            self.lines.append(f"  mix: {join_first(kinds, most)}")
        lines = list(_hunk_lines(code.hunks))
        if not self._shows_all and len(lines) > self._room:
            self.is_shortened = True
            lines = list(_hunk_lines([code.excerpt])) if has_excerpt else []
            if has_excerpt and (more := code.removed + code.added - len(code.excerpt)):
                lines.append(f"  ... and {more:,} more")
        self._room -= len(lines)
        self.lines += lines


def _counts(change: InstructionChanges) -> str:
    text = f"-{change.count('-'):,} +{change.count('+'):,}"
    if not change.hunks:
        text = "the same instructions"
    hidden = {"in other registers": change.renamed, "in another order": change.reordered}
    if left_out := ", ".join(f"{count:,} {words}" for words, count in hidden.items() if count):
        text += f" ({'otherwise the same: ' if change.hunks else ''}{left_out})"
    return text


def _facts(change: InstructionChanges) -> Iterator[str]:
    """Yield a line for the figures, one for the launch attributes, and one for each aspect."""
    if change.figures:
        yield ", ".join(
            f"{metric.name} {arrow(*format_pair(old, new, metric.unit))}"
            for metric, old, new in change.figures
        )
    if change.attributes:
        yield "launch attributes: " + ", ".join(
            f"{name} {attribute_text(old)} -> {attribute_text(new)}"
            for name, old, new in change.attributes
        )
    for aspect, before, after in change.modifiers:
        yield f"{aspect}: {counts_text(before)} -> {counts_text(after)}"


def _loop_text(loop: ChangedLoop) -> str:
    place = f"loop at {loop.line or f'{loop.offset:#06x}'}"
    if loop.depth > 1:
        place += f", depth {loop.depth}"
    status = {"added": "new, ", "removed": "gone, ", "changed": ""}[loop.status]
    return f"{place}: {status}{_sizes(loop.code)}"


def _sizes(code: ChangedCode) -> str:
    old, new = code.instructions
    text = f"{old:,} -> {new:,} instructions" if old != new else plural(new, "instruction")
    text += f" (-{code.removed:,} +{code.added:,})" if code.hunks else ", none changed"
    if any(code.spills):
        text += f", spills and reloads {arrow(*(f'{count:,}' for count in code.spills))}"
    return text


def _hunk_lines(hunks: list[list[HunkLine]]) -> Iterator[str]:
    for number, hunk in enumerate(hunks):
        if number:
            yield "  ..."
        texts = [f"{line.sign} {instruction_line(line.instruction)}{_bits(line)}" for line in hunk]
        width = min(max(map(len, texts)), _WIDEST)
        for line, text in zip(hunk, texts):
            yield f"{text:<{width}}  // {line.source}" if line.source else text


def _text(line: HunkLine) -> str:
    return f"{line.instruction}{_bits(line)}"


def _bits(line: HunkLine) -> str:
    bits = line.instruction.unprinted_bits
    return "" if bits is None else f" /* {bits:#x} */"


def _kernel_record(change: InstructionChanges) -> dict[str, object]:
    return {
        "kernel": change.kernel,
        "arch": change.arch,
        "removed": change.count("-"),
        "added": change.count("+"),
        "renamed": change.renamed,
        "reordered": change.reordered,
        "old_kernel": change.old_kernel,
        "old_arch": change.old_arch,
        "figures": {metric.name: {"old": old, "new": new} for metric, old, new in change.figures},
        "launch_attributes": [attribute._asdict() for attribute in change.attributes],
        "modifiers": [aspect._asdict() for aspect in change.modifiers],
        "main_loop": _loop_record(change.main_loop) if change.main_loop else None,
        "other_loops": list(map(_loop_record, change.other_loops)),
    }


def _loop_record(loop: ChangedLoop) -> dict[str, object]:
    code = loop.code
    return {
        "status": loop.status,
        "offset": loop.offset,
        "line": loop.line,
        "depth": loop.depth,
        "instructions_old": code.instructions[0],
        "instructions_new": code.instructions[1],
        "spill_instructions_old": code.spills[0],
        "spill_instructions_new": code.spills[1],
        "removed": code.removed,
        "added": code.added,
        "mix": [change._asdict() for change in code.mix],
    }
