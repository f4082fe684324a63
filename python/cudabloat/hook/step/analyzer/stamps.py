"""Writes the files that tell the build tool, and later steps, that a target's check is done."""

from collections.abc import Sequence
from pathlib import Path

from cudabloat.base.files import write_atomically
from cudabloat.base.replacing import remove_file
from cudabloat.build_tree import marks
from cudabloat.build_tree.state import STATE_FOLDER
from cudabloat.build_tree.target_build import TargetBuild

# Ninja ends a path in a depfile at some of these characters, and before 1.12 at all of them. It
# would then miss the file, and run the step in every build.
_MISREAD_BY_OLD_NINJA = frozenset("'&\"?*^`|<>")


def mark_done(target_build: TargetBuild) -> None:
    """Record that a check of the target's present files has let the build go on."""
    settings = target_build.state_file("request"), target_build.plan_file
    stamps = marks.stamps_of([*settings, *target_build.files, *target_build.manifests])
    marks.write_mark(target_build.state_file("done"), stamps)


def mark_not_done(target_build: TargetBuild) -> None:
    for suffix in ("done", "host", "relink"):
        remove_file(target_build.state_file(suffix))


def mark_host_only(target_build: TargetBuild) -> None:
    """Record that the target has no device code, and remove what it left when it had some."""
    for path in (*target_build.manifests, target_build.state_file("outcome")):
        remove_file(path)
    target_build.state_file("host").write_bytes(b"")
    mark_done(target_build)


def manifests_to_watch(target_build: TargetBuild) -> list[Path]:
    return [] if target_build.is_host_only else target_build.manifests


def write_depfile(state: Path, build: str, name: str, manifests: Sequence[Path]) -> None:
    """Make the manifests inputs of `<name>.stamp`, so that a deleted one is written again.

    `build` is the build folder as CMake spells it, with any symbolic link, as the build tool knows
    the stamp only by that path.
    """
    stamp = Path(build, STATE_FOLDER, f"{name}.stamp")
    inputs = []
    for number, manifest in enumerate(manifests):
        # CMake gives the build tool relative paths for the files inside the build folder.
        spelled = manifest.relative_to(build) if manifest.is_relative_to(build) else manifest
        if _MISREAD_BY_OLD_NINJA.isdisjoint(str(spelled)):
            inputs.append(manifest)
            continue
        link = stamp.with_name(f"{name}.{number}.link")
        try:
            link.unlink(missing_ok=True)
            link.symlink_to(manifest)
            inputs.append(link)
        except OSError:
            # Windows lets few users make a link. A step too many is better than one too few.
            inputs.append(manifest)
    rule = f"{_escape(stamp)}: {' '.join(map(_escape, inputs))}\n"
    write_atomically(state / f"{name}.d", rule.encode(errors="surrogateescape"))


def _escape(path: Path) -> str:
    return path.as_posix().replace("$", "$$").replace("#", "\\#").replace(" ", "\\ ")
