"""At configure time: decide which targets are measured, and refuse budgets that cannot apply."""

import hashlib
import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path

from cudabloat import __version__
from cudabloat.budgets.baseline import folder_of
from cudabloat.budgets.config import Config
from cudabloat.budgets.declared import declared_in, declares_budget
from cudabloat.budgets.policy import Policies, Policy
from cudabloat.budgets.result import Problem
from cudabloat.budgets.roster import ONLY_CUDA_TARGETS, unknown_targets
from cudabloat.build_tree.job import Plan, Project, plan_path
from cudabloat.build_tree.records import Record, read_records
from cudabloat.errors import ConfigError
from cudabloat.files import relative_label, write_if_changed
from cudabloat.hook.graph import MEASURABLE, Graph
from cudabloat.hook.projects import read_projects
from cudabloat.model import Declaration
from cudabloat.program import complain

Call = list[str]
"""A function of `steps.cmake`, without its prefix, and the arguments."""


def make_plans(description: Path) -> Iterator[Call]:
    """Write each measured target's plan, and yield the calls that `steps.cmake` is to make."""
    build = _Build(read_records(description, ("build", "project", "directory", "target", "alias")))
    build.refuse_unheard_budgets()
    build.check_config_files()
    files = (file for project in build.projects.values() for file in project["config_files"])
    yield from (["watch_file", file] for file in dict.fromkeys(files))

    state, in_all = description.parent, build.targets_in_all()
    plans = {plan_path(state, target.name) for target in build.measured}
    for leftover in set(state.glob("*.plan")) - plans:
        leftover.unlink()
    ratchets = []
    for target in build.measured:
        folders = build.baseline_folders(target)
        plan = build.plan(target, folders)
        text = json.dumps({**plan, "version": __version__})
        write_if_changed(plan_path(state, target.name), text.encode())
        objects = (
            one.name for one in build.graph.object_libraries(target) if one in build.measured
        )
        yield [
            "measure",
            target.name,
            "ON" if target in in_all else "OFF",
            plan["digest"],
            *objects,
        ]
        yield from (["watch_baselines", folder.as_posix()] for folder in folders)
        if folders:
            ratchets.append(target.name)
    yield ["accept", *ratchets]

    # A target that is alone is audited by its own step.
    audited = [target.name for target in build.measured if target in in_all]
    if build.has_budgets and (not build.measured or (audited and len(build.measured) > 1)):
        yield ["audit", *audited]


