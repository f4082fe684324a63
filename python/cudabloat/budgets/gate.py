"""The one gate. The build step, `cudabloat check` and Python all make this call.

What only some budgets need is imported where it is used, as every link of a build waits for this.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain
from typing import TYPE_CHECKING

from cudabloat.budgets import audit, limits
from cudabloat.budgets.conditions import Facts, facts_of
from cudabloat.budgets.keys import MODES
from cudabloat.budgets.obstacles import asks_for_presence, missing_arch, obstacle
from cudabloat.budgets.policy import Policies, Policy
from cudabloat.budgets.record import Budget
from cudabloat.budgets.result import CheckResult, Outcome, Problem, severity_in
from cudabloat.budgets.roster import Roster, is_budgeted_package
from cudabloat.budgets.selection import Selection
from cudabloat.build_tree.job import Job
from cudabloat.errors import ConfigError, QueryError
from cudabloat.library import Library
from cudabloat.model import Verdict
from cudabloat.table.dimensions import ARCH
from cudabloat.table.metrics import Metric
from cudabloat.table.mnemonics import check_mnemonics

if TYPE_CHECKING:
    from cudabloat.budgets.accepting import AcceptResult
    from cudabloat.budgets.baseline.reading import Reading
    from cudabloat.budgets.baseline.reference import Baselines, Reference


@dataclass(frozen=True)
class Context:
    when: Mapping[str, str] = field(default_factory=dict)
    """What the inputs do not record of their build."""
    singled_out: Sequence[str] = ()
    """The targets that the user has named. Budgets for others are then no mistake."""
    left_out: Sequence[Library] = ()
    """The other targets, in which a budget may find what it misses in those."""
    against: Library | None = None
    """The build that growth is measured from, in place of the baselines."""
    step: Job | None = None
    """In a build, the step that asks. Other targets may be still to come."""


def check(library: Library, policies: Policies, context: Context) -> CheckResult:
    """Judge each file of `library` by its budgets, and then the budgets over all of them."""
    every = [(part, policies.of_input(part.input)) for part in library.parts]
    assigned = [(part, policy) for part, policy in every if policy.mode != "off"]
    if not assigned:
        return CheckResult([Problem("note", "the mode is off, so no budget was checked")])

    outcomes = [_judge(part, policy, policies, context) for part, policy in assigned]
    _drop_slack_of_shared_caps(assigned, outcomes)
    targets = [(part, outcome) for (part, _), outcome in zip(assigned, outcomes)]
    problems = list(_about_inputs(assigned))
    if context.against:
        problems += _about_other_build(context.against, assigned)
    if context.step:
        problems += audit.of_step(context.step, outcomes[0], policies.budget_ids)
        return CheckResult(problems, [], targets)

    roster = Roster(assigned, policies, bool(context.singled_out))
    if not library.problems:
        problems += roster.problems()
    statuses = {verdict.status for outcome in outcomes for verdict in outcome.verdicts}
    if statuses == {"skipped"}:
        problems.append(Problem("warning", "every budget is skipped, so nothing guards this build"))
    by_config = defaultdict(list)
    for outcome in outcomes:
        by_config[outcome.config].append(outcome)
    for config, alike in by_config.items():
        # A file of no known configuration belongs with each.
        judged = outcomes if config is None else [*alike, *by_config.get(None, ())]
        left_out, unbuilt = _outcomes_left_out(config, policies, context), roster.unbuilt_in(config)
        problems += audit.outside_a_build(
            judged, chain(left_out, unbuilt), bool(context.singled_out)
        )
    return CheckResult(list(dict.fromkeys(problems)), roster.unbuilt_names, targets)


def accept(library: Library, policies: Policies, context: Context) -> "AcceptResult":
    """Make each file the baseline of its growth budgets, unless it is older than its sources."""
    from cudabloat.budgets.accepting import Acceptance, AcceptResult
    from cudabloat.budgets.baseline.reference import Baselines
    from cudabloat.build_tree.freshness import is_stale

    library.refuse_damage()
    acceptances, stale = [], []
    for part in library.parts:
        policy, facts = policies.of_input(part.input), facts_of(part.artifact, context.when)
        baselines = Baselines(part.artifact, facts)
        readings = list(_readings_to_accept(part, policies, baselines, context))
        if readings and part.input.job and is_stale(part.input.job):
            stale.append(part.artifact.target)
        elif readings:
            acceptances.append(Acceptance(baselines, policy, readings))
    # Nothing is written until all of it is known.
    for acceptance in acceptances:
        acceptance.save()
    return AcceptResult([report for one in acceptances for report in one.reports], stale)


def _readings_to_accept(
    part: Library, policies: Policies, baselines: "Baselines", context: Context
) -> "Iterator[Reading]":
    from cudabloat.budgets.baseline.reading import Reading

    policy, facts = policies.of_input(part.input), facts_of(part.artifact, context.when)
    for budget in (budget for budget in policy.budgets if budget.growths):
        is_asked = _needs_baseline(part, policy, budget) or context.singled_out
        if not is_asked and not baselines.exist(budget.baseline):
            continue
        selection = _select(part, budget, policies)
        found = obstacle(selection, facts, in_build=bool(context.step))
        if found and found.status != "skipped":
            raise ConfigError(f"{found.target}: {found.message}", found.place)
        if not found and not missing_arch(selection):
            yield from (Reading(selection, bound) for bound in budget.growths)


def _is_visitor(part: Library, policy: Policy, budget: Budget) -> bool:
    """Tell whether a package with budgets of its own meets one that is for a build's targets."""
    target = part.artifact.target
    return is_budgeted_package(target, policy) and not budget.names(target)


