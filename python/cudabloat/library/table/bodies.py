"""Tells what each body is: its symbol, source and name, and which are its copies.

A body is one copy of a function, in one image. A public function here returns a column with an item
for each body of the table, and is read through `Table.cached`.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from cudabloat.base.names import CALL_ARROW, kernel_label, signatures, template_of
from cudabloat.base.short_names import ShortLabels
from cudabloat.base.symbols import source_of
from cudabloat.binary.model import Contents, Role
from cudabloat.library.kernel_count import defining_sources
from cudabloat.library.table.copies import artifact_numbers, rows_of_copied_members, rows_of_parts
from cudabloat.library.table.rows import Extent, Ints, Labels, Mask, Table, combine
from cudabloat.library.table.variants import label_by_origin, label_lone_cubins

# The two sides of a diff often have the same symbols, which are then demangled only once.
_signatures = lru_cache(maxsize=1)(signatures)


def symbols(table: Table) -> Labels[str]:
    mangled = (symbol for artifact in table.artifacts for symbol in artifact.symbols)
    return Labels.of(mangled).take(table.cached(_symbol_indexes))


def full_signatures(table: Table) -> Labels[str]:
    """Return the demangled names, with their return types, and with no source added to any."""
    names = (name for artifact in table.artifacts for name in _signatures(tuple(artifact.symbols)))
    return Labels.of(names).take(table.cached(_symbol_indexes))


def kernels(table: Table) -> Labels[str]:
    """Return the labels of the dimension `kernel`, which device functions have too."""
    labels = label_lone_cubins(table, _stable_names(table))
    if not table.new_names:
        return labels
    renamed = Labels.of(name and table.new_names.get(name, name) for name in labels.names)
    return Labels(renamed.names, renamed.codes[labels.codes])


def distinct_names(table: Table) -> Labels[str]:
    """Return the labels of `kernels`, with a variant added to any that still has differing SASS.

    Two sources or two libraries may compile one function with other flags. Budgets and diffs count
    that as one kernel, but a user who looks at its code must know which one is meant.
    """
    labels = table.cached(kernels)
    named = combine(labels.codes, table.cached(archs).codes)
    firsts = np.unique(table.cached(identities), return_index=True)[1]
    has_several = np.bincount(named[firsts])[named] > 1
    return label_by_origin(table, labels, table.cached(sources), is_sass(table) & has_several)


def templates(table: Table) -> Labels[str]:
    """Return the qualified names without arguments. A callee has that of the kernel around it."""
    labels = table.cached(kernels)
    is_kernel = np.zeros(len(labels.names), bool)
    is_kernel[labels.codes[table.cached(roles).equal("kernel", "callee")]] = True
    merged = Labels.of(
        label and template_of(label.partition(CALL_ARROW)[0], of_kernel)
        for label, of_kernel in zip(labels.names, is_kernel.tolist())
    )
    return Labels(merged.names, merged.codes[labels.codes])


def short_labels(table: Table) -> ShortLabels:
    """Return the short forms of `kernels`. They are looked up by name, and not by body."""
    return ShortLabels(table.cached(kernels).present())


def roles(table: Table) -> Labels[Role]:
    return Labels.of(table.of_bodies(lambda _, contents: contents.roles))


def digests(table: Table) -> Labels[str]:
    return Labels.of(table.of_bodies(lambda _, contents: contents.digests))


def archs(table: Table) -> Labels[str]:
    return Labels.of(extent.arch for extent in table.extents).take(table.extent_of_body)


def is_sass(table: Table) -> Mask:
    """Select the bodies that are SASS, as opposed to PTX."""
    return table.cached(archs).where(lambda arch: arch.startswith("sm_"))


def sources(table: Table) -> Labels[str]:
    """Return the source of each body's fatbin.

    A device link's fatbin has none. There it is the source whose relocatable code had the symbol,
    or else the one that the symbol itself names.
    """
    definitions = {id(artifact): defining_sources(artifact) for artifact in table.artifacts}

    def of_image(extent: Extent, contents: Contents) -> Iterable[str | None]:
        if extent.source:
            return [extent.source] * len(contents.symbols)
        defined, names = definitions[id(extent.artifact)], extent.artifact.symbols
        return (defined.get(symbol) or source_of(names[symbol]) for symbol in contents.symbols)

    return Labels.of(table.of_bodies(of_image))


def identities(table: Table) -> Ints:
    """Return a number that is equal for the bodies with one name, architecture and content."""
    named = combine(table.cached(kernels).codes, table.cached(archs).codes)
    return combine(named, table.cached(digests).codes)


def repeats(table: Table) -> Mask:
    """Select the bodies that are identical to an earlier one."""
    keys = table.cached(identities)
    if (parts := table.cached(rows_of_parts)) is not None:
        # A library does not repeat the target that links it, so it is compared only with itself.
        part_of_extent = np.zeros(len(table.extents), np.int64)
        part_of_extent[table.extent[parts]] = table.cached(artifact_numbers)[parts] + 1
        keys = combine(keys, part_of_extent[table.extent_of_body])
    # The copied members of a package go last, so that the first copy lies in their original.
    in_copied_member = np.zeros(len(keys), bool)
    in_copied_member[table.bodies_in(table.cached(rows_of_copied_members))] = True
    order = np.argsort(in_copied_member, kind="stable")
    repeated = ~table.cached(roles).equal("callee")
    repeated[order[np.unique(keys[order], return_index=True)[1]]] = False
    return repeated


def _symbol_indexes(table: Table) -> Ints:
    """Return each body's index into the symbols of all the artifacts, laid end to end."""
    starts = np.cumsum([0, *(len(artifact.symbols) for artifact in table.artifacts)])
    in_artifact = np.fromiter(table.of_bodies(lambda _, contents: contents.symbols), np.int64)
    indexes: Ints = in_artifact + starts[table.artifact_of_extent[table.extent_of_body]]
    return indexes


