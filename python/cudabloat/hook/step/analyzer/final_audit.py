"""Reports, after the last link, what only the whole build can tell.

That is a budget that has judged nothing in any of its targets, for one. Most builds get through
this step without importing numpy.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from cudabloat.base.errors import Exit
from cudabloat.base.program import as_printed, diagnostic
from cudabloat.build_tree.state import watched_targets
from cudabloat.build_tree.target_build import TargetBuild
from cudabloat.hook.audit_plan import AuditPlan, read_audit_plan
from cudabloat.hook.step.analyzer.outcomes import (
    audit_among,
    cudabloat_command,
    last_outcome,
    with_final_notes,
)
from cudabloat.hook.step.analyzer.stamps import manifests_to_watch, write_depfile
from cudabloat.hook.step.shortcuts import audit as shortcut
from cudabloat.verbs.check.gate import audit
from cudabloat.verbs.check.result import CheckResult, Outcome, Problem


def run_final_audit(state: Path, config: str) -> int:
    audit_plan = read_audit_plan(state)
    inputs = shortcut.inputs_of_audit(config)
    target_builds = [TargetBuild(state, name) for name in shortcut.targets_to_check(config)]
    manifests = [path for target in target_builds for path in manifests_to_watch(target)]
    write_depfile(state, audit_plan.build, f"cudabloat_patterns.{config}", manifests)

    outcomes = list(filter(None, map(last_outcome, target_builds)))
    in_all = set(audit_plan.targets)
    outside_all = [
        TargetBuild(state, f"{name}.{config}")
        for name in watched_targets(state)
        if name not in in_all
    ]
    awaited = [target_build.target for target_build in outside_all if target_build.is_awaited]
    problems = audit_among(outcomes, lambda: outside_all, is_last=True)
    problems += audit.unjudged_by_links(outcomes, ())
    problems += _problems_of_configure_step(audit_plan, outcomes, awaited)

    if target_builds:
        problems = with_final_notes(problems, outcomes, target_builds[0])
    program = cudabloat_command(state.parents[1])
    package_notes = (budgets.note(program) for budgets in audit_plan.package_budgets)
    lines = [
        diagnostic(problem.severity, problem.message, problem.place)
        for problem in (*problems, *package_notes)
    ]
    for line in lines:
        print(line, file=sys.stderr)
    status = CheckResult(problems).status
    if status == Exit.FINE:
        shortcut.remember(config, inputs, as_printed(lines))
    return status


def _problems_of_configure_step(
    audit_plan: AuditPlan, outcomes: list[Outcome], awaited: list[str]
) -> Iterator[Problem]:
    """Yield the deferred problems that no measured target, and no `awaited` one, resolves."""
    measured = {*(outcome.target for outcome in outcomes), *awaited}
    if awaited or any(outcome.has_device_code for outcome in outcomes):
        for deferred in audit_plan.deferred_problems:
            if measured.isdisjoint(deferred.candidates):
                yield deferred.problem
    elif audit_plan.has_budgets:
        yield audit.NO_DEVICE_CODE
