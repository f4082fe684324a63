"""This is the detector of the rule `fp64`.

A double is needless if only floats and literals go into it, and only a float, an integer or a
comparison comes out of it.
"""

from collections.abc import Iterable, Iterator
from enum import Flag, auto
from itertools import chain

from cudabloat.sass.instruction import Instruction
from cudabloat.sass.lint.function import (
    Cause,
    Function,
    Occurrence,
    callee_of,
    is_move,
    is_toolkit_routine,
    packed_literal,
    source_operands,
)
from cudabloat.sass.lint.rules import ATOMICS, DOUBLE_ARITHMETIC
from cudabloat.sass.operands import Constant, Immediate, Operand, Predicate, Register
from cudabloat.sass.registers import effects_of, span_from

_NARROW_TYPES = ("F32", "F16", "BF16")
_LITERAL_BANK = 2
_ON_DOUBLES = (*DOUBLE_ARITHMETIC, "DMNMX", "DSETP", "FRND")
# These move the halves of a double, or work on them in a division, a root or a logarithm.
_ON_HALVES = frozenset(
    {"MOV", "IMAD", "SEL", "FSEL", "LOP3", "IADD", "IADD3", "VIADD", "MUFU", "LEA", "SHF", "PRMT"}
    | {"LDC", "LDCU", "CS2R", "R2UR", "IMNMX", "VIMNMX", "VIADDMNMX"}
)
_STORES = ("STG", "STS", "ST", "RED", "REDG", "SHFL", *ATOMICS)
_LONGEST_CHAIN = 100
# A polynomial of this degree is a function such as exp or sin.
_DEGREE_OF_FUNCTION = 3

_MATH_FUNCTION = Cause(
    "a math function runs in double",
    "Call powf, expf and the like. One argument that is a double or an integer, as in pow(x, 2) "
    "or exp(-1.0 * x), selects the double form.",
)


class _Origin(Flag):
    """What a double was computed from."""

    NOTHING = 0
    FLOAT = auto()
    LITERAL = auto()
    FUNCTION = auto()
    DOUBLE = auto()
    """A deliberate double: from memory, a parameter, a caller or an earlier round of a loop."""
    ZERO = auto()
    """It may be a zero that no arithmetic has used yet."""
    SUM = auto()
    """It may be the result of an addition, which tells the start of a sum from a literal 0.0."""

    @property
    def is_needless(self) -> bool:
        return _Origin.FLOAT | _Origin.LITERAL in self and _Origin.DOUBLE not in self


def needless_doubles(function: Function) -> Iterator[Occurrence]:
    """Yield each instruction at which a needless double ends."""
    origins, seen = _DoubleOrigins(function), set[int]()
    narrowings = [f2f for f2f in function.having("F2F") if _is_narrowing(f2f)]
    for narrowing in narrowings:
        if (origin := origins.of_inputs(narrowing)).is_needless:
            yield _occurrence(narrowing, origin)

    # Math functions compare and round on the way to their result. So those count only for floats
    # that were widened for nothing else.
    ends = [end for end in function.having("F2I", "DSETP") if _reads_double(end)]
    # No accident compares with infinity, but `isfinite((double)x)` does.
    ends = [end for end in ends if "INF" not in end.operand_text]
    if ends:
        _find_widenings(function, [*narrowings, *function.having(*_STORES)], seen)
    for end in reversed(ends):
        if (origin := origins.of_inputs(end)).is_needless and _find_widenings(
            function, [end], seen
        ):
            yield _occurrence(end, origin)


def _occurrence(end: Instruction, origin: _Origin) -> Occurrence:
    return Occurrence(end.offset, _MATH_FUNCTION if _Origin.FUNCTION in origin else None)


def _find_widenings(function: Function, ends: Iterable[Instruction], seen: set[int]) -> bool:
    """Add to `seen` what these instructions' doubles come from. Tell whether a widening is new."""
    pending, has_widening = list(ends), False
    while pending:
        reader = pending.pop()
        is_call = reader.mnemonic == "CALL"
        for register in function.arguments(reader) if is_call else chain(*effects_of(reader).reads):
            for writer in filter(None, function.writers(reader, register)):
                if writer.offset in seen:
                    continue
                seen.add(writer.offset)
                has_widening |= _is_widening(writer)
                if _passes_doubles_on(writer) and writer.mnemonic != "DSETP":
                    pending.append(writer)
    return has_widening


def _passes_doubles_on(instruction: Instruction) -> bool:
    if instruction.mnemonic == "CALL":
        return is_toolkit_routine(callee_of(instruction))
    mnemonic = instruction.mnemonic.removeprefix("U")
    return mnemonic in _ON_DOUBLES or mnemonic in _ON_HALVES


def _reads_double(instruction: Instruction) -> bool:
    return instruction.mnemonic in _ON_DOUBLES or "F64" in instruction.modifiers


def _is_narrowing(instruction: Instruction) -> bool:
    to, source = _types(instruction)
    return source == "F64" and to in _NARROW_TYPES


def _is_widening(instruction: Instruction) -> bool:
    to, source = _types(instruction)
    return to == "F64" and source in _NARROW_TYPES


def _types(instruction: Instruction) -> tuple[str, str]:
    """Return the types of an F2F's result and source."""
    types = [name for name in instruction.modifiers if name in (*_NARROW_TYPES, "F64")]
    return (types[0], types[-1]) if types and instruction.mnemonic == "F2F" else ("", "")


