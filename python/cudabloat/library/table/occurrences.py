"""Runs the lint rules on the functions of a table.

The manifest answers what it can: it shows a kernel's occupancy, and which functions lack the
mnemonics that a rule needs. Only the remaining functions are disassembled.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from cudabloat.base.errors import CudaBloatError
from cudabloat.binary.model import UNKNOWN_OPCODE, Contents, Resource
from cudabloat.library.occupancy import Occupancy, occupancy
from cudabloat.library.table import bodies
from cudabloat.library.table.calls import reachable
from cudabloat.library.table.code import Code, code_of
from cudabloat.library.table.declared_cap import declared_cap
from cudabloat.library.table.launch_figures import accesses_shared_memory
from cudabloat.library.table.occupancy import occupancies
from cudabloat.library.table.rows import Column, Labels, Mask, Table, WeightedOffsets
from cudabloat.library.table.unknowns import damaged_rows
from cudabloat.sass.lint.function import Cause, Function, Occurrence, is_toolkit_routine
from cudabloat.sass.lint.rules import Rule
from cudabloat.sass.warp_roles import Cap

_SPILLS: tuple[Resource, ...] = ("spill_stores", "spill_loads")
# Registers are allocated in eights, so eight fewer are one step.
_FEW_REGISTERS, _FEW_BYTES = 8, 1024
# With more threads than this, or for a smaller gain, one more block seldom matters.
_ENOUGH_THREADS, _LEAST_GAIN = 1024, 1.25


class Occurrences(NamedTuple):
    """What one rule found in one function, with the callees inside its code."""

    items: Sequence[Occurrence] = ()
    unknown: str | None = None
    """Why the rule could not check the function."""

    @property
    def offsets(self) -> list[int]:
        return [occurrence.offset for occurrence in self.items]


def sass_functions(table: Table, rows: Mask) -> list[int]:
    """List the bodies among `rows` that have SASS of their own."""
    with_code = table.bodies_in(rows & table.is_category("code"))
    return [*map(int, with_code[~table.cached(bodies.roles).equal("callee")[with_code]])]


def occurrences(
    table: Table, wanted: Iterable[int], rules: Sequence[Rule], jobs: int | None = None
) -> dict[tuple[Rule, int], Occurrences]:
    """Run each rule on each body. Copies of a function are checked once."""
    code, identities = code_of(table), table.cached(bodies.identities).tolist()
    known, chosen = table.cached(_known_occurrences), list(wanted)
    to_disassemble: dict[int, list[Rule]] = defaultdict(list)
    for identity, body in {identities[body]: body for body in reversed(chosen)}.items():
        for rule in rules:
            if (rule, identity) not in known:
                answer = _from_manifest(code, rule, body)
                if answer is None:
                    to_disassemble[body].append(rule)
                else:
                    known[rule, identity] = answer

    # An nvdisasm that does not know one GPU can still read the others.
    by_file_and_arch = defaultdict(list)
    for body in to_disassemble:
        by_file_and_arch[id(code.extent(body).artifact), code.extent(body).arch].append(body)
    for group in by_file_and_arch.values():
        try:
            for body, listing in code.listings(group, jobs):
                spills, cap = partial(_spill_offsets, code, body), partial(_cap_of, code, body)
                function = Function(listing, spills, cap)
                for rule in to_disassemble[body]:
                    assert rule.detector
                    known[rule, identities[body]] = Occurrences(function.detect(rule.detector))
        except CudaBloatError as error:
            for body in group:
                for rule in to_disassemble[body]:
                    known.setdefault((rule, identities[body]), Occurrences(unknown=error.message))
    return {(rule, body): known[rule, identities[body]] for body in chosen for rule in rules}


def needs_listing(code: Code, rules: Sequence[Rule], body: int) -> bool:
    """Tell whether any of the rules would have this body disassembled."""
    return any(_from_manifest(code, rule, body) is None for rule in rules)


def count_occurrences(rule: Rule, table: Table, rows: Mask) -> Column:
    """Count a rule's occurrences among `rows` alone, so that the rest need no disassembly."""
    answers = occurrences(table, sass_functions(table, rows), [rule])
    totals = np.zeros(len(table.extent_of_body) + 1, np.int64)
    damage = table.cached(damaged_rows)
    names, unknown = dict(zip(damage.names, range(len(damage.names)))), totals.copy()
    for (_, body), answer in answers.items():
        totals[body] = len(answer.offsets)
        unknown[body] = names.setdefault(answer.unknown, len(names))

    def offsets_in(body: int) -> WeightedOffsets:
        return np.array(answers[rule, body].offsets, np.int64), None

    is_code = table.is_category("code")
    causes = Labels(list(names), np.maximum(damage.codes, unknown[table.body] * is_code))
    return Column(table.by_instruction(totals[table.body] * is_code, offsets_in), causes)


