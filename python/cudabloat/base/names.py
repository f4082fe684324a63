"""Gives device functions readable names that are the same in every build.

Mangled names change with the source's path (see `symbols`) and with the list of architectures,
which CUB and Thrust put in an inline namespace. A stable name drops those parts.

A mangled name spells a type once, and then refers to it: `S0_`, `S1_`. Each reference can double
the readable name, so 330 bytes can stand for terabytes, and no demangler takes a limit.
"""

import hashlib
import re
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice

from cudabloat.base.files import printable
from cudabloat.base.lazy_regex import regex
from cudabloat.base.symbols import unit_hash, without_static_prefix, without_volatile_marks
from cudabloat.base.variants import without_variant

CALL_ARROW = " -> "
"""The arrow joins a kernel's name to that of a callee which lies inside its code."""

_VOLATILE_SCOPES = (
    ("cub", regex(r"cub::(?:CUB|_V)_\d\w*::"), "cub::"),
    ("thrust", regex(r"thrust::(?:THRUST|_V)_\d\w*::"), "thrust::"),
    ("_INTERNAL_", regex(r"_INTERNAL_[0-9a-f]+_\w+::"), ""),
)
_ANONYMOUS = "(anonymous namespace)"
_QUALIFIED = regex(r"(?:(?:\(anonymous namespace\)|[\w$]+)::)*[^<( ]*")
# In `operator<<int>` and `operator+<int>`, the last `<` starts the template's arguments.
_OPERATOR_NAME = r"\boperator(?:\(\)|\[\]|<=>|<<(?![\w:-])=?|<=?|[-+*/%^&|~!=>,]{1,3})"
_OPERATOR = regex(_OPERATOR_NAME)
# The first group has the words that hold brackets or spaces, and the comparisons in an argument.
_NAME_TOKEN = regex(
    rf"(\(anonymous namespace\)|{_OPERATOR_NAME}|\boperator [^<(]*| [<>]{{1,2}}=? |->)|[<>()\[\]]"
)
_QUALIFIERS = regex(r"(?: const| volatile| &&?| #\w+| )+(?=::|$)")
_INNERMOST = regex(r"<[^<>()]*>|\([^<>()]*\)")
_LIBRARY_PREFIX = regex(
    r"(?:(?:\w+::)?cub|thrust|cuda|std|__gnu_cxx|Kokkos|desul|RAJA|camp|cutlass|cute|cuco|Eigen)::|__nv_"
)
_CLONE = regex(r"\$\d+$")
_CLONE_SUFFIX = regex(r" \((\.[\w.]+)\)$")

_LONGEST_NAME = 256 * 1024
_LONGEST_ATTEMPT = 16 * _LONGEST_NAME
_REFERENCE = regex(r"S[0-9A-Z]{1,3}_")
# A number that ends in S, T or E may really be `S_`, `T_` or `E_` after a name that ends in S.
_REFERENCE_NUMBER = regex(r"(?<=S)[1-9]?[0-9A-RT-Z]?[0-9A-DF-RU-Z](?=_)")

if sys.version_info >= (3, 11):
    import pycxxfilt

    def _demangle_all(symbols: list[str]) -> list[str]:
        def demangle(symbol: str) -> str:
            try:
                return pycxxfilt.itanium_demangle(symbol) or symbol
            except ValueError:
                return symbol

        return list(map(demangle, symbols))

else:
    from cudabloat.base.tools import require_tools, run_tool

    def _demangle_all(symbols: list[str]) -> list[str]:
        if not symbols:
            return []
        program = require_tools("c++filt")[0]
        listing = run_tool((program, "--no-recurse-limit"), stdin="\n".join(symbols)).stdout
        return [re.sub(r"(?<=>) (?=>)", "", line) for line in listing.split("\n")]


