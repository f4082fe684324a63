"""Opens whatever a user names as an input, and returns it as a `Library`.

    a binary or a package   is measured
    a manifest              is read, unless its binary has changed; then that is measured again
    a build tree            stands for the targets that have been built in it
    any other folder        stands for the manifests and the binaries in it
    a JIT compiler's cache  is one artifact, whose members are its cubins
    rev:REF                 stands for the manifests that were recorded for a commit
    bytes                   are measured as a file with that content

A damaged file is opened as far as it can be read. The caller decides whether that is enough.
"""

import os
import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cudabloat.base.errors import InputError
from cudabloat.base.files import printable, read_head
from cudabloat.binary.containers.file_view import HEAD_SIZE
from cudabloat.binary.jit.caches import separate_caches
from cudabloat.binary.manifest import SUFFIX, is_manifest, read_for_reuse, read_manifest
from cudabloat.binary.model import Artifact, Variant
from cudabloat.binary.scan import ScanOptions, scan, scan_cache, scan_objects
from cudabloat.binary.walk import is_input
from cudabloat.binary.workers import Progress
from cudabloat.build_tree.freshness import FreshnessChecker
from cudabloat.build_tree.install_scripts import is_installed
from cudabloat.build_tree.measuring import measure
from cudabloat.build_tree.state import STATE_FOLDER
from cudabloat.build_tree.target_build import TargetBuild
from cudabloat.build_tree.tree import BuildTree
from cudabloat.build_tree.unfinished import has_stopped, holds_other_code
from cudabloat.library.library import Input, Library
from cudabloat.library.old_side import shaped_like
from cudabloat.records.revisions import is_revision, open_revision

StrPath = str | os.PathLike[str]
InputLike = StrPath | bytes | bytearray | memoryview | Library


def open_library(
    arguments: Sequence[InputLike],
    jobs: int | None = None,
    *,
    progress: Progress | None = None,
    previous: Artifact | None = None,
    cached: bool = True,
) -> Library:
    """Open paths, bytes and other libraries as one library.

    The images that are unchanged since the measurement `previous` are not read again.
    """
    if not arguments:
        raise TypeError("there must be at least one input")
    if len(arguments) == 1 and isinstance(arguments[0], Library):
        return arguments[0]
    if any(isinstance(text, str) and "\n" in text and ".target" in text for text in arguments):
        raise TypeError("a string is taken for a path; give PTX as bytes, with encode()")

    paths = [Path(argument) for argument in arguments if isinstance(argument, str | os.PathLike)]
    inputs = _open_paths(paths, ScanOptions(jobs, progress, previous))
    for number, argument in enumerate(arguments, 1):
        if isinstance(argument, Library):
            inputs += argument.inputs
        elif isinstance(argument, bytes | bytearray | memoryview):
            name = "bytes" if len(arguments) == 1 else f"bytes-{number}"
            inputs += open_bytes(bytes(argument), name, jobs).inputs
        elif not isinstance(argument, str | os.PathLike):
            kind = type(argument).__name__
            raise TypeError(f"an input is a path, bytes or a library, not {kind}")
    return Library(inputs, paths if len(paths) == len(arguments) else (), cached)


def open_old_side(
    argument: InputLike,
    new: Library,
    jobs: int | None = None,
    *,
    progress: Progress | None = None,
    cached: bool = True,
    allow_incomplete: bool = False,
) -> Library:
    """Open what `new` is compared with. Damage is an error, unless `allow_incomplete`.

    A manifest that is named here is taken as it is, since it may well be older than its binary.
    """
    if isinstance(argument, str | os.PathLike):
        path = Path(argument)
        # The images of a fresh measurement can be reused. A manifest's may be another release's.
        is_fresh = len(new.inputs) == 1 and new.input.path in new.input.binaries
        options = ScanOptions(jobs, progress, new.artifact if is_fresh else None)
        inputs = _open_paths([path], options, [item.artifact for item in new.inputs])
        if inputs[0].replaces_manifest and path.is_file():
            inputs = [Input(path, read_manifest(path))]
        old = Library(inputs, [path], cached)
    else:
        old = open_library([argument], jobs)
    if not allow_incomplete:
        old.refuse_damage()
    inputs = shaped_like(old.inputs, new.inputs)
    is_same = list(map(id, inputs)) == list(map(id, old.inputs))
    return old if is_same else old.with_inputs(inputs)


def open_bytes(data: bytes, name: str, jobs: int | None = None) -> Library:
    """Measure a file that lies in memory. The workers and nvdisasm need a copy of it on disk."""
    files = _TemporaryFile(name, data)
    try:
        (item,) = _open_paths(files, ScanOptions(jobs))
    except InputError as error:
        raise InputError(error.message.replace(str(files[0]), name)) from None
    return Library([Input(Path(name), item.artifact, files if item.binaries else ())])


def open_targets(target_builds: Iterable[TargetBuild]) -> Library:
    """Open targets that have been built, and leave out those without device code."""
    inputs = (_open_target(target, target.manifest, ScanOptions()) for target in target_builds)
    return Library(list(filter(None, inputs)))