def _known_occurrences(_: Table) -> dict[tuple[Rule, int], Occurrences]:
    """Start a table's cache of results, whose keys are a rule and the identity of a body."""
    return {}


def _from_manifest(code: Code, rule: Rule, body: int) -> Occurrences | None:
    """Answer from the manifest, or return None if the rule needs the listing."""
    contents, index = code.extent(body).contents, code.index(body)
    assert contents
    if is_toolkit_routine(code.symbol(body)):
        return Occurrences()
    if contents.debug_info == "full":
        return Occurrences(unknown="it was compiled with -G, which turns optimization off")
    if not rule.detector:
        return _occupancy_cliff(code.table.cached(occupancies)[body], contents, index)
    if not contents.opcodes:
        return Occurrences(unknown=f"the rules do not know the instructions of {contents.arch}")

    for mnemonics in rule.needs_mnemonics:
        if not _has_any(contents, index, (*mnemonics, UNKNOWN_OPCODE)):
            return Occurrences()
    if rule.needs_spills:
        inside = map(code.index, _callees_inside(code, body))
        spills = [contents.resources[name][n] for n in (index, *inside) for name in _SPILLS]
        if None in spills:
            return Occurrences(unknown=contents.unknown.get("spills", "spills are not recorded"))
        if not any(spills):
            return Occurrences()
    return None


def _occupancy_cliff(now: Occupancy | str | None, contents: Contents, index: int) -> Occurrences:
    """Find a kernel that just misses room for one more block."""
    # Such a kernel gets its shared memory at the launch, and that may well be its limit.
    if not contents.resources["shared"][index] and accesses_shared_memory(contents, index):
        return Occurrences()
    if not isinstance(now, Occupancy):
        return Occurrences(unknown=now)
    saving = _small_saving(now)
    return Occurrences([Occurrence(0, Cause(saving))]) if saving else Occurrences()


@lru_cache(maxsize=4096)
def _small_saving(now: Occupancy) -> str | None:
    """Say how a few registers or bytes less would let clearly more warps run, if they would."""
    if now.blocks * now.threads >= _ENOUGH_THREADS:
        return None
    demand = now.demand
    for registers in range(demand.registers - 1, demand.registers - _FEW_REGISTERS - 1, -1):
        if gain := _gain(now, occupancy(demand._replace(registers=registers))):
            return f"{registers} registers in place of {demand.registers} {gain}"
    for shared in range(demand.shared // 128 * 128, max(demand.shared - _FEW_BYTES, 0) - 1, -128):
        if gain := _gain(now, occupancy(demand._replace(shared=shared))):
            return f"{shared:,} B of shared memory in place of {demand.shared:,} B {gain}"
    return None


def _gain(now: Occupancy, then: Occupancy | None) -> str | None:
    """Describe the rise from one occupancy to another, or return None if it is small."""
    if not then or then.blocks <= now.blocks or then.blocks < now.blocks * _LEAST_GAIN:
        return None
    threads = f"{now.threads:,} threads" if now.demand.threads else f"an assumed {now.threads}"
    return f"would give {then.percent}% for {now.percent}%, in blocks of {threads}"


def _has_any(contents: Contents, index: int, mnemonics: Iterable[str]) -> bool:
    return any(column[index] for column in map(contents.opcodes.get, mnemonics) if column)


def _callees_inside(code: Code, body: int) -> list[int]:
    """List the callees that lie in a function's code and spill, but for the toolkit's routines."""
    calls, roles = code.table.cached(reachable).get(body), code.table.cached(bodies.roles)
    called = calls.certain + calls.possible if calls else []
    symbols = {callee: code.symbol(callee) for callee in called if roles[callee] == "callee"}
    prefix = f"${code.symbol(body)}$"
    return [
        callee
        for callee, symbol in symbols.items()
        if symbol.startswith(prefix) and not is_toolkit_routine(symbol)
    ]


def _spill_offsets(code: Code, body: int) -> set[int]:
    of_functions = map(code.spills, [body, *_callees_inside(code, body)])
    return {offset for spills in of_functions for offset in spills.offsets.tolist()}


def _cap_of(code: Code, body: int) -> Cap | None:
    """Return a kernel's cap. That of a function on its own depends on who calls it."""
    if code.table.cached(bodies.roles)[body] != "kernel":
        return None
    return declared_cap(code.cubin(body), code.symbol(body), code.resource(body, "registers") or 0)
