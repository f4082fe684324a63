"""Describes one target in one configuration: its files, and what its build step has left."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from cudabloat.base.files import shell_command
from cudabloat.build_tree import marks
from cudabloat.build_tree.state import (
    STEP_MARKS,
    Plan,
    plan_path,
    read_plan,
    read_request,
    watched_targets,
)


class TargetBuild:
    """One watched target of a build tree, in one configuration. It need not be built yet."""

    def __init__(self, state: Path, name: str) -> None:
        """Open the target `name`, which is `<target>.<config>`, in the state folder `state`."""
        self.state, self.name = state, name
        self.request = read_request(self.state_file("request"))
        self.target, self.config = self.request.name, self.request["config"]

    def state_file(self, suffix: str) -> Path:
        return self.state / f"{self.name}.{suffix}"

    @property
    def plan_file(self) -> Path:
        return plan_path(self.state, self.target)

    @cached_property
    def plan(self) -> Plan:
        return read_plan(self.plan_file)

    @property
    def label(self) -> str:
        """Return the name for messages, with the configuration if the tree has several."""
        return f"{self.target} ({self.config})" if self.plan["multi_config"] else self.target

    @property
    def build_command(self) -> str:
        """Return the command that builds the target's tree from any working directory."""
        config = ["--config", self.config] if self.plan["multi_config"] else []
        return shell_command("cmake", "--build", str(self.build_folder), *config)

    # Where its files lie

    @property
    def build_folder(self) -> Path:
        """Return the top build folder where it lies now. The plan says where it was made."""
        return self.state.parents[1]

    @cached_property
    def has_moved(self) -> bool:
        return os.path.realpath(self.plan["build"]) != os.path.realpath(self.build_folder)

    def locate(self, recorded: str) -> Path:
        """Return where a path that CMake wrote lies now, as the tree may have been moved."""
        path, original = Path(recorded), self.plan["build"]
        if self.has_moved and path.is_relative_to(original):
            return self.build_folder / path.relative_to(original)
        return path

    def relative_to_top(self, path: Path) -> Path:
        """Shorten a path for a message, if it lies in the top source folder."""
        top = self.plan["top"]
        return path.relative_to(top) if path.is_relative_to(top) else path

    @property
    def compiler_folder(self) -> Path | None:
        compiler = self.request["CMAKE_CUDA_COMPILER"]
        return Path(compiler).parent if compiler else None

    @cached_property
    def files(self) -> list[Path]:
        """List the files to measure: the artifact, or the objects of an OBJECT library."""
        return list(map(self.locate, self.request.items("files")))

    @cached_property
    def manifest(self) -> Path:
        return self.locate(self.request["manifest"])

    @cached_property
    def manifests(self) -> list[Path]:
        """List the manifest, and its copy under CUDABLOAT_OUTPUT_DIR if that is set."""
        if not self.plan["output_dir"]:
            return [self.manifest]
        folder = Path(self.plan["output_dir"], self.config if self.plan["multi_config"] else "")
        taken_names = (Path(sibling.request["manifest"]).name for sibling in self.siblings())
        if self.manifest.name in taken_names:
            folder /= self.target
        return list(dict.fromkeys([self.manifest, folder / self.manifest.name]))

    # How far it is built

    @property
    def is_linked(self) -> bool:
        return all(file.is_file() for file in self.files)

    @property
    def is_host_only(self) -> bool:
        """Tell whether a build step has scanned the present files, and found no device code."""
        try:
            scanned_at = self.state_file("host").stat().st_mtime_ns
            is_current = all(file.stat().st_mtime_ns <= scanned_at for file in self.files)
        except OSError:
            return False
        return is_current and not self.plan["is_always_measured"]

    @property
    def is_awaited(self) -> bool:
        """Tell whether the target may bring device code, so that budgets should wait for it.

        A host tool outside `all` may never be built, and nothing must wait for that.
        """
        is_likely = self.plan["is_expected"] or self.plan["is_in_all"] or self.manifest.exists()
        return is_likely and not self.is_host_only

    @property
    def is_unbuilt(self) -> bool:
        return self.is_awaited and not self.is_linked and not self.manifest.exists()

    @property
    def checked_at(self) -> int | None:
        """Return when its build step last ran. The target was up to date at that time."""
        marks = filter(Path.exists, map(self.state_file, STEP_MARKS))
        return max((mark.stat().st_mtime_ns for mark in marks), default=None)

    @property
    def settings(self) -> bytes:
        """Return its request and its plan, as they are now."""
        return marks.settings_in(self.state_file("request"), self.plan_file)

    def read_outcome(self) -> bytes | None:
        """Return the last outcome as JSON, unless the files or the budgets have changed since."""
        shared: marks.SharedOutcome | None = marks.read_mark(self.state_file("outcome"))
        try:
            now = self.settings, marks.sizes_and_times(self.files)
        except OSError:
            return None
        return shared["json"] if shared and (shared["settings"], shared["files"]) == now else None

    # The other targets of its configuration

    def siblings(self) -> "Iterator[TargetBuild]":
        """Yield the other watched targets, as the last configure step left them."""
        return (self._sibling(name) for name in watched_targets(self.state) if name != self.target)

    def with_linked_libraries(self) -> "list[TargetBuild]":
        """List this target, and then the libraries whose device code may have gone into it."""
        seen, target_builds = {self.target}, [self]
        for target_build in target_builds:
            links = target_build.plan["links"] if self.plan["takes_archives"] else []
            for name in (*target_build.plan["inputs"], *links):
                if name not in seen:
                    seen.add(name)
                    target_builds.append(self._sibling(name))
        return [self, *(library for library in target_builds[1:] if not library.is_host_only)]

    def _sibling(self, target: str) -> "TargetBuild":
        return TargetBuild(self.state, f"{target}.{self.config}")
