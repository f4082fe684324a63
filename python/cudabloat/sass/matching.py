"""Searches instructions for a sequence of patterns, with gaps, choices and repeats.

The search backtracks, but never enters one state twice. Gaps therefore cost time in proportion to
the instructions times the distinct values of the captures, however many gaps there are.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache
from types import EllipsisType
from typing import NamedTuple, TypeAlias

from cudabloat.base.errors import QueryError
from cudabloat.sass.forms import refuse_impossible
from cudabloat.sass.instruction import Instruction
from cudabloat.sass.instruction_pattern import Captures, InstructionPattern, TextPattern
from cudabloat.sass.operands import Predicate, Register, parse_operand
from cudabloat.sass.registers import effects_of

_Nodes = tuple["_Node", ...]

_CONTEXT = 2


@dataclass(frozen=True)
class _Keeping:
    names: frozenset[str]


@dataclass(frozen=True)
class _AnyOf:
    parts: tuple[_Nodes, ...]


@dataclass(frozen=True)
class _AnyOrder:
    parts: tuple[_Nodes, ...]


@dataclass(frozen=True)
class _Repeat:
    body: _Nodes
    least: int
    most: int | None


_Node: TypeAlias = InstructionPattern | EllipsisType | _Keeping | _AnyOf | _AnyOrder | _Repeat
Pattern: TypeAlias = "str | _Node | Sequence[Pattern]"


def keeping(*captures: str) -> Pattern:
    """Match a gap like `...`, across which the registers of `captures` keep their values.

    Nothing may write them, or any part of a wide value, after the last instruction that names
    them in the pattern.
    """
    if not captures:
        raise QueryError("keeping() needs a capture, such as '$v'")
    return _Keeping(frozenset(name.removeprefix("$") for name in captures))


def any_of(*patterns: Pattern) -> Pattern:
    """Match the first of `patterns` that leads to a match."""
    return _AnyOf(tuple(map(_nodes, patterns or [()])))


def any_order(*patterns: Pattern) -> Pattern:
    """Match each of `patterns`, in any order and with any instructions between them."""
    return _AnyOrder(tuple(map(_nodes, patterns or [()])))


def repeat(
    pattern: Pattern, times: int | None = None, *, least: int = 1, most: int | None = None
) -> Pattern:
    """Match `pattern` several times in a row: exactly `times`, or as often as it goes."""
    least, most = (least, most) if times is None else (times, times)
    if least < 0 or (most is not None and most < least):
        raise QueryError(f"nothing occurs at least {least} times and at most {most}")
    return _Repeat(_nodes(pattern), least, most)


def _nodes(pattern: Pattern) -> _Nodes:
    """Parse a pattern into a flat sequence of nodes."""
    if pattern is ... or pattern == "...":
        return (...,)
    if isinstance(pattern, str):
        return (TextPattern(pattern),)
    if isinstance(pattern, InstructionPattern | _Keeping | _AnyOf | _AnyOrder | _Repeat):
        return (pattern,)
    if not isinstance(pattern, Sequence) or all(part is ... for part in pattern):
        raise QueryError(f"a pattern needs an instruction, and this is {pattern!r}")
    return tuple(node for part in pattern for node in _nodes(part))


def _leaves(nodes: _Nodes) -> Iterator[InstructionPattern | _Keeping]:
    for node in nodes:
        if isinstance(node, InstructionPattern | _Keeping):
            yield node
        elif isinstance(node, _Repeat):
            yield from _leaves(node.body)
        elif isinstance(node, _AnyOf | _AnyOrder):
            for part in node.parts:
                yield from _leaves(part)


def _watched(nodes: _Nodes) -> set[str]:
    """Return the captures that must keep their values, and refuse one that is not bound yet."""
    bound, watched = set[str](), set[str]()
    for leaf in _leaves(nodes):
        if isinstance(leaf, InstructionPattern):
            bound |= leaf.captures
        elif unbound := sorted(leaf.names - bound):
            raise QueryError(f"keeping() names ${unbound[0]}, which nothing before it captures")
        else:
            watched |= leaf.names
    return watched


@dataclass(frozen=True)
class Match:
    """The instructions that a pattern has matched. `match["v"]` is what `$v` captured."""

    instructions: list[Instruction]
    """The instructions, without those in the gaps."""
    captures: dict[str, str]

    def __getitem__(self, name: str) -> str:
        return self.captures[name.removeprefix("$")]


_Intact = frozenset[tuple[str, tuple[str, ...]]]
"""The watched captures that still have their values, each with its registers."""


class _SearchState(NamedTuple):
    """A partial match: the nodes that are left, and the index of the next instruction."""

    todo: _Nodes
    position: int
    captures: Captures
    intact: _Intact
    matched: tuple[int, ...]
    parent: "_SearchState | None"

    def then(self, *todo: _Node) -> "_SearchState":
        """Return a state at the same instruction, with other nodes to match."""
        return _SearchState(todo, self.position, self.captures, self.intact, self.matched, self)

    @property
    def key(self) -> object:
        """Return all that decides whether this state leads to a match."""
        return *self[:4], bool(self.matched)


def _surviving(intact: _Intact, instruction: Instruction) -> _Intact:
    """Drop the captures whose registers `instruction` writes."""
    if not intact:
        return intact
    written = effects_of(instruction).written
    return frozenset((name, span) for name, span in intact if written.isdisjoint(span))


def _intact_after(
    intact: _Intact, instruction: Instruction, named: set[str], captures: Captures
) -> _Intact:
    """Update `intact` for a matched instruction, which renews the captures that it has `named`."""
    intact = _surviving(intact, instruction)
    if not named:
        return intact
    effects, values = effects_of(instruction), dict(captures)

    def registers(value: str) -> tuple[str, ...]:
        is_register = isinstance(parse_operand(value), Register | Predicate)
        return effects.span_of(value) if is_register else ()

    unnamed = [(name, span) for name, span in intact if name not in named]
    return frozenset([*unnamed, *((name, registers(values[name])) for name in named)])


def _search(
    instructions: Sequence[Instruction],
    nodes: _Nodes,
    on_attempt: Callable[[InstructionPattern, _SearchState], None] | None = None,
) -> Iterator[Match]:
    """Yield the matches from the first instruction on. No two share an instruction."""
    used, seen, watched = set[int](), set[object](), _watched(nodes)
    while nodes[0] is ...:
        nodes = nodes[1:]
    for start in range(len(instructions)):
        pending = [_SearchState(nodes, start, (), frozenset(), (), None)]
        while pending:
            state = pending.pop()
            # What has failed once will fail again, from whichever start.
            if (key := state.key) in seen:
                continue
            seen.add(key)
            if state.todo:
                node = state.todo[0]
                if on_attempt and isinstance(node, InstructionPattern):
                    on_attempt(node, state)
                pending += reversed(list(_successors(state, instructions, used, watched)))
            elif state.matched:
                used.update(state.matched)
                yield Match([instructions[n] for n in state.matched], dict(state.captures))
                # The states that led here have not failed, so a later match may enter them.
                ancestor: _SearchState | None = state
                while ancestor:
                    seen.discard(ancestor.key)
                    ancestor = ancestor.parent
                break


def _successors(
    state: _SearchState, instructions: Sequence[Instruction], used: set[int], watched: set[str]
) -> Iterator[_SearchState]:
    """Yield the next states, the preferred one first: a short gap, and a long repeat."""
    (node, *rest), position, captures, intact, matched, _ = state
    if isinstance(node, InstructionPattern):
        if position < len(instructions) and position not in used:
            for bound in node.bindings(instructions[position], captures):
                kept = _intact_after(intact, instructions[position], node.captures & watched, bound)
                yield _SearchState(
                    tuple(rest), position + 1, bound, kept, (*matched, position), state
                )
    elif isinstance(node, _AnyOf):
        yield from (state.then(*part, *rest) for part in node.parts)
    elif isinstance(node, _AnyOrder):
        for n, part in enumerate(node.parts):
            others = node.parts[:n] + node.parts[n + 1 :]
            later: _Nodes = (..., _AnyOrder(others)) if others else ()
            yield state.then(*part, *later, *rest)
    elif isinstance(node, _Repeat):
        if node.most != 0:
            again = _Repeat(node.body, max(node.least - 1, 0), node.most and node.most - 1)
            yield state.then(*node.body, again, *rest)
        if not node.least:
            yield state.then(*rest)
    elif node is ... or node.names <= {name for name, _ in intact}:
        yield state.then(*rest)
        if position < len(instructions):
            kept = _surviving(intact, instructions[position])
            yield _SearchState(state.todo, position + 1, captures, kept, matched, state)


class Searchable:
    """The search methods, which a listing and a block share."""

    arch: str | None
    instructions: list[Instruction]

    def find(self, *patterns: Pattern) -> list[Match]:
        """List the matches of a sequence, in which `...` is a gap. No two share an instruction."""
        return list(_search(self.instructions, self._checked_nodes(patterns)))

    def count(self, *patterns: Pattern) -> int:
        """Count the matches that `find` lists."""
        return len(self.find(*patterns))

    def expect(self, *patterns: Pattern) -> Match:
        """Return the first match. Without one, an `AssertionError` shows the nearest."""
        __tracebackhide__ = True
        nodes = self._checked_nodes(patterns)
        if match := next(_search(self.instructions, nodes), None):
            return match
        cause = _why_overwritten(self.instructions, nodes) or _nearest(self.instructions, nodes)
        raise AssertionError(f"no match in {self!r}: {cause}")

    def _checked_nodes(self, patterns: Sequence[Pattern]) -> _Nodes:
        """Parse the patterns, and refuse one that no instruction can match."""
        nodes = _nodes(patterns)
        for leaf in _leaves(nodes):
            if isinstance(leaf, InstructionPattern):
                refuse_impossible(leaf, [self.arch] if self.arch else [], self._whole_listing())
        return nodes

    def _whole_listing(self) -> Sequence[Instruction]:
        return self.instructions


def _why_overwritten(instructions: Sequence[Instruction], nodes: _Nodes) -> str | None:
    """Name the instruction that overwrites a capture, if all but `keeping` would match."""
    watched = _watched(nodes)
    match = next(_search(instructions, _with_plain_gaps(nodes)), None) if watched else None
    if not match:
        return None
    first, last = match.instructions[0].offset, match.instructions[-1].offset
    spans: dict[str, tuple[str, ...]] = {}
    for instruction in instructions:
        if not first <= instruction.offset < last:
            continue
        effects = effects_of(instruction)
        if instruction in match.instructions:
            named = {span[0] for span in effects.writes + effects.reads if span}
            spans |= {
                name: effects.span_of(match[name])
                for name in watched
                if match.captures.get(name) in named
            }
            continue
        for name, span in sorted(spans.items()):
            if not effects.written.isdisjoint(span):
                culprit = f"/*{instruction.offset:04x}*/ {instruction}"
                return f"${name} = {match[name]} is overwritten by {culprit}"
    return None


def _with_plain_gaps(nodes: _Nodes) -> _Nodes:
    """Replace each `keeping` with `...`."""

    def plain(node: _Node) -> _Node:
        if isinstance(node, _Repeat):
            return _Repeat(_with_plain_gaps(node.body), node.least, node.most)
        if isinstance(node, _AnyOf | _AnyOrder):
            return type(node)(tuple(map(_with_plain_gaps, node.parts)))
        return ... if isinstance(node, _Keeping) else node

    return tuple(map(plain, nodes))


def _nearest(instructions: Sequence[Instruction], nodes: _Nodes) -> str:
    """Show the attempt that matched the most instructions, and then failed most narrowly."""
    best: tuple[tuple[int, float], InstructionPattern, _SearchState] | None = None

    @cache
    def similarity(pattern: InstructionPattern, mnemonic: str, modifiers: tuple[str, ...]) -> float:
        opcode = ".".join((mnemonic, *modifiers))
        resemblance = SequenceMatcher(None, pattern.example, opcode).ratio()
        same_mnemonic = pattern.example.partition(".")[0] == mnemonic
        return 2 * pattern.accepts(mnemonic, modifiers) + same_mnemonic + resemblance

    def consider(pattern: InstructionPattern, state: _SearchState) -> None:
        nonlocal best
        score = -1.0
        if state.position < len(instructions):
            instruction = instructions[state.position]
            score = similarity(pattern, instruction.mnemonic, instruction.modifiers)
        if not best or (len(state.matched), score) > best[0]:
            best = (len(state.matched), score), pattern, state

    list(_search(instructions, nodes, consider))
    if not best:
        return "there is no instruction to match"
    _, pattern, state = best
    bound = ", ".join(f"${name} = {value}" for name, value in state.captures)
    lines = [f"nothing matches {pattern.text!r}{f' with {bound}' if bound else ''}; the nearest is"]
    marks = dict.fromkeys(state.matched, "ok") | {state.position: ">>"}
    near = {n + shift for n in marks for shift in range(-_CONTEXT, _CONTEXT + 1)}
    shown = sorted(n for n in near if 0 <= n < len(instructions))
    for before, n in zip([None, *shown], shown):
        if before not in (None, n - 1):
            lines.append("       ...")
        lines.append(f"  {marks.get(n, ''):2}   /*{instructions[n].offset:04x}*/ {instructions[n]}")
    if state.position == len(instructions):
        lines.append("  >>   (the end)")
    return "\n".join(lines)
