"""Decides for each target whether it gets a build step, and whether that always measures it."""

import re
from collections.abc import Container
from enum import Enum
from functools import cached_property

from cudabloat.build_tree.state import KeyValues
from cudabloat.hook.configure.description import BuildDescription
from cudabloat.hook.configure.link_graph import COMPILED_TYPES, LinkGraph
from cudabloat.verbs.check.budgets.cmake import declares_budget

# A generator expression takes no other name for a target.
_USABLE_NAME = re.compile(r"[A-Za-z0-9_.+-]+")
# A rule cannot depend on a file with such a name: CMake or Make splits it, or turns the slash.
_UNUSABLE_OUTPUT_NAME = re.compile(r"(?!.*\$<).*[;\t\\]")


class TargetKind(Enum):
    """The reason why a target is or is not measured. CMake logs the value at the level VERBOSE."""

    FILE = "is measured, as cudabloat_add_file() names its file"
    FORCED = "is measured, as its property CUDABLOAT is ON"
    BUDGETED = "is measured, as it has a budget of its own"
    LIKELY_CUDA = "has CUDA sources or links some, and is measured if its file holds device code"
    UNLIKELY_CUDA = "shows no CUDA source, and is measured only if its file holds device code"
    SWITCHED_OFF = "is not measured, as its property CUDABLOAT is OFF"
    NO_ARTIFACT = "is not measured, as it links nothing: cudabloat_add_file() can name its file"
    UNUSABLE_NAME = "is not measured, as no build step can refer to its name or its OUTPUT_NAME"
    MODE_OFF = "is not measured, as its project is not checked"
    OUTSIDE = "is not measured, as its project does not include CudaBloat"

    @property
    def is_always_measured(self) -> bool:
        return self in (TargetKind.FILE, TargetKind.FORCED, TargetKind.BUDGETED)

    @property
    def is_expected(self) -> bool:
        """Tell whether the target gets all its steps from the start, and not just a quick scan."""
        return self.is_always_measured or self is TargetKind.LIKELY_CUDA

    @property
    def is_watched(self) -> bool:
        """Tell whether the target gets any build step."""
        return self.is_expected or self is TargetKind.UNLIKELY_CUDA


class ClassifiedTargets:
    """The targets that the build makes, each with its kind. Imported targets are left out."""

    def __init__(self, description: BuildDescription, checked_projects: Container[str]) -> None:
        """Classify the targets. `checked_projects` has the roots of the projects not turned off."""
        self.graph = LinkGraph(description)
        self._directories, self._projects = description.directories, description.projects
        self._checked_projects = checked_projects
        self.kinds = {
            target: self._kind_of(target)
            for target in description.targets.values()
            if not target.flag("IMPORTED")
        }

    def folders_of(self, target: KeyValues) -> list[str]:
        """List the target's source folder, and those of the directories above it."""
        return [directory.name for directory in self._ancestry(target)]

    def list_files_of(self, target: KeyValues) -> list[str]:
        """List the CMakeLists.txt of the target's directory, and of those above it."""
        return [directory["list_file"] for directory in self._ancestry(target)]

    @cached_property
    def in_all(self) -> set[KeyValues]:
        """Return the targets that a build of `all` is sure to build."""
        with_artifact = (
            target
            for target in self.kinds
            if target["TYPE"] in COMPILED_TYPES or target["_CUDABLOAT_FILE"]
        )
        return self.graph.built_with(filter(self._is_built_by_default, with_artifact))

    @cached_property
    def custom_in_all(self) -> list[KeyValues]:
        """List the checked projects' custom targets in `all`, any of which may change a file."""
        return [
            target
            for target, kind in self.kinds.items()
            if kind is TargetKind.NO_ARTIFACT and target["TYPE"] == "UTILITY"
            if self._is_built_by_default(target) and _USABLE_NAME.fullmatch(target.name)
        ]

    @cached_property
    def has_likely_cuda(self) -> bool:
        """Tell whether any target is likely to have device code. A CPU backend has none."""
        if TargetKind.FILE in self.kinds.values():
            return True
        compiled = (target for target in self.kinds if target["TYPE"] in COMPILED_TYPES)
        return any(map(self.graph.is_likely_cuda, compiled))

    def _kind_of(self, target: KeyValues) -> TargetKind:
        folders = self.folders_of(target)
        if not any(folder in self._projects for folder in folders):
            return TargetKind.OUTSIDE
        if not any(folder in self._checked_projects for folder in folders):
            return TargetKind.MODE_OFF
        if target.flag("CUDABLOAT") is False:
            return TargetKind.SWITCHED_OFF
        if target["_CUDABLOAT_FILE"]:
            return TargetKind.FILE
        if target["TYPE"] not in COMPILED_TYPES:
            return TargetKind.NO_ARTIFACT
        if not _has_usable_names(target):
            return TargetKind.UNUSABLE_NAME
        if target.flag("CUDABLOAT"):
            return TargetKind.FORCED
        if declares_budget(target):
            return TargetKind.BUDGETED
        if self.graph.is_likely_cuda(target):
            return TargetKind.LIKELY_CUDA
        return TargetKind.UNLIKELY_CUDA

    def _ancestry(self, target: KeyValues) -> list[KeyValues]:
        chain: list[KeyValues] = []
        directory = self._directories.get(target["SOURCE_DIR"])
        while directory and directory not in chain:
            chain.append(directory)
            directory = self._directories.get(directory["parent"])
        return chain

    def _is_built_by_default(self, target: KeyValues) -> bool:
        if target["EXCLUDE_FROM_ALL"]:
            return target.flag("EXCLUDE_FROM_ALL") is False
        return not any(directory.flag("EXCLUDE_FROM_ALL") for directory in self._ancestry(target))


def _has_usable_names(target: KeyValues) -> bool:
    is_usable = _USABLE_NAME.fullmatch(target.name) is not None
    return is_usable and not _UNUSABLE_OUTPUT_NAME.match(target["OUTPUT_NAME"])
