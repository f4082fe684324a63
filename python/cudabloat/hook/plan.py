"""At configure time: decide which targets are measured, and which budgets each must meet."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cudabloat import __version__
from cudabloat.budgets.baseline import folder_of
from cudabloat.budgets.config import Config, check_targets, default_config, read_config
from cudabloat.budgets.record import Budget, Mode, parse_budget, parse_mode
from cudabloat.files import relative_label, write_if_changed
from cudabloat.hook.declared import declared_in
from cudabloat.hook.graph import MEASURABLE, Graph
from cudabloat.hook.job import Plan, PlannedBudget, plan_path
from cudabloat.hook.records import Record, read_records


class _Project(NamedTuple):
    root: str
    config: Config
    output_dir: str


def make_plans(description: Path) -> Iterator[list[str]]:
    """Write each measured target's plan, and yield the calls that `steps.cmake` is to make."""
    build = _Build(read_records(description, ("build", "project", "directory", "target", "alias")))
    build.check_target_patterns()
    in_all = build.graph.built_with(filter(build.is_in_all, build.graph.targets.values()))
    audited, ratchets = [], []
    for target in build.measured:
        plan, folders = build.plan(target)
        text = json.dumps({**plan, "version": __version__}).encode()
        write_if_changed(plan_path(target.name), text)
        # Without their lines, so that an edit elsewhere in the file links nothing.
        budgets = [{**budget, "place": ""} for budget in plan["budgets"]]
        verdict_inputs = json.dumps([plan["mode"], budgets, plan["baselines"]])
        digest = hashlib.sha256(verdict_inputs.encode()).hexdigest()
        objects = [
            one.name for one in build.graph.object_libraries(target) if one in build.measured
        ]
        yield ["measure", target.name, "ON" if target in in_all else "OFF", digest, *objects]
        yield from (["watch", folder.as_posix()] for folder in folders)
        ratchets += [target.name] * bool(folders)
        if target in in_all and any(budget["audited"] for budget in plan["budgets"]):
            audited.append(target.name)
    yield ["accept", *ratchets]
    if audited:
        yield ["audit", *audited]


def _digest_of(folders: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for folder in folders for path in folder.glob("*.toml")):
        digest.update(os.fsencode(path.name) + path.read_bytes())
    return digest.hexdigest()


class _Build:
    def __init__(self, records: list[Record]) -> None:
        self.record, self.top = records[0], Path(records[0]["top"])
        self.graph = Graph(records)
        self.directories = {record.name: record for record in records if record.kind == "directory"}
        self.projects = self._read_projects([r for r in records if r.kind == "project"])
        self.measured = dict.fromkeys(filter(self._is_measured, self.graph.targets.values()))
        self.coverage = Counter(b.place for target in self.measured for b in self._budgets(target))

    def _read_projects(self, records: list[Record]) -> dict[str, _Project]:
        projects: dict[str, _Project] = {}
        configs: dict[str, Config] = {}
        for record in records:
            file = record["config"]
            mode = parse_mode(record["mode"], "CUDABLOAT_MODE") if record["mode"] else None
            if file and file not in configs:
                configs[file] = read_config(Path(file), relative_label(Path(file), self.top), mode)
            absent = Path(record.name, "pyproject.toml")
            config = configs.get(file) or default_config(
                absent, relative_label(absent, self.top), mode
            )
            output_dir = record["output_dir"] and str(self.top / record["output_dir"])
            projects.setdefault(record.name, _Project(record.name, config, output_dir))
        return projects

    def _ancestry(self, target: Record) -> list[Record]:
        """The target's directory and those above it."""
        chain: list[Record] = []
        directory = self.directories.get(target["SOURCE_DIR"])
        while directory and directory not in chain:
            chain.append(directory)
            directory = self.directories.get(directory["parent"])
        return chain

    def _projects_of(self, target: Record) -> list[_Project]:
        """The projects that include CudaBloat and hold the target, the innermost first."""
        projects = (self.projects.get(directory.name) for directory in self._ancestry(target))
        return [project for project in projects if project and project.config.mode != "off"]

    def _is_measured(self, target: Record) -> bool:
        if (
            target.flag("IMPORTED")
            or target["TYPE"] not in MEASURABLE
            or not self._projects_of(target)
        ):
            return False
        if (forced := target.flag("CUDABLOAT")) is not None:
            return forced
        has_own_budget = any(key in ("budget", "property") for key, _ in target.lines)
        return has_own_budget or self.graph.has_device_code(target)

    def is_in_all(self, target: Record) -> bool:
        if target.flag("IMPORTED") or target["TYPE"] not in MEASURABLE:
            return False
        if target["EXCLUDE_FROM_ALL"]:
            return target.flag("EXCLUDE_FROM_ALL") is False
        return not any(directory.flag("EXCLUDE_FROM_ALL") for directory in self._ancestry(target))

    def _budgets(self, target: Record) -> list[Budget]:
        configs = {id(project.config): project.config for project in self._projects_of(target)}
        return [b for config in configs.values() for b in config.budgets if b.covers(target.name)]

    def check_target_patterns(self) -> None:
        names: dict[int, list[str]] = {id(project.config): [] for project in self.projects.values()}
        for target in self.measured:
            for project in self._projects_of(target):
                names[id(project.config)].append(target.name)
        advice = "only CUDA targets are measured, and the property CUDABLOAT adds any other"
        for config in (project.config for project in self.projects.values()):
            for budget in config.budgets if config.mode != "off" else ():
                check_targets(budget, names[id(config)], advice)

    def plan(self, target: Record) -> tuple[Plan, list[Path]]:
        """The target's plan, and the folders of the baselines that its verdicts depend on."""
        projects = self._projects_of(target)
        mode: Mode = next((p.config.mode for p in projects if p.config.mode), "error")
        list_files = [f"{directory.name}/CMakeLists.txt" for directory in self._ancestry(target)]
        own = projects[0].config.baseline
        baselines = [budget.baseline for budget in self._budgets(target) if budget.growths]
        for declaration in declared_in(target, list_files, self.top):
            baselines += [own] * ("growth" in declaration.table)
            if "$<" not in repr(declaration.table):
                parse_budget(declaration, mode, own)
        folders = [folder_of(baseline, target.name) for baseline in dict.fromkeys(baselines)]
        output_dir = next(filter(None, (project.output_dir for project in projects)), "")
        plan = Plan(
            mode=mode,
            budgets=[
                PlannedBudget(
                    place=budget.place,
                    table=budget.table,
                    mode=budget.mode,
                    baseline=budget.baseline,
                    shared=self.coverage[budget.place] > 1,
                    audited=budget.can_miss and self.coverage[budget.place] > 1,
                )
                for budget in self._budgets(target)
            ],
            baseline=own,
            baselines=_digest_of(folders),
            is_object_library=target["TYPE"] == "OBJECT_LIBRARY",
            top=str(self.top),
            root=projects[-1].root,
            build=self.record.name,
            list_files=list_files,
            marked_cuda=target.items("marked_cuda"),
            inputs=[item.name for item in self.graph.inputs(target) if item in self.measured],
            output_dir=output_dir,
            multi_config=bool(self.record.flag("multi_config")),
            peers=[other.name for other in self.measured if output_dir and other is not target],
        )
        return plan, folders