def signatures(symbols: Sequence[str]) -> list[str]:
    """Return the stable signature of each symbol of one artifact.

    A signature starts with its return type if the symbol has one. Distinct functions that would get
    the same name are numbered: `#2`, `#3`.
    """
    functions = [_functions_in(symbol) for symbol in symbols]
    mangled = list({name for names in functions for name in names if name.startswith("_Z")})
    demangled = _bounded_names(mangled)

    names = []
    seen: dict[tuple[str, str | None], int] = {}
    numbers: dict[str, int] = {}
    for symbol, parts in zip(symbols, functions):
        name = CALL_ARROW.join(map(demangled.get, parts, parts))
        # Two symbols may demangle alike: local classes of one name do, and so do clones.
        exact = without_static_prefix(symbol) + (unit := unit_hash(symbol) or "")
        if exact not in numbers:
            numbers[exact] = seen[name, unit] = seen.get((name, unit), 0) + 1
        name = without_volatile_scopes(name)
        names.append(name if numbers[exact] == 1 else f"{name} #{numbers[exact]}")
    return names


def readable_names(symbols: Sequence[str]) -> list[str]:
    """Return the stable name of each symbol of a variable or a host function. Some may be equal."""
    plain = [without_static_prefix(printable(symbol)) for symbol in symbols]
    demangled = _bounded_names([symbol for symbol in plain if symbol.startswith("_Z")])
    # LLVM puts the suffix of a compiler's clone in brackets, which would read as its parameters.
    names = (demangled.get(symbol, symbol) for symbol in plain)
    names = (_CLONE_SUFFIX.sub(r" [clone \1]", name) if " (." in name else name for name in names)
    return list(map(without_volatile_scopes, names))


def without_volatile_scopes(name: str) -> str:
    """Drop the namespaces that vary with the source's path or with the list of architectures."""
    for keyword, pattern, replacement in _VOLATILE_SCOPES:
        if keyword in name:
            name = pattern.sub(replacement, name)
    return name


def _bounded_names(symbols: list[str]) -> dict[str, str]:
    """Demangle the symbols, and abbreviate those that come out too long.

    A symbol that might come out too long is demangled in steps. Each step keeps as many references
    as are sure to fit, and points the rest at the first type. That gives the true length so far,
    from which the next step goes on.
    """
    ends = {symbol: _safe_end(symbol, 0, len(symbol)) for symbol in symbols}
    names: dict[str, str] = {}
    first_drafts: dict[str, str] = {}
    while ends:
        attempts = list(map(_without_references_from, ends, ends.values()))
        next_ends = {}
        for symbol, attempt, text in zip(ends, attempts, _demangle_all(attempts)):
            if text == attempt:
                names[symbol] = symbol
            elif len(text) > _LONGEST_NAME:
                names[symbol] = _abbreviated(symbol, first_drafts.get(symbol, text))
            elif attempt == symbol:
                names[symbol] = text
            else:
                first_drafts.setdefault(symbol, text)
                next_ends[symbol] = _safe_end(symbol, ends[symbol], len(text))
        ends = next_ends
    return names


