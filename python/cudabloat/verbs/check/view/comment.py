"""The result of `check` as Markdown, for the comment on a pull request."""

from collections import Counter
from dataclasses import dataclass

from cudabloat.base.program import diagnostic
from cudabloat.base.units import format_amount, plural
from cudabloat.binary.model import Verdict
from cudabloat.output.printout import CodeBlock, Printout, Sheet
from cudabloat.output.verdicts import STATUS_WORDS, gauge_of, urgency
from cudabloat.output.view import LONGEST_COMMENT, Style, View
from cudabloat.verbs.check.result import CheckResult
from cudabloat.verbs.check.view.diagnostics import contributor_lines, full_message

_HEADLINES = ("fine", "over budget", "could not tell")
"""The headline for each exit status."""


@dataclass
class CommentView(View):
    result: CheckResult

    longest_markdown = LONGEST_COMMENT

    def printout(self, style: Style) -> Printout:
        """Return a table of the verdicts, the most urgent first, and then each failure."""
        verdicts = sorted(self.result.verdicts, key=lambda verdict: urgency(verdict.status))
        counts = Counter(verdict.status for verdict in verdicts)
        tally = [
            f"{counts[status]:,} {word}" for status, word in STATUS_WORDS.items() if counts[status]
        ]
        headline = _HEADLINES[self.result.status] if self.result.targets else "not checked"
        heading = [f"CUDA budgets: {headline}", ", ".join(tally)]
        # The problems stand above the table, as that is cut first when a comment is too long.
        for problem in self.result.problems:
            heading.append(diagnostic(problem.severity, problem.message, problem.place))

        sheet = Sheet(["target", "budget", "status", "declared at"], ["usage", "judged"])
        has_configs = len({verdict.config for verdict in verdicts}) > 1
        for verdict in verdicts:
            gauge = gauge_of(verdict)
            target = f"{verdict.target} ({verdict.config})" if has_configs else verdict.target
            cells = target, gauge.name, STATUS_WORDS[verdict.status], verdict.place, gauge.usage
            sheet.rows.append([*cells, _amount_judged(verdict)])
        failures = [
            CodeBlock(full_message(verdict), self._contributors(verdict), "")
            for verdict in verdicts
            if verdict.status in ("failed", "unknown", "accepted")
        ]
        return Printout(heading, [sheet] if verdicts else [], [], failures)

    def _contributors(self, verdict: Verdict) -> list[str]:
        return list(contributor_lines(verdict, self.result.targets[0].short_labels))


def _amount_judged(verdict: Verdict) -> str:
    if verdict.judged_unit == "kernels":
        return plural(verdict.judged, "kernel")
    return format_amount(verdict.judged, "bytes") if verdict.judged_unit else ""
