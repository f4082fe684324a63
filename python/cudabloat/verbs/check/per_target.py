"""The work on one target that a build step and `check` share, before the gate and after it.

The gate reads no file, so `gather` reads the baselines and the build tree for it. A view computes
nothing, so `summarize_targets` queries the figures that are shown beside the verdicts.

A build step waits for each import, so what only some budgets need is imported where it is used.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from cudabloat.base.short_names import ShortLabels
from cudabloat.binary.model import Artifact
from cudabloat.build_tree.target_build import TargetBuild
from cudabloat.library.file_summary import summarize_file
from cudabloat.library.library import Input, Library
from cudabloat.verbs.check.budgets.conditions import facts_of
from cudabloat.verbs.check.budgets.keys import strictest
from cudabloat.verbs.check.budgets.policy import Policies, Policy
from cudabloat.verbs.check.result import (
    CheckedTarget,
    CheckResult,
    Outcome,
    Problem,
    severity_in,
)

if TYPE_CHECKING:
    from cudabloat.verbs.check.baseline.reference import GrowthReference
    from cudabloat.verbs.check.gate.judge import Target

_MOST_EXPLAINED_FAILURES = 10


def gather(
    file: Library,
    policy: Policy,
    policies: Policies,
    given_facts: Mapping[str, str],
    other_build: "Callable[[Library], GrowthReference] | None" = None,
) -> "Target":
    """Read all that the verdicts on one file depend on.

    `given_facts` are those of `--when`. With `other_build`, growth is measured from what that
    returns for the file, and not from the baselines.
    """
    from cudabloat.verbs.check.gate.judge import Target

    artifact, target_build = file.artifact, file.input.target_build
    facts, reference = facts_of(artifact, given_facts), None
    if folders := policy.baseline_folders:
        from cudabloat.verbs.check.baseline.storage import read_baselines

        reference = other_build(file) if other_build else read_baselines(folders, artifact, facts)
    linked_later: set[str] = set()
    if target_build and policy.budgets and _awaits_link(artifact, target_build):
        for dependent in _targets_that_link(target_build):
            linked_later.update(policies.budget_ids(dependent))
    return Target(file.table, policy.budgets, facts, reference, linked_later, policies.in_build)


def problems_of_input(item: Input, policy: Policy) -> Iterator[Problem]:
    """Report the input's note, and any damage to its file."""
    if item.note:
        yield Problem("note", item.note)
    if item.damage:
        mode = strictest([policy.mode, *(budget.mode for budget in policy.budgets)])
        yield Problem(severity_in(mode), item.damage)


def drop_slack_of_shared_caps(outcome: Outcome, shared: list[str]) -> None:
    """Do not call a `max` too loose if its budget is one of those `shared` by several targets.

    Such a cap is chosen for the largest of them.
    """
    for verdict in outcome.verdicts:
        if verdict.bound == "max" and verdict.budget in shared:
            verdict.slack = None


def summarize_targets(judged: Sequence[tuple[Library, Outcome]]) -> list[CheckedTarget]:
    """Pair the outcome of each file with what is shown beside it."""
    short_labels = ShortLabels(name for file, _ in judged for name in _kernel_labels(file))
    return [
        CheckedTarget(outcome, summarize_file(file), short_labels, file) for file, outcome in judged
    ]


def _kernel_labels(file: Library) -> list[str]:
    from cudabloat.library.table import bodies

    return file.table.cached(bodies.kernels).present()


def _awaits_link(artifact: Artifact, target_build: TargetBuild) -> bool:
    """Tell whether this is a library whose device code is finished only by a later link."""
    has_lto = any(image.kind in ("lto", "host-lto") for image in artifact.images)
    is_relocatable = any(contents.relocatable for contents in artifact.contents.values())
    return not target_build.plan["takes_archives"] and (has_lto or is_relocatable)


def _targets_that_link(target_build: TargetBuild) -> Iterator[TargetBuild]:
    """Yield the targets of `all` that link this one."""
    for candidate in target_build.siblings():
        is_linked = candidate.plan["takes_archives"] and candidate.plan["is_in_all"]
        holders = (
            candidate.with_linked_libraries() if is_linked and not candidate.is_host_only else ()
        )
        if any(holder.target == target_build.target for holder in holders):
            yield candidate


def with_explained_failures(result: CheckResult) -> CheckResult:
    """Add the kernels and the source lines behind the first failures, for the diagnostics.

    This may start nvdisasm, so it is left to those who print the diagnostics.
    """
    failures = [
        (target.library, verdict)
        for target in result.targets
        if not target.library.problems
        for verdict in target.outcome.verdicts
        if verdict.status == "failed" and verdict.bodies
    ]
    if not failures:
        return result
    # A build step whose budgets are met should not wait for this import.
    from cudabloat.verbs.explain.quick_lines import explain_failure

    explained = [explain_failure(*failure) for failure in failures[:_MOST_EXPLAINED_FAILURES]]
    return replace(result, explained_failures=explained)
