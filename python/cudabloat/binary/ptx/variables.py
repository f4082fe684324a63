"""Lists the variables of a PTX module, which are declared at its top level:

    [.visible | .weak] .global [.attribute(...)] [.align 4] .b8 table[400] = {1, 2, 3};
    [.visible | .weak] .const [.align 4] [.v2] .f32 weights[8];

As in a cubin, a global variable without an initialiser is left out.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator

from xxhash import xxh3_64_hexdigest

from cudabloat.base.lazy_regex import regex
from cudabloat.base.symbols import collective_name, steady_name
from cudabloat.binary.bounds import decode
from cudabloat.binary.model import Variable
from cudabloat.binary.ptx.syntax import Outline

_DECLARATION = regex(
    rb"\.(?:(?P<linkage>visible|weak|extern|common)\s+\.)?(?P<space>global|const)\s+"
    rb"(?:\.attribute\s*\([^()]*\)\s*)?(?:\.align\s+(?P<alignment>\d{1,5})\s+)?"
    rb"(?:\.v(?P<lanes>[248])\s+)?\.[a-z]+(?P<bits>\d{1,3})\s+(?P<name>[\w$%]+)\s*"
    rb"(?P<shape>(?:\[\s*\d{0,10}\s*\]\s*){0,8})(?P<end>[=;])"
)
_LENGTH = regex(rb"\d+")
_LARGEST_VARIABLE, _LARGEST_BANK = 2**32, 2**48


def read_variables(outline: Outline) -> tuple[list[Variable], int]:
    """Return the variables, and the bytes of the constant bank with the padding between them."""
    variables, collected, bank_size = [], Counter[str](), 0
    for declaration, end in _definitions(outline):
        name, size = decode(declaration["name"]), end - declaration.start()
        in_memory, in_bank = _size_in_memory(declaration, end), 0
        if declaration["space"] == b"const":
            in_bank = in_memory
            bank_size += -bank_size % (int(declaration["alignment"] or 1) or 1) + in_bank
        if collective := collective_name(name, in_memory):
            collected[collective] += size
        else:
            content = outline.text[declaration.end("name") : end]
            # Only an address can have a name in it, and most tables are long lists of numbers.
            if b"_" in content:
                content = steady_name(content.decode("latin1")).encode("latin1")
            digest = xxh3_64_hexdigest(content, seed=int(declaration["bits"]))
            variables.append(Variable(name, "ptx", size, digest, in_bank))
    variables += (Variable(name, "ptx", size) for name, size in collected.items())
    return variables, min(bank_size, _LARGEST_BANK)


def _definitions(outline: Outline) -> Iterator[tuple[re.Match[bytes], int]]:
    """Yield the head of each variable that has bytes, and the offset after its `;`."""
    code, position = outline.code, 0
    for stretch in outline.outside_braces:
        for head in _DECLARATION.finditer(code, stretch.start, stretch.stop):
            has_bytes = head["end"] == b"=" or head["space"] == b"const"
            if has_bytes and head["linkage"] != b"extern" and head.start() >= position:
                if not (position := code.find(b";", head.start("end")) + 1):
                    return
                yield head, position


def _size_in_memory(declaration: re.Match[bytes], end: int) -> int:
    lengths = [int(length) for length in _LENGTH.findall(declaration["shape"])]
    if declaration["shape"] and not lengths:
        lengths = [declaration.string.count(b",", declaration.end(), end) + 1]
    bits = int(declaration["bits"]) * int(declaration["lanes"] or 1) * math.prod(lengths)
    return min(bits // 8, _LARGEST_VARIABLE)
