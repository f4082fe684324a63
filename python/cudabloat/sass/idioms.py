"""These functions make patterns for operations that architectures spell differently.

Each takes `operands`, a pattern for the operands that may have captures.
"""

from collections.abc import Collection, Mapping

from cudabloat.base.errors import QueryError, unknown_name
from cudabloat.sass.instruction_pattern import InstructionPattern, OpcodeTest
from cudabloat.sass.registers import ACCESS_BITS, access_bits

_Spaces = Mapping[str, tuple[str, ...]]

_LOADS = {
    "global": ("LDG",),
    "shared": ("LDS",),
    "local": ("LDL",),
    "generic": ("LD",),
    "constant": ("LDC", "ULDC", "LDCU"),
}
_STORES = {"global": ("STG",), "shared": ("STS",), "local": ("STL",), "generic": ("ST",)}
_ATOMICS = {"global": ("ATOMG",), "shared": ("ATOMS",), "generic": ("ATOM",)}
_REDUCTIONS = ("RED", "REDG")
_CONVERSIONS = ("F2F", "F2FP", "F2I", "F2IP", "I2F", "I2FP", "I2I", "I2IP", "HADD2")
_SCOPES = {"CTA": "block", "SM": "block", "GPU": "device", "SYS": "system"}
_OPERATIONS = ("add", "min", "max", "inc", "dec", "and", "or", "xor", "exch", "cas")
_FLOATS = ("f16", "bf16", "tf32", "f32", "f64", "e4m3", "e5m2")
_INTEGERS = tuple(f"{sign}{bits}" for bits in (8, 16, 32, 64) for sign in "su")


def load(
    space: str | None = None,
    *,
    width: int | None = None,
    read_only: bool | None = None,
    operands: str = "",
) -> InstructionPattern:
    """Match a load of `width` bits.

    With `read_only=True`, match only loads of read-only data, such as those of `__ldg()`.
    """
    mnemonics = _in_space(_LOADS, space)
    accesses = _access_test(mnemonics, width)

    def test(mnemonic: str, modifiers: tuple[str, ...]) -> bool:
        is_read_only = mnemonic in _LOADS["constant"] or bool({"CONSTANT", "CI"} & {*modifiers})
        return accesses(mnemonic, modifiers) and read_only in (None, is_read_only)

    call = _call("load", space=space, width=width, read_only=read_only, operands=operands)
    return InstructionPattern(call, mnemonics, test, operands)


def store(
    space: str | None = None, *, width: int | None = None, operands: str = ""
) -> InstructionPattern:
    """Match a store of `width` bits."""
    mnemonics = _in_space(_STORES, space)
    call = _call("store", space=space, width=width, operands=operands)
    return InstructionPattern(call, mnemonics, _access_test(mnemonics, width), operands)


def atomic(
    operation: str | None = None,
    *,
    space: str | None = None,
    scope: str | None = None,
    operands: str = "",
) -> InstructionPattern:
    """Match an atomic that returns the old value. `scope` is `block`, `device` or `system`."""
    call = _call("atomic", operation=operation, space=space, scope=scope, operands=operands)
    mnemonics = _in_space(_ATOMICS, space)
    return InstructionPattern(call, mnemonics, _atomic_test(mnemonics, operation, scope), operands)


def reduction(
    operation: str | None = None, *, scope: str | None = None, operands: str = ""
) -> InstructionPattern:
    """Match an atomic in global memory whose result is not used, so that nothing waits for it."""
    call = _call("reduction", operation=operation, scope=scope, operands=operands)
    return InstructionPattern(
        call, _REDUCTIONS, _atomic_test(_REDUCTIONS, operation, scope), operands
    )


def tensor_core(*, operands: str = "") -> InstructionPattern:
    """Match a matrix multiply of any generation, such as HMMA, HGMMA or UTCHMMA."""
    call = _call("tensor_core", operands=operands)
    return InstructionPattern(
        call, ["*MMA*"], lambda mnemonic, _: "MMA" in mnemonic, operands, example="HMMA"
    )


def conversion(
    source: str | None = None, to: str | None = None, *, operands: str = ""
) -> InstructionPattern:
    """Match a conversion. The types are spelled as in PTX: `f16`, `f32`, `s32`, `u64`."""
    for name in (source, to):
        _check("type", name, _FLOATS + _INTEGERS)

    def test(mnemonic: str, modifiers: tuple[str, ...]) -> bool:
        types = _converted_types(mnemonic, [modifier.lower() for modifier in modifiers])
        return bool(types and source in (None, types[0]) and to in (None, types[1]))

    example = "{}2{}".format(*("I" if name in _INTEGERS else "F" for name in (source, to)))
    call = _call("conversion", source=source, to=to, operands=operands)
    return InstructionPattern(call, _CONVERSIONS, test, operands, example=example)


def _converted_types(mnemonic: str, modifiers: list[str]) -> tuple[str, str] | None:
    """Return the types of a conversion's source and result, or None for another instruction.

    An opcode names its result first, and leaves out f32 and s32.
    """
    floats = [modifier for modifier in modifiers if modifier in _FLOATS]
    integers = [modifier for modifier in modifiers if modifier in _INTEGERS]
    float_type, integer_type = [*floats, "f32"][0], [*integers, "s32"][0]
    if mnemonic == "HADD2":
        return ("f16", "f32") if floats == ["f32"] else None
    if mnemonic in ("F2F", "F2FP"):
        return [*floats[1:], "f32"][0], floats[0] if floats else "f16"
    if mnemonic in ("I2I", "I2IP"):
        return [*integers[1:], "s32"][0], integer_type
    pairs = {"I2F": (integer_type, float_type), "F2I": (float_type, integer_type)}
    return pairs.get(mnemonic.removesuffix("P"))


def _access_test(mnemonics: tuple[str, ...], width: int | None) -> OpcodeTest:
    _check("width", width and str(width), dict.fromkeys(map(str, ACCESS_BITS.values())))

    def test(mnemonic: str, modifiers: tuple[str, ...]) -> bool:
        return mnemonic in mnemonics and width in (None, access_bits(modifiers))

    return test


def _atomic_test(
    mnemonics: tuple[str, ...], operation: str | None, scope: str | None
) -> OpcodeTest:
    _check("operation", operation, _OPERATIONS)
    _check("scope", scope, dict.fromkeys(_SCOPES.values()))

    def test(mnemonic: str, modifiers: tuple[str, ...]) -> bool:
        default = "block" if mnemonic == "ATOMS" else "device"
        actual = next((_SCOPES[name] for name in modifiers if name in _SCOPES), default)
        # A prefix is enough, as the compare-and-swap of shared memory is spelled CAST.
        operates = not operation or any(name.startswith(operation.upper()) for name in modifiers)
        return mnemonic in mnemonics and operates and scope in (None, actual)

    return test


def _in_space(spaces: _Spaces, space: str | None) -> tuple[str, ...]:
    _check("space", space, spaces)
    return spaces[space] if space else sum(spaces.values(), ())


def _check(what: str, word: object, choices: Collection[str]) -> None:
    """Refuse a misspelt word, which would match nothing and so let a count of 0 pass."""
    if word is not None and word not in choices:
        raise QueryError(unknown_name(what, str(word), choices))


def _call(name: str, **arguments: object) -> str:
    """Spell out the call that made a pattern, for messages."""
    given = (f"{key}={value!r}" for key, value in arguments.items() if value not in (None, ""))
    return f"{name}({', '.join(given)})"
