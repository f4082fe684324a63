"""A kernel is found again after an edit has changed its name.

A name that both sides have stands for one kernel, unless it holds a lambda: those are numbered in
the order of the source. The other kernels are paired by equal code, and then by names that are
equal apart from the lambdas' numbers, the parameters and the namespaces.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Set
from dataclasses import dataclass, field
from functools import cached_property, partial
from operator import attrgetter
from typing import NamedTuple

from xxhash import xxh32_intdigest

from cudabloat.base.lazy_regex import regex
from cudabloat.base.names import CALL_ARROW, short_name, template_of
from cudabloat.library.match.pairs import Criterion, has_same_code, if_unique, match
from cudabloat.library.match.same_code import CODE
from cudabloat.library.table.dimensions import ARCH, Dimension
from cudabloat.library.table.metrics import METRICS
from cudabloat.library.table.query import cells
from cudabloat.library.table.rows import Mask, Table

STORED_DIGESTS = 10**9
"""A baseline stores a digest modulo this number."""

_LAMBDA = regex(r"'(?:lambda|unnamed)\d*'|\{(?:lambda|unnamed type)(?=[(#])|#\d+\}")
# nvcc numbers an extended lambda in a tag, which also spells its function's parameters.
_LAMBDA_TAG = regex(r"(?<=__nv_dl_tag<).*?&\(?(?P<function>[\w:]+).*")
_PARAMETERS = regex(r"\([^()]*\)")
_SCOPE = regex(r"(?:\(anonymous namespace\)|\w+)::")
_SOURCE_TAG = regex(r" \[[^][]+\]$|[@,]code=\w+$")
_WORD = regex(r"\w+")
_MAX_SIZE_RATIO = 2
"""A kernel that has moved to another namespace has at most this factor more or less code."""
_MAX_CANDIDATES = 100
"""Choosing by size tries every pair, which would take too long for more candidates."""


class NameKeys(NamedTuple):
    """Hashes of a name without the parts that a harmless edit changes, the strictest first."""

    any_lambda: int
    """It is 0 for a name without a lambda."""
    any_parameters: int
    any_scope: int


@dataclass(eq=False)
class Fingerprint:
    """The facts by which a kernel is recognized. A baseline stores them, and a build has them."""

    name: str
    """It is spelled as both sides spell it, which in a baseline may be shortened."""
    digest_by_arch: dict[str, int] = field(default_factory=dict)
    size_by_arch: dict[str, int] = field(default_factory=dict)
    whole_name: str | None = None
    """A build still knows the whole of a name that was shortened."""
    stored_keys: NameKeys | None = None
    """A baseline knows only the keys of that whole name."""

    @cached_property
    def name_keys(self) -> NameKeys:
        return self.stored_keys or _name_keys(self.whole_name or self.name)

    @property
    def digests(self) -> Set[tuple[str, int]]:
        return self.digest_by_arch.items()

    @property
    def code_size(self) -> int:
        return sum(self.size_by_arch.values())


_Proposals = Iterable[tuple[Fingerprint, Fingerprint]]


def fingerprints(table: Table, rows: Mask, by: Dimension) -> dict[str, Fingerprint]:
    """Return a fingerprint for each label that the functions among `rows` have in a dimension."""
    if not rows.any():
        return {}
    is_code = table.is_category("code") | table.is_category("ptx")
    selected = rows & is_code & by.applies(table)
    groups = cells(table, selected, [by, ARCH], [CODE, METRICS["code_size"]])
    names, archs = (labels.tolist() for labels in groups.labels.values())
    digests, sizes = (column.values.tolist() for column in groups.columns.values())
    by_name: dict[str, Fingerprint] = {}
    for name, arch, digest, size in zip(names, archs, digests, sizes):
        assert name
        if name not in by_name:
            by_name[name] = Fingerprint(name)
        # Only SASS has a code size. PTX holds the kernel's name, so a rename changes its digest,
        # and a callee inside a kernel has no code of its own.
        if arch and size:
            by_name[name].digest_by_arch[arch] = digest % STORED_DIGESTS
            by_name[name].size_by_arch[arch] = size
    return by_name


def old_names(old: Collection[Fingerprint], new: Collection[Fingerprint]) -> dict[str, str | None]:
    """Map each renamed kernel to the name that it had, and each added kernel to None."""
    return _old_names(old, new, _criteria(new))


def replaced_instances(removed: Iterable[str], added: Iterable[str]) -> dict[str, str]:
    """Map each removed instance of a template to the added one that has taken its place.

    That is what a change of a tile's size looks like.
    """
    by_template = Criterion[Fingerprint](
        lambda kernel: template_of(kernel.name, is_kernel=True), _most_alike
    )
    old, new = ({name: Fingerprint(name) for name in names} for names in (removed, added))
    former = _old_names(old.values(), new.values(), [by_template])
    return {before: now for now, before in former.items() if before and before in old}


def _old_names(
    old: Collection[Fingerprint],
    new: Collection[Fingerprint],
    criteria: Iterable[Criterion[Fingerprint]],
) -> dict[str, str | None]:
    old_kernels, new_kernels = (
        sorted((kernel for kernel in side if CALL_ARROW not in kernel.name), key=attrgetter("name"))
        for side in (old, new)
    )
    names = {
        pair.new.name: pair.old.name if pair.old else None
        for pair in match(old_kernels, new_kernels, criteria)
        if pair.new and not (pair.old and pair.old.name == pair.new.name)
    }
    # A callee that lies inside a kernel is named after that kernel, and so is renamed with it.
    vacated = set(names.values())
    for name in (function.name for function in new):
        kernel, calls, callee = name.partition(CALL_ARROW)
        if calls and (old_kernel := names.get(kernel)):
            names[name] = old_kernel + calls + callee
        elif calls and kernel in vacated:
            names[name] = None
    return names


def _criteria(kernels: Collection[Fingerprint]) -> Iterator[Criterion[Fingerprint]]:
    yield Criterion(lambda kernel: kernel.name, _unless_renumbered)
    for arch in sorted({arch for kernel in kernels for arch in kernel.digest_by_arch}):
        # Different instantiations often have equal code, so those with a similar name go first.
        yield Criterion(partial(_digest_and_name, arch))
        yield Criterion(partial(_digest, arch), if_unique)
    yield Criterion(lambda kernel: kernel.name_keys.any_lambda or None, _nearest_in_size)
    yield Criterion(lambda kernel: kernel.name_keys.any_parameters, _nearest_in_size)
    yield Criterion(
        lambda kernel: kernel.name_keys.any_scope,
        partial(_nearest_in_size, max_ratio=_MAX_SIZE_RATIO),
    )


def _digest(arch: str, kernel: Fingerprint) -> int | None:
    return kernel.digest_by_arch.get(arch)


def _digest_and_name(arch: str, kernel: Fingerprint) -> tuple[int, int] | None:
    digest = _digest(arch, kernel)
    return None if digest is None else (digest, kernel.name_keys.any_scope)


def _unless_renumbered(old: list[Fingerprint], new: list[Fingerprint]) -> _Proposals:
    """Pair two kernels of one name, unless their code differs and the name holds a lambda."""
    if has_same_code(old[0], new[0]) or not new[0].name_keys.any_lambda:
        return zip(old, new)
    return ()


def _nearest_in_size(
    old: list[Fingerprint], new: list[Fingerprint], max_ratio: float = math.inf
) -> _Proposals:
    """Propose the pairs whose sizes differ by at most `max_ratio`, the nearest first."""
    old_by_name, new_by_name = ({kernel.name: kernel for kernel in side} for side in (old, new))
    # Where no lambda has come or gone, the numbers have not moved.
    if old_by_name.keys() == new_by_name.keys() or max(len(old), len(new)) > _MAX_CANDIDATES:
        return [(old_by_name[kernel.name], kernel) for kernel in new if kernel.name in old_by_name]
    ranked = sorted(
        (_size_ratio(before, after), before.name != after.name, before.name, after.name)
        for before in old
        for after in new
    )
    return [
        (old_by_name[old_name], new_by_name[new_name])
        for ratio, _, old_name, new_name in ranked
        if ratio <= max_ratio
    ]


def _most_alike(old: list[Fingerprint], new: list[Fingerprint]) -> _Proposals:
    """Pair two instances if each has more arguments in common with the other than with any."""
    if len(old) * len(new) > _MAX_CANDIDATES**2:
        return ()
    words = {kernel: set(enumerate(_WORD.findall(kernel.name))) for kernel in (*old, *new)}

    def nearest(kernel: Fingerprint, candidates: list[Fingerprint]) -> Fingerprint | None:
        shared = [len(words[kernel] & words[candidate]) for candidate in candidates]
        return candidates[shared.index(max(shared))] if shared.count(max(shared)) == 1 else None

    return [
        (before, after)
        for before in old
        if (after := nearest(before, new)) and nearest(after, old) is before
    ]


def _size_ratio(old: Fingerprint, new: Fingerprint) -> float:
    """Return the larger size over the smaller, on the architectures that both have."""
    archs = old.size_by_arch.keys() & new.size_by_arch.keys()
    sizes = (sum(kernel.size_by_arch[arch] for arch in archs) for kernel in (old, new))
    smaller, larger = sorted(sizes)
    return larger / smaller if smaller else 1


def _name_keys(name: str) -> NameKeys:
    unnumbered = _LAMBDA_TAG.sub(r"\g<function>", _LAMBDA.sub("lambda", name))
    has_lambda = unnumbered != name
    without_parameters = _SOURCE_TAG.sub("", short_name(unnumbered))
    if has_lambda:
        without_parameters = _PARAMETERS.sub("", without_parameters)
    return NameKeys(
        any_lambda=_hash(unnumbered) if has_lambda else 0,
        any_parameters=_hash(without_parameters),
        any_scope=_hash(_SCOPE.sub("", without_parameters)),
    )


def _hash(text: str) -> int:
    return xxh32_intdigest(text.encode()) or 1
