"""Formats an `ExplainedFailure` as compiler notes, which lead from a budget to its source lines.

A build step imports this only when a budget has failed.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from cudabloat.base.files import shell_command
from cudabloat.base.program import diagnostic
from cudabloat.base.units import format_amount
from cudabloat.sass.lint.rules import RULES
from cudabloat.verbs.explain.result import ExplainedFailure, WorstLines
from cudabloat.verbs.explain.view.lines import cap_sentence


def line_notes(failure: ExplainedFailure, home: Path) -> list[str]:
    """Name a failure's worst lines, if they are known. Paths are given from `home`."""
    if failure.error:
        return [diagnostic("note", f"could not tell the source lines: {failure.error}")]
    if (kernel := failure.spilling) and kernel.cap:
        sentence = cap_sentence(kernel.cap, kernel.registers)
        return [diagnostic("note", f"in {kernel.label}, {sentence}")]
    return list(_notes_on_lines(failure.worst_lines, home)) if failure.worst_lines else []


def subject_of(failure: ExplainedFailure) -> object:
    """Return what is equal in two failures that lead to the same lines, as spills and stack do."""
    worst = failure.worst_lines
    if worst:
        return worst.kernel.name, worst.quantity, worst.opcode
    return failure.spilling.name if failure.spilling else failure.error


def command_notes(failure: ExplainedFailure, home: Path, program: Sequence[str]) -> list[str]:
    """Name the command that finds a failure's lines. `program` is the one that starts CudaBloat."""
    if not failure.build_folder:
        return []
    folder, template = _path_from(home, failure.build_folder), failure.kernels[0].template
    if rules := [rule.name for rule in RULES.values() if rule.metric == failure.verdict.metric]:
        words = [*program, "lint", folder, f"--rules={rules[0]}", f"--where=template={template}"]
    else:
        words = [*program, "explain", folder]
        if not failure.is_in_manifest:
            words.append(f"--kernel={template}")
    return [diagnostic("note", f"to see the source lines behind this: {shell_command(*words)}")]


def _notes_on_lines(worst: WorstLines, home: Path) -> Iterator[str]:
    def location(file: str, line: int) -> str:
        return f"{_path_from(home, Path(file))}:{line}"

    is_of_spills = worst.quantity == "spills"
    for line, amount in worst.lines:
        message = f"{_share(amount, worst)} here"
        if is_of_spills and 2 * (line.spills_in_loops or 0) > amount:
            message += ", in a loop"
        if line.inlined_at:
            message += f"; {line.function}() is inlined at {location(*line.inlined_at)}"
        yield diagnostic("note", message, location(line.file, line.line))
    if is_of_spills and (cap := worst.kernel.cap):
        declared_at = location(*cap.declared_at) if cap.declared_at else None
        yield diagnostic("note", cap_sentence(cap, worst.kernel.registers), declared_at)


def _share(amount: int, worst: WorstLines) -> str:
    """Format a line's amount as a part of the failure's figure, or else of the kernel's total."""
    if worst.quantity == "instructions":
        whole, part = f"{worst.total:,} {worst.opcode}", f"{amount:,} of them"
    else:
        whole = f"{format_amount(worst.total, 'bytes')} of {worst.quantity}"
        part = f"{format_amount(amount, 'bytes')} of it"
    if worst.is_failed_figure:
        return part
    return f"{worst.short_name} has {whole} for {worst.kernel.arch}, {part}"


def _path_from(home: Path, path: Path) -> str:
    return str(path.relative_to(home) if path.is_relative_to(home) else path)
