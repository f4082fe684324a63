"""Tells how a function does its accesses, atomics and arithmetic, from their modifiers.

Two builds of a kernel may have the same mnemonics, and differ only here: `LDG.E.128` has become
`LDG.E`, or `ATOMG.ADD` a loop around `ATOMG.CAS`. An *aspect* is one such question, as the width of
the global loads, and each instruction that it applies to gives one answer.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from cudabloat.sass.instruction import Instruction
from cudabloat.sass.listing import Listing
from cudabloat.sass.operands import Constant
from cudabloat.sass.registers import access_bits, effects_of

_ACCESSES = {
    "LDG": ("global", "loads"),
    "LDS": ("shared", "loads"),
    "LDL": ("local", "loads"),
    "LD": ("generic", "loads"),
    "STG": ("global", "stores"),
    "STS": ("shared", "stores"),
    "STL": ("local", "stores"),
    "ST": ("generic", "stores"),
    "LDGSTS": ("asynchronous", "copies"),
}
_ATOMICS = {
    "ATOMG": "global",
    "ATOMS": "shared",
    "ATOM": "generic",
    "REDG": "global",
    "RED": "global",
}
_VARIABLES_BANK = 3
_CACHE_POLICY = re.compile(r"CONSTANT|E[FLNU]|LU|NA|LTC\d+B|BYPASS|STRONG|MMIO|C[AGISV]|WT")
_SCOPES = ("CTA", "SM", "GPU", "SYS")
_ROUNDINGS = ("RZ", "RM", "RP", "TRUNC", "FLOOR", "CEIL")
_ARITHMETIC = re.compile(r"([FDH])(?:ADD|MUL|FMA)2?(?:32I|_32I)?")
_PRECISIONS = {"F": "FP32", "D": "FP64", "H": "FP16"}
_ROUNDED_CONVERSIONS = ("F2F", "F2FP", "F2I", "I2F", "I2FP", "FRND")
_COMPARISONS = ("FSETP", "FSET", "FMNMX")
_WITH_SHAPE = ("LDSM", "STSM", "UTMALDG", "UTMASTG", "MUFU")
_IMPLIED = ("E", "FTZ", "RN", "STRONG", *_SCOPES)


class ModifierChange(NamedTuple):
    """One aspect in which two functions differ, with the instructions that give each answer."""

    aspect: str
    old: dict[str, int]
    new: dict[str, int]


Aspects = dict[str, Counter[str]]


def aspects_of(listing: Listing, spills: Container[int]) -> Aspects:
    """Count the answers to each aspect.

    What the author has not written is left out: the instructions at the offsets `spills`, and the
    routines of ptxas, such as the slow path of a division, which rounds in every way.
    """
    aspects: Aspects = defaultdict(Counter)
    callees = {offset: name for name, offset in listing.labels.items() if name.startswith("$")}
    callee = ""
    for instruction in listing.instructions:
        callee = callees.get(instruction.offset, callee)
        if instruction.offset not in spills and not callee.startswith("$__internal_"):
            for aspect, answer in _answers(instruction, listing):
                aspects[aspect][answer] += 1
    return aspects


def modifier_changes(old: Aspects, new: Aspects) -> list[ModifierChange]:
    """List the aspects in which an answer has come or gone, or has gained at another's cost.

    More or fewer instructions of the same kinds, as after unrolling, are no such change.
    """
    changes = []
    for aspect in sorted(old.keys() & new.keys()):
        before, after = old[aspect], new[aspect]
        if before.keys() != after.keys() or (before - after and after - before):
            changes.append(
                ModifierChange(aspect, dict(before.most_common()), dict(after.most_common()))
            )
    return changes


def instruction_mix(instructions: Iterable[Instruction]) -> Counter[str]:
    """Count instructions by `kind_of`."""
    return Counter(map(kind_of, instructions))


def kind_of(instruction: Instruction) -> str:
    """Return the mnemonic, with its modifiers if it is an access, an atomic or an MMA."""
    mnemonic = instruction.mnemonic
    if mnemonic in (*_ACCESSES, *_ATOMICS, *_WITH_SHAPE) or "MMA" in mnemonic:
        return ".".join([mnemonic, *_telling(instruction)])
    return mnemonic


def _telling(instruction: Instruction) -> list[str]:
    return [modifier for modifier in instruction.modifiers if modifier not in _IMPLIED]


def _answers(instruction: Instruction, listing: Listing) -> Iterator[tuple[str, str]]:
    mnemonic, modifiers = instruction.mnemonic, instruction.modifiers
    if mnemonic in _ACCESSES:
        yield from _of_access(instruction)
    elif mnemonic in _ATOMICS:
        is_retried = _is_cas_loop(instruction, listing)
        yield "atomics", "CAS loop" if is_retried else ".".join(_telling(instruction))
        yield "space of atomics", _ATOMICS[mnemonic]
        if scope := _among(modifiers, _SCOPES):
            yield "scope of atomics", scope
    elif mnemonic == "MEMBAR":
        yield "fences", ".".join(modifiers)
    elif "MMA" in mnemonic:
        yield "MMA shape", instruction.opcode
    elif mnemonic in _ROUNDED_CONVERSIONS:
        yield f"rounding of {mnemonic}", _among(modifiers, _ROUNDINGS) or "RN"
    # The compiler also loads a constant with an HFMA2 of zeros.
    elif (match := _ARITHMETIC.fullmatch(mnemonic)) and "-RZ, RZ" not in instruction.operand_text:
        is_bfloat = any(modifier.startswith("BF16") for modifier in modifiers)
        precision = "BF16" if is_bfloat else _PRECISIONS[match[1]]
        # This HADD2 is how a half is converted to a float.
        if "F32" not in modifiers:
            yield "precision", precision
            yield "rounding", _among(modifiers, _ROUNDINGS) or "RN"
        if precision == "FP32":
            yield _denormals(modifiers)
    elif mnemonic in _COMPARISONS:
        yield _denormals(modifiers)
    if "c[0x3]" in instruction.operand_text and any(
        isinstance(operand, Constant) and operand.bank == _VARIABLES_BANK
        for operand in instruction.operands
    ):
        yield "space of loads", "constant"


def _of_access(instruction: Instruction) -> Iterator[tuple[str, str]]:
    space, direction = _ACCESSES[instruction.mnemonic]
    modifiers = instruction.modifiers
    yield f"width of {space} {direction}", f"{access_bits(modifiers)}-bit"
    yield f"space of {direction}", space
    policy = list(filter(_CACHE_POLICY.fullmatch, modifiers))
    # Before sm_80 every access names a scope, which matters only to a strong one.
    if "STRONG" in policy and (scope := _among(modifiers, _SCOPES)):
        policy.append(scope)
    if space != "local":
        yield f"cache policy of {space} {direction}", ".".join(policy) or "default"


def _denormals(modifiers: tuple[str, ...]) -> tuple[str, str]:
    return "denormals", "flushed (FTZ)" if _among(modifiers, ("FTZ", "FMZ")) else "kept"


def _among(modifiers: tuple[str, ...], choices: tuple[str, ...]) -> str | None:
    return next((modifier for modifier in modifiers if modifier in choices), None)


def _is_cas_loop(atomic: Instruction, listing: Listing) -> bool:
    """Tell whether it is a compare-and-swap whose result decides if its loop goes on."""
    loop = listing.loop_at(atomic.offset)
    if not loop or not _among(atomic.modifiers, ("CAS", "CAST")):
        return False
    derived = effects_of(atomic).written
    for block in loop.blocks:
        for instruction in block.instructions:
            if instruction.offset <= atomic.offset:
                continue
            effects = effects_of(instruction)
            if not any(derived.intersection(span) for span in effects.reads):
                derived -= effects.written
            elif instruction.mnemonic in ("BRA", "EXIT"):
                return True
            else:
                derived |= effects.written
    return False
