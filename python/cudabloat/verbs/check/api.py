"""The functions behind `cudabloat check`, and its `--accept` and `--suggest`.

A build step judges one target, and leaves some questions to the end of the build. `check()` has all
the targets at once, so it answers those too, such as whether a pattern matches in any of them.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from cudabloat.base.errors import ConfigError
from cudabloat.base.file_names import is_package_name
from cudabloat.base.units import join_first
from cudabloat.build_tree.freshness import Freshness, FreshnessChecker
from cudabloat.library.api import load, with_traces
from cudabloat.library.launches import join_traces
from cudabloat.library.library import Library, Names, as_list
from cudabloat.library.loader import InputLike, StrPath, open_library
from cudabloat.profilers.events import Trace
from cudabloat.verbs.check.accept import write_baselines
from cudabloat.verbs.check.against import Against, open_against
from cudabloat.verbs.check.budgets.budget import is_budgeted_package
from cudabloat.verbs.check.budgets.conditions import config_of, parse_given_facts
from cudabloat.verbs.check.budgets.keys import parse_mode, strictest
from cudabloat.verbs.check.budgets.policy import Policies, Policy
from cudabloat.verbs.check.gate import audit
from cudabloat.verbs.check.gate import judge as gate
from cudabloat.verbs.check.missing_targets import MOST_NAMES, MissingTargets
from cudabloat.verbs.check.per_target import (
    drop_slack_of_shared_caps,
    gather,
    problems_of_input,
    summarize_targets,
)
from cudabloat.verbs.check.request import CheckRequest, select_builds, select_targets
from cudabloat.verbs.check.result import (
    MODE_IS_OFF,
    AcceptResult,
    CheckResult,
    NotRecorded,
    Outcome,
    Problem,
    severity_in,
)
from cudabloat.verbs.check.suggest import suggested_budgets
from cudabloat.verbs.check.unfilled_trailers import unfilled_trailers

if TYPE_CHECKING:
    from cudabloat.verbs.diff.result import DiffOverview, NotCompared

_MOST_OUTDATED = 10


def check(
    *paths: InputLike,
    config: StrPath | None = None,
    mode: str | None = None,
    target: Names | None = None,
    when: Mapping[str, str] | None = None,
    against: InputLike | None = None,
    traces: Sequence[Trace | StrPath] = (),
    jobs: int | None = None,
) -> CheckResult:
    """Judge the inputs by their budgets, as a build and `cudabloat check` do.

    The arguments are that command's options. A budget that is broken, or cannot be judged, shows in
    the result. A file or a budget that cannot be read raises a `CudaBloatError`.

    >>> budget = "[[tool.cudabloat.budget]]\\nmax = { spills = 0 }"
    >>> _ = Path("budgets.toml").write_text(budget)
    >>> result = cudabloat.check("libkernels.so", config="budgets.toml")
    >>> result.status
    1
    >>> (verdict,) = result.verdicts
    >>> verdict.metric, verdict.status, verdict.judged, verdict.judged_unit
    ('spills', 'failed', 13, 'kernels')
    """
    request = _request(paths, config, mode, target, when, traces, jobs)
    if against is None:
        return _check(request, None)
    return _check(request, open_against(against, request.library, jobs))


def changes(
    library: Library, base: InputLike, target: Names, when: Mapping[str, str], jobs: int | None
) -> "DiffOverview | NotCompared | NotRecorded":
    """Compare with `base` the targets that `check()` judges when it has these arguments."""
    # Only a comment needs a diff, which is slow to import.
    from cudabloat.verbs.check.changes import changes_since

    request = _request([library], None, None, target, when)
    return changes_since(open_against(base, request.library, jobs), request)


def accept(
    *paths: InputLike,
    config: StrPath | None = None,
    target: Names | None = None,
    when: Mapping[str, str] | None = None,
    traces: Sequence[Trace | StrPath] = (),
    force: bool = False,
) -> AcceptResult:
    """Make the inputs the baseline of their growth budgets."""
    # The baselines are written even if the project's mode is `off`.
    result = write_baselines(_request(paths, config, "error", target, when, traces), force)
    if not result.accepted and not result.problems:
        raise ConfigError("no growth budget applies, so there is no baseline to write")
    return result


def suggest(
    *paths: InputLike,
    config: StrPath | None = None,
    target: Names | None = None,
    headroom: float = 0.1,
) -> str:
    """Return TOML with budgets that the inputs meet, to append to their TOML file."""
    existing = config if config and Path(config).exists() else None
    request = _request([load(*paths)], existing, "error", target)
    *_, outermost = request.policies.of_input(request.library.inputs[0]).settings
    return suggested_budgets(request.library, outermost, headroom)


def _request(
    sources: Sequence[InputLike],
    config: StrPath | None,
    mode: str | None,
    target: Names | None,
    when: Mapping[str, str] | None = None,
    traces: Sequence[Trace | StrPath] = (),
    jobs: int | None = None,
) -> CheckRequest:
    given_facts, targets = parse_given_facts(when or {}), as_list(target or ())
    library = select_builds(open_library(sources, jobs), given_facts)
    library, others = select_targets(library, targets) if targets else (library, [])
    if traces := traces or library.traces:
        library = with_traces(library, traces)
        join_traces([file.table for file in library.per_input], library.traces)
    tree = library.inputs[0].tree
    policies = Policies(
        config=Path(config) if config else None,
        mode=parse_mode(mode) if mode else None,
        source_folder=tree.source_folder if tree else None,
    )
    return CheckRequest(library, policies, given_facts, targets, others)


def _check(request: CheckRequest, against: Against | None) -> CheckResult:
    """Judge each file by its budgets, and then audit the budgets across all the files."""
    library, policies = request.library, request.policies
    files = {
        file: policy
        for file in library.per_input
        if (policy := policies.of_input(file.input)).mode != "off"
    }
    if not files:
        return CheckResult([MODE_IS_OFF])
    problems: list[Problem] = []
    for file in _source_archives(files):
        del files[file]
        reason = "it has no device code, and no budget names it"
        problems.append(Problem("note", f"{file.artifact.target} was not checked, as {reason}"))

    @cache
    def judge(file: Library) -> Outcome:
        other_build = against.reference_for if against else None
        policy = policies.of_input(file.input)
        return gate.judge(gather(file, policy, policies, request.given_facts, other_build))

    outcomes = list(map(judge, files))
    _drop_shared_slack(files, outcomes)
    for file, policy in files.items():
        problems += problems_of_input(file.input, policy)
    if against:
        against.apply_trailers(outcomes)
        problems += unfilled_trailers(against.library, outcomes) if against.library else ()
        problems += against.problems([file for file in files if files[file].baseline_folders])
    missing = MissingTargets(files, policies, is_partial=bool(request.named_targets))
    outdated: list[str] = []
    if not library.problems:
        target_builds = filter(None, (file.input.target_build for file in files))
        answers = list(map(FreshnessChecker().freshness, target_builds))
        outdated = [answer.message for answer in answers if answer.state == "outdated"]
        problems += (*missing.problems(), *_notes_on_outdated(outdated), *_unknown_age(answers))
    problems += _audit(request, outcomes, missing, judge)
    if all(problem.severity == "note" for problem in problems):
        problems += _nothing_judged(list(files.values()), outcomes)
    targets = summarize_targets(list(zip(files, outcomes)))
    return CheckResult(
        list(dict.fromkeys(problems)), missing.unbuilt_names, targets, outdated=outdated
    )


def _source_archives(files: Mapping[Library, Policy]) -> list[Library]:
    """List the packages without device code that lie beside those which the budgets name.

    `dist/` usually holds an sdist too, and the budgets for a build's targets are not meant for it.
    """
    named = [
        file
        for file, policy in files.items()
        if is_budgeted_package(file.artifact.target, policy.budgets)
    ]
    return [
        file
        for file in (files if named else ())
        if file not in named and is_package_name(file.artifact.target)
        if not file.artifact.shows_device_code and not file.problems
    ]


def _audit(
    request: CheckRequest,
    outcomes: Sequence[Outcome],
    missing: MissingTargets,
    judge: Callable[[Library], Outcome],
) -> Iterator[Problem]:
    """Audit each configuration. A target that was not asked for is judged only if need be."""
    by_config = defaultdict(list)
    for outcome in outcomes:
        by_config[outcome.config].append(outcome)
    for config, in_config in by_config.items():
        # A file whose configuration is unknown is audited with every configuration.
        judged = outcomes if config is None else [*in_config, *by_config.get(None, ())]
        other_files = [file for file in request.other_targets if config_of(file.artifact) == config]
        others = chain[Outcome | audit.Unbuilt](map(judge, other_files), missing.unbuilt_in(config))
        yield from audit.unmatched_in_check(judged, others, bool(request.named_targets))
        yield from audit.unjudged_by_links(judged, map(judge, other_files))


def _drop_shared_slack(files: Mapping[Library, Policy], outcomes: Sequence[Outcome]) -> None:
    """Drop the slack of the caps that cover several of these files, or of their trees' targets."""
    covered = Counter(
        (budget.id, config_of(file.artifact))
        for file, policy in files.items()
        for budget in policy.budgets
    )
    for (file, policy), outcome in zip(files.items(), outcomes):
        shared = [budget.id for budget in policy.budgets if covered[budget.id, outcome.config] > 1]
        in_tree = file.input.target_build.plan["shared"] if file.input.target_build else []
        drop_slack_of_shared_caps(outcome, shared + in_tree)


