"""From the paths that a user names to artifacts: binaries, wheels, manifests and folders."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cudabloat.binary.scan import ScanOptions, scan
from cudabloat.binary.survey import HEAD_SIZE, identify
from cudabloat.errors import InputError
from cudabloat.files import printable, read_head
from cudabloat.manifest import SUFFIX, is_manifest, read_manifest
from cudabloat.model import Artifact


class Input(NamedTuple):
    path: Path
    artifact: Artifact

    @property
    def is_manifest(self) -> bool:
        return is_manifest(_head(self.path))

    @property
    def binaries(self) -> list[Path]:
        """The files that hold its code: for a manifest, those that the build left beside it."""
        if not self.is_manifest:
            return [self.path]
        if self.artifact.format == "object library":
            # A multi-config generator puts the manifest one folder down.
            name = f"CMakeFiles/{self.artifact.target}.dir"
            folders = (parent / name for parent in self.path.absolute().parents[:2])
            found = (file for folder in folders if folder.is_dir() for file in _walk(folder))
            return [file for file in found if file.suffix in (".o", ".obj", ".ptx", ".cubin")]
        path = self.path.with_name(self.path.name.removesuffix(SUFFIX) or self.path.name)
        return [path] if path != self.path and path.is_file() else []

    @property
    def damage(self) -> str | None:
        """One message for all that could not be read."""
        problems = self.artifact.problems
        more = f" (and {len(problems) - 1:,} more)" if len(problems) > 1 else ""
        return f"{self.path}: {problems[0]}{more}" if problems else None


def open_inputs(paths: Sequence[Path], options: ScanOptions) -> list[Input]:
    files: dict[Path, tuple[Path, str | None]] = {}
    for path in paths:
        for file in _folder(path) if path.is_dir() else [path]:
            inside = file != path and file.is_relative_to(path)
            name = file.relative_to(path).as_posix() if inside else None
            # libfoo.so and libfoo.so.1 are usually links to one file.
            files.setdefault(Path(os.path.realpath(file)), (file, name))

    inputs: list[Input] = []
    for file, name in files.values():
        if is_manifest(_head(file)):
            artifact = read_manifest(file)
            # CUDABLOAT_OUTPUT_DIR may keep its copies inside the build tree.
            if name and artifact.build and any(artifact == other.artifact for other in inputs):
                continue
        else:
            artifact = scan(file, options)
            artifact.file = printable(name) if name else artifact.file
        inputs.append(Input(file, artifact))

    uses = Counter(artifact.file for _, artifact in inputs)
    for path, artifact in inputs:
        if uses[artifact.file] > 1:
            artifact.file = printable((path.parent / artifact.file.rpartition("/")[2]).as_posix())
    return inputs


def _head(path: Path) -> bytes:
    return read_head(path, HEAD_SIZE)


def _folder(folder: Path) -> list[Path]:
    """The manifests of a build tree; in any other folder, the binaries too."""
    files = sorted(_walk(folder), key=lambda file: (file.is_symlink(), file))
    manifests = [file for file in files if file.name.endswith(SUFFIX)]
    if (folder / "CMakeFiles").is_dir():
        indexes = [file for file in files if file.match("CMakeFiles/CudaBloat/*.manifests")]
        manifests = sorted(filter(Path.is_file, _listed(indexes))) if indexes else manifests
        if not manifests:
            remedy = "build a CUDA target first" if indexes else "include(CudaBloat) and build it"
            raise InputError(f"{folder}: this build tree has no manifests; {remedy}")
        return manifests
    described = {os.path.realpath(str(manifest).removesuffix(SUFFIX)) for manifest in manifests}
    binaries = [f for f in files if os.path.realpath(f) not in described and identify(_head(f))]
    if not manifests and not binaries:
        raise InputError(f"{folder}: there is no binary or manifest in this folder")
    return manifests + binaries


def _listed(indexes: list[Path]) -> Iterator[Path]:
    """What the configure steps have listed. The tree may have been moved since."""
    for index in indexes:
        root, *paths = index.read_text("utf-8", "surrogateescape").splitlines() or [""]
        for path in map(Path, paths):
            yield index.parents[2] / path.relative_to(root) if path.is_relative_to(root) else path


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot read it: {error.strerror}")

    for parent, _, names in os.walk(folder, onerror=refuse):
        yield from (file for name in names if (file := Path(parent, name)).is_file())
