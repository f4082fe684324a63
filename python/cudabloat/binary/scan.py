"""A scan walks a file, reads the images that are new, and builds the artifact.

An image is looked up by a hash of its payload, first in the previous manifest and then in the build
tree's cache. Only what neither has is unpacked and read.
"""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from cudabloat.base.errors import InputError
from cudabloat.base.files import printable
from cudabloat.binary.bounds import MAX_UNPACKED_TOTAL
from cudabloat.binary.containers import cupy
from cudabloat.binary.containers.inventory import Inventory, LocatedFatbin, Payload
from cudabloat.binary.image_cache import ImageCache
from cudabloat.binary.jit.triton import is_tritons, read_variant
from cudabloat.binary.model import (
    JIT_CACHE,
    UNKNOWN_OPCODE,
    Artifact,
    Image,
    Member,
    ParsedImage,
    Variant,
)
from cudabloat.binary.sources import name_sources, sources_by_fatbin
from cudabloat.binary.walk import Walker
from cudabloat.binary.workers import READABLE_KINDS, Lock, Progress, ReadResults, read_payloads


@dataclass(frozen=True)
class ScanOptions:
    """The options of a scan. None of them changes a measured figure."""

    jobs: int | None = None
    progress: Progress | None = None
    previous: Artifact | None = None
    """An earlier measurement by this version, whose unchanged images need no reading."""
    cache: ImageCache | None = None
    """What the other targets of a build tree have read."""
    objects: Mapping[Path, str] = field(default_factory=dict)
    """The source of each object file that may have gone into the artifact."""
    compiler_folder: Path | None = None
    """Where to look for nvdisasm first."""
    workers_lock: Lock = field(default_factory=nullcontext)
    """Held while workers run, so that the steps of a parallel build take the cores in turns."""


def scan(path: Path, options: ScanOptions) -> Artifact:
    """Measure one file."""
    with Walker() as walker:
        file_format = walker.add_file(path)
        variant = read_variant(path) if file_format == "cubin" else None
        if variant or file_format == cupy.FORMAT or (file_format == "cubin" and is_tritons(path)):
            _mark_as_jit(walker.inventory.fatbins, variant)
        return _build_artifact(path, printable(path.name), file_format, walker.inventory, options)


def scan_objects(name: str, objects: Mapping[Path, str], options: ScanOptions) -> Artifact:
    """Measure loose object files as the members of one artifact, under the names given."""
    with Walker() as walker:
        for path, member_name in objects.items():
            walker.add_file(path, member_name)
        return _build_artifact(name, name, "object library", walker.inventory, options)


def scan_cache(
    folder: Path, cubins: Mapping[Path, Variant | None], options: ScanOptions
) -> Artifact:
    """Measure the cubins that JIT compilers have cached in a folder, as one artifact."""
    with Walker() as walker:
        inventory = walker.inventory
        for path, variant in cubins.items():
            first = len(inventory.fatbins)
            walker.add_file(path, path.relative_to(folder).as_posix())
            _mark_as_jit(inventory.fatbins[first:], variant)
        name = printable(folder.resolve().name)
        artifact = _build_artifact(folder, name, JIT_CACHE, inventory, options)
    for fatbin in artifact.fatbins:
        if variant := fatbin.images[0].variant:
            fatbin.source = variant.source
    return artifact


def _mark_as_jit(fatbins: Sequence[LocatedFatbin], variant: Variant | None) -> None:
    for located in fatbins:
        for image in located.fatbin.images:
            image.jit, image.variant = True, variant


def _build_artifact(
    origin: Path | str, name: str, file_format: str, inventory: Inventory, options: ScanOptions
) -> Artifact:
    """Build the artifact called `name`. An error names `origin`."""
    parsed = _parse_images(origin, inventory, options)
    if any(image.unknown_instructions for image in parsed.values()):
        from cudabloat.binary.cubin.nvdisasm import name_unknown_instructions

        name_unknown_instructions(parsed.values(), options.compiler_folder)

    symbols = sorted({symbol for image in parsed.values() for symbol in image.symbols})
    numbers = {symbol: number for number, symbol in enumerate(symbols)}
    contents = {
        key: replace(image.contents, symbols=[numbers[symbol] for symbol in image.symbols])
        for key, image in parsed.items()
    }
    members, problems = inventory.members, inventory.problems
    file_size = sum(member.file_size for member in members)
    artifact = Artifact(name, file_format, file_size, members, symbols, contents, problems=problems)
    _mark_unlabelled_prelinks(artifact, inventory.linked_members)
    name_sources(inventory.fatbins, contents, sources_by_fatbin(options.objects, options.cache))
    return artifact


