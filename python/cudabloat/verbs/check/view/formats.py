"""The result of `check` for a terminal, and in the formats for programs."""

from collections.abc import Iterable
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from cudabloat.binary.model import Verdict
from cudabloat.output import sarif
from cudabloat.output.junit import Case, ResultElement, report_of
from cudabloat.output.verdicts import gauge_of
from cudabloat.output.view import Rows, Style, View
from cudabloat.verbs.check.result import CheckResult, Problem, severity_in
from cudabloat.verbs.check.view.diagnostics import contributor_lines, full_message, summary_lines
from cudabloat.verbs.check.view.document import CheckDocument, check_document

_COLUMNS = (
    *("target", "config", "budget", "place", "status", "bound", "metric", "scope"),
    *("value", "limit", "judged", "judged_unit", "message"),
)
_STATUSES_WITH_DETAILS = ("failed", "unknown", "accepted")
"""The statuses whose message and contributors are shown."""
_BUDGET_HELP = (
    "`cudabloat explain` shows the source lines behind a failure, and `cudabloat advise` what "
    "would make a file smaller. `cudabloat check --accept` takes growth that is meant."
)
_NOT_CHECKED = sarif.Rule(
    "not-checked",
    "The CUDA budgets were not all checked",
    "Something has kept the budgets from being judged, so they may be broken unseen.",
    "The message names the cause. Remove it, and run `cudabloat check` again.",
)


@dataclass
class CheckView(View):
    result: CheckResult

    def plain_lines(self) -> Iterable[str]:
        return summary_lines(self.result)

    def rows(self, style: Style) -> Rows:
        cells = ([getattr(verdict, name) for name in _COLUMNS] for verdict in self.result.verdicts)
        return Rows(_COLUMNS, cells)

    def document(self, style: Style) -> CheckDocument:
        return check_document(self.result)

    def junit(self) -> Element:
        """Return JUnit XML, with a suite for each target and a test for each bound.

        Only what counts towards the exit status is a failure or an error, since a CI service fails
        the job on those. A warning is a test that was skipped.
        """
        suites = []
        for outcome in (target.outcome for target in self.result.targets):
            name = f"{outcome.target} ({outcome.config})" if outcome.config else outcome.target
            suites.append((name, list(map(self._test_of_verdict, outcome.verdicts))))
        if self.result.problems:
            suites.append(("cudabloat", list(map(_test_of_problem, self.result.problems))))
        return report_of(suites)

    def sarif(self) -> object:
        """Return SARIF 2.1.0, with a rule for each budget and a result at its line for a fault."""
        bounds: dict[str, dict[str, None]] = {}
        results, notifications = [], []

        def add(rule: str, severity: str, text: str, place: str) -> None:
            results.append(sarif.Result(rule, severity, text, [place], place))

        for verdict in self.result.verdicts:
            bounds.setdefault(verdict.budget, {})[gauge_of(verdict).name] = None
            if verdict.status in _STATUSES_WITH_DETAILS:
                text = "\n".join([full_message(verdict), *self._contributors(verdict)])
                severity = "note" if verdict.status == "accepted" else severity_in(verdict.mode)
                add(verdict.budget, severity, text, verdict.place)
        for problem in self.result.problems:
            if problem.budget:
                bounds.setdefault(problem.budget, {"budget": None})
            # An error is an alert too, or a check that could not tell would look clean.
            if problem.budget or problem.severity == "error":
                rule = problem.budget or _NOT_CHECKED.id
                add(rule, problem.severity, problem.message, problem.place or self._usual_place())
            else:
                notifications.append(sarif.Notification(problem.severity, problem.message))

        rules = [_rule_of_budget(budget, "; ".join(names)) for budget, names in bounds.items()]
        if any(result.rule == _NOT_CHECKED.id for result in results):
            rules.append(_NOT_CHECKED)
        return sarif.log_of(rules, results, notifications, self.result.status)

    def _usual_place(self) -> str:
        """Return where to show a problem that has no place of its own."""
        return next((verdict.place for verdict in self.result.verdicts), "pyproject.toml")

    def _contributors(self, verdict: Verdict) -> list[str]:
        # All the targets of a result share their short labels.
        return list(contributor_lines(verdict, self.result.targets[0].short_labels))

    def _test_of_verdict(self, verdict: Verdict) -> Case:
        ending: ResultElement | None = None if verdict.status == "passed" else "skipped"
        text = full_message(verdict)
        if verdict.status in ("failed", "unknown"):
            if verdict.mode == "error":
                ending = "failure" if verdict.status == "failed" else "error"
            else:
                text = f"warning: {text}"
        name = gauge_of(verdict).name
        return Case(name, verdict.place, ending, text, self._contributors(verdict))


def _rule_of_budget(budget: str, bounds: str) -> sarif.Rule:
    description = f"The project has a budget for its CUDA code, with these bounds: {bounds}."
    return sarif.Rule(budget, bounds, description, _BUDGET_HELP)


def _test_of_problem(problem: Problem) -> Case:
    ending: ResultElement = "error" if problem.severity == "error" else "skipped"
    return Case(problem.message, problem.place, ending, f"{problem.severity}: {problem.message}")
