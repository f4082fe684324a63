"""Recognizes a build that has stopped halfway, from the manifests that it has left.

If a budget fails on a static library, the targets that link it still hold the library's old code.
"""

from collections import defaultdict
from collections.abc import Iterable

from cudabloat.binary.model import Artifact, Fatbin, Image

_STOPPING = {"error": ("failed", "unknown"), "maintainer": ("failed",)}
"""The statuses that stop a build, by the mode."""


def has_stopped(artifacts: Iterable[Artifact]) -> bool:
    """Tell whether any of the artifacts has a verdict that stops a build."""
    return any(
        verdict.status in _STOPPING.get(verdict.mode, ())
        for artifact in artifacts
        for verdict in artifact.verdicts
    )


def holds_other_code(linked: Artifact, library: Artifact) -> bool:
    """Tell whether `linked` has a source of `library`, but with other code than the library has."""
    in_linked, in_library = _fatbins_by_source(linked), _fatbins_by_source(library)

    def has_same_code(source: str) -> bool:
        originals = [image for fatbin in in_library[source] for image in fatbin.images]
        return any(
            all(_is_among(image, originals) for image in fatbin.images)
            for fatbin in in_linked[source]
        )

    return not all(map(has_same_code, in_linked.keys() & in_library.keys()))


def _fatbins_by_source(artifact: Artifact) -> dict[str, list[Fatbin]]:
    fatbins = defaultdict(list)
    for member in artifact.members:
        for fatbin in member.fatbins:
            if fatbin.source:
                fatbins[fatbin.source].append(fatbin)
    return fatbins


def _is_among(image: Image, originals: list[Image]) -> bool:
    """Look for an image with the same code.

    A pre-link copy is left packed and has no contents, so only its size can be compared.
    """
    return any(
        (image.arch, image.unpacked_size) == (original.arch, original.unpacked_size)
        and (not image.contents or not original.contents or image.contents == original.contents)
        for original in originals
    )