def _holds_literal(constant: Constant) -> bool:
    """Tell whether a constant is a literal. Before a device link, a symbol replaces its bank."""
    return constant.bank == _LITERAL_BANK or ".const_opt." in constant.text


class _DoubleOrigins:
    """The origins of one function's doubles, found by following each back to its inputs."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._known: dict[int, _Origin] = {}
        self._degrees: dict[int, int] = {}
        self._depth = 0
        callees = map(callee_of, function.having("CALL"))
        self._has_sine = any("trig_reduction" in callee for callee in callees)
        # In the order of the code, no chain gets long.
        for arithmetic in function.having(*DOUBLE_ARITHMETIC):
            self._of_result(arithmetic)

    def of_inputs(self, reader: Instruction) -> _Origin:
        """Return the origin of all that an instruction reads."""
        if reader.mnemonic == "CALL":
            return self._of_registers(reader, self._function.arguments(reader))
        inputs = source_operands(reader)
        if reader.mnemonic == "DSETP":
            inputs = [operand for operand in reader.operands if not isinstance(operand, Predicate)]
        elif is_move(reader):
            inputs = inputs[-1:]
        width = 2 if _reads_double(reader) or "64" in reader.modifiers else 1
        origin = _Origin.NOTHING
        for operand in inputs:
            of_operand = self._of_operand(reader, operand, width)
            is_choice = _Origin.ZERO | _Origin.FLOAT in of_operand and _Origin.SUM not in of_operand
            if is_choice and reader.mnemonic in DOUBLE_ARITHMETIC:  # As in `c ? x : 0.0`.
                of_operand |= _Origin.LITERAL
            origin |= of_operand
        return origin

    def _of_operand(self, reader: Instruction, operand: Operand, width: int) -> _Origin:
        if operand.text in ("RZ", "URZ", "SRZ"):
            is_copied = is_move(reader) or reader.mnemonic.endswith("SEL")
            return _Origin.ZERO if is_copied else _Origin.NOTHING
        if isinstance(operand, Immediate):
            return _Origin.LITERAL if operand.value or not is_move(reader) else _Origin.ZERO
        if isinstance(operand, Constant) and _holds_literal(operand):
            return _Origin.LITERAL
        if not isinstance(operand, Register):
            return _Origin.DOUBLE
        return self._of_registers(reader, span_from(operand.name, width))

    def _of_registers(self, reader: Instruction, registers: Iterable[str]) -> _Origin:
        origin = _Origin.NOTHING
        for register in registers:
            for writer in self._function.writers(reader, register):
                origin |= self._of_result(writer) if writer else _Origin.DOUBLE
                if _Origin.DOUBLE in origin:
                    return origin
        return origin

    def _of_result(self, writer: Instruction) -> _Origin:
        if writer.offset not in self._known:
            # A value that depends on itself is a sum that someone keeps in a double.
            self._known[writer.offset] = _Origin.DOUBLE
            if self._depth < _LONGEST_CHAIN:
                self._depth += 1
                self._known[writer.offset] = self._trace(writer)
                self._depth -= 1
        return self._known[writer.offset]

    def _trace(self, writer: Instruction) -> _Origin:
        if _is_widening(writer):
            return _Origin.FLOAT
        if writer.mnemonic == "I2F":
            return _Origin.NOTHING
        if writer.mnemonic == "F2I" and _reads_double(writer):
            return self.of_inputs(writer)
        if (literal := packed_literal(writer)) is not None:
            return _Origin.LITERAL if literal else _Origin.ZERO
        if self._is_coefficient(writer):
            return _Origin.LITERAL | _Origin.FUNCTION
        if not _passes_doubles_on(writer):
            return _Origin.DOUBLE
        origin = self.of_inputs(writer)
        if writer.mnemonic == "CALL":
            return origin | _Origin.LITERAL | _Origin.FUNCTION
        if writer.mnemonic not in DOUBLE_ARITHMETIC:
            return origin

        origin &= ~(_Origin.ZERO | _Origin.SUM)
        first, second, *_ = source_operands(writer)
        if writer.mnemonic == "DADD" and first.text.removesuffix(".reuse") == second.text:
            origin |= _Origin.LITERAL  # This is how `2.0 * x` is compiled.
        if writer.mnemonic == "DFMA" and self._degree(writer) >= _DEGREE_OF_FUNCTION:
            origin |= _Origin.FUNCTION
        return origin if writer.mnemonic == "DMUL" else origin | _Origin.SUM

    def _is_coefficient(self, load: Instruction) -> bool:
        """Tell whether an instruction reads the table of sin and cos, whose index is a quadrant."""
        if not self._has_sine or load.mnemonic != "LDG" or "CONSTANT" not in load.modifiers:
            return False
        return "128" in load.modifiers

    def _degree(self, dfma: Instruction) -> int:
        """Count the steps of Horner's scheme that end in a DFMA whose inputs have been traced."""
        *factors, addend = source_operands(dfma)
        if self._of_operand(dfma, addend, width=2) & ~_Origin.ZERO != _Origin.LITERAL:
            return 0
        earlier_degrees = (
            self._degrees.get(writer.offset, 0)
            for factor in factors
            if isinstance(factor, Register)
            for writer in filter(None, self._function.writers(dfma, factor.name))
        )
        self._degrees[dfma.offset] = degree = 1 + max(earlier_degrees, default=0)
        return degree
