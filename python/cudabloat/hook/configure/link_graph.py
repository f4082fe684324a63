"""Follows the links between CMake's targets, before anything is built.

Only a linked file shows for certain whether a target has device code. But the graph picks the
targets that are likely to have some, which get a companion and a dump target from the start. It
also names the libraries whose objects tell which source each of a target's kernels comes from.
Generator expressions are not evaluated yet, so every name inside one counts.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from functools import cache, cached_property

from cudabloat.build_tree.quick_scan import may_hold_device_code
from cudabloat.build_tree.state import KeyValues
from cudabloat.hook.configure.description import BuildDescription

LINKED_TYPES = ("EXECUTABLE", "SHARED_LIBRARY", "MODULE_LIBRARY")
COMPILED_TYPES = (*LINKED_TYPES, "STATIC_LIBRARY", "OBJECT_LIBRARY")

_ARCHIVE_TYPES = ("STATIC_LIBRARY", "UNKNOWN_LIBRARY")
_LINK_INTERFACE = (
    "INTERFACE_LINK_LIBRARIES",
    "INTERFACE_LINK_LIBRARIES_DIRECT",
    "INTERFACE_LINK_OPTIONS",
)
_DEPENDENCIES = "MANUALLY_ADDED_DEPENDENCIES"
_NAME = re.compile(r"[\w.+-]+(?:::[\w.+-]+)*")
_OBJECTS = re.compile(r"TARGET_OBJECTS:([^>]+)")
_CUDA_SOURCE = re.compile(r"\.cu(?:\.o(?:bj)?)?(?:$|[;>,])")
_PREBUILT = re.compile(r"(?:[A-Za-z]:)?/[^;<>]*\.(?:a|lib|o|obj)(?=$|[;>])")


class LinkGraph:
    """The targets of a build, including the imported ones, and what each of them links."""

    def __init__(self, description: BuildDescription) -> None:
        self._targets, self._aliases = description.targets, description.aliases
        self._targets_in = cache(self._find_targets_in)
        self._may_hold_device_code = cache(may_hold_device_code)

    def object_libraries(self, target: KeyValues) -> list[KeyValues]:
        """List the OBJECT libraries whose objects go straight into `target`."""
        linked = self._links(target)
        sources = [target["SOURCES"], *(library["INTERFACE_SOURCES"] for library in linked)]
        libraries = self._objects_in(";".join(sources))
        if target["TYPE"] != "OBJECT_LIBRARY":
            libraries = [*libraries, *linked]
        return [lib for lib in dict.fromkeys(libraries) if lib["TYPE"] == "OBJECT_LIBRARY"]

    def nearest_among(self, target: KeyValues, wanted: Container[KeyValues]) -> list[KeyValues]:
        """List the `wanted` libraries that `target` may link, but not those that they link in turn.

        A library that is given to the linker by its path or with `-l` shows only as a dependency.
        """

        def named_in(holder: KeyValues, *properties: str) -> list[KeyValues]:
            return [library for name in properties for library in self._targets_in(holder[name])]

        def passed_on(library: KeyValues) -> list[KeyValues]:
            if library in wanted:
                return []
            is_interface = library["TYPE"] == "INTERFACE_LIBRARY"
            dependencies = named_in(library, _DEPENDENCIES) if is_interface else []
            return named_in(library, *_LINK_INTERFACE) + dependencies

        direct = named_in(target, "LINK_LIBRARIES", *_LINK_INTERFACE)
        if target["TYPE"] in LINKED_TYPES:
            others = named_in(target, "LINK_OPTIONS", _DEPENDENCIES)
            direct += (library for library in others if library["TYPE"] == "STATIC_LIBRARY")
        return [library for library in _closure(direct, passed_on) if library in wanted]

    def is_likely_cuda(self, target: KeyValues) -> bool:
        if target in self._with_device_code:
            return True
        linked = self._links(target)
        return target["TYPE"] in LINKED_TYPES and (
            any(library in self._bringing_device_code for library in linked)
            or self._names_prebuilt_code(target["LINK_LIBRARIES"])
        )

    def waits_for(self, target: KeyValues, name: str) -> bool:
        """Tell whether `add_dependencies()` leads from a target to the one called `name`."""
        reached = _closure([target], lambda other: self._targets_in(other[_DEPENDENCIES]))
        return any(name in other.items(_DEPENDENCIES) for other in reached)

    def built_with(self, targets: Iterable[KeyValues]) -> set[KeyValues]:
        """Return `targets`, and all targets that a build of them is sure to build too."""

        def dependencies(target: KeyValues) -> list[KeyValues]:
            links = (*target.items("LINK_LIBRARIES"), *target.items("INTERFACE_LINK_LIBRARIES"))
            unconditional = (item for item in links if "$<" not in item)
            objects = (
                item for item in target.items("SOURCES") if item.startswith("$<TARGET_OBJECTS:")
            )
            return self._targets_in(";".join([*unconditional, *objects]))

        return set(_closure(targets, dependencies))

    @cached_property
    def _with_device_code(self) -> set[KeyValues]:
        """Return the targets that compile CUDA sources, or contain objects that were so made."""
        targets = self._targets.values()
        passing_sources = self._with_dependents(
            target for target in targets if self._has_cuda_source(target["INTERFACE_SOURCES"])
        )

        def compiles_cuda(target: KeyValues) -> bool:
            if target.flag("IMPORTED"):
                files = (value for key, value in target.lines if key.startswith("IMPORTED_"))
                return self._names_prebuilt_code(";".join(files))
            return (
                bool(target["_CUDABLOAT_MARKED_CUDA"] or target.flag("CUDABLOAT"))
                or target["LINKER_LANGUAGE"] == "CUDA"
                or self._has_cuda_source(target["SOURCES"])
                or not passing_sources.isdisjoint(self._links(target))
            )

        compiling = set(filter(compiles_cuda, targets))
        passing_objects = self._with_dependents(
            target
            for target in targets
            if compiling.intersection(self._objects_in(target["INTERFACE_SOURCES"]))
        )
        return compiling | {
            target
            for target in targets
            if compiling.intersection(self.object_libraries(target))
            or passing_objects.intersection(self._links(target))
        }

    @cached_property
    def _bringing_device_code(self) -> set[KeyValues]:
        """Return the targets that bring device code into whatever links them."""
        return self._with_dependents(
            target
            for target in self._targets.values()
            if (target["TYPE"] in _ARCHIVE_TYPES and target in self._with_device_code)
            or self._names_prebuilt_code(target["INTERFACE_LINK_LIBRARIES"])
        )

    def _with_dependents(self, targets: Iterable[KeyValues]) -> set[KeyValues]:
        """Return `targets`, and those that have one of them in their link interface."""
        return set(_closure(targets, self._interface_dependents.__getitem__))

    @cached_property
    def _interface_dependents(self) -> dict[KeyValues, list[KeyValues]]:
        dependents = defaultdict(list)
        for target in self._targets.values():
            for library in self._interface_links(target):
                dependents[library].append(target)
        return dependents

    def _has_cuda_source(self, sources: str) -> bool:
        return bool(_CUDA_SOURCE.search(sources)) or self._names_prebuilt_code(sources)

    def _names_prebuilt_code(self, text: str) -> bool:
        return any(map(self._may_hold_device_code, _PREBUILT.findall(text)))

    def _links(self, target: KeyValues) -> list[KeyValues]:
        return self._targets_in(target["LINK_LIBRARIES"])

    def _interface_links(self, target: KeyValues) -> list[KeyValues]:
        return self._targets_in(target["INTERFACE_LINK_LIBRARIES"])

    def _objects_in(self, sources: str) -> list[KeyValues]:
        """List the targets that a list of sources names in `$<TARGET_OBJECTS>`."""
        return self._targets_in(";".join(_OBJECTS.findall(sources)))

    def _find_targets_in(self, text: str) -> list[KeyValues]:
        names = (self._aliases.get(name, name) for name in _NAME.findall(text))
        return [self._targets[name] for name in names if name in self._targets]


def _closure(
    start: Iterable[KeyValues], edges: Callable[[KeyValues], list[KeyValues]]
) -> list[KeyValues]:
    """List `start` and all that can be reached from it along `edges`, breadth first."""
    reached = list(dict.fromkeys(start))
    seen = set(reached)
    for target in reached:
        for neighbor in edges(target):
            if neighbor not in seen:
                seen.add(neighbor)
                reached.append(neighbor)
    return reached
