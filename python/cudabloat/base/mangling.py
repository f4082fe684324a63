"""Reads the template of a host symbol off the start of its mangled name.

That takes a fraction of the time of demangling it. A name starts with its scopes, each after its
length, and the first list of template arguments ends them:

    _ZN4blas4gemmIfEEvPT_               blas::gemm
    _ZNSt6vectorIiSaIiEE9push_backEOi   std::vector, like all other members of that template
    _ZTVN4blas4PlanE                    blas::Plan, whose vtable this is
"""

from collections.abc import Iterable
from functools import cache

from cudabloat.base.files import printable
from cudabloat.base.lazy_regex import regex
from cudabloat.base.names import without_volatile_scopes

_STANDARD = {
    "St": "std",
    "Sa": "std::allocator",
    "Sb": "std::basic_string",
    "Ss": "std::string",
    "Si": "std::istream",
    "So": "std::ostream",
    "Sd": "std::iostream",
}
# An identifier of up to 99 characters. A pattern cannot count, so it lists every length.
_IDENTIFIER = "(?:{})".format(
    "|".join(
        rf"{tens}(?:\D.{{{tens - 1}}}|"
        + "|".join(rf"{ones}\D.{{{10 * tens + ones - 1}}}" for ones in range(10))
        + ")"
        for tens in range(1, 10)
    )
)
# A vtable, a guard, a thunk and a local variable go by the class or the function that they serve.
_START = r"_Z(?:T[VTISHWC]|G[VR]|T[hv][n\d_]+_)?Z*"
_PREFIX = regex(
    rf"{_START}(?:N[rVKRO]*(?:S[tabsiod])?(?:[LB]?{_IDENTIFIER})*|(?:S[tabsiod])?L?{_IDENTIFIER}?)"
    r"(?:\d.*|..?)?"
)
_HEAD = regex(rf"{_START}(N[rVKRO]*)?(S[tabsiod])?")
_CLONE = regex(r"(?<=.)(\.(cold|part|isra|constprop|lto_priv|llvm|\d+))+$")
_LENGTH = regex(r"([LB]?)(\d{1,5})")


def templates_of(symbols: Iterable[str]) -> list[str]:
    """Return the qualified name of each symbol, up to its first arguments.

    A symbol that is not mangled loses only the suffix of a compiler's clone, such as `.cold`.
    """
    template_of_prefix = cache(_template)
    return [
        template_of_prefix(prefix[0])
        if (prefix := _PREFIX.match(symbol))
        else printable(_CLONE.sub("", symbol))
        for symbol in symbols
    ]


def _template(prefix: str) -> str:
    head = _HEAD.match(prefix)
    assert head
    is_nested, position = bool(head[1]), head.end()
    scopes = [_STANDARD[head[2]]] if head[2] else []
    is_complete = not is_nested and head[2] not in (None, "St")
    while not is_complete and (length := _LENGTH.match(prefix, position)):
        position = length.end() + int(length[2])
        name = prefix[length.end() : position]
        if length[1] != "B":  # That is an ABI tag, such as cxx11.
            scopes.append("(anonymous namespace)" if name.startswith("_GLOBAL__N") else name)
        is_complete = not is_nested

    following = "" if is_complete else prefix[position : position + 1]
    if following in ("C", "D") and scopes:
        scopes.append(("~" if following == "D" else "") + scopes[-1].rpartition("::")[2])
    elif following.islower() and prefix.startswith(("_ZN", "_ZZ", "_ZSt", f"_Z{following}")):
        scopes.append("operator")
    return printable(without_volatile_scopes("::".join(scopes))) or "(other C++ symbols)"
