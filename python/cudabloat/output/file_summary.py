"""Sums up a measured file in words: its sizes, and the device code that could not be read.

They need no table and no numpy.
"""

from collections.abc import Sequence

from cudabloat.base.sizes import format_size_and_change
from cudabloat.binary.model import OPAQUE_KINDS, Artifact


def sizes_line(artifact: Artifact, previous: Artifact | None = None, name: str = "") -> str:
    """Return the start of a target's line: its sizes, with their change since `previous`."""
    before = previous or artifact
    size = format_size_and_change(artifact.file_size, before.file_size)
    if artifact.device_size:
        device = f"device {format_size_and_change(artifact.device_size, before.device_size)}"
    else:
        device = describe_missing_code([artifact])
    return f"cudabloat: {name or artifact.target}: {size}, {device}"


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
