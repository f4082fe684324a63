"""Names the source file of each fatbin.

A build knows its object files, and a fatbin with the same bytes as one of theirs has that object's
source. Otherwise the name comes from the clues in the binary: the symbol table, the name of an
archive's member, the identifier in the fatbin, or the private symbols of an image.
"""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path, PurePosixPath, PureWindowsPath

from msgspec import Struct

from cudabloat.base.files import printable
from cudabloat.base.lazy_regex import regex
from cudabloat.binary.containers.inventory import LocatedFatbin
from cudabloat.binary.image_cache import ImageCache
from cudabloat.binary.model import Contents
from cudabloat.binary.walk import Walker

# The identifier of a linked image lists its inputs, with spaces between them.
_ONE_FILE = regex(r"[^.]*(?:\.\S*)?\.(?:cu|c|cc|cpp|cxx|ptx) ?")
_OBJECT_OF_SOURCE = regex(r"([^/(]+\.(?:cu|c|cc|cpp|cxx))\.o(?:bj)?\)*$")

FatbinKey = tuple[str, ...]
"""The keys of a fatbin's images, which are the same in an object and in what links it."""


class _ObjectFatbins(Struct):
    """The fatbins of an object file, for as long as its size and times equal `stamp`."""

    stamp: tuple[int, ...]
    keys: list[FatbinKey]


def sources_by_fatbin(
    objects: Mapping[Path, str], cache: ImageCache | None
) -> dict[FatbinKey, list[str]]:
    """Map each fatbin in the build's `objects` to the sources that compile to it."""
    sources, new = defaultdict(list), {}
    for path, source in objects.items():
        if not path.is_file():
            continue
        status = path.stat()
        stamp = status.st_size, status.st_mtime_ns, status.st_ctime_ns
        fatbins = cache.get(str(path), _ObjectFatbins) if cache else None
        if not fatbins or fatbins.stamp != stamp:
            with Walker() as walker:
                walker.add_file(path, source)
            keys = list(map(_key_of, walker.inventory.fatbins))
            fatbins = new[str(path)] = _ObjectFatbins(stamp, keys)
        for key in fatbins.keys:
            sources[key].append(source)
    if cache:
        cache.put(new)
    return sources


def name_sources(
    fatbins: list[LocatedFatbin],
    contents: Mapping[str, Contents],
    compiled: dict[FatbinKey, list[str]],
) -> None:
    """Set each fatbin's source. `compiled` comes from `sources_by_fatbin`, and is used up."""
    device_linked = {id(located.member) for located in fatbins if located.fatbin.prelink}
    for located in fatbins:
        fatbin = located.fatbin
        images = (contents[image.contents] for image in fatbin.images if image.contents)
        # A device link merges many sources, so the names inside its result prove nothing.
        is_merged = id(located.member) in device_linked and not fatbin.prelink
        source = _source_from_clues(located, None if is_merged else next(images, None))
        if compiled and (candidates := compiled.get(_key_of(located))):
            # Two sources that only launch a header's kernel compile to the same bytes.
            stem = PurePosixPath(source or "").stem
            same_stem = (name for name in candidates if PurePosixPath(name).stem == stem)
            source = next(same_stem, candidates[0])
            if len(candidates) > 1:
                candidates.remove(source)
        fatbin.source = source and printable(source)


def _key_of(located: LocatedFatbin) -> FatbinKey:
    return tuple(key for payload, _ in located.payloads for key in payload.keys)


def _source_from_clues(located: LocatedFatbin, contents: Contents | None) -> str | None:
    names = []
    if located.member.name and (member := _OBJECT_OF_SOURCE.search(located.member.name)):
        names.append(member[1])
    identifier = located.payloads[0][0].entry.slots[0].identifier if located.payloads else ""
    if identifier and _ONE_FILE.fullmatch(identifier):
        names.append(PureWindowsPath(identifier.strip()).name)
    if contents and contents.source:
        names.append(contents.source)
    if stem := located.source_stem:
        # The symbol table is surest of the name, but does not have the extension.
        matching = (name for name in names if name.rpartition(".")[0] == stem)
        return next(matching, f"{stem}.cu")
    return next(filter(None, names), None)
