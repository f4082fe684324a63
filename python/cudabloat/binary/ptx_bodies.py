"""What the body of a PTX function tells: its digest, and whether it does anything."""

import re

from xxhash import xxh3_64_hexdigest

from cudabloat.model import Idleness

# Labels and stack frames hold the function's number in the module.
_LABEL, _DEPOT = re.compile(rb"(\$L__BB)(\d+)(_)"), re.compile(rb"(__local_depot)(\d+)()")
_PROLOGUE = 256
# Calls, and the strings of printf and assert, are numbered through the module.
_NUMBERED = re.compile(rb"(callseq |prototype_|\$str|__unnamed_)\$?\d*")
_MEMORY_ACCESS = re.compile(rb"\s(?:(?:ld|st)\.(?!param|local|const)|(?:atom|red|cp|tex|su..)\.)")
_CALL = re.compile(rb"\scall[.\s]")


def digest(body: bytes, name: bytes, marks: list[bytes]) -> str:
    """It leaves out the function's name, its place in the module, and the `marks` in names."""
    body = body.replace(name + b"_param_", b"")
    for mark in marks:
        body = body.replace(mark, b"")
    start = body.find(b"{")
    depot = _DEPOT.search(body, start, start + _PROLOGUE)
    label = _LABEL.search(body, first) if (first := body.find(b"$", start)) >= 0 else None
    for numbered in (depot, label):
        if numbered and numbered[2] != b"0":
            body = body.replace(numbered[0], numbered.expand(rb"\g<1>0\g<3>"))
    # Only a call has a bracket, which is far quicker to look for.
    if body.find(b"(", start) >= 0:
        body = _NUMBERED.sub(rb"\1", body)
    return xxh3_64_hexdigest(body)


def idleness(body: bytes) -> Idleness | None:
    """None for a function that touches memory, or may do so through a call."""
    # A kernel ends with its stores, and a plain search from there is far quicker than the pattern.
    if body.rfind(b"st.global") >= 0 or b"st.shared" in body or _MEMORY_ACCESS.search(body):
        return None
    if len(_CALL.findall(body)) > body.count(b"vprintf") + body.count(b"__assertfail"):
        return None
    return "traps" if b"trap;" in body and b"setp." not in body else "returns"
