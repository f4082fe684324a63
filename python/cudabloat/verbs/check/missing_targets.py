"""Finds the budgets whose targets are not among the inputs: misspelt, or not built yet."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from cudabloat.base.errors import did_you_mean
from cudabloat.base.file_names import is_package_name
from cudabloat.base.patterns import Pattern
from cudabloat.base.units import join_first
from cudabloat.binary.manifest import SUFFIX
from cudabloat.binary.model import Mode
from cudabloat.build_tree.target_build import TargetBuild
from cudabloat.library.library import Library
from cudabloat.verbs.check.budgets.budget import Budget, is_budgeted_package
from cudabloat.verbs.check.budgets.config import ConfigFile
from cudabloat.verbs.check.budgets.policy import Policies, Policy
from cudabloat.verbs.check.gate.audit import GUARDS_NOTHING, Unbuilt
from cudabloat.verbs.check.package_budgets import package_budgets
from cudabloat.verbs.check.result import Problem, severity_in

_ONLY_CUDA_TARGETS = (
    "only targets with device code are measured, and the property CUDABLOAT adds any other"
)

MOST_NAMES = 30


def known_targets(names: Collection[str]) -> str:
    """Return the advice that lists the targets of a build which a budget can name."""
    if not names:
        return _ONLY_CUDA_TARGETS
    return f"the targets that are measured are {join_first(sorted(names), MOST_NAMES)}"


def unknown_targets(
    config_file: ConfigFile,
    mode: Mode | None,
    measured: Collection[str],
    all_targets: Collection[str],
    advice: str,
) -> Iterator[tuple[Pattern, Problem]]:
    """Yield each `target` pattern of a file that matches none of the `measured` targets.

    For a name that none of `all_targets` has, suggest a similar one, or else end in `advice`.
    """
    has_packages = any(map(is_package_name, all_targets))
    severity = severity_in(mode or "error")
    for budget in config_file.budgets:
        for pattern in () if budget.optional else budget.targets:
            if is_package_name(pattern.text) and not has_packages:
                continue  # A package is made after the build.
            if not pattern.among(measured):
                if pattern.among(all_targets):
                    hint = f"; {_ONLY_CUDA_TARGETS}"
                else:
                    hint = did_you_mean(pattern.text, all_targets) or f"; {advice}"
                part = "a part of " * any(
                    other.among(all_targets) for other in budget.targets if other is not pattern
                )
                message = (
                    f"{part}{GUARDS_NOTHING}: the target '{pattern.text}' matches nothing{hint}"
                )
                yield pattern, Problem(severity, message, budget.place, budget.id)


class MissingTargets:
    """The targets that the budgets or the build trees have, and the inputs of `check` lack."""

    def __init__(
        self, files: Mapping[Library, Policy], policies: Policies, is_partial: bool
    ) -> None:
        """Compare `files` with their trees. A check `is_partial` if `--target` has chosen them."""
        self._is_partial = is_partial
        self._built = [(file.artifact.target, policy) for file, policy in files.items()]
        self._inputs = [file.input for file in files]
        self._trees = list(dict.fromkeys(item.tree for item in self._inputs if item.tree))
        present = {item.target_build for item in self._inputs if item.target_build}
        configs = {target_build.config for target_build in present}
        self._all_unbuilt = [
            (target_build, policy)
            for tree in self._trees
            for target_build in tree.target_builds
            # Nobody has to build every configuration, so only those that were begun count.
            if target_build.config in configs or not configs
            if target_build not in present and target_build.is_unbuilt
            if (policy := policies.of_target_build(target_build)).mode != "off"
        ]
        self._unbuilt = [] if is_partial else self._all_unbuilt
        """The unbuilt targets that the user has asked to check."""

    @property
    def unbuilt_names(self) -> list[str]:
        return sorted({target_build.target for target_build, _ in self._unbuilt})

    def unbuilt_in(self, config: str | None) -> Iterator[Unbuilt]:
        """Yield all the unbuilt targets of one configuration, for the audit."""
        for target_build, policy in self._all_unbuilt:
            if target_build.config == config:
                yield Unbuilt(target_build.target, [budget.id for budget in policy.budgets])

    def problems(self) -> Iterator[Problem]:
        yield from (Problem("error", tree.why_off) for tree in self._trees if tree.is_off)
        yield from self._budgets_for_other_targets()
        yield from self._budgets_for_unbuilt_targets()
        yield from self._unread_manifests()

    def _budgets_for_other_targets(self) -> Iterator[Problem]:
        """Report the budgets that cover no target here, as mistakes if all targets are here."""
        unbuilt = [(target_build.target, policy) for target_build, policy in self._unbuilt]
        targets_of: dict[ConfigFile, set[str]] = defaultdict(set)
        settings: list[tuple[ConfigFile, Mode | None]] = []
        for target, policy in (*self._built, *unbuilt):
            settings += policy.settings.items()
            for config_file in policy.settings:
                targets_of[config_file].add(target)
        has_only_packages = all(
            is_budgeted_package(target, policy.budgets) for target, policy in self._built
        )
        for config_file, mode in dict.fromkeys(settings):
            targets = sorted(targets_of[config_file])
            if for_packages := package_budgets(config_file, targets):
                yield for_packages.note()
            if self._is_partial or has_only_packages:
                noted = for_packages.places if for_packages else []
                skipped = _skipped_budgets(config_file, targets)
                yield from (problem for problem in skipped if problem.place not in noted)
                continue
            advice = (
                f"the inputs are named {join_first(targets, MOST_NAMES)}, and --target renames one"
            )
            advice = known_targets(targets) if self._trees else advice
            for _, problem in unknown_targets(config_file, mode, targets, targets, advice):
                yield problem

    def _budgets_for_unbuilt_targets(self) -> Iterator[Problem]:
        waiting: dict[str, tuple[Budget, list[str]]] = {}
        for target_build, policy in self._unbuilt:
            for budget in policy.budgets:
                if _requires(budget, target_build):
                    waiting.setdefault(budget.id, (budget, []))[1].append(target_build.label)
        if self._unbuilt:
            names = join_first(
                [target_build.label for target_build, _ in self._unbuilt], MOST_NAMES
            )
            yield Problem("note", f"not built, so not checked: {names}")
        for budget, targets in waiting.values():
            names = join_first(targets, MOST_NAMES)
            message = f"this budget was not checked, as its target is not built: {names}"
            yield Problem(severity_in(budget.mode), message, budget.place, budget.id)

    def _unread_manifests(self) -> Iterator[Problem]:
        """Point to the manifest beside a binary, which alone has the budgets of its build."""
        for path in (item.path for item in self._inputs if not item.target_build):
            if (manifest := path.with_name(path.name + SUFFIX)).is_file():
                message = f"the budgets of {path.name}'s build apply only if you name {manifest}"
                yield Problem("note", message)


def _skipped_budgets(config_file: ConfigFile, targets: Collection[str]) -> Iterator[Problem]:
    for budget in config_file.budgets:
        if not any(map(budget.covers, targets)):
            patterns = " or ".join(pattern.text for pattern in budget.targets)
            message = f"budget skipped: it is for the target {patterns}"
            yield Problem("note", message, budget.place, budget.id)


def _requires(budget: Budget, target_build: TargetBuild) -> bool:
    """Tell whether a budget names this target in this configuration, and is not optional."""
    configs = budget.when.get("config")
    applies = not configs or any(condition.matches(target_build.config) for condition in configs)
    return applies and budget.names(target_build.target) and not budget.optional
