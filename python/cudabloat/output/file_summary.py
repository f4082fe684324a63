"""Sums up a measured file in words: its sizes, its kernels, and the code that could not be read.

They need no table and no numpy.
"""

from collections.abc import Iterator, Sequence

from cudabloat.base.sizes import format_size_and_change
from cudabloat.base.units import plural
from cudabloat.binary.model import OPAQUE_KINDS, Artifact
from cudabloat.library.file_summary import FileSummary

_MOST_ARCHS = 4


def measured_line(summary: FileSummary) -> str:
    """Return the line of a file that was measured, and not judged."""
    return ", ".join([sizes_line(summary.artifact), *describe_contents(summary)])


def sizes_line(artifact: Artifact, previous: Artifact | None = None, name: str = "") -> str:
    """Return the start of a target's line: its sizes, with their change since `previous`."""
    before = previous or artifact
    size = format_size_and_change(artifact.file_size, before.file_size)
    if artifact.device_size:
        device = f"device {format_size_and_change(artifact.device_size, before.device_size)}"
    else:
        device = describe_missing_code([artifact])
    return f"cudabloat: {name or artifact.target}: {size}, {device}"


def describe_contents(summary: FileSummary) -> Iterator[str]:
    """Say how many kernels a file has, for which architectures, and what could not be read."""
    if archs := summary.arch_labels:
        built_for = " ".join(archs) if len(archs) <= _MOST_ARCHS else f"{len(archs)} architectures"
        yield f"{_kernel_count(summary)} for {built_for}"
    if summary.artifact.device_size:
        yield from describe_opaque_code([summary.artifact])


def _kernel_count(summary: FileSummary) -> str:
    if summary.kernels is not None:
        return plural(summary.kernels, "kernel")
    return f">= {summary.known_kernels:,} kernels" if summary.known_kernels else "unknown kernels"


def describe_missing_code(artifacts: Sequence[Artifact]) -> str:
    """Say why no byte of these files is known to be device code."""
    for member in (member for artifact in artifacts for member in artifact.members):
        for image in (image for fatbin in member.fatbins for image in fatbin.images):
            if image.reason:
                return ": ".join(filter(None, ("device code unknown", member.name, image.reason)))
    if any(artifact.shows_device_code for artifact in artifacts):
        return "it loads CUDA modules, but none was found in it"
    return "no device code"


def describe_opaque_code(artifacts: Sequence[Artifact]) -> list[str]:
    """Return a phrase for each kind of image whose kernels cannot be read.

    LTO-IR gets none, since its architecture, such as `lto_90`, already tells.
    """
    images = (image for artifact in artifacts for image in artifact.images)
    kinds = {image.kind for image in images if not image.damaged} - {"lto"}
    return [f"with {words}" for kind, words in OPAQUE_KINDS.items() if kind in kinds]
