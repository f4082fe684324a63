"""Fast math, `-rdc` and LTO change every kernel, and a diff says so where they are recorded.

A file shows `-rdc` by its relocatable or linked code, and LTO by its LTO-IR. Only LTO-IR records
the options for floating point. For other code they stand in the commands of a build tree.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import TypeVar

from cudabloat.base.errors import InputError
from cudabloat.binary.model import Artifact
from cudabloat.build_tree.commands import compile_command
from cudabloat.build_tree.freshness import FreshnessChecker
from cudabloat.build_tree.objects import sources_of_objects
from cudabloat.build_tree.target_build import TargetBuild
from cudabloat.build_tree.tree import BuildTree
from cudabloat.library.library import Input, Library

_MOST_NAMES = 3
_FAST_MATH = "fast math"
_DEFAULTS = {"-ftz": False, "-prec-div": True, "-prec-sqrt": True, "-fmad": True}
_IMPLIED_BY_FAST_MATH = {"-ftz": True, "-prec-div": False, "-prec-sqrt": False}
_FAST_MATH_FLAGS = ("-use-fast-math", "-ffast-math")
# Finding a command takes a pass over the build's Ninja file.
_MOST_COMMANDS = 20

_Options = dict[str, bool]
"""Whether each option is on. One that is not recorded is absent."""
_Key = TypeVar("_Key")


def differing_options(old: Library, new: Library) -> list[str]:
    """Return a sentence for each option that is recorded for both builds, and differs."""
    places: dict[tuple[str, bool], list[str]] = defaultdict(list)
    for before, after in _same_targets(old, new):
        place = after.artifact.target if len(new.inputs) > 1 else ""
        for change in _changes(_recorded_in(before.artifact), _recorded_in(after.artifact)):
            places[change].append(place)
    in_commands: dict[tuple[str, bool], list[str]] = defaultdict(list)
    commands = islice(_commands_of_changed_sources(old, new), _MOST_COMMANDS)
    for source, before_options, after_options in commands:
        for change in _changes(before_options, after_options):
            in_commands[change].append(source)
    return [_sentence(*change, names) for change, names in (places | in_commands).items()]


def _sentence(option: str, is_on: bool, places: list[str]) -> str:
    names = list(dict.fromkeys(filter(None, places)))
    where = f" in {', '.join(names[:_MOST_NAMES])}" if names else ""
    if len(names) > _MOST_NAMES:
        where += " and others"
    return f"{option} differs{where}: {'off before, on now' if is_on else 'on before, off now'}"


def _changes(old: _Options, new: _Options) -> list[tuple[str, bool]]:
    """List each option that differs with its new state, without those that fast math implies."""
    differing = [name for name in _in_both(old, new) if old[name] != new[name]]
    implied = _IMPLIED_BY_FAST_MATH if _FAST_MATH in differing else {}
    return [(name, new[name]) for name in differing if name not in implied]


def _in_both(old: Mapping[_Key, object], new: Mapping[_Key, object]) -> list[_Key]:
    return [key for key in new if key in old]


def _same_targets(old: Library, new: Library) -> list[tuple[Input, Input]]:
    if len(old.inputs) == len(new.inputs) == 1:
        return [(old.input, new.input)]
    before, after = ({item.artifact.target: item for item in side.inputs} for side in (old, new))
    return [(before[target], after[target]) for target in _in_both(before, after)]


def _recorded_in(artifact: Artifact) -> _Options:
    cubins = [image for image in artifact.contents.values() if image.arch.startswith("sm_")]
    with_lto = [
        fatbin for fatbin in artifact.fatbins if any(image.kind == "lto" for image in fatbin.images)
    ]
    is_relocatable = any(fatbin.prelink for fatbin in artifact.fatbins) or any(
        cubin.relocatable for cubin in cubins
    )
    # The output of a device link names no source, and after LTO it looks like any other cubin.
    is_unlinked = bool(cubins) and all(fatbin.source for fatbin in artifact.fatbins)

    options: _Options = {}
    if is_relocatable or with_lto or any(cubin.device_linked for cubin in cubins):
        options["-rdc"] = True
    elif is_unlinked or (cubins and all(cubin.device_linked is False for cubin in cubins)):
        options["-rdc"] = False
    if with_lto or is_relocatable or is_unlinked:
        options["LTO"] = bool(with_lto)
    command_lines = {fatbin.lto_options for fatbin in with_lto}
    if len(command_lines) == 1 and (command_line := command_lines.pop()):
        options |= _math_options(command_line.split())
        options[_FAST_MATH] = _IMPLIED_BY_FAST_MATH.items() <= options.items()
    return options


def _commands_of_changed_sources(
    old: Library, new: Library
) -> Iterator[tuple[str, _Options, _Options]]:
    """Yield the file name of each source whose code differs, with the options of its commands."""
    checker = FreshnessChecker()
    for before, after in _same_targets(old, new):
        with suppress(InputError):
            if not (old_build := _build_of(before)) or not (new_build := _build_of(after)):
                continue
            old_code, new_code = _digests_by_source(before), _digests_by_source(after)
            changed = [
                key for key in _in_both(old_code, new_code) if old_code[key] != new_code[key]
            ]
            # The commands of a target that is out of date may not be those that have built it.
            states = (checker.freshness(build).state for build in (old_build, new_build))
            if not changed or "outdated" in states:
                continue
            old_objects, new_objects = _objects_by_source(old_build), _objects_by_source(new_build)
            for source in changed:
                if source in old_objects and source in new_objects:
                    old_words = compile_command(*old_objects[source]).words
                    new_words = compile_command(*new_objects[source]).words
                    yield source, _math_options(old_words), _math_options(new_words)


def _build_of(item: Input) -> TargetBuild | None:
    """Return the CMake target of an input, also where the user has named its binary."""
    if item.target_build or item.commit or item.path not in item.binaries:
        return item.target_build
    folder = BuildTree.folder_around(item.path)
    builds = BuildTree(folder).target_builds if folder else []
    path = item.path.resolve()
    return next((build for build in builds if path in map(Path.resolve, build.files)), None)


def _objects_by_source(build: TargetBuild) -> dict[str, tuple[TargetBuild, Path]]:
    return {
        PurePosixPath(source).name: (provider, path)
        for provider in build.with_linked_libraries()
        for path, source in sources_of_objects(provider).items()
    }


def _digests_by_source(item: Input) -> dict[str, set[str]]:
    digests: dict[str, set[str]] = defaultdict(set)
    for fatbin in item.artifact.fatbins:
        for image in fatbin.images:
            if fatbin.source and image.contents:
                contents = item.artifact.contents[image.contents]
                digests[PurePosixPath(fatbin.source).name].update(contents.digests)
    return digests


def _math_options(words: Sequence[str]) -> _Options:
    """Read the options for floating point, as nvcc or NVVM spells them."""
    given: _Options = {}
    is_fast = False
    for word, following in zip(words, [*words[1:], ""]):
        name, _, value = word.replace("_", "-").replace("--", "-", 1).partition("=")
        is_fast |= name in _FAST_MATH_FLAGS
        if name in _DEFAULTS:
            given[name] = (value or following) in ("true", "1")
    return {_FAST_MATH: is_fast} | _DEFAULTS | (_IMPLIED_BY_FAST_MATH if is_fast else {}) | given
