"""Writes the plan of each watched target, and reports the budgets that cannot apply."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from functools import cache, cached_property, partial
from itertools import chain
from pathlib import Path

import msgspec

from cudabloat import __version__
from cudabloat.base.errors import ConfigError
from cudabloat.base.files import relative_label, write_if_changed
from cudabloat.base.program import print_diagnostic
from cudabloat.binary.model import Declaration, Mode
from cudabloat.build_tree.marks import AUDIT_PLAN_FILE, IN_ALL_FILE
from cudabloat.build_tree.ninja_snapshots import take_snapshots
from cudabloat.build_tree.state import (
    SHIPPING_WARNING_MARK,
    STEP_MARKS,
    KeyValues,
    Plan,
    Project,
    plan_path,
    watched_targets,
)
from cudabloat.hook.audit_plan import AuditPlan, DeferredProblem
from cudabloat.hook.configure.description import BuildDescription, read_description
from cudabloat.hook.configure.link_graph import LINKED_TYPES
from cudabloat.hook.configure.steps import (
    TargetSteps,
    cmake_call,
    final_audit_call,
    free_name,
    script_call,
)
from cudabloat.hook.configure.targets import ClassifiedTargets, TargetKind
from cudabloat.hook.manifest_folders import remove_manifests_except
from cudabloat.verbs.check.baseline.storage import folder_of
from cudabloat.verbs.check.budgets.cmake import declared_in, declares_budget
from cudabloat.verbs.check.budgets.config import ConfigFile
from cudabloat.verbs.check.budgets.keys import MODES
from cudabloat.verbs.check.budgets.policy import Policies, Policy, Settings
from cudabloat.verbs.check.missing_targets import known_targets, unknown_targets
from cudabloat.verbs.check.package_budgets import PackageBudgets, package_budgets
from cudabloat.verbs.check.result import Problem, severity_in


def plan_build(state: Path) -> Iterator[str]:
    """Write each watched target's plan, and yield the calls that CMake is to make."""
    description = read_description(state)
    planner = _Planner(description)
    for target, kind in planner.targets.kinds.items():
        yield cmake_call("log", f"{target.name} {kind.value}")

    _clear_earlier_state(state, {target.name for target in planner.watched})
    had_device_code = {path.stem.rpartition(".")[0] for path in state.glob("*.outcome")}
    taken_names = {*description.targets, *description.aliases}
    steps_of, baselines_of, digest = {}, {}, hashlib.sha256()
    for target in planner.watched:
        if folders := planner.baseline_folders(target):
            baselines_of[target.name] = folders
        plan = planner.plan(target, folders)
        text = json.dumps({**plan, "version": __version__}).encode()
        write_if_changed(plan_path(state, target.name), text)
        digest.update(text)
        steps_of[target.name] = TargetSteps(
            target, plan, target.name in had_device_code, taken_names
        )
    audit_plan = planner.audit_plan(list(baselines_of), digest.hexdigest())
    write_if_changed(state / AUDIT_PLAN_FILE, msgspec.json.encode(audit_plan))
    write_if_changed(state / IN_ALL_FILE, planner.list_of_targets_in_all().encode())

    yield script_call()
    covered = planner.covered_targets()
    for name, steps in steps_of.items():
        scope = description.scopes[steps.target["BINARY_DIR"]]
        yield from steps.calls(scope, steps_of, name in covered)
    for name, folders in baselines_of.items():
        yield cmake_call("add_ratchet", name, *(folder.as_posix() for folder in folders))
    has_work = steps_of or audit_plan.has_budgets or audit_plan.deferred_problems
    if has_work and not planner.has_single_target:
        in_all = (steps_of[name] for name in audit_plan.targets)
        name, targets = free_name("cudabloat_patterns", taken_names), planner.targets
        # A custom target may strip a file or add to it, so the audit must not race with any.
        earlier = (
            custom.name
            for custom in targets.custom_in_all
            if not targets.graph.waits_for(custom, name)
        )
        yield final_audit_call(name, audit_plan.build, in_all, covered, earlier)


