"""Sums up one measured file, for its line of output. Only a JIT cache needs the table for that."""

from msgspec import Struct

from cudabloat.base.arch import arch_order
from cudabloat.binary.model import JIT_CACHE, Artifact
from cudabloat.library.kernel_count import count_kernels, shows_all_kernels
from cudabloat.library.library import Library


class FileSummary(Struct):
    """The figures of one file that its line of output and the JSON show."""

    artifact: Artifact
    architectures: list[str]
    """The architectures of its SASS, PTX and LTO-IR, the oldest first."""
    arch_labels: list[str]
    """All its labels in the dimension `arch`, which include AMD's."""
    kernels: int | None
    """The number of its kernels, or None if that is unknown."""
    known_kernels: int
    """The least that the number can be."""


def summarize_file(file: Library) -> FileSummary:
    artifact = file.artifact
    if artifact.format == JIT_CACHE:
        known_kernels = file.query(metrics="kernels").known("kernels")
    else:
        known_kernels = count_kernels(artifact)
    return FileSummary(
        artifact,
        architectures=list(map(str, file.architectures)),
        arch_labels=sorted({image.arch for image in artifact.images if image.arch}, key=arch_order),
        kernels=known_kernels if shows_all_kernels(artifact) else None,
        known_kernels=known_kernels,
    )
