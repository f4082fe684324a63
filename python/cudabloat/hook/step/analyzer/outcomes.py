"""Shares each target's outcome with the other steps of the build, and audits them together.

A budget for several targets need judge something in only one of them, so no step can tell by itself
that a pattern matches nothing.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from cudabloat.base.files import shell_command
from cudabloat.build_tree import marks
from cudabloat.build_tree.target_build import TargetBuild
from cudabloat.build_tree.tree import BuildTree
from cudabloat.hook.audit_plan import read_audit_plan
from cudabloat.verbs.check.gate import audit
from cudabloat.verbs.check.gate.audit import Unbuilt
from cudabloat.verbs.check.result import Commands, Outcome, Problem

KEEPING_PIPS_FOLDER = "pip keeps that folder only with a setting such as -C build-dir=build"


def audit_step(target_build: TargetBuild, outcome: Outcome) -> list[Problem]:
    """Share the outcome of a step's target, and audit it among the other targets as they stand."""
    # Each step writes before it reads, so of two that end together at least one sees both.
    _share(target_build, outcome)
    is_alone = target_build.plan["is_alone"]
    problems = audit_among([outcome], target_build.siblings, is_last=is_alone)
    if is_alone:
        return with_final_notes(problems, [outcome], target_build)
    return problems


def _share(target_build: TargetBuild, outcome: Outcome) -> None:
    """Write the outcome without its figures, so that it stays the same for as long as it can."""
    verdicts = [
        replace(verdict, value=None, judged=0, slack=None, bodies=[], contributors=[])
        for verdict in outcome.verdicts
    ]
    misses = [
        (verdict, (verdict.budget, pattern))
        for verdict in verdicts
        if verdict.status == "unmatched"
        for pattern in verdict.patterns
    ]
    shared: marks.SharedOutcome = {
        "settings": target_build.settings,
        "files": marks.sizes_and_times(target_build.files),
        "json": msgspec.json.encode(replace(outcome, verdicts=verdicts)),
        "applied": {verdict.budget for verdict in verdicts if verdict.status != "skipped"},
        "unmatched": {miss for _, miss in misses},
        "sought": {miss for verdict, miss in misses if not verdict.optional},
    }
    marks.write_mark(target_build.state_file("outcome"), shared)


def audit_among(
    outcomes: list[Outcome], others: Callable[[], Iterable[TargetBuild]], is_last: bool
) -> list[Problem]:
    """Audit `outcomes` together with those of the targets that `others` lists.

    If that finds a problem, audit again, and count the targets that are out of date as not built.
    Otherwise a kernel that moves to another target would stop the build before that one is linked.
    """
    problems = audit.unmatched_in_build(outcomes, _outcomes_of(others(), lambda _: True), is_last)
    if not problems:
        return []
    from cudabloat.build_tree.freshness import FreshnessChecker

    checker = FreshnessChecker()
    current = _outcomes_of(
        others(), lambda target_build: checker.freshness(target_build).state == "current"
    )
    return audit.unmatched_in_build(outcomes, current, is_last)


def last_outcome(target_build: TargetBuild) -> Outcome | None:
    """Return the outcome that the target's step has shared, if it is of the present files."""
    text = target_build.read_outcome()
    return msgspec.json.decode(text, type=Outcome) if text else None


def with_final_notes(
    problems: list[Problem], outcomes: list[Outcome], target_build: TargetBuild
) -> list[Problem]:
    """Add the notes that end a build, of which `target_build` is any target."""
    verdicts = [verdict for outcome in outcomes for verdict in outcome.verdicts]
    if problems or any(verdict.status != "passed" for verdict in verdicts):
        return audit.with_final_note(problems, outcomes, growth_commands(target_build))
    if verdicts or not outcomes or read_audit_plan(target_build.state).has_budgets:
        return []
    return [audit.no_budgets_note(_check_command(target_build, "--suggest"))]


def growth_commands(target_build: TargetBuild) -> Commands:
    def compare() -> str:
        from cudabloat.records.revisions import of_main_branch

        revision = of_main_branch(Path(target_build.plan["top"]))
        return _check_command(target_build, "--against", revision)

    return Commands(_how_to_accept(target_build), compare)


def _check_command(target_build: TargetBuild, *options: str) -> str:
    program = cudabloat_command(target_build.build_folder)
    return shell_command(*program, "check", target_build.plan["build"], *options)


def _how_to_accept(target_build: TargetBuild) -> str:
    """Return the hint that follows a failure which a new baseline would end."""
    start, build = "to accept this build as the baseline", target_build.plan["build"]
    # pip deletes its environment, without which CMake cannot run again.
    if not BuildTree(target_build.build_folder).is_built_by_pip:
        return f"{start}: {target_build.build_command} --target cudabloat_accept"
    hint = f"{start}: {shell_command('cudabloat', 'check', build, '--accept')}"
    return f"{hint} ({KEEPING_PIPS_FOLDER})"


def cudabloat_command(build_folder: Path) -> list[str]:
    """Return the words with which the user can start `cudabloat`, for the hints in messages.

    A project that fetches CudaBloat has it only in the build's private environment.
    """
    import sysconfig

    is_on_path = Path(sysconfig.get_path("scripts")) in map(Path, os.get_exec_path())
    is_deleted_soon = BuildTree(build_folder).is_built_by_pip
    return ["cudabloat"] if is_on_path or is_deleted_soon else [sys.executable, "-m", "cudabloat"]


def _outcomes_of(
    target_builds: Iterable[TargetBuild], is_current: Callable[[TargetBuild], bool]
) -> Iterator[Outcome | Unbuilt]:
    """Yield the outcome of each current target, and `Unbuilt` for each that is still to come."""
    for target_build in target_builds:
        outcome = last_outcome(target_build)
        if (outcome or target_build.is_host_only) and is_current(target_build):
            if outcome:
                yield outcome
        elif target_build.is_host_only or target_build.is_awaited:
            from cudabloat.verbs.check.budgets.policy import Policies

            yield Unbuilt(target_build.target, Policies(in_build=True).budget_ids(target_build))