def _clear_earlier_state(state: Path, watched: Collection[str]) -> None:
    """Remove what no longer holds, and keep the Ninja files that CMake is about to replace."""
    for name in watched_targets(state):
        if name not in watched:
            plan_path(state, name).unlink()
    remove_manifests_except(state, watched)
    (state / SHIPPING_WARNING_MARK).unlink(missing_ok=True)
    marks = (path for suffix in STEP_MARKS for path in state.glob(f"*.{suffix}"))
    take_snapshots(state, (mark.stat().st_mtime_ns for mark in marks))


class _Planner:
    """The targets of a build, together with the budgets that cover them."""

    def __init__(self, description: BuildDescription) -> None:
        """Read the budgets, and report those that cannot apply."""
        self._build, self._projects = description.build, description.projects
        self._top = Path(self._build["top"])
        self._label = cache(partial(relative_label, root=self._top))
        self._policies = Policies(in_build=True)
        for project in self._projects.values():
            _tolerate_missing_config(project)

        self._settings_of: dict[str, Settings] = {}
        """The TOML files of each project that is checked, by the project's root."""
        for root, project in self._projects.items():
            if project["mode"] != "off":
                settings = self._policies.of_projects([project], self._top)
                if "off" not in settings.values():
                    self._settings_of[root] = settings

        self.targets = ClassifiedTargets(description, self._settings_of)
        self.watched = {
            target: self._policy(target)
            for target, kind in self.targets.kinds.items()
            if kind.is_watched
        }
        self._deferred_problems = list(self._report_problems())

    @cached_property
    def has_single_target(self) -> bool:
        """Tell whether there is only one target, whose own step can then do the final audit."""
        is_expected = self.targets.has_likely_cuda and all(map(self._is_expected, self.watched))
        needs_audit = any(not deferred.candidates for deferred in self._deferred_problems)
        needs_audit |= bool(self._package_budgets or self.targets.custom_in_all)
        return len(self.watched) == 1 and is_expected and not needs_audit

    def audit_plan(self, with_baseline: list[str], digest: str) -> AuditPlan:
        configs = (config for settings in self._settings_of.values() for config in settings)
        return AuditPlan(
            build=self._build.name,
            targets=[target.name for target in self._in_all],
            deferred_problems=self._deferred_problems,
            package_budgets=self._package_budgets,
            has_budgets=any(config.budgets for config in configs)
            or any(policy.declarations for policy in self.watched.values()),
            with_baseline=with_baseline,
            digest=digest,
        )

    def list_of_targets_in_all(self) -> str:
        """Return the text of `IN_ALL_FILE`."""

        def is_only_scanned(target: KeyValues) -> bool:
            return not self._is_expected(target) and bool(target.flag("_CUDABLOAT_HAS_POST_BUILD"))

        return "".join(
            f"{'scanned' if is_only_scanned(target) else 'always'} {target.name}\n"
            for target in self._in_all
        )

    def covered_targets(self) -> set[str]:
        """Name the targets that a build of `all` checks at a link, and again in the final audit.

        Their companions would only find the work done. A single target has no final audit.
        """
        if self.has_single_target:
            return set()
        linked = [target for target in self._in_all if target.flag("_CUDABLOAT_HAS_POST_BUILD")]
        libraries = map(self.targets.graph.object_libraries, linked)
        return {target.name for target in chain(linked, *libraries)}

    def baseline_folders(self, target: KeyValues) -> list[Path]:
        """List the folders of the baselines that the target's verdicts depend on."""
        policy = self.watched[target]
        baselines = [budget.baseline for budget in policy.budgets if budget.growths]
        if any("growth" in declaration.table for declaration in policy.declarations):
            baselines.append(next(iter(policy.settings)).baseline)
        return [folder_of(baseline, target.name) for baseline in dict.fromkeys(baselines)]

    def plan(self, target: KeyValues, baseline_folders: list[Path]) -> Plan:
        policy, projects = self.watched[target], self._projects_of(target)
        object_libraries = self.targets.graph.object_libraries(target)
        links = self.targets.graph.nearest_among(target, self._static_and_object_libraries)
        return Plan(
            projects=projects,
            digest=_digest(policy, baseline_folders),
            shared=[budget.id for budget in policy.budgets if self._target_counts[budget.id] > 1],
            is_always_measured=self.targets.kinds[target].is_always_measured,
            is_expected=self._is_expected(target),
            is_in_all=target in self.targets.in_all,
            is_alone=self.has_single_target,
            is_object_library=target["TYPE"] == "OBJECT_LIBRARY",
            takes_archives=target["TYPE"] in LINKED_TYPES,
            top=str(self._top),
            root=projects[-1]["root"],
            build=self._build.name,
            list_files=self.targets.list_files_of(target),
            inputs=[library.name for library in object_libraries if library in self.watched],
            links=[library.name for library in links],
            manifest_dir=next(filter(None, (project["manifest_dir"] for project in projects)), ""),
            output_dir=next(filter(None, (project["output_dir"] for project in projects)), ""),
            multi_config=bool(self._build.flag("multi_config")),
        )

    def _report_problems(self) -> Iterator[DeferredProblem]:
        """Report the budgets that cannot apply, and yield what is left for the end of the build."""
        for problem in (*self._problems_from_cmake(), *self._budgets_of_unmeasured_targets()):
            yield from _report_or_defer(problem)
        yield from self._check_config_files()

    def _problems_from_cmake(self) -> Iterator[Problem]:
        """Yield the calls that had nothing to apply to, which CMake defers under `maintainer`."""
        for key, value in self._build.lines:
            if key == "problem":
                file, _, message = value.partition("\t")
                yield Problem("note", message, self._label(Path(file)))

    def _budgets_of_unmeasured_targets(self) -> Iterator[Problem]:
        """Yield a problem where CMake code asks something of a target that is never measured."""
        for target, kind in self.targets.kinds.items():
            if kind.is_watched or kind is TargetKind.MODE_OFF:
                continue
            if declares_budget(target):
                place = next((budget.place for budget in self._declarations(target)), None)
                message = f"{target.name} has a budget, but {kind.value}"
                yield Problem(severity_in(self._mode_of(target)), message, place)
            elif target.flag("CUDABLOAT") and kind is TargetKind.NO_ARTIFACT:
                message = f"{target.name} has the property CUDABLOAT, but {kind.value}"
                place = self._label(Path(self.targets.list_files_of(target)[0]))
                yield Problem(severity_in(self._mode_of(target)), message, place)
            elif kind is TargetKind.UNUSABLE_NAME:
                yield self._problem_of_unusable_name(target)

    def _problem_of_unusable_name(self, target: KeyValues) -> Problem:
        """Return a problem that stops nothing unless the target is likely to have device code."""
        message = f"{target.name} {TargetKind.UNUSABLE_NAME.value}"
        remedy = "rename it, or set its property CUDABLOAT to OFF"
        place = self._label(Path(self.targets.list_files_of(target)[0]))
        mode = self._mode_of(target) if self.targets.graph.is_likely_cuda(target) else "maintainer"
        return Problem(severity_in(mode), f"{message}; {remedy}", place)

    def _mode_of(self, target: KeyValues) -> Mode:
        """Return the target's mode. One outside all checked projects gets their strictest mode."""
        if self._projects_of(target):
            return self._policy(target).mode
        modes = (
            mode or "error" for settings in self._settings_of.values() for mode in settings.values()
        )
        return min(modes, key=MODES.index, default="warn")

    def _check_config_files(self) -> Iterator[DeferredProblem]:
        """Report a CUDABLOAT_CONFIG without budgets, and `target` patterns that match nothing."""
        targets_of: dict[ConfigFile, list[KeyValues]] = defaultdict(list)
        for target, policy in self.watched.items():
            for config in policy.settings:
                targets_of[config].append(target)
        seen = set()
        for root, settings in self._settings_of.items():
            for config, mode in settings.items():
                targets = targets_of[config]
                has_budgets = config.budgets or any(
                    self.watched[target].declarations for target in targets
                )
                if self._projects[root]["is_config_chosen"] and not has_budgets:
                    message = (
                        "CUDABLOAT_CONFIG names this file, but it has no [[tool.cudabloat.budget]]"
                    )
                    problem = Problem(
                        "warning" if mode == "warn" else "error", message, config.label
                    )
                    yield from _report_or_defer(problem)
                if config not in seen:
                    seen.add(config)
                    yield from self._check_target_patterns(config, mode, targets)

    def _check_target_patterns(
        self, config: ConfigFile, mode: Mode | None, targets: list[KeyValues]
    ) -> Iterator[DeferredProblem]:
        """Report or defer each `target` pattern that matches no target that is always measured."""
        kinds = self.targets.kinds
        measured = {target.name for target in targets if kinds[target].is_always_measured}
        names = dict.fromkeys(target.name for target in targets)
        advice = known_targets({target.name for target in targets if kinds[target].is_expected})
        for pattern, problem in unknown_targets(config, mode, measured, names, advice):
            candidates = pattern.among(names)
            # A CPU backend need not have the targets that hold the kernels.
            if candidates or not self.targets.has_likely_cuda:
                yield DeferredProblem(problem, candidates)
            else:
                yield from _report_or_defer(problem)

    @cached_property
    def _in_all(self) -> list[KeyValues]:
        return [target for target in self.watched if target in self.targets.in_all]

    @cached_property
    def _package_budgets(self) -> list[PackageBudgets]:
        configs = (config for settings in self._settings_of.values() for config in settings)
        names = [target.name for target in self.watched]
        per_config = (package_budgets(config, names) for config in dict.fromkeys(configs))
        return list(filter(None, per_config))

    @cached_property
    def _target_counts(self) -> Counter[str]:
        """Count, by each budget's id, the targets that it covers and that may have device code."""
        policies = (self.watched[target] for target in filter(self._is_expected, self.watched))
        return Counter(budget.id for policy in policies for budget in policy.budgets)

    @cached_property
    def _static_and_object_libraries(self) -> set[KeyValues]:
        types = ("STATIC_LIBRARY", "OBJECT_LIBRARY")
        return {target for target in self.watched if target["TYPE"] in types}

    def _is_expected(self, target: KeyValues) -> bool:
        return self.targets.kinds[target].is_expected

    def _policy(self, target: KeyValues) -> Policy:
        """Return the target's policy, as far as it is known before the build.

        A budget with a generator expression is listed as a declaration, but is not parsed.
        """
        declarations = self._declarations(target)
        literal = [budget for budget in declarations if "$<" not in repr(budget.table)]
        settings: Settings = {}
        for project in self._projects_of(target):
            settings |= self._settings_of[project["root"]]
        policy = self._policies.of_target(target.name, settings, literal)
        return policy._replace(declarations=declarations)

    def _declarations(self, target: KeyValues) -> list[Declaration]:
        return list(declared_in(target, self.targets.list_files_of(target), self._label))

    def _projects_of(self, target: KeyValues) -> list[Project]:
        """List the checked projects that contain the target, the innermost first."""
        roots = self.targets.folders_of(target)
        return [self._projects[root] for root in roots if root in self._settings_of]


