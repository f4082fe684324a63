"""JUnit XML: a suite for each target, and a test for each bound.

Only what counts towards the exit status is a failure or an error, since a CI service fails the job
on those. A warning is a test that was skipped.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, SubElement

from cudabloat.budgets.result import CheckResult, Problem
from cudabloat.files import printable
from cudabloat.model import Verdict
from cudabloat.render.gauges import gauge_of
from cudabloat.render.verdicts import contributor_lines, full_message

_Ending = Literal["failure", "error", "skipped"]
_COUNTERS: dict[_Ending, str] = {"failure": "failures", "error": "errors", "skipped": "skipped"}


class _Case(NamedTuple):
    name: str
    place: str | None
    ending: _Ending | None
    message: str
    details: Iterable[str] = ()


def junit_report(result: CheckResult) -> Element:
    root = Element("testsuites", name="cudabloat")
    for _, outcome in result.targets:
        name = f"{outcome.target} ({outcome.config})" if outcome.config else outcome.target
        _add_suite(root, name, list(map(_of_verdict, outcome.verdicts)))
    if result.problems:
        _add_suite(root, "cudabloat", list(map(_of_problem, result.problems)))
    _count(root)
    return root


def _of_verdict(verdict: Verdict) -> _Case:
    ending: _Ending | None = None if verdict.status == "passed" else "skipped"
    message = full_message(verdict)
    if verdict.status in ("failed", "unknown"):
        if verdict.mode == "error":
            ending = "failure" if verdict.status == "failed" else "error"
        else:
            message = f"warning: {message}"
    return _Case(gauge_of(verdict).name, verdict.place, ending, message, contributor_lines(verdict))


def _of_problem(problem: Problem) -> _Case:
    ending: _Ending = "error" if problem.severity == "error" else "skipped"
    return _Case(problem.message, problem.place, ending, f"{problem.severity}: {problem.message}")


def _add_suite(root: Element, name: str, cases: Iterable[_Case]) -> None:
    suite, uses = SubElement(root, "testsuite", name=printable(name)), Counter[str]()
    for case in cases:
        # Of two tests with one name, a CI service would show only one.
        uses[case.name] += 1
        title = case.name if uses[case.name] == 1 else f"{case.name} ({uses[case.name]})"
        element = SubElement(suite, "testcase", classname=printable(name), name=printable(title))
        if case.ending:
            message = printable(case.message)
            first = f"{printable(case.place)}: {message}" if case.place else message
            ending = SubElement(element, case.ending, message=message)
            ending.text = "\n    ".join([first, *case.details])
    _count(suite)


def _count(element: Element) -> None:
    element.set("tests", str(len(element.findall(".//testcase"))))
    for ending, counter in _COUNTERS.items():
        element.set(counter, str(len(element.findall(f".//{ending}"))))