def _stable_names(table: Table) -> Labels[str]:
    """Return names that stay the same from build to build.

    Private functions that share a name but not their code get their source added, as in
    `helper(float*) [gemm.cu]`.
    """
    full = table.cached(full_signatures)
    merged = Labels.of(name and kernel_label(name) for name in full.names)
    labels = Labels(merged.names, merged.codes[full.codes])
    ambiguous = _with_ambiguous_names(table, labels)
    if not len(ambiguous):
        return labels

    extents = [table.extents[index] for index in table.extent_of_body[ambiguous].tolist()]
    tags = [
        source or f"fatbin {extent.fatbin_number}"
        for source, extent in zip(table.cached(sources).take(ambiguous).tolist(), extents)
    ]
    names = labels.tolist()
    keys = [(id(extent.artifact), names[body]) for extent, body in zip(extents, ambiguous.tolist())]
    tags_by_key = defaultdict(set)
    for key, tag in zip(keys, tags):
        tags_by_key[key].add(tag)
    for body, key, tag in zip(ambiguous.tolist(), keys, tags):
        if len(tags_by_key[key]) > 1:
            names[body] = f"{names[body]} [{tag}]"
    return Labels.of(names)


def _with_ambiguous_names(table: Table, labels: Labels[str]) -> Ints:
    """List the bodies of each private name that has differing code in one artifact and arch."""
    is_private = np.fromiter(table.of_bodies(lambda _, contents: contents.private), bool)
    name = combine(table.artifact_of_extent[table.extent_of_body], labels.codes)
    # PTX numbers its calls through the module, so equal functions may differ there. It is compared
    # only for a name that has no SASS.
    sass = is_sass(table)
    compared = np.isin(name, name[is_private]) & (sass | ~np.isin(name, name[sass]))
    name_and_arch = combine(name, table.cached(archs).codes)[compared]
    versions = combine(name_and_arch, table.cached(digests).codes[compared])
    _, first_of_version = np.unique(versions, return_index=True)
    has_several = np.bincount(name_and_arch[first_of_version])[name_and_arch] > 1
    return np.isin(name, name[compared][has_several]).nonzero()[0]
