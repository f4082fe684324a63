"""Runs the gate on a target that the build has measured, and prints the verdicts.

A target without budgets needs neither the gate nor numpy, so they are imported where needed.
"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from cudabloat.base.program import diagnostic_detail, print_line
from cudabloat.binary.manifest import write_manifest
from cudabloat.binary.model import UNKNOWN_OPCODE, Artifact
from cudabloat.build_tree.target_build import TargetBuild
from cudabloat.build_tree.tree import BuildTree
from cudabloat.hook.step.analyzer.edit_effects import worse_kernel_lines
from cudabloat.hook.step.analyzer.failures import already_explained, end_step_with
from cudabloat.hook.step.analyzer.outcomes import (
    KEEPING_PIPS_FOLDER,
    audit_step,
    cudabloat_command,
    growth_commands,
)
from cudabloat.hook.step.analyzer.relink_record import Printed, write_relink_record
from cudabloat.library.library import Input, Library
from cudabloat.verbs.check.budgets.policy import Policies, Policy
from cudabloat.verbs.check.gate.outcome import outcome_of
from cudabloat.verbs.check.per_target import (
    drop_slack_of_shared_caps,
    gather,
    problems_of_input,
    summarize_targets,
    with_explained_failures,
)
from cudabloat.verbs.check.result import MODE_IS_OFF, AdviceRequest, CheckResult, Outcome
from cudabloat.verbs.check.view.diagnostics import (
    DiagnosticContext,
    diagnostics,
    finding_of,
    next_steps,
    summary_lines,
)

if TYPE_CHECKING:
    from cudabloat.verbs.check.gate.host_bounds import SizeBound
    from cudabloat.verbs.check.gate.judge import Target


def judge(target_build: TargetBuild, artifact: Artifact, previous: Artifact | None) -> int:
    """Judge a target, write its manifest, print the result, and return the exit status."""
    policies = Policies(in_build=True)
    policy = policies.of_target_build(target_build)
    assert artifact.build
    artifact.build.budgets = list(policy.declarations)
    artifact.build.config_files = [config.name for config in policy.settings if config.has_settings]
    artifact.build.mode = target_build.plan["projects"][0]["mode"] or None
    library = Library([Input(target_build.files[0], artifact, target_build.files, target_build)])
    try:
        target = gather(library, policy, policies, {}) if policy.budgets else None
        result = _check(target, library, policy, target_build)
        artifact.verdicts = result.verdicts
        if result.status and _counts_host_bytes(policy):
            # An accept needs the host symbols, and the binary may be gone by then.
            from cudabloat.library.table.host_sizes import whole_summary

            artifact.host_summary = whole_summary(library.table)
    finally:
        # Make deletes an artifact whose step fails, and then the manifest is all that is left.
        write_manifest(artifact, *target_build.manifests)

    for line in summary_lines(result, previous):
        print_line(line)
    if previous:
        for line in worse_kernel_lines(target_build, previous, artifact):
            print_line(diagnostic_detail(line))
    messages = _diagnostics(result, target_build)
    for line in messages:
        print(line, file=sys.stderr)
    if _is_repeatable(result, artifact):
        bounds = _size_bounds(target, artifact)
        if bounds is not None:
            (line,) = summary_lines(result)
            printed = Printed(line, messages)
            baselines = _baselines(target_build, policy)
            write_relink_record(target_build, artifact, bounds, baselines, printed)
    return result.status


def _check(
    target: "Target | None", library: Library, policy: Policy, target_build: TargetBuild
) -> CheckResult:
    if policy.mode == "off":
        return CheckResult([MODE_IS_OFF])
    outcome = _outcome(target, library.artifact)
    drop_slack_of_shared_caps(outcome, target_build.plan["shared"])
    problems = [*problems_of_input(library.input, policy), *audit_step(target_build, outcome)]
    return CheckResult(problems, [], summarize_targets([(library, outcome)]))


def _outcome(target: "Target | None", artifact: Artifact) -> Outcome:
    if not target:
        return outcome_of(artifact, [])
    from cudabloat.verbs.check.gate import judge as gate

    return gate.judge(target)


def _size_bounds(target: "Target | None", artifact: Artifact) -> "list[SizeBound] | None":
    if not target:
        return []
    from cudabloat.verbs.check.gate.host_bounds import size_bounds

    return size_bounds(target, artifact.verdicts)


def _diagnostics(result: CheckResult, target_build: TargetBuild) -> list[str]:
    if not result.problems and all(verdict.status == "passed" for verdict in result.verdicts):
        return []
    failures = [verdict for verdict in result.verdicts if verdict.status == "failed"]
    findings = set(map(finding_of, failures))
    context = DiagnosticContext(
        Path(target_build.plan["top"]),
        growth_commands(target_build),
        cudabloat_command(target_build.build_folder),
        str(target_build.relative_to_top(target_build.manifests[-1])),
        already_explained(target_build, findings) if result.status else (),
        is_in_build=True,
    )
    result = with_explained_failures(result)
    steps = next_steps(result, context, _advice_requests(result, target_build))
    if not result.status:
        return [*diagnostics(result, context), *steps]
    end_step_with(steps, (verdict.place for verdict in failures))
    return list(diagnostics(result, context))


def _is_repeatable(result: CheckResult, artifact: Artifact) -> bool:
    """Tell whether the same code will get the same verdicts, in the same words.

    A failure is explained from the sources. An unknown verdict or opcode may lack only a tool. A
    deferred verdict depends on other targets.
    """
    if result.status or not result.targets or artifact.problems:
        return False
    if any(UNKNOWN_OPCODE in contents.opcodes for contents in artifact.contents.values()):
        return False
    return not any(
        verdict.status in ("failed", "unknown") or verdict.deferred for verdict in result.verdicts
    )


def _baselines(target_build: TargetBuild, policy: Policy) -> list[Path]:
    """List the folders of the target's baselines."""
    if not policy.baseline_folders:
        return []
    from cudabloat.verbs.check.baseline.storage import folder_of

    return [folder_of(folder, target_build.target) for folder in policy.baseline_folders]


def _counts_host_bytes(policy: Policy) -> bool:
    return any(metric.counts_host_bytes for budget in policy.budgets for metric in budget.metrics)


def _advice_requests(result: CheckResult, target_build: TargetBuild) -> list[AdviceRequest]:
    """Ask for advice on a manifest, as Make deletes the artifact of a step that fails.

    pip deletes the whole build folder, so there the copy under CUDABLOAT_OUTPUT_DIR is named.
    """
    if not any(verdict.status == "failed" for verdict in result.verdicts):
        return []
    from cudabloat.verbs.check.size_advice import advice_requests

    requests = advice_requests(result)
    is_built_by_pip = BuildTree(target_build.build_folder).is_built_by_pip
    manifest = target_build.manifests[-1] if is_built_by_pip else target_build.manifest
    for request in requests:
        request.input = manifest
        if is_built_by_pip and manifest.is_relative_to(target_build.build_folder):
            request.caveat = KEEPING_PIPS_FOLDER
    return requests