class _Build:
    def __init__(self, records: list[Record]) -> None:
        self.record, self.top = records[0], Path(records[0]["top"])
        self.graph = Graph(records)
        self.directories = {record.name: record for record in records if record.kind == "directory"}
        self.projects = read_projects(self.record, [r for r in records if r.kind == "project"])
        self._policies = Policies(in_build=True)
        self._active = {
            root: settings
            for root, project in self.projects.items()
            if project["mode"] != "off"
            and "off" not in (settings := self._policies.of_projects([project], self.top)).values()
        }
        self._own_targets = [one for one in self.graph.targets.values() if not one.flag("IMPORTED")]
        self.measured = {
            one: self._policy(one) for one in self._own_targets if self._is_measured(one)
        }

    @property
    def has_budgets(self) -> bool:
        in_files = any(config.budgets for settings in self._active.values() for config in settings)
        return in_files or any(policy.declarations for policy in self.measured.values())

    def targets_in_all(self) -> set[Record]:
        return self.graph.built_with(filter(self._is_default, self._own_targets))

    def refuse_unheard_budgets(self) -> None:
        """Refuse a budget in CMake code on a target that will never be measured."""
        for target in filter(declares_budget, self._own_targets):
            if target in self.measured:
                continue
            if not any(folder.name in self.projects for folder in self._ancestry(target)):
                cause = "its project does not include CudaBloat"
            elif not self._projects_of(target):
                continue
            elif target["TYPE"] not in MEASURABLE:
                cause = "it has no artifact"
            else:
                cause = "its property CUDABLOAT is OFF"
            place = next((one.place for one in self._declarations(target)), None)
            raise ConfigError(f"{target.name} has a budget, but is not measured: {cause}", place)

    def check_config_files(self) -> None:
        under: dict[Config, list[Record]] = defaultdict(list)
        for target, policy in self.measured.items():
            for config in policy.settings:
                under[config].append(target)
        problems: list[Problem] = []
        for root, settings in self._active.items():
            ((config, mode),) = settings.items()
            is_declared = any(self.measured[target].declarations for target in under[config])
            if self.projects[root]["is_config_chosen"] and not (config.budgets or is_declared):
                message = (
                    "CUDABLOAT_CONFIG names this file, but it has no [[tool.cudabloat.budget]]"
                )
                raise ConfigError(message, config.label)
            # A CPU backend need not have the targets that hold the kernels.
            if self._has_device_code:
                names = [target.name for target in under[config]]
                problems += unknown_targets(config, mode, names, ONLY_CUDA_TARGETS)
        for problem in dict.fromkeys(problems):
            if problem.severity == "error":
                raise ConfigError(problem.message, problem.place)
            complain(problem.severity, problem.message, problem.place)

    def baseline_folders(self, target: Record) -> list[Path]:
        """List the folders of the baselines that the target's verdicts depend on."""
        policy = self.measured[target]
        baselines = [budget.baseline for budget in policy.budgets if budget.growths]
        if any("growth" in declaration.table for declaration in policy.declarations):
            baselines.append(next(iter(policy.settings)).baseline)
        return [folder_of(baseline, target.name) for baseline in dict.fromkeys(baselines)]

    def plan(self, target: Record, baseline_folders: list[Path]) -> Plan:
        policy, projects = self.measured[target], self._projects_of(target)
        output_dir = next(filter(None, (project["output_dir"] for project in projects)), "")
        return Plan(
            projects=projects,
            digest=_digest(policy, baseline_folders),
            shared=[budget.id for budget in policy.budgets if self._coverage[budget.id] > 1],
            is_alone=len(self.measured) == 1,
            is_object_library=target["TYPE"] == "OBJECT_LIBRARY",
            top=str(self.top),
            root=projects[-1]["root"],
            build=self.record.name,
            list_files=self._list_files(target),
            marked_cuda=target.items("marked_cuda"),
            inputs=[item.name for item in self.graph.inputs(target) if item in self.measured],
            output_dir=output_dir,
            multi_config=bool(self.record.flag("multi_config")),
            peers=[one.name for one in self.measured if one is not target] if output_dir else [],
        )

    @cached_property
    def _coverage(self) -> Counter[str]:
        return Counter(budget.id for policy in self.measured.values() for budget in policy.budgets)

    @cached_property
    def _has_device_code(self) -> bool:
        candidates = (target for target in self._own_targets if target["TYPE"] in MEASURABLE)
        return any(map(self.graph.has_device_code, candidates))

    def _policy(self, target: Record) -> Policy:
        """Only the build can read a budget that has a generator expression in it."""
        declarations = self._declarations(target)
        plain = [one for one in declarations if "$<" not in repr(one.table)]
        settings = self._policies.of_projects(self._projects_of(target), self.top)
        policy = self._policies.of_target(target.name, settings, plain)
        return policy._replace(declarations=declarations)

    def _declarations(self, target: Record) -> list[Declaration]:
        label = partial(relative_label, root=self.top)
        return list(declared_in(target, self._list_files(target), label))

    def _list_files(self, target: Record) -> list[str]:
        return [f"{directory.name}/CMakeLists.txt" for directory in self._ancestry(target)]

    def _ancestry(self, target: Record) -> list[Record]:
        """List the target's directory and those above it."""
        chain: list[Record] = []
        directory = self.directories.get(target["SOURCE_DIR"])
        while directory and directory not in chain:
            chain.append(directory)
            directory = self.directories.get(directory["parent"])
        return chain

    def _projects_of(self, target: Record) -> list[Project]:
        """List the projects that hold the target and are not off, the innermost first."""
        roots = (directory.name for directory in self._ancestry(target))
        return [self.projects[root] for root in roots if root in self._active]

    def _is_measured(self, target: Record) -> bool:
        if target["TYPE"] not in MEASURABLE or not self._projects_of(target):
            return False
        if (forced := target.flag("CUDABLOAT")) is not None:
            return forced
        return declares_budget(target) or self.graph.has_device_code(target)

    def _is_default(self, target: Record) -> bool:
        if target["TYPE"] not in MEASURABLE:
            return False
        if target["EXCLUDE_FROM_ALL"]:
            return target.flag("EXCLUDE_FROM_ALL") is False
        return not any(directory.flag("EXCLUDE_FROM_ALL") for directory in self._ancestry(target))


def _digest(policy: Policy, baseline_folders: list[Path]) -> str:
    """Hash what the verdicts depend on. An edit that only moves a budget's line links nothing."""
    budgets = [(budget.id, budget.mode, budget.baseline.path) for budget in policy.budgets]
    files = [(config.name, config.has_settings) for config in policy.settings]
    digest = hashlib.sha256(ascii((policy.mode, budgets, files)).encode())
    for path in sorted(path for folder in baseline_folders for path in folder.glob("*.toml")):
        digest.update(os.fsencode(path.name) + path.read_bytes())
    return digest.hexdigest()