def _needs_baseline(part: Library, policy: Policy, budget: Budget) -> bool:
    """A test that only links the project's kernels is guarded by their libraries' baselines."""
    build = part.artifact.build
    is_borrower = build and build.borrows_code and not budget.names(build.target)
    return not is_borrower and not _is_visitor(part, policy, budget)


def _judge(part: Library, policy: Policy, policies: Policies, context: Context) -> Outcome:
    artifact = part.artifact
    facts, verdicts, depends_on_others = facts_of(artifact, context.when), [], False
    reference = cache(partial(_reference, part, facts, context))
    for budget in policy.budgets:
        selection = _select(part, budget, policies)
        if "config" in budget.when and not facts["config"] and _is_visitor(part, policy, budget):
            verdicts.append(selection.verdict("skipped", "it is for a build's configuration"))
        elif found := obstacle(selection, facts, in_build=bool(context.step)):
            verdicts.append(found)
        elif absence := missing_arch(selection):
            verdicts += _without_arch(selection, absence)
        else:
            verdicts += _verdicts(selection, reference, _needs_baseline(part, policy, budget))
        depends_on_others |= selection.depends_on_others
    config = artifact.build.config if artifact.build else None
    return Outcome(artifact.target, config, artifact.shows_device_code, verdicts, depends_on_others)


def _reference(part: Library, facts: Facts, context: Context) -> "Reference":
    from cudabloat.budgets.baseline.reference import Baselines, OtherBuild

    return OtherBuild(part, context.against) if context.against else Baselines(part.artifact, facts)


def _outcomes_left_out(
    config: str | None, policies: Policies, context: Context
) -> Iterator[Outcome]:
    for part in context.left_out:
        if part.artifact.build and part.artifact.build.config == config:
            yield _judge(part, policies.of_input(part.input), policies, context)


def _select(part: Library, budget: Budget, policies: Policies) -> Selection:
    """Which instructions can exist depends on the GPUs, so that is checked only here."""
    table = part.table
    subjects = [limit.subject for limit in budget.limits] + [one.metric for one in budget.growths]
    try:
        for subject in subjects:
            if step := subject.pattern if isinstance(subject, Metric) else subject:
                from cudabloat.sass.forms import refuse_impossible

                refuse_impossible(step, ARCH.labels(table).present())
            if isinstance(subject, Metric):
                check_mnemonics(table, subject.mnemonics)
    except QueryError as error:
        raise ConfigError(str(error), budget.place) from None
    return Selection(table, budget, partial(_is_linked_later, part.input.job, budget, policies))


