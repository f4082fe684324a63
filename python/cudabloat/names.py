"""Readable names for device functions, which are the same wherever and for whatever they are built.

Mangled names change with the source's path (see `symbols`) and with the list of architectures,
which CUB and Thrust put in an inline namespace. A stable name drops those parts.
"""

import re
import sys
from collections import Counter
from collections.abc import Sequence

from cudabloat.files import printable
from cudabloat.symbols import unit_hash, without_static_prefix

CALLS = " -> "
"""Joins a kernel's name to that of a callee which lies inside its code."""

_VOLATILE = (
    (re.compile(r"cub::(?:CUB|_V)_\d\w*::"), "cub::"),
    (re.compile(r"thrust::(?:THRUST|_V)_\d\w*::"), "thrust::"),
    (re.compile(r"_INTERNAL_[0-9a-f]+_\w+::"), ""),
)
_ANONYMOUS = "(anonymous namespace)"
_QUALIFIED = re.compile(r"(?:(?:\(anonymous namespace\)|[\w$]+)::)*[^<( ]*")
_OPERATOR = re.compile(r"\boperator(?:\(\)|\[\]|[-+*/%^&|~!=<>,]{1,3})")
_INNERMOST = re.compile(r"<[^<>()]*>|\([^<>()]*\)")
_CLONE = re.compile(r"\$\d+$")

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
    from cudabloat.toolkit import require_tools, run_tool

    def _demangle_all(symbols: list[str]) -> list[str]:
        if not symbols:
            return []
        program = require_tools("c++filt")[0]
        listing = run_tool((program, "--no-recurse-limit"), stdin="\n".join(symbols)).stdout
        return [re.sub(r"(?<=>) (?=>)", "", line) for line in listing.split("\n")]


def signatures(symbols: Sequence[str]) -> list[str]:
    """The stable signature of each symbol of one artifact, with its return type if it has one."""
    functions = [_functions_in(symbol) for symbol in symbols]
    mangled = list({name for names in functions for name in names if name.startswith("_Z")})
    demangled = dict(zip(mangled, _demangle_all(mangled)))

    names = []
    seen = Counter[tuple[str, str | None]]()
    numbers: dict[str, int] = {}
    for symbol, parts in zip(symbols, functions):
        name = CALLS.join(demangled.get(part, part) for part in parts)
        # Demanglers drop what tells apart two local classes of one name, and so do we for clones.
        exact = without_static_prefix(symbol) + (unit := unit_hash(symbol) or "")
        if exact not in numbers:
            seen[name, unit] += 1
            numbers[exact] = seen[name, unit]
        for pattern, replacement in _VOLATILE:
            name = pattern.sub(replacement, name)
        names.append(name if numbers[exact] == 1 else f"{name} #{numbers[exact]}")
    return names


def _functions_in(symbol: str) -> list[str]:
    """The function that a symbol names; for `$kernel$callee`, both."""
    symbol = printable(symbol)
    if "$" not in symbol:
        return [without_static_prefix(symbol)]
    parts = symbol[1:].split("$", 1) if symbol.startswith("$") else [symbol]
    return [without_static_prefix(_CLONE.sub("", part)) for part in parts]


def kernel_label(signature: str) -> str:
    """Every kernel returns void, but only a template says so, and `gemm*` should match both."""
    return signature.removeprefix("void ")


def template_of(label: str, is_kernel: bool) -> str:
    """The qualified name without arguments: `cub::DeviceScanKernel`."""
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


def names_of(label: str, symbol: str) -> tuple[str, str, str]:
    """What a pattern for a kernel may match."""
    return label, template_of(label, is_kernel=True), symbol


def namespace_of(template: str) -> str | None:
    return template.rpartition("::")[0] or None


def short_name(label: str) -> str:
    """`label` without its parameter list: `gemm<half, 256>`."""
    if CALLS in label:
        return CALLS.join(map(short_name, label.split(CALLS)))
    end = label.rfind(")")
    depth = 0
    for position in range(end, 0, -1):
        depth += (label[position] == ")") - (label[position] == "(")
        if not depth:
            return label[:position] + label[end + 1 :]
    return label
