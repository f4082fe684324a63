"""Describes a build tree as a whole: its settings, and the targets that it watches."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from operator import attrgetter
from pathlib import Path

from cudabloat.build_tree.state import STATE_FOLDER, read_lines, reading_state, watched_targets
from cudabloat.build_tree.target_build import TargetBuild

TREE_POINTER = ".cudabloat-tree"
"""This file names the build folder, in a CUDABLOAT_MANIFEST_DIR that lies outside it."""


class BuildTree:
    """A CMake build folder, which need not include the module."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.state = folder.absolute() / STATE_FOLDER

    @staticmethod
    def is_at(folder: Path) -> bool:
        return (folder / "CMakeCache.txt").is_file()

    @classmethod
    def folder_around(cls, path: Path) -> Path | None:
        """Return the nearest build folder that contains `path`, or whose manifest folder does."""
        path = Path(os.path.abspath(path))  # noqa: PTH100
        for folder in (path, *path.parents):
            if cls.is_at(folder):
                return folder
            with suppress(OSError):
                named = Path(os.fsdecode((folder / TREE_POINTER).read_bytes()))
                if cls.is_at(named):
                    return named
        return None

    @property
    def is_off(self) -> bool:
        """Tell whether no project is checked. Any plans are then left from an earlier configure."""
        return (self.state / "off").exists()

    @property
    def why_off(self) -> str:
        """Say why a tree that is off cannot be judged, with the remedy if CMake has left one."""
        reason = (self.state / "off").read_text("utf-8", "replace")
        reason = reason or "it is configured with CUDABLOAT_MODE=off"
        return f"{self.folder} is not checked, as {reason}"

    @property
    def is_multi_config(self) -> bool:
        return bool(self._cache_variable("CMAKE_CONFIGURATION_TYPES"))

    @property
    def source_folder(self) -> Path | None:
        home = self._cache_variable("CMAKE_HOME_DIRECTORY")
        return Path(home) if home and Path(home).is_dir() else None

    @property
    def compiler_folder(self) -> Path | None:
        compiler = self._cache_variable("CMAKE_CUDA_COMPILER")
        return Path(compiler).parent if compiler else None

    @property
    def is_built_by_pip(self) -> bool:
        """Tell whether scikit-build has configured it, mostly in a temporary environment."""
        return bool(self._cache_variable("SKBUILD"))

    @cached_property
    def target_builds(self) -> list[TargetBuild]:
        """List each watched target in each configuration, whether or not it is built."""
        return sorted(self._listed_target_builds(), key=attrgetter("manifest"))

    @cached_property
    def awaited_targets(self) -> dict[str, list[str]]:
        """Map each configuration to its targets that have device code, or may bring some."""
        targets = defaultdict(list)
        for target_build in sorted(self.target_builds, key=attrgetter("target")):
            if target_build.is_awaited:
                targets[target_build.config].append(target_build.target)
        return targets

    def target_build_of(self, manifest: Path) -> TargetBuild | None:
        return self._by_manifest.get(os.path.realpath(manifest))

    def _listed_target_builds(self) -> Iterator[TargetBuild]:
        for index in self.state.glob("all.*.manifests"):
            config = index.name.removeprefix("all.").removesuffix(".manifests")
            with reading_state(index):
                listed = set(read_lines(index))
            for target in watched_targets(self.state):
                name = f"{target}.{config}"
                if (self.state / f"{name}.request").exists():
                    target_build = TargetBuild(self.state, name)
                    if target_build.request["manifest"] in listed:
                        yield target_build

    @cached_property
    def _by_manifest(self) -> dict[str, TargetBuild]:
        return {
            os.path.realpath(target_build.manifest): target_build
            for target_build in self.target_builds
        }

    def _cache_variable(self, variable: str) -> str | None:
        """Return a variable of CMakeCache.txt, or None if it is missing or empty."""
        match = re.search(rf"^{variable}:\w+=(.+)", self._cache_text, re.MULTILINE)
        return match[1] if match else None

    @cached_property
    def _cache_text(self) -> str:
        if not self.is_at(self.folder):
            return ""
        return (self.folder / "CMakeCache.txt").read_text("utf-8", "replace")
