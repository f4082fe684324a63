"""Counts the kernels of one artifact as the metric `kernels` does, but without a table.

The line that sums up a measured file has this figure, and should not wait for numpy. Two bodies are
one kernel if they have the same label, which `table/bodies.py` defines.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress

from cudabloat.base.mangling import templates_of
from cudabloat.base.names import kernel_label, signatures
from cudabloat.base.symbols import source_of, volatile_marks, without_static_prefix
from cudabloat.binary.model import Artifact, Contents, Fatbin, Image


def count_kernels(artifact: Artifact) -> int:
    """Count the distinct kernels of the readable images. The variants of a JIT count as one."""
    names = _comparable_names(artifact.symbols)
    ambiguous, definitions = _ambiguous_names(artifact, names), defining_sources(artifact)
    ambiguous_symbols = {symbol for symbol, name in enumerate(names) if name in ambiguous}
    kernels: set[int] = set()
    tagged = set()
    for number, fatbin, _, contents in _readable_images(artifact):
        symbols = [
            symbol for symbol, role in zip(contents.symbols, contents.roles) if role == "kernel"
        ]
        kernels.update(symbols)
        for symbol in ambiguous_symbols.intersection(symbols):
            source = fatbin.source or definitions.get(symbol) or source_of(artifact.symbols[symbol])
            tagged.add((names[symbol], source or f"fatbin {number}"))
    return len({names[symbol] for symbol in kernels - ambiguous_symbols}) + len(tagged)


def shows_all_kernels(artifact: Artifact) -> bool:
    """Tell whether no image may hide kernels, as LTO-IR and a damaged image do."""
    linked = (fatbin for fatbin in artifact.fatbins if not fatbin.prelink)
    return all(image.contents for fatbin in linked for image in fatbin.images)


def defining_sources(artifact: Artifact) -> dict[int, str]:
    """Map the index of each symbol to the first source whose relocatable code defines it."""
    defined: dict[int, str] = {}
    for fatbin in artifact.fatbins:
        for image in fatbin.images:
            contents = artifact.contents[image.contents] if image.contents else None
            if fatbin.source and contents and (fatbin.prelink or contents.relocatable):
                for symbol in contents.symbols:
                    defined.setdefault(symbol, fatbin.source)
    # Every source that needs one of ptxas's routines has a copy of it, so it belongs to none.
    return {
        symbol: source
        for symbol, source in defined.items()
        if not artifact.symbols[symbol].startswith("__cuda_")
    }


def _comparable_names(symbols: Sequence[str]) -> list[str]:
    """Return a text for each symbol, which is equal where their stable names are.

    Two symbols share a name only if they are of one template, and one has a mark that names drop.
    Only those are demangled.
    """
    names = list(symbols)
    if not any(map(volatile_marks, symbols)):
        return names
    by_template = defaultdict(list)
    for index, template in enumerate(templates_of(map(without_static_prefix, symbols))):
        by_template[template].append(index)
    chosen = [
        index
        for group in by_template.values()
        if len(group) > 1 and any(volatile_marks(symbols[index]) for index in group)
        for index in group
    ]
    for index, signature in zip(chosen, signatures([symbols[index] for index in chosen])):
        names[index] = kernel_label(signature)
    return names


def _ambiguous_names(artifact: Artifact, names: Sequence[str]) -> set[str]:
    """Return the private names that have differing code for one architecture."""
    images = [(image, contents) for *_, image, contents in _readable_images(artifact)]
    private_symbols: set[int] = set()
    for _, contents in images:
        private_symbols.update(compress(contents.symbols, contents.private))
    private = {names[symbol] for symbol in private_symbols}
    digests_by_arch: dict[tuple[bool, str | None], dict[str, str]] = defaultdict(dict)
    differing = set()
    for image, contents in images if private else ():
        is_sass = image.kind == "sass"
        first_digests = digests_by_arch[is_sass, image.arch]
        for symbol, digest in zip(contents.symbols, contents.digests):
            name = names[symbol]
            if name in private and first_digests.setdefault(name, digest) != digest:
                differing.add((name, is_sass))
    with_sass = [digests for (is_sass, _), digests in digests_by_arch.items() if is_sass]
    return {
        name
        for name, is_sass in differing
        if is_sass or not any(name in digests for digests in with_sass)
    }


def _readable_images(artifact: Artifact) -> Iterator[tuple[int, Fatbin, Image, Contents]]:
    """Yield each image that has bodies, after its fatbin and the number of that in its member."""
    for member in artifact.members:
        for number, fatbin in enumerate(member.fatbins):
            for image in fatbin.images:
                if image.contents and not fatbin.prelink:
                    yield number, fatbin, image, artifact.contents[image.contents]