class _TemporaryFile(list[Path]):
    """A list of one path, whose file is deleted once nothing refers to the list."""

    def __init__(self, name: str, data: bytes) -> None:
        folder = Path(tempfile.mkdtemp(prefix="cudabloat-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        (folder / name).write_bytes(data)
        super().__init__([folder / name])


class _FileToOpen(NamedTuple):
    """A path that the user has named, or a file in a folder that they have named."""

    path: Path
    relative_name: str | None = None
    """Its path from the folder that was named, unless it is a build tree's target."""
    target_build: TargetBuild | None = None
    tree: BuildTree | None = None
    cached: Mapping[Path, Variant | None] | None = None
    """The cubins of the JIT caches in it, if the path is a folder that stands for those."""


def _open_paths(
    paths: Sequence[Path], options: ScanOptions, like: Sequence[Artifact] = ()
) -> list[Input]:
    """Read or measure what `paths` stand for.

    Where a commit has records of several builds, `rev:` takes those that are `like` these.
    """
    files: dict[str, _FileToOpen] = {}
    for path in paths:
        for file in _files_in(path) if path.is_dir() else [_FileToOpen(path)]:
            # libfoo.so and libfoo.so.1 are usually links to one file, which counts once.
            files.setdefault(os.path.realpath(file.path), file)

    tree_at = cache(BuildTree)
    inputs: list[Input] = []
    for path, relative_name, target_build, tree, cached in files.values():
        if is_revision(path):
            records, unrecorded = open_revision(path, like)
            inputs += (
                Input(path, artifact, note=note, commit=commit, unrecorded=unrecorded)
                for commit, artifact, note in records
            )
        elif cached:
            inputs.append(Input(path, scan_cache(path, cached, options), list(cached)))
        elif target_build:
            if item := _open_target(target_build, path, options):
                inputs.append(replace(item, tree=tree))
        elif is_manifest(read_head(path, HEAD_SIZE)):
            around = BuildTree.folder_around(path)
            target_build = tree_at(around).target_build_of(path) if around else None
            item = _open_manifest(path, read_manifest(path, like), target_build, options)
            if not item:
                raise InputError(f"{path}: its artifact no longer has device code")
            # A folder may hold a manifest twice, since CUDABLOAT_OUTPUT_DIR gets a copy of each.
            is_copy = any(item.artifact == earlier.artifact for earlier in inputs)
            if not (relative_name and item.artifact.build and is_copy):
                inputs.append(item)
        else:
            artifact = scan(path, options)
            artifact.file = printable(relative_name) if relative_name else artifact.file
            inputs.append(Input(path, artifact, [path]))
    if paths and not inputs:
        raise InputError(f"{paths[0]}: no target of this build tree has device code")
    _make_file_names_unique(inputs)
    return _detach_newer_parts(inputs)


def _open_target(target_build: TargetBuild, manifest: Path, options: ScanOptions) -> Input | None:
    """Open a target, or return None if it has no device code. Without a manifest, measure it."""
    try:
        recorded = read_manifest(manifest)
    except InputError:
        if not target_build.is_linked:
            raise
        if target_build.read_outcome() is None and not manifest.exists():
            note = f"{target_build.target} has not been checked by the build, and was measured now"
        else:
            note = f"{target_build.target} has lost its manifest, and was measured again"
        if not (artifact := measure(target_build, options)):
            return None
        files = target_build.files
        return Input(manifest, artifact, files, target_build, note=note, replaces_manifest=True)
    if recorded.build:
        # A new install rule links nothing, and so writes no new manifest.
        recorded.build.installed = is_installed(target_build)
    return _open_manifest(manifest, recorded, target_build, options)


def _open_manifest(
    path: Path, recorded: Artifact, target_build: TargetBuild | None, options: ScanOptions
) -> Input | None:
    """Return what a manifest has recorded, or a new measurement if its binaries have changed.

    Return None if they no longer have device code.
    """
    binaries = target_build.files if target_build else _binary_beside(path)
    if not all(binary.is_file() for binary in binaries):
        binaries = []
    if not binaries or _still_describes(recorded, binaries, options):
        # CMAKE_BUILD_TYPE may have changed since the last build.
        if target_build and not (recorded.build and recorded.build.config == target_build.config):
            target_build = None
        return Input(path, recorded, binaries, target_build)

    options = replace(options, previous=read_for_reuse(path))
    artifact = measure(target_build, options) if target_build else scan(binaries[0], options)
    if not artifact:
        return None
    if not target_build and recorded.build:
        artifact.build = recorded.build
        if artifact.toolkits != recorded.toolkits:
            artifact.build.cuda = None
    note = f"{artifact.file} has changed since its manifest was written, and was measured again"
    return Input(path, artifact, binaries, target_build, note=note, replaces_manifest=True)


def _binary_beside(manifest: Path) -> list[Path]:
    """List the one file that a manifest is named after, or none if its name has another form."""
    name = manifest.name.removesuffix(SUFFIX)
    return [manifest.with_name(name)] if name and name != manifest.name else []


def _still_describes(recorded: Artifact, binaries: Sequence[Path], options: ScanOptions) -> bool:
    """Tell whether the files still give this manifest. Images are hashed, and not unpacked."""
    options = replace(options, previous=recorded)
    if recorded.format == "object library":
        if len(binaries) != len(recorded.members):
            return False
        names = (member.name or "" for member in recorded.members)
        present = scan_objects(recorded.file, dict(zip(binaries, names)), options)
    else:
        present = scan(binaries[0], options)

    def layout(artifact: Artifact) -> list[object]:
        return [
            (member.name, member.regions, [fatbin.images for fatbin in member.fatbins])
            for member in artifact.members
        ]

    return layout(present) == layout(recorded)


def _make_file_names_unique(inputs: Sequence[Input]) -> None:
    """Put its folder, or its revision, before the name of each artifact that shares its name."""
    uses = Counter(item.artifact.file for item in inputs)
    for item in inputs:
        if uses[item.artifact.file] > 1:
            name = item.artifact.file.rpartition("/")[2]
            folder = item.path if item.commit else item.path.parent
            item.artifact.file = printable((folder / name).as_posix())


def _detach_newer_parts(inputs: list[Input]) -> list[Input]:
    """Drop from each target's parts the libraries that have changed since it was linked.

    That happens when a budget stops the build between the two. Totals leave a part out, since the
    target holds its code. A library that is newer must count by itself, or its growth would vanish.
    """
    targets = {
        (item.tree, item.commit, build.config, build.target): item
        for item in inputs
        if (build := item.artifact.build)
    }
    was_stopped = has_stopped(item.artifact for item in inputs)
    freshness = cache(FreshnessChecker().freshness)

    def is_newer(part: Input, target: Input) -> bool:
        has_other_code = holds_other_code(target.artifact, part.artifact)
        if (
            not target.target_build
            or not part.target_build
            or target.target_build.has_moved
            or not part.target_build.is_linked
        ):
            return has_other_code
        # The code alone does not show a new source, and times alone may be those of a download.
        return (has_other_code or was_stopped) and not set(part.target_build.files).isdisjoint(
            freshness(target.target_build).newer_files
        )

    def detached(item: Input) -> Input:
        if not (build := item.artifact.build):
            return item
        parts = (targets.get((item.tree, item.commit, build.config, name)) for name in build.parts)
        newer = [part.artifact.target for part in parts if part and is_newer(part, item)]
        build.parts = [name for name in build.parts if name not in newer]
        return replace(item, newer_parts=newer) if newer else item

    return list(map(detached, inputs))


def _files_in(folder: Path) -> list[_FileToOpen]:
    """List the targets of a build tree, or the manifests and binaries of any other folder."""
    # Symbolic links go last, so that a file is listed under its real name.
    files = sorted(_walk(folder), key=lambda file: (file.is_symlink(), file))
    manifests = [file for file in files if file.name.endswith(SUFFIX)]
    binaries: list[Path] = []
    caches = []
    if (folder / "CMakeFiles").is_dir():
        # A superbuild has further trees inside it.
        indexes = (file for file in files if file.match(f"{STATE_FOLDER}/*.manifests"))
        if trees := dict.fromkeys(index.parents[2] for index in indexes):
            return _built_targets(folder, list(map(BuildTree, trees)))
        if not manifests and BuildTree(folder).is_off:
            raise InputError(BuildTree(folder).why_off)
        if not manifests:
            remedy = "include(CudaBloat) and build it"
            raise InputError(f"{folder}: this build tree has no manifests; {remedy}")
    else:
        described = {os.path.realpath(str(manifest).removesuffix(SUFFIX)) for manifest in manifests}
        undescribed = (file for file in files if os.path.realpath(file) not in described)
        cached, binaries = separate_caches(list(filter(is_input, undescribed)))
        caches = [_FileToOpen(folder, cached=cached)] if cached else []
        if not manifests and not binaries and not caches:
            raise InputError(f"{folder}: there is no binary or manifest in this folder")
    return caches + [
        _FileToOpen(file, file.relative_to(folder).as_posix()) for file in manifests + binaries
    ]


def _built_targets(folder: Path, trees: Sequence[BuildTree]) -> list[_FileToOpen]:
    """List the manifest of each target that has one, or that is linked and should have one."""

    def as_user_spelled(path: Path) -> Path:
        is_inside = path.is_relative_to(folder.resolve())
        return folder / path.relative_to(folder.resolve()) if is_inside else path

    built = [
        _FileToOpen(as_user_spelled(target_build.manifest), None, target_build, tree)
        for tree in trees
        for target_build in tree.target_builds
        if target_build.manifest.is_file()
        or (target_build.is_linked and not target_build.is_host_only)
    ]
    if not built:
        raise InputError(f"{folder}: this build tree has no manifests; build a CUDA target first")
    return built


def _walk(folder: Path) -> Iterator[Path]:
    """Yield every file below a folder. A folder that cannot be read is an error."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot read it: {error.strerror}")

    for parent, _, names in os.walk(folder, onerror=refuse):
        yield from (file for name in names if (file := Path(parent, name)).is_file())
