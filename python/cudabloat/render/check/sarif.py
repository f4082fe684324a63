"""SARIF 2.1.0: a rule for each budget, and a result at its line for whatever is not a pass."""

import os
import re
from pathlib import PurePath
from urllib.parse import quote

from cudabloat import __version__
from cudabloat.budgets.result import CheckResult, severity_in
from cudabloat.errors import Exit
from cudabloat.files import printable
from cudabloat.render.gauges import gauge_of
from cudabloat.render.verdicts import contributor_lines, full_message

_Object = dict[str, object]

# A reader takes `{0}` for a placeholder, and `[text](place)` for a link.
_PLACEHOLDER = re.compile(r"\{[0-9]+\}")
_LINK = re.compile(r"\[([^][]*)\](?=\()")


def sarif_log(result: CheckResult) -> _Object:
    bounds: dict[str, dict[str, None]] = {}
    results, notifications = [], []
    for verdict in result.verdicts:
        bounds.setdefault(verdict.budget, {})[gauge_of(verdict).name] = None
        if verdict.status in ("failed", "unknown"):
            text = "\n".join([full_message(verdict), *contributor_lines(verdict)])
            finding = _finding(severity_in(verdict.mode), text, verdict.place)
            results.append({"ruleId": verdict.budget, **finding})
    for problem in result.problems:
        finding = _finding(problem.severity, printable(problem.message), problem.place)
        if problem.budget:
            bounds.setdefault(problem.budget, {"budget": None})
            results.append({"ruleId": problem.budget, **finding})
        else:
            notifications.append(finding)

    rules = [
        {"id": budget, "shortDescription": _message(printable("; ".join(names)))}
        for budget, names in bounds.items()
    ]
    invocation = {
        "executionSuccessful": result.status != Exit.COULD_NOT_TELL,
        "exitCode": result.status,
        "toolExecutionNotifications": notifications,
    }
    tool = {"driver": {"name": "CudaBloat", "version": __version__, "rules": rules}}
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": tool, "invocations": [invocation], "results": results}],
    }


def _finding(level: str, text: str, place: str | None) -> _Object:
    finding: _Object = {"level": level, "message": _message(text)}
    if place:
        finding["locations"] = [{"physicalLocation": _location(place)}]
    return finding


def _message(text: str) -> _Object:
    return {"text": _LINK.sub(r"\\[\1\\]", _PLACEHOLDER.sub(r"{\g<0>}", text))}


def _location(place: str) -> _Object:
    found = re.fullmatch(r"(.*):([1-9][0-9]*)", place, re.DOTALL)
    path = PurePath(found[1] if found else place)
    uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
    region = {"region": {"startLine": int(found[2])}} if found else {}
    return {"artifactLocation": {"uri": uri}, **region}
