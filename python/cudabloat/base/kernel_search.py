"""Finds the kernels that match a name given to `-k` on the command line, or `kernel=` in Python.

An exact match is tried first, and looser matches only if that finds nothing. So `gemm` selects just
the kernel `gemm` if there is one. If there is none, it selects `sgemm` and `gemm_v2`.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

from cudabloat.base.errors import QueryError, nearest
from cudabloat.base.names import CALL_ARROW, template_of
from cudabloat.base.patterns import Pattern
from cudabloat.base.short_names import ELLIPSIS, ShortLabels
from cudabloat.base.variants import VARIANT_MARK, KernelPattern, without_variant

NamedKernel = tuple[str, str]
"""A kernel's label and its symbol."""

_Test = Callable[[str, str], bool]

# In a regular expression, a star follows a dot, a bracket or a class such as \d.
_STAR_OF_GLOB = re.compile(r"(?<![.\])])(?<!\\\w)(?<!\\)\*")
# A narrow column keeps only the words that differ, as in `gemm<128 half>`.
_WORDS_IN_BRACKETS = re.compile(r"<[^,]*\w \w[^,]*>$")
_RESPELLINGS = (
    (re.compile(r"^void |\((?:unsigned )?(?:int|long)\)(?=-?\d)| +(?=[*&])|(?<=>) (?=>)"), ""),
    (re.compile(r", *"), ", "),
)


class _Launch(Protocol):
    @property
    def kernel(self) -> str: ...
    @property
    def symbol(self) -> str: ...


_L = TypeVar("_L", bound=_Launch)


class KernelSearch(Pattern):
    """A name, read in the first way that finds one of some kernels.

    It matches the labels of those, and of any other kernel that the same reading would find.
    """

    def __init__(self, text: str, kernels: Collection[NamedKernel], what: str = "kernel") -> None:
        """Search `kernels`. If none is found, the error calls them `what`."""
        self.text, self.is_literal = text, False
        for self._reading, self._test in _readings(text, kernels):
            self.labels = {label for label, symbol in kernels if self._test(label, symbol)}
            if self.labels:
                return
        raise QueryError(f"no {what} matches '{text}'{_did_you_mean(text, kernels)}")

    def matches(self, label: str | None) -> bool:
        # A callee that lies inside a kernel's code goes with that kernel.
        kernel = (label or "").partition(CALL_ARROW)[0]
        return bool(kernel) and (kernel in self.labels or self._test(kernel, ""))

    def __repr__(self) -> str:
        return f"KernelSearch({self.text!r}, by {self._reading})"


def search_all(
    names: Iterable[str], kernels: Iterable[NamedKernel], what: str = "kernel"
) -> list[KernelSearch]:
    """Search for each of several names, which are alternatives. Each must find a kernel."""
    names = list(names)
    distinct = set(kernels) if names else set()
    return [KernelSearch(name, distinct, what) for name in names]


def named_launches(
    launches: Sequence[_L],
    names: Sequence[str],
    variants_of: Callable[[_L], Sequence[str]] | None = None,
) -> list[_L]:
    """Keep the launches of the kernels with these names, or all if none is given.

    A run records no variants. Where its binaries are known, `variants_of` gives the labels that a
    launch can have in them.
    """
    if not names:
        return list(launches)
    labels = [[launch.kernel] for launch in launches]
    if variants_of and any(map(_names_variant, names)):
        labels = [[launch.kernel, *variants_of(launch)] for launch in launches]
    kernels = {(label, launch.symbol) for launch, own in zip(launches, labels) for label in own}
    if not any(VARIANT_MARK in label for label, _ in kernels):
        refuse_variants(names)
    searches = search_all(names, kernels, "kernel that ran")
    named = {label for search in searches for label in search.labels}
    return [launch for launch, own in zip(launches, labels) if not named.isdisjoint(own)]


def refuse_variants(names: Iterable[str]) -> None:
    """Raise if a name asks for a variant, for a run whose variants are not known."""
    for name in filter(_names_variant, names):
        raise QueryError(
            f"cannot tell which launches are '{name}', as a run does not record variants; name "
            f"'{without_variant(name)}', or give the cache or binaries that ran to bench --input, "
            "diff --binaries or explain --profile"
        )


def _names_variant(name: str) -> bool:
    return VARIANT_MARK in name


def _readings(text: str, kernels: Collection[NamedKernel]) -> Iterator[tuple[str, _Test]]:
    pattern = KernelPattern(text)
    respelled = KernelPattern(text if text.startswith("re:") else _as_we_spell(text))
    # An instance may be given without its parameters.
    instance = KernelPattern(f"{respelled.text}(*") if text.endswith(">") else respelled

    def is_name(label: str) -> bool:
        template = template_of(without_variant(label), is_kernel=True)
        if pattern.matches(label) or pattern.matches(template):
            return True
        return respelled.matches(label) or instance.matches(label)

    yield "name", lambda label, symbol: is_name(label) or pattern.matches(symbol or None)
    if text.startswith("re:"):
        return
    yield "name without namespace", lambda label, _: any(map(is_name, _unscoped(label)))

    # Another input, or a diff, may have shortened the name in another way.
    short = ShortLabels(label for label, _ in kernels)
    is_label = ELLIPSIS in text or _WORDS_IN_BRACKETS.search(text)
    labels = set(short.find(text) or (short.search(text) if is_label else ()))
    yield "label", lambda label, _: label in labels

    try:
        search = re.compile(_STAR_OF_GLOB.sub(".*", text)).search
    except (re.error, OverflowError, RecursionError):
        return
    # An expression such as `a|` would find every kernel.
    if not search(""):
        yield "part", lambda label, symbol: bool(search(without_variant(label)) or search(symbol))


def _as_we_spell(name: str) -> str:
    """Respell a signature that was typed, or pasted from c++filt or from NVIDIA's tools."""
    for spelling, ours in _RESPELLINGS:
        name = spelling.sub(ours, name)
    return name


def _unscoped(label: str) -> Iterator[str]:
    """Yield a label without its outermost namespace, then without the next, and so on."""
    template = template_of(without_variant(label), is_kernel=True)
    return (label[scope.end() :] for scope in re.finditer("::", template))


def _did_you_mean(text: str, kernels: Collection[NamedKernel]) -> str:
    if _names_variant(text):
        is_namesake = KernelPattern(text.removeprefix("re:").partition(VARIANT_MARK)[0]).matches
        variants = sorted(label for label, _ in kernels if VARIANT_MARK in label)
        if variant := nearest(text, list(filter(is_namesake, variants)), likeness=0):
            return f"; did you mean '{variant}'?"
    templates = sorted({template_of(without_variant(label), True) for label, _ in kernels})
    # People misspell the name itself, and not its namespace or its arguments.
    by_name = {template.rpartition("::")[2]: template for template in templates}
    word = template_of(without_variant(text.removeprefix("re:").strip("*")), is_kernel=True)
    name = nearest(word.rpartition("::")[2], by_name, likeness=0.5)
    return f"; did you mean '{by_name[name]}'?" if name else ""