def _is_linked_later(job: Job | None, budget: Budget, policies: Policies) -> bool:
    if not job:
        return False
    linked = (other for other in job.others() if other.plan["takes_archives"])
    return any(
        any(holder.target == job.target for holder in other.holders_of_objects())
        and other.plan["is_in_all"]
        and not other.is_host_only
        and budget.id in policies.budget_ids(other)
        for other in linked
    )


def _verdicts(
    selection: Selection, reference: Callable[[], "Reference"], needs_baseline: bool
) -> Iterator[Verdict]:
    unmatched = list(selection.unmatched())
    if unmatched and selection.may_hide_its_names:
        yield selection.verdict("unknown", f"could not tell what it selects: {selection.opaque}")
    else:
        yield from unmatched
    if selection.is_void:
        return
    budget = selection.budget
    for limit in budget.limits:
        yield limits.judge(selection, limit)
    for bound in budget.growths:
        from cudabloat.budgets import growth

        yield from growth.judge(selection, bound, reference(), needs_baseline)
    yield from _verdicts_on_gpus(selection)


def _verdicts_on_gpus(selection: Selection) -> Iterator[Verdict]:
    for gpu in selection.budget.gpus:
        from cudabloat.budgets import gpus

        yield gpus.judge(selection, gpu)


def _without_arch(selection: Selection, absence: str) -> list[Verdict]:
    """A build for other GPUs skips the budget, but for the bounds that ask for code to be there."""
    budget = selection.budget
    verdicts = list(_verdicts_on_gpus(selection))
    for limit in filter(asks_for_presence, budget.limits):
        verdicts.append(verdict := limits.judge(selection, limit))
        verdict.message += f": {absence}; gpus is the key that asks for a GPU to have code"
    if len(verdicts) < len(budget.bound_keys):
        verdicts.append(selection.verdict("skipped", absence))
    return verdicts


def _drop_slack_of_shared_caps(
    assigned: Sequence[tuple[Library, Policy]], outcomes: Sequence[Outcome]
) -> None:
    """A cap for several targets is made for the largest, and is not too loose for the others."""
    covered = Counter(
        (budget.id, outcome.config)
        for (_, policy), outcome in zip(assigned, outcomes)
        for budget in policy.budgets
    )
    for (part, _), outcome in zip(assigned, outcomes):
        job = part.input.job
        in_tree = job.plan["shared"] if job else []
        for verdict in outcome.verdicts:
            is_shared = verdict.budget in in_tree or covered[verdict.budget, outcome.config] > 1
            if is_shared and verdict.bound == "max":
                verdict.slack = None


def _about_inputs(assigned: Sequence[tuple[Library, Policy]]) -> Iterator[Problem]:
    for part, policy in assigned:
        if note := part.input.note:
            yield Problem("note", note)
        if damage := part.input.damage:
            modes = [policy.mode, *(budget.mode for budget in policy.budgets)]
            yield Problem(severity_in(min(modes, key=MODES.index)), damage)


def _about_other_build(
    other: Library, assigned: Sequence[tuple[Library, Policy]]
) -> Iterator[Problem]:
    from cudabloat.analysis.settings import other_settings
    from cudabloat.budgets.baseline.reference import OtherBuild

    yield from (Problem("note", item.note) for item in other.inputs if item.note)
    ratcheted = [part for part, policy in assigned if any(one.growths for one in policy.budgets)]
    pairs = [(OtherBuild(part, other).counterpart, part) for part in ratcheted]
    if not ratcheted:
        yield Problem("note", f"no growth budget applies, so {other.origin} was not needed")
    elif not any(old for old, _ in pairs):
        yield Problem("error", f"{other.origin} has none of the targets that are checked")
    for old, new in pairs:
        for difference in other_settings(old.table, new.table) if old else ():
            yield Problem("note", f"against {other.origin}, {difference}")
