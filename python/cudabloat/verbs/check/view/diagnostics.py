"""Shows a result as a line for each target, and a compiler diagnostic for whatever did not pass.

A build step prints these, so this module must load neither rich nor numpy, which are slow.
"""

from collections.abc import Container, Iterator, Sequence
from itertools import chain, repeat, zip_longest
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from cudabloat.base.errors import Exit
from cudabloat.base.files import printable
from cudabloat.base.program import diagnostic, diagnostic_detail
from cudabloat.base.short_names import ShortLabels
from cudabloat.base.units import join_first
from cudabloat.binary.model import Artifact, Verdict
from cudabloat.output.file_summary import describe_contents, sizes_line
from cudabloat.output.verdicts import contributor_amount, contributor_labels, count_budgets
from cudabloat.verbs.check.result import (
    AdviceRequest,
    CheckResult,
    Commands,
    Outcome,
    is_left_to_final_note,
    severity_of,
)
from cudabloat.verbs.check.view.advice_notes import advice_note

Finding = tuple[str, ...]

_MOST_TARGETS = 5


class DiagnosticContext(NamedTuple):
    """What the diagnostics need to spell paths and commands that work for the user."""

    home: Path
    """The folder from which paths are given."""
    commands: Commands
    program: Sequence[str] = ("cudabloat",)
    manifest: str | None = None
    explained: Container[Finding] = ()
    """The failures that the user has just had explained, and that need only their worst item."""
    is_in_build: bool = False
    """Whether a build prints this, which leaves some verdicts to the note at its end."""


def summary_lines(result: CheckResult, previous: Artifact | None = None) -> Iterator[str]:
    """Yield each target's line, with its change in size since `previous`."""
    for target in result.targets:
        verdicts = target.outcome.verdicts
        sizes = sizes_line(target.summary.artifact, previous, _name_in(result, target.outcome))
        line = ", ".join([sizes, *describe_contents(target.summary), count_budgets(verdicts)])
        is_met = {verdict.status for verdict in verdicts} - {"skipped"} == {"passed"}
        if is_met and result.status == Exit.COULD_NOT_TELL:
            line += ", but the check is incomplete"
        loose = [f"{verdict.slack} ({verdict.place})" for verdict in verdicts if verdict.slack]
        yield f"{line}; too loose: {', '.join(loose)}" if loose else line


def diagnostics(result: CheckResult, context: DiagnosticContext) -> Iterator[str]:
    """Yield a diagnostic for each verdict that did not pass, and for each problem.

    What several targets have in common is said once, and so is each note.
    """
    said: set[object] = set()

    def is_new(item: object) -> bool:
        was_said = item in said
        said.add(item)
        return not was_said

    for verdict, names in distinct_verdicts(result, context.is_in_build):
        if verdict.status == "skipped":
            yield diagnostic("note", f"{names}: budget skipped: {verdict.message}", verdict.place)
            continue
        message = full_message(replace(verdict, target=names))
        severity = "note" if verdict.status == "accepted" else severity_of(verdict)
        lines = [diagnostic(severity, message, verdict.place)]
        if verdict.status == "accepted":
            yield from lines
            continue
        # All the targets of a result share their short labels.
        details = list(contributor_lines(verdict, result.targets[0].short_labels))
        if finding_of(verdict) in context.explained:
            yield "\n".join([*lines, *map(diagnostic_detail, details[:1])])
            continue
        if context.manifest and verdict.status == "failed" and is_new(context.manifest):
            details.append(f"manifest: {context.manifest}")
        yield "\n".join([*lines, *map(diagnostic_detail, details)])
        for failure in result.explained_failures:
            if failure.verdict is verdict:
                from cudabloat.verbs.check.view.line_notes import line_notes, subject_of

                if is_new(subject_of(failure)):
                    yield from filter(is_new, line_notes(failure, context.home))
    for problem in result.problems:
        yield diagnostic(problem.severity, problem.message, problem.place)


def next_steps(
    result: CheckResult, context: DiagnosticContext, advice: Sequence[AdviceRequest] = ()
) -> list[str]:
    """Return the lines that follow all the diagnostics: each command that helps, once."""
    verdicts = [verdict for verdict, _ in distinct_verdicts(result, context.is_in_build)]
    steps: list[str] = []
    for failure in result.explained_failures:
        from cudabloat.verbs.check.view.line_notes import command_notes

        is_repeat = finding_of(failure.verdict) in context.explained
        if not steps and (is_repeat or not failure.worst_lines):
            steps += command_notes(failure, context.home, context.program)
    for request in advice:
        steps.append(advice_note(request, _name_in(result, request.outcome), context.program))
    steps += (printable(f"cudabloat: {line}") for line in context.commands.for_verdicts(verdicts))
    return list(dict.fromkeys(steps))


def finding_of(verdict: Verdict) -> Finding:
    """Return what is equal in two verdicts that say the same, of whichever targets."""
    items = [(item.labels, item.value, item.baseline) for item in verdict.contributors]
    return verdict.place, verdict.status, verdict.mode, verdict.message, repr(items)


def full_message(verdict: Verdict) -> str:
    """Return a verdict's message, with its target before it and the budget's reason after it."""
    reason = f" ({verdict.reason})" if verdict.reason else ""
    return f"{verdict.target}: {verdict.message}{reason}"


def contributor_lines(verdict: Verdict, short_labels: ShortLabels) -> Iterator[str]:
    """Yield the largest items behind a verdict, in aligned columns."""
    contributors = verdict.contributors
    rows = contributor_labels([contributor.labels for contributor in contributors], short_labels)
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    amounts = [contributor_amount(contributor, verdict) for contributor in contributors]
    for contributor, row, amount in zip(contributors, rows, amounts):
        cells = (cell.ljust(width) for cell, width in zip(chain(row, repeat("")), widths))
        yield f"{'  '.join(cells)}  {amount.rjust(max(map(len, amounts)))}".rstrip()
        if contributor.more:
            yield f"and {contributor.more:,} more"


def _name_in(result: CheckResult, outcome: Outcome) -> str:
    """Name a target, with its configuration if the result has several."""
    has_configs = outcome.config and len(result.configs) > 1
    return f"{outcome.target} ({outcome.config})" if has_configs else outcome.target


def distinct_verdicts(
    result: CheckResult, is_in_build: bool = False
) -> Iterator[tuple[Verdict, str]]:
    """Yield the first of each set of equal verdicts that need a diagnostic, with their targets."""
    distinct: dict[tuple[str, Finding], tuple[Verdict, dict[str, None]]] = {}
    for target in result.targets:
        # A damaged file has a problem that says so, which its verdicts would only repeat.
        for verdict in () if target.library.problems else target.outcome.verdicts:
            is_left = is_in_build and is_left_to_final_note(verdict)
            if verdict.status not in ("passed", "unmatched") and not is_left:
                _, names = distinct.setdefault((verdict.budget, finding_of(verdict)), (verdict, {}))
                names[_name_in(result, target.outcome)] = None
    return (
        (verdict, join_first(list(names), _MOST_TARGETS)) for verdict, names in distinct.values()
    )
