"""Tells apart the variants of a kernel: bodies with one name and architecture, but other code.

    matmul@128x128x64,f16,warps=4,stages=3           what a Triton cache records
    matmul@128x128x64,f16,warps=4,stages=3,K=i32     and an argument, where that is not enough
    matmul@small/matmul.cubin                        where it lies, outside a cache
    cupy_sum@code=5f3a9c01                           a hash of its code, where nothing else differs

A cached kernel always has its settings, so that its label does not depend on what else was
compiled. The rest is added only between functions that would otherwise share a label.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from cudabloat.base.lazy_regex import regex
from cudabloat.base.names import CALL_ARROW
from cudabloat.base.variants import VARIANT_MARK
from cudabloat.binary.jit.triton import INDUCTOR_FILE
from cudabloat.binary.model import JIT_CACHE, Variant
from cudabloat.library.table.rows import Extent, Labels, Mask, Table

_DIGEST_LENGTH = 8
_MOST_ARGUMENTS = 3
# A label must pass through a shell and a glob as it is, and its commas divide it.
_UNSAFE = regex(r"[^\w./:=+-]")


@dataclass
class _Function:
    """A body, with the terms of its variant so far."""

    body: int
    name: str
    extent: Extent
    digest: str
    terms: list[str] = field(default_factory=list)

    @property
    def variant(self) -> Variant | None:
        return self.extent.image.variant if self.extent.image else None

    @property
    def is_cached(self) -> bool:
        return self.extent.artifact.format == JIT_CACHE

    @property
    def version(self) -> Hashable:
        """Return what is equal for the copies of one function."""
        return self.digest, self.variant and self.variant.dynamic_shared


_Terms = Callable[[Sequence[_Function]], list[list[str]]]
"""Returns further terms for each of some functions that share a label."""


def in_lone_cubins(table: Table) -> Mask:
    """Select the bodies that lie in a JIT cache, or in a cubin that is a file of its own."""
    return table.of_extents(lambda extent: extent.is_lone_cubin)[table.extent_of_body] > 0


def label_lone_cubins(table: Table, names: Labels[str]) -> Labels[str]:
    """Add its variant to the name of each function in a JIT cache or in a lone cubin."""
    functions = _functions(table, names, table.cached(in_lone_cubins))
    for function in functions:
        if function.variant and function.is_cached:
            function.terms.append(function.variant.settings)
    python_files, files = partial(_each, _python_file), partial(_each, _file)
    steps: list[_Terms] = [_settings, python_files, _arguments, files, _hashes]
    return _labels(names, functions, steps)


def label_by_origin(
    table: Table, names: Labels[str], sources: Labels[str], chosen: Mask
) -> Labels[str]:
    """Add to the `chosen` bodies' names the file, member or source that tells them apart."""
    origins: list[Callable[[_Function], str | None]] = [
        _file,
        lambda function: function.extent.member.name,
        lambda function: sources[function.body],
    ]
    steps: list[_Terms] = [*(partial(_each, origin) for origin in origins), _hashes]
    return _labels(names, _functions(table, names, chosen), steps)


def _functions(table: Table, names: Labels[str], chosen: Mask) -> list[_Function]:
    numbers = np.flatnonzero(chosen)
    images = table.extent_of_body[numbers]
    indexes = numbers - table.extent_of_body.searchsorted(images)
    functions = []
    for body, image, index in zip(numbers.tolist(), images.tolist(), indexes.tolist()):
        extent = table.extents[image]
        assert extent.contents
        functions.append(_Function(body, names[body] or "", extent, extent.contents.digests[index]))
    return functions


def _labels(
    names: Labels[str], functions: Sequence[_Function], steps: Iterable[_Terms]
) -> Labels[str]:
    """Take the steps in turn for the functions that still share a label, and return all labels."""
    if not functions:
        return names
    for terms_of in steps:
        groups = defaultdict(list)
        for function in functions:
            groups[function.name, function.extent.arch, tuple(function.terms)].append(function)
        for namesakes in groups.values():
            _add_if_differing(namesakes, terms_of)

    # A callee that lies inside a kernel is named after that kernel, and shares its variant.
    terms = {(id(function.extent), function.name): function.terms for function in functions}
    labels = names.tolist()
    for function in functions:
        holder, arrow, callee = function.name.partition(CALL_ARROW)
        if variant := ",".join(terms.get((id(function.extent), holder), ())):
            labels[function.body] = f"{holder}{VARIANT_MARK}{variant}{arrow}{callee}"
    return Labels.of(labels)


def _add_if_differing(namesakes: Sequence[_Function], terms_of: _Terms) -> None:
    """Add terms if each function has some, and they tell any apart. Copies get the first one's."""
    firsts = {function.version: function for function in reversed(namesakes)}
    if len(firsts) > 1:
        terms = dict(zip(firsts, map(tuple, terms_of(list(firsts.values())))))
        if all(terms.values()) and len(set(terms.values())) > 1:
            for function in namesakes:
                function.terms += terms[function.version]


def _each(
    term_of: Callable[[_Function], str | None], functions: Sequence[_Function]
) -> list[list[str]]:
    return [[_UNSAFE.sub("_", term)] if term else [] for term in map(term_of, functions)]


def _file(function: _Function) -> str | None:
    return None if function.is_cached else function.extent.artifact.file


def _python_file(function: _Function) -> str | None:
    source = function.variant.source if function.variant else None
    return None if source and INDUCTOR_FILE.fullmatch(source) else source


def _settings(functions: Sequence[_Function]) -> list[list[str]]:
    return [[function.variant.settings] if function.variant else [] for function in functions]


def _arguments(functions: Sequence[_Function]) -> list[list[str]]:
    """Name the first arguments that differ. Triton drops one that was 1, as a constant."""
    types = [dict(function.variant.arguments if function.variant else ()) for function in functions]
    names = sorted({name for arguments in types for name in arguments})
    differing = [name for name in names if len({arguments.get(name) for arguments in types}) > 1]
    return [
        [
            _UNSAFE.sub("_", f"{name}={arguments.get(name, 'const')}")
            for name in differing[:_MOST_ARGUMENTS]
        ]
        for arguments in types
    ]


def _hashes(functions: Sequence[_Function]) -> list[list[str]]:
    """Name the code by its digest, and the shared memory too where that is not enough."""
    has_equal_code = len({function.digest for function in functions}) < len(functions)
    terms = []
    for function in functions:
        shared = function.variant.dynamic_shared if function.variant else "unknown"
        code = f"code={function.digest[:_DIGEST_LENGTH]}"
        terms.append([f"shared={shared}", code] if has_equal_code else [code])
    return terms
