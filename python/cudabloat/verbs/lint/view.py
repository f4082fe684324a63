"""Shows the result of `cudabloat lint`: a table for each cure, and the formats for programs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from xml.etree.ElementTree import Element

from cudabloat.base.short_names import ShortLabels
from cudabloat.base.units import plural
from cudabloat.library.table.dimensions import KERNEL
from cudabloat.output import junit, sarif
from cudabloat.output.printout import Printout, Sheet, display_labels
from cudabloat.output.view import LONGEST_COMMENT, Rows, Style, View
from cudabloat.sass.lint.rules import RULES
from cudabloat.verbs.lint.result import Finding, FoldedFindings, LintResult, Unlinted, worst_first

_JSON_VERSION = 1
_COLUMNS = ("rule", "kernel", "arch", "line", "source", "count", "message", "loop_depth")
_PRIVATE_FIELDS = ("body", "place")


@dataclass
class LintView(View):
    """The findings in the inputs that `origin` names."""

    result: LintResult
    origin: str
    short: ShortLabels
    places: Sequence[Sequence[str]] = ()
    """Where the files of each finding lie, which only SARIF needs."""

    longest_markdown = LONGEST_COMMENT

    @property
    def caveats(self) -> list[str]:
        return list(map(_not_linted, self.result.unlinted))

    def printout(self, style: Style) -> Printout:
        result = self.result
        count = plural(len(result.findings), "finding") if result.findings else "no findings"
        if len(result.folded) < len(result.findings):
            count += f" with {plural(len(result.folded), 'cause')}"
        headline = f"{count} in {plural(result.linted, 'function')}"
        if not result.linted:
            headline = "not linted"
        elif result.unlinted:
            headline += ", and some code was not linted"
        by_cure = defaultdict(list)
        for folded in result.folded:
            by_cure[folded.worst.rule, folded.worst.cure].append(folded)
        sheets = [_sheet(causes, style, self.short) for causes in by_cure.values()]
        notes = [f"Rules: {', '.join(result.rules)}.", *result.notes]
        if not result.notes and not all(finding.line for finding in result.findings):
            notes.append("Compile with -lineinfo, or name the build folder, to see the lines.")
        # The caveats stand in the heading, as a comment that is too long loses its tables first.
        return Printout([f"{self.origin}: {headline}", *self.caveats], sheets, notes)

    def rows(self, style: Style) -> Rows:
        return Rows(_COLUMNS, map(_cells, self._top_findings(style.top)))

    def document(self, style: Style) -> dict[str, object]:
        return {
            "version": _JSON_VERSION,
            "status": self.result.status,
            "rules": self.result.rules,
            "linted": self.result.linted,
            "findings": [
                {
                    name: value
                    for name, value in asdict(finding).items()
                    if name not in _PRIVATE_FIELDS
                }
                for finding in self._top_findings(style.top)
            ],
            "unlinted": self.result.unlinted,
            "notes": self.result.notes,
        }

    def junit(self) -> Element:
        """Make a suite of each rule. A rule passes if it checked everything and found nothing."""
        suites = []
        for rule, findings in self._by_rule().items():
            cases = list(map(_failed_case, findings))
            for unlinted in self.result.unlinted:
                if rule in unlinted.rules:
                    cases.append(junit.Case("not linted", None, "error", _not_linted(unlinted)))
            suites.append((f"lint {rule}", cases or [junit.Case(rule, None, None, "")]))
        return junit.report_of(suites)

    def sarif(self) -> object:
        rules = [
            sarif.Rule(name, RULES[name].summary, RULES[name].cost, RULES[name].cure)
            for name in self.result.rules
        ]
        results = []
        for finding, places in zip(self.result.findings, self.places, strict=True):
            # The result may stand at the source file, so its text names the line too.
            subject = _subject(finding) + (f", at {finding.line}" if finding.line else "")
            text = f"{subject}: {finding.message}. {finding.cost} {finding.cure}"
            label = finding.line or finding.source or self.origin
            results.append(sarif.Result(finding.rule, "warning", text, places, label))
        notifications = [sarif.Notification("error", text) for text in self.caveats]
        # With nothing to show and a rule that could not run, the log must close no alert.
        is_successful = bool(results) or not self.result.idle_rules
        return sarif.log_of(rules, results, notifications, self.result.status, is_successful)

    def _by_rule(self) -> dict[str, list[Finding]]:
        """Return the findings of each rule, the worst first."""
        grouped = defaultdict(list)
        for finding in worst_first(self.result.findings):
            grouped[finding.rule].append(finding)
        return {rule: grouped[rule] for rule in self.result.rules}

    def _top_findings(self, top: int | None) -> Iterator[Finding]:
        for findings in self._by_rule().values():
            yield from findings[:top]


def _sheet(causes: list[FoldedFindings], style: Style, short: ShortLabels) -> Sheet:
    """Return the table of the findings that have one rule and one cure."""
    first, shown = causes[0].worst, causes[: style.top_for_people]
    rule, has_one_message = RULES[first.rule], len({cause.worst.message for cause in causes}) == 1
    sheet = Sheet(["kernel", "arch", "line", "detail"], ["loop depth", "count"])
    sheet.title = f"{rule.name}: {rule.summary}"
    if has_one_message and first.message != rule.summary:
        sheet.title += f"; {first.message}"
    sheet.footer = f"{first.cost} {first.cure}"
    names = display_labels(KERNEL, [cause.worst.kernel for cause in shown], style.full_names, short)
    for name, cause in zip(names, shown):
        worst = cause.worst
        sheet.rows.append(
            [
                _with_others(name, cause.kernels),
                " ".join(cause.archs),
                _with_others(worst.line, cause.lines) if worst.line else "",
                "" if has_one_message or worst.message == rule.summary else worst.message,
                str(worst.loop_depth or ""),
                f"{cause.count:,}" if rule.detector else "",
            ]
        )
    sheet.drop_empty()
    return sheet.cut_from(len(causes))


def _with_others(first: str, count: int) -> str:
    return f"{first} and {count - 1:,} more" if count > 1 else first


def _cells(finding: Finding) -> list[str | int | None]:
    where = finding.kernel, finding.arch, finding.line, finding.source
    return [finding.rule, *where, len(finding.offsets), finding.message, finding.loop_depth]


def _failed_case(finding: Finding) -> junit.Case:
    details = finding.cost, finding.cure
    return junit.Case(_subject(finding), finding.line, "failure", finding.message, details)


def _subject(finding: Finding) -> str:
    return f"{finding.kernel} for {finding.arch}"


def _not_linted(unlinted: Unlinted) -> str:
    what = ShortLabels(unlinted.kernels)[unlinted.kernels[0]] if unlinted.kernels else "some code"
    if len(unlinted.kernels) > 1:
        what += f" and {len(unlinted.kernels) - 1:,} more"
    return f"not linted for {', '.join(unlinted.rules)}: {what}: {unlinted.cause}"
