"""Decides which budgets a target must meet, and in which mode.

They come from the TOML files of the projects that hold the target, and from its CMake code. The
configure step, the build step and `check` all ask here, so that they agree.
"""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from cudabloat.base.errors import ConfigError
from cudabloat.base.files import printable, relative_label
from cudabloat.binary.model import Build, Declaration, Mode
from cudabloat.build_tree.state import Project
from cudabloat.build_tree.target_build import TargetBuild
from cudabloat.library.library import Input
from cudabloat.verbs.check.budgets.cmake import declared_in
from cudabloat.verbs.check.budgets.config import (
    USUAL_FILE,
    ConfigFile,
    absent_config,
    budgets_of,
    read_config,
)
from cudabloat.verbs.check.budgets.keys import BaselineFolder, parse_mode, strictest

if TYPE_CHECKING:
    from cudabloat.verbs.check.budgets.budget import Budget

CMAKE = "CMake"
"""The origin of the budgets that CMake code declares."""

Settings = dict[ConfigFile, Mode | None]
"""TOML files, the innermost project's first, each with its mode if anything sets one."""


class Policy(NamedTuple):
    """The budgets that one target must meet, and where they come from."""

    mode: Mode
    settings: Settings
    declarations: Sequence[Declaration]
    """The budgets of its CMake code, as they were written."""
    budgets: "list[Budget]"
    """All the budgets that cover it, each with the mode of its own project."""

    @property
    def baseline_folders(self) -> list[BaselineFolder]:
        """List the folders of baselines that its growth budgets use."""
        return list(dict.fromkeys(budget.baseline for budget in self.budgets if budget.growths))


class Policies:
    """The source of every target's policy. It reads each TOML file once.

    `config` replaces all TOML files, and `mode` all modes. An input that does not record its TOML
    files takes the one in `source_folder`, or else the one in the working directory.
    """

    def __init__(
        self,
        *,
        in_build: bool = False,
        config: Path | None = None,
        mode: Mode | None = None,
        source_folder: Path | None = None,
    ) -> None:
        self.in_build, self._chosen, self._mode = in_build, config, mode
        self._source_folder = source_folder
        self._configs: dict[str, ConfigFile] = {}

    def of_input(self, item: Input) -> Policy:
        """Return the policy of any input, whether or not its build tree is at hand."""
        artifact = item.artifact
        if item.target_build:
            return self.of_target_build(item.target_build, artifact.build)
        declarations = artifact.build.budgets if artifact.build else []
        return self.of_target(artifact.target, self._without_tree(artifact.build), declarations)

    def of_target_build(self, target_build: TargetBuild, recorded: Build | None = None) -> Policy:
        """Return the policy of a target in a build tree. `recorded` is from its manifest."""
        top = Path(target_build.plan["top"])
        # The tree may have been made on a machine with other paths.
        has_sources = top.is_dir()
        if has_sources and not self._chosen:
            settings = self.of_projects(target_build.plan["projects"], top)
            files = (
                file
                for project in target_build.plan["projects"]
                for file in project["config_files"]
            )
            # For a project without a TOML file, `check` takes the user's own.
            if not self.in_build and not any(map(os.path.exists, files)):
                settings |= self._without_tree(None)
        else:
            settings = self._without_tree(recorded)
        label = partial(self._label if has_sources else relative_label, root=top)
        declarations = list(
            declared_in(target_build.request, target_build.plan["list_files"], label)
        )
        return self.of_target(target_build.target, settings, declarations)

    def budget_ids(self, target_build: TargetBuild) -> list[str]:
        return [budget.id for budget in self.of_target_build(target_build).budgets]

    def of_target(
        self, target: str, settings: Settings, declarations: Sequence[Declaration]
    ) -> Policy:
        """Combine the budgets of the TOML files that are not off with those of the CMake code."""
        settings = {config: mode for config, mode in settings.items() if mode != "off"}
        if not settings:
            return Policy("off", {}, declarations, [])
        budgets = [
            replace(budget, mode=mode or "error")
            for config, mode in settings.items()
            for budget in config.budgets_for(target)
        ]
        mode: Mode = next(filter(None, settings.values()), "error")
        declared = budgets_of(declarations, CMAKE, next(iter(settings)).baseline)
        budgets += (replace(budget, mode=mode) for budget in declared)
        return Policy(mode, settings, declarations, budgets)

    def of_projects(self, projects: Sequence[Project], top: Path) -> Settings:
        """Read the TOML files of CMake projects. `top` is the top source folder."""
        settings: Settings = {}
        for project in projects:
            files = list(map(Path, project["config_files"]))
            for path in list(filter(Path.exists, files)) or files[:1]:
                names = relative_label(path, top), self._label(path, top)
                config = self._read(path, *names, must_exist=project["is_config_chosen"])
                settings[config] = self._mode_of(config, project["mode"])
        return settings

    def _without_tree(self, recorded: Build | None) -> Settings:
        """Read the TOML files for an input whose build tree is not at hand."""
        if self._chosen:
            configs = [self._read(self._chosen, self._chosen.name, str(self._chosen), True)]
        elif recorded and recorded.config_files:
            configs = [self._read_recorded(name, recorded.target) for name in recorded.config_files]
        else:
            path = self._find(USUAL_FILE)
            configs = [self._read(path, USUAL_FILE, str(path), must_exist=False)]
        variable = recorded.mode if recorded else None
        return {config: self._mode_of(config, variable or "") for config in configs}

    def _read_recorded(self, name: str, target: str) -> ConfigFile:
        path = self._find(name)
        if not os.path.isfile(path):  # noqa: PTH113
            raise ConfigError(
                f"{target} was built with the budgets of {name}, which is not here; "
                "run this in the project's source folder, or name a file with --config"
            )
        return self._read(path, name, str(path), must_exist=True)

    def _find(self, name: str) -> Path:
        if self._source_folder and os.path.isfile(self._source_folder / name):  # noqa: PTH113
            path = self._source_folder / name
            return Path(os.path.relpath(path)) if path.anchor == Path.cwd().anchor else path
        return Path(name)

    def _read(self, path: Path, name: str, label: str, must_exist: bool) -> ConfigFile:
        key = os.path.realpath(path)
        if key not in self._configs:
            read = read_config if must_exist or path.exists() else absent_config
            self._configs[key] = read(path, name, label)
        return self._configs[key]

    def _label(self, path: Path, root: Path) -> str:
        """Name a file for an editor: from `root` in a build, else from the working directory."""
        if self.in_build or path.anchor != Path.cwd().anchor:
            return relative_label(path, root)
        return printable(Path(os.path.relpath(path)).as_posix())

    def _mode_of(self, config: ConfigFile, variable: str) -> Mode | None:
        """Return the mode of a file's budgets, given the `variable` CUDABLOAT_MODE.

        People relax the variable to let a build run to its end, so only a build obeys a laxer one.
        Outside a build, `maintainer` means `error`.
        """
        mode = self._mode or config.mode
        if variable and not self._mode:
            given = parse_mode(variable)
            mode = given if self.in_build else strictest([given, mode or "error"])
        return "error" if mode == "maintainer" and not self.in_build else mode
