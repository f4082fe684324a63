"""Shows a result as a line for each target, and a compiler diagnostic for whatever did not pass.

A build step prints these, so this module must load neither rich nor numpy, which are slow.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, repeat, zip_longest
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from cudabloat.base.program import diagnostic, diagnostic_detail
from cudabloat.base.short_names import ShortLabels
from cudabloat.base.units import plural
from cudabloat.binary.model import Artifact, Verdict
from cudabloat.output.file_summary import describe_contents, sizes_line
from cudabloat.output.verdicts import contributor_amount, contributor_labels
from cudabloat.verbs.check.result import (
    AdviceRequest,
    CheckedTarget,
    CheckResult,
    Outcome,
    is_left_to_final_note,
    severity_of,
)
from cudabloat.verbs.check.view.advice_notes import advice_note


class DiagnosticContext(NamedTuple):
    """What the diagnostics need to spell paths and commands that work for the user."""

    home: Path
    """The folder from which paths are given."""
    how_to_accept: str
    """The line that follows a failure which accepting the growth would end."""
    program: Sequence[str] = ("cudabloat",)
    manifest: str | None = None


def summary_lines(result: CheckResult, previous: Artifact | None = None) -> Iterator[str]:
    """Yield each target's line, with its change in size since `previous`."""
    for target in result.targets:
        sizes = sizes_line(target.summary.artifact, previous, _name_in(result, target.outcome))
        yield f"{sizes}, {summary_after_sizes(target)}"


def summary_after_sizes(target: CheckedTarget) -> str:
    """Return the end of a target's line: its kernels, its architectures and its verdicts."""
    verdicts = target.outcome.verdicts
    loose = [f"{verdict.slack} ({verdict.place})" for verdict in verdicts if verdict.slack]
    slack = f"; too loose: {', '.join(loose)}" if loose else ""
    return ", ".join([*describe_contents(target.summary), _tally(verdicts)]) + slack


def diagnostics(
    result: CheckResult, context: DiagnosticContext, advice: Sequence[AdviceRequest] = ()
) -> Iterator[str]:
    """Yield a diagnostic for each verdict that did not pass, and for each problem.

    A target for which there is `advice` to ask for ends with that command.
    """
    noted: set[str] = set()
    for target in result.targets:
        # A damaged file has a problem that says so, which its verdicts would only repeat.
        if target.library.problems:
            continue
        name = _name_in(result, target.outcome)
        # Equal messages are shown once, as all the bounds of a budget may lack the same baseline.
        messages = {
            "\n".join(_lines(replace(verdict, target=name), context, target.short_labels)): verdict
            for verdict in target.outcome.verdicts
        }
        messages.pop("", None)
        for message, verdict in messages.items():
            yield message
            notes = _line_notes(result, verdict, context)
            yield from (note for note in notes if note not in noted)
            noted.update(notes)
        for request in advice:
            if request.outcome is target.outcome:
                yield advice_note(request, name, context.program)
    for problem in result.problems:
        yield diagnostic(problem.severity, problem.message, problem.place)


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


def _tally(verdicts: Sequence[Verdict]) -> str:
    if not verdicts:
        return "no budgets"
    applied = [verdict for verdict in verdicts if verdict.status not in ("skipped", "unmatched")]
    counts = Counter(verdict.status for verdict in applied)
    if counts["unknown"] == len(applied):
        return "nothing judged"
    met, total = counts["passed"], plural(len(applied), "budget")
    accepted = f", {counts['accepted']} accepted" if counts["accepted"] else ""
    return f"{total} met" if met == len(applied) else f"{met} of {total} met{accepted}"


def _line_notes(result: CheckResult, verdict: Verdict, context: DiagnosticContext) -> list[str]:
    """Return the notes on the source lines behind a verdict, if the result has those."""
    for failure in result.explained_failures:
        if failure.verdict is verdict:
            from cudabloat.verbs.check.view.line_notes import line_notes

            return line_notes(failure, context.home, context.program)
    return []


def _lines(
    verdict: Verdict, context: DiagnosticContext, short_labels: ShortLabels
) -> Iterator[str]:
    """Yield the diagnostic of one verdict, and the indented lines below it."""
    if is_left_to_final_note(verdict):
        return
    if verdict.status == "skipped":
        message = f"{verdict.target}: budget skipped: {verdict.message}"
        yield diagnostic("note", message, verdict.place)
    elif verdict.status == "accepted":
        yield diagnostic("note", full_message(verdict), verdict.place)
    elif verdict.status in ("failed", "unknown"):
        yield diagnostic(severity_of(verdict), full_message(verdict), verdict.place)
        details = list(contributor_lines(verdict, short_labels))
        if verdict.acceptable:
            details.append(context.how_to_accept)
        if context.manifest:
            details.append(f"manifest: {context.manifest}")
        yield from map(diagnostic_detail, details)