def _notes_on_outdated(outdated: Sequence[str]) -> Iterator[Problem]:
    for message in outdated[:_MOST_OUTDATED]:
        yield Problem("note", f"{message}; it is judged as it was built")
    if len(outdated) > _MOST_OUTDATED:
        yield Problem("note", f"and {len(outdated) - _MOST_OUTDATED:,} more are out of date")


def _unknown_age(answers: Sequence[Freshness]) -> Iterator[Problem]:
    """Say that it is unknown whether some targets are out of date."""
    # One note will do, as the cause is usually the same for the whole tree.
    if unknown := [answer.message for answer in answers if answer.state == "unknown"]:
        more = f" (and {len(unknown) - 1:,} more)" if len(unknown) > 1 else ""
        yield Problem("note", unknown[0] + more)


def _nothing_judged(policies: Sequence[Policy], outcomes: Sequence[Outcome]) -> Iterator[Problem]:
    """Report a check that has judged nothing, unless every budget is optional."""
    statuses = {verdict.status for outcome in outcomes for verdict in outcome.verdicts}
    if statuses - {"skipped", "unmatched"}:
        return
    config_files = [config_file for policy in policies for config_file in policy.settings]
    covering = [budget for policy in policies for budget in policy.budgets]
    budgets = covering or [budget for config_file in config_files for budget in config_file.budgets]
    required = [budget for budget in budgets if not budget.optional]
    if covering and required:
        severity = severity_in(strictest(budget.mode for budget in required))
        message = "no budget was checked, so nothing guards this build"
        remedy = "; if that is as it should be, set optional = true"
        yield Problem(severity, message + remedy, config_files[-1].label)
    elif required or not budgets:
        targets = join_first(sorted({outcome.target for outcome in outcomes}), MOST_NAMES)
        message = f"there is no budget for {targets}; --suggest prints some"
        yield Problem("error", message, config_files[-1].label)
