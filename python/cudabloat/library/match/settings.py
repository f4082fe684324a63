"""Two builds may differ in their settings, which change sizes without a change to the source.

A binary names its toolkit, its debug info and its method of compression, but not the level of
compression. That shows only in how well the same code has packed.
"""

from collections import Counter

from cudabloat.library.table.rows import Table

# Images of the same code pack to within this of each other, unless the compression differs.
_PACKING_NOISE = 0.05

_Settings = dict[str, set[str]]
"""The values that a build has for each setting."""


def differing_settings(old: Table, new: Table) -> list[str]:
    """Return a sentence for each setting in which two builds differ."""
    general = _differences(_general_settings(old), _general_settings(new))
    methods = _differences(_compression_methods(old), _compression_methods(new))
    return general + (methods or _packing_difference(old, new))


def _differences(old: _Settings, new: _Settings) -> list[str]:
    notes = []
    for setting in old:
        before, after = (", ".join(sorted(side[setting])) for side in (old, new))
        if before and after and before != after:
            notes.append(f"the {setting} differs: {before} before, {after} now")
    return notes


def _general_settings(table: Table) -> _Settings:
    artifacts = table.artifacts
    builds = (artifact.build for artifact in artifacts if artifact.build)
    images = (extent.contents for extent in table.extents if extent.contents)
    return {
        "toolkit": {f"CUDA {version}" for artifact in artifacts for version in artifact.toolkits},
        "configuration": {build.config or "none" for build in builds if build.config is not None},
        "debug info": {image.debug_info for image in images if image.debug_info} or {"none"},
    }


def _compression_methods(table: Table) -> _Settings:
    """Return the method that packs most of the bytes, as nvcc leaves tiny images as they are."""
    images = [image for extent in table.extents if extent.contents and (image := extent.image)]
    settings = {}
    for kind, name in (("sass", "SASS"), ("ptx", "PTX")):
        sizes = Counter[str]()
        for image in images:
            if image.kind == kind:
                sizes[image.compression or "none"] += image.unpacked_size
        settings[f"compression of {name}"] = {method for method, _ in sizes.most_common(1)}
    return settings


def _packing_difference(old: Table, new: Table) -> list[str]:
    """Say so if the images that have the same code on both sides have packed differently."""
    old_sizes, new_sizes = _packed_sizes(old), _packed_sizes(new)
    unchanged = old_sizes.keys() & new_sizes.keys()
    if not unchanged:
        return []
    before, after = (_ratio([sizes[key] for key in unchanged]) for sizes in (old_sizes, new_sizes))
    if abs(after / before - 1) <= _PACKING_NOISE:
        return []
    return [
        "the compression differs: "
        f"unchanged images packed to {before:.1%} before, and to {after:.1%} now"
    ]


def _packed_sizes(table: Table) -> dict[tuple[str, ...], tuple[int, int]]:
    """Return the stored and the unpacked size of each image, by its architecture and its code."""
    return {
        (contents.arch, *sorted(contents.digests)): (image.stored_size, image.unpacked_size)
        for extent in table.extents
        if (image := extent.image) and (contents := extent.contents) and contents.digests
    }


def _ratio(sizes: list[tuple[int, int]]) -> float:
    stored, unpacked = map(sum, zip(*sizes))
    return float(max(stored, 1) / unpacked)