def _report_or_defer(problem: Problem) -> list[DeferredProblem]:
    """Raise an error, print a warning, or return a note for the end of the build."""
    if problem.severity == "error":
        raise ConfigError(problem.message, problem.place)
    if problem.severity == "note":
        return [DeferredProblem(problem, [])]
    print_diagnostic(problem.severity, problem.message, problem.place)
    return []


def _tolerate_missing_config(project: Project) -> None:
    """Under `warn`, go on without the file that CUDABLOAT_CONFIG names if it does not exist."""
    file = project["config_files"][0]
    if project["mode"] == "warn" and project["is_config_chosen"] and not Path(file).exists():
        print_diagnostic("warning", "CUDABLOAT_CONFIG names this file, but it does not exist", file)
        project["is_config_chosen"] = False


def _digest(policy: Policy, baseline_folders: list[Path]) -> str:
    """Hash what the verdicts depend on. An edit that only moves a budget's line links nothing."""
    budgets = [(budget.id, budget.mode, budget.baseline.path) for budget in policy.budgets]
    files = [(config.name, config.has_settings) for config in policy.settings]
    digest = hashlib.sha256(ascii((policy.mode, budgets, files)).encode())
    for folder in baseline_folders:
        for path in sorted(filter(Path.is_file, folder.rglob("*"))):
            name, content = path.relative_to(folder).as_posix(), path.read_bytes()
            digest.update(ascii((name, len(content))).encode() + content)
    return digest.hexdigest()
