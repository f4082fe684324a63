"""Keeps a build from explaining one failure again and again, and ends a step that has failed.

A step is one process, which may check several targets: the OBJECT libraries of a target, and then
that target. So this module holds what the step has said so far.
"""

import sys
from collections.abc import Iterable

from cudabloat.base.program import diagnostic, print_diagnostic
from cudabloat.build_tree import marks
from cudabloat.build_tree.target_build import TargetBuild

_findings: set[tuple[str, ...]] = set()
_next_steps: dict[str, None] = {}
_broken_budgets: dict[str, None] = {}


def already_explained(
    target_build: TargetBuild, findings: set[tuple[str, ...]]
) -> set[tuple[str, ...]]:
    """Return those of a target's failures that this build has explained, and record the rest.

    Each user of an OBJECT library checks it in its own step. Nothing tells a step which build it
    belongs to, but a step that meets the same failures for a second time is in a new one.
    """
    path, step = target_build.state_file("explained"), " ".join(sys.argv[1:])
    earlier, steps = marks.read_mark(path) or (None, set())
    is_same_build = earlier == findings and step not in steps
    marks.write_mark(path, (findings, {step, *steps} if is_same_build else {step}))
    explained = findings if is_same_build else findings & _findings
    _findings.update(findings)
    return explained


def end_step_with(next_steps: Iterable[str], broken_budgets: Iterable[str]) -> None:
    """Keep some notes for the end of this step, and the places of the budgets that stop it."""
    _next_steps.update(dict.fromkeys(next_steps))
    _broken_budgets.update(dict.fromkeys(broken_budgets))


def end_failed_step() -> None:
    """Name the switch, as it may not be the reader's project, and then what to do next."""
    print_diagnostic(
        "note",
        "not your project? to turn these checks off, configure again with -DCUDABLOAT_MODE=off, "
        "or with CUDABLOAT_MODE=off in the environment (pip configures on each install)",
    )
    steps = list(_next_steps)
    if _broken_budgets and not steps:
        places = " and ".join(_broken_budgets)
        steps = [diagnostic("note", f"to go on, change that code, or else the budget at {places}")]
    for step in steps:
        print(step, file=sys.stderr)