def _parse_images(
    origin: Path | str, inventory: Inventory, options: ScanOptions
) -> dict[str, ParsedImage]:
    """Read the inventory's images, and point each at its contents or mark it as damaged."""
    wanted = [
        (located, payload, images)
        for located in inventory.fatbins
        for payload, images in _worth_reading(located)
    ]
    payloads = [payload for _, payload, _ in wanted]
    total = sum(payload.entry.unpacked_size for payload in payloads)
    if total > MAX_UNPACKED_TOTAL:
        raise InputError(
            f"{origin}: its images unpack to {total:,} bytes, "
            f"over the limit of {MAX_UNPACKED_TOTAL:,}"
        )
    results = _reuse_or_read(payloads, options)

    parsed = {}
    for located, payload, images in wanted:
        for key, image in zip(payload.keys, images):
            result = results.get(key)
            if isinstance(result, ParsedImage):
                parsed[key] = result
                image.contents, image.arch = key, image.arch or result.contents.arch
            elif result:
                image.damaged = True
                where = filter(None, (located.location, image.arch and f"{image.arch} image"))
                inventory.add_problem(", ".join(where), result)
    return parsed


def _worth_reading(located: LocatedFatbin) -> list[tuple[Payload, list[Image]]]:
    readable = [
        (payload, images)
        for payload, images in located.payloads
        if any(image.kind in READABLE_KINDS for image in images)
    ]
    if located.fatbin.prelink and readable:
        # Pre-link copies never run. One is enough to tell which functions this source defines.
        return [min(readable, key=_cost)]
    return readable


def _cost(pair: tuple[Payload, list[Image]]) -> tuple[bool, int]:
    payload, images = pair
    return images[0].kind != "sass", payload.entry.unpacked_size


def _reuse_or_read(payloads: Sequence[Payload], options: ScanOptions) -> ReadResults:
    results: ReadResults = {}
    if previous := options.previous:
        for key, contents in previous.contents.items():
            image = ParsedImage(contents, [previous.symbols[number] for number in contents.symbols])
            if _is_reusable(image):
                results[key] = image

    def unread() -> list[Payload]:
        """List the payloads that have no result yet, and of equal ones only one."""
        missing = (payload for payload in payloads if not results.keys() >= set(payload.keys))
        return list({payload.keys: payload for payload in missing}.values())

    def read_rest() -> ReadResults:
        return read_payloads(unread(), options.jobs, options.progress, options.workers_lock)

    if not options.cache:
        return results | read_rest()
    keys = (key for payload in unread() for key in payload.keys)
    cached = {key: options.cache.get(key, ParsedImage) for key in keys}
    results |= {key: image for key, image in cached.items() if image}
    new = read_rest()
    options.cache.put({key: result for key, result in new.items() if _is_reusable(result)})
    return results | new


def _is_reusable(result: ParsedImage | str) -> bool:
    """Tell whether a later scan may take this result as it is.

    An image with unknown opcodes is read again, as an nvdisasm may have been installed by then.
    """
    return isinstance(result, ParsedImage) and UNKNOWN_OPCODE not in result.contents.opcodes


def _mark_unlabelled_prelinks(artifact: Artifact, linked: Sequence[Member]) -> None:
    """Mark the pre-link copies in the linked files that have no section table, or have lost it.

    There they show only as relocatable cubins.
    """
    for member in linked:
        for fatbin in member.fatbins:
            keys = (image.contents for image in fatbin.images if image.contents)
            if not fatbin.section and any(artifact.contents[key].relocatable for key in keys):
                fatbin.prelink = True