def _safe_end(symbol: str, start: int, length: int) -> int:
    """Return up to where the references from `start` can safely be added to a name of `length`."""
    if length << symbol.count("S", start) <= _LONGEST_ATTEMPT:
        return len(symbol)
    growth = _growth_bounds(tuple(_REFERENCE.findall(symbol, start)))
    safe_count = bisect_right(growth, _LONGEST_ATTEMPT // length)
    if safe_count == len(growth):
        return len(symbol)
    return next(islice(_REFERENCE.finditer(symbol, start), safe_count, None)).start()


@lru_cache(maxsize=4096)
def _growth_bounds(references: tuple[str, ...]) -> list[int]:
    """Return, for each reference, by how many times those up to it can lengthen a name.

    The list ends with the first reference that would make any name too long.
    """
    # Types are numbered as they end. So none is longer than the whole name was at the first
    # reference to it or to a later one.
    highest, bounds, growth = [-1], [0], [1]
    for reference in references:
        number = int(reference[1:-1], 36)
        if number > highest[-1]:
            highest.append(number)
            bounds.append(growth[-1])
        growth.append(growth[-1] + bounds[bisect_left(highest, number)])
        if growth[-1] > _LONGEST_ATTEMPT:
            break
    return growth[1:]


def _without_references_from(symbol: str, start: int) -> str:
    """Point each reference from `start` on at the first type."""
    if start == len(symbol):
        return symbol
    # At the same length, an identifier that only looks like a reference stays valid.
    return symbol[:start] + _REFERENCE_NUMBER.sub(lambda n: "0" * len(n[0]), symbol[start:])


def _abbreviated(symbol: str, draft: str) -> str:
    """Return a name such as `gemm<...>(...) #<hash>`."""
    template = template_of(draft, is_kernel=False)
    arguments = "<...>" if f"{template}<" in draft else ""
    digest = hashlib.sha256(without_volatile_marks(symbol).encode()).hexdigest()
    return f"{template}{arguments}(...) #{digest[:16]}"


def _functions_in(symbol: str) -> list[str]:
    """List the function that a symbol names; for `$kernel$callee`, both."""
    symbol = printable(symbol)
    if "$" not in symbol:
        return [without_static_prefix(symbol)]
    parts = symbol[1:].split("$", 1) if symbol.startswith("$") else [symbol]
    return [without_static_prefix(_CLONE.sub("", part)) for part in parts]


def kernel_label(signature: str) -> str:
    """Drop the `void` from a kernel's signature.

    Every kernel returns void, but only a template says so, and `gemm*` should match both.
    """
    return signature.removeprefix("void ")


def without_return_type(signature: str) -> str:
    """Drop the return type from a function's signature.

    Only a template's signature has one, and `load*` should match it like any other function.
    """
    start = signature.find(f" {template_of(signature, is_kernel=False)}<")
    return signature[start + 1 :]


def template_of(label: str, is_kernel: bool) -> str:
    """Return the qualified name without arguments: `cub::DeviceScanKernel`."""
    label = without_variant(label)
    if is_kernel:
        # A kernel is a free function, so its name ends at the first bracket.
        match = _QUALIFIED.match(label)
        return match[0] if match and match[0] else label
    name = _OPERATOR.sub("operator", label.replace(_ANONYMOUS, "\0"))
    removed = 1
    while removed:
        name, removed = _INNERMOST.subn("\1", name)
    # What remains is `<return type> <name><arguments> <qualifiers>`.
    words = [word for word in name.split(" ") if "\1" in word] or [name]
    return words[-1].replace("\1", "").replace("\0", _ANONYMOUS) or label


def function_name(signature: str) -> str:
    """Return a function's qualified name alone, such as `Epilogue::operator()`.

    It has no return type, arguments or qualifiers. The signature may lack its parameters.
    """
    name, depth, position = "", 0, 0
    for token in _NAME_TOKEN.finditer(signature):
        if not depth:
            name += signature[position : token.start()] + (token[1] or "").replace(" ", "\0")
        if not token[1]:
            depth = depth + 1 if token[0] in "<([" else max(depth - 1, 0)
        position = token.end()
    name = _QUALIFIERS.sub("", name + ("" if depth else signature[position:]))
    return _QUALIFIERS.sub("", name.rpartition(" ")[2].replace("\0", " ")) or signature


def kernel_names(label: str, symbol: str) -> tuple[str, str, str]:
    """Return the names that a pattern for a kernel may match: label, template and symbol."""
    return label, template_of(label, is_kernel=True), symbol


def is_library_name(name: str) -> bool:
    """Tell whether a qualified name is from a library of templates, which its user cannot edit."""
    return bool(_LIBRARY_PREFIX.match(name))


def namespace_of(template: str) -> str | None:
    return template.rpartition("::")[0] or None


def short_name(label: str) -> str:
    """Return `label` without its parameter list: `gemm<half, 256>`."""
    if CALL_ARROW in label:
        return CALL_ARROW.join(map(short_name, label.split(CALL_ARROW)))
    end = label.rfind(")")
    depth = 0
    for position in range(end, 0, -1):
        depth += (label[position] == ")") - (label[position] == "(")
        if not depth:
            return label[:position] + label[end + 1 :]
    return label
