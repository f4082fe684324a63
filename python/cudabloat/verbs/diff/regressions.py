"""A diff lists what got worse in the changed kernels: lint findings, instructions and modifiers.

The opcode counts and the launch attributes are in the manifests. The modifiers and most lint rules
need nvdisasm, so only the most suspect kernels are disassembled, and a note counts the rest.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from cudabloat.base.arch import arch_order
from cudabloat.base.errors import CudaBloatError
from cudabloat.base.units import plural
from cudabloat.binary.cubin.opcodes import INSTRUCTION_SIZE
from cudabloat.binary.model import UNKNOWN_OPCODE
from cudabloat.library.match.functions import FunctionVersion, match_functions
from cudabloat.library.match.launch_attributes import attribute_changes
from cudabloat.library.match.pairs import Criterion
from cudabloat.library.match.sides import Side
from cudabloat.library.table.code import Code, code_of
from cudabloat.library.table.occurrences import needs_listing, occurrences
from cudabloat.sass.lint.rules import Rule, chosen_rules
from cudabloat.sass.modifiers import modifier_changes
from cudabloat.verbs.diff.disassembled import disassemble
from cudabloat.verbs.diff.result import ChangedAttribute, ChangedModifiers, NewFinding, NewOpcodes
from cudabloat.verbs.lint.findings import lint_rows

# nvdisasm takes most of a second to start on each image, and a diff should not keep anyone waiting.
_MOST_IMAGES, _MOST_INSTRUCTIONS = 4, 25_000

# The compiler trades these for one another at the slightest edit.
_INTERCHANGEABLE = frozenset(
    {"NOP", "MOV", "IMAD", "IADD", "IADD3", "VIADD", "LEA", "LOP3", "PLOP3", "SHF", "SEL", "PRMT"}
    | {"ISETP", "CS2R", "S2R", "S2UR", "R2UR", "LDC", "LDCU"}
)
COSTLY = frozenset(
    {"STL", "LDL", "CALL", "DADD", "DMUL", "DFMA", "F2F", "LD", "ST", "MUFU", "MEMBAR", "BAR"}
    | {"ATOM", "ATOMG", "ATOMS", "RED", "REDG"}
)


class _ChangedFunction(NamedTuple):
    """A function of the new build that was added, or has other code."""

    old: FunctionVersion | None
    new: FunctionVersion
    old_bodies: list[int]
    """All the bodies that had its name and architecture. A new kernel has none."""
    growth: int
    new_opcodes: dict[str, int]


class Regressions:
    """The changed functions of two sides, which can be asked what got worse in them."""

    def __init__(
        self, old: Side, new: Side, last_resort: Sequence[Criterion[FunctionVersion]]
    ) -> None:
        self._old, self._new = code_of(old.table), code_of(new.table)
        self._pairs = pairs = match_functions(old, new, last_resort)
        old_bodies = defaultdict(list)
        for function in (pair.old for pair in pairs if pair.old):
            old_bodies[function.name, function.arch].append(function.body)
        self._changed = []
        for pair in pairs:
            if pair.new and pair.status != "same":
                namesakes = old_bodies[pair.new.name, (pair.old or pair.new).arch]
                gained = self._gained_opcodes(namesakes, pair.new.body)
                self._changed.append(
                    _ChangedFunction(pair.old, pair.new, namesakes, pair.growth, gained)
                )

    def new_opcodes(self) -> list[NewOpcodes]:
        """List the kernels that have new kinds of instruction, the most costly kinds first."""
        gains = [
            NewOpcodes(changed.new.name, changed.new.arch, changed.new_opcodes)
            for changed in self._changed
            if changed.new_opcodes
        ]
        gains.sort(key=lambda gain: (-_costly(gain.counts), gain.kernel, arch_order(gain.arch)))
        return gains

    def launch_attributes(self) -> list[ChangedAttribute]:
        """List the launch attributes that differ, also of the kernels whose code is the same."""
        changes = [
            ChangedAttribute(pair.new.name, pair.new.arch, *change)
            for pair in self._pairs
            if pair.old and pair.new
            for change in attribute_changes(self._old, pair.old.body, self._new, pair.new.body)
        ]
        return sorted(changes, key=lambda change: (change.kernel, arch_order(change.arch)))

    def modifiers(self) -> tuple[list[ChangedModifiers], str | None]:
        """Return the changes of modifiers, and a sentence if there may be more."""
        # They are mostly the same on every architecture, so the newest is read first.
        edited = [changed for changed in _by_suspicion(self._changed) if changed.old]
        edited.sort(key=lambda changed: arch_order(changed.new.arch), reverse=True)
        chosen = _affordable(self._new, edited, lambda _: True)
        changes: list[ChangedModifiers] = []
        unread, cause = len(edited), "a diff disassembles only a few; --sass reads them all"
        for arch, group in groupby(chosen, key=lambda changed: changed.new.arch):
            pairs = [(changed.old, changed.new) for changed in group if changed.old]
            try:
                before = disassemble(self._old, [old for old, _ in pairs])
                after = disassemble(self._new, [new for _, new in pairs])
            except CudaBloatError as error:
                cause = str(error)
                continue
            unread -= len(pairs)
            for old, new in zip(before, after):
                for change in modifier_changes(old.aspects, new.aspects):
                    changes.append(ChangedModifiers(new.function.name, arch, *change))
        note = f"the modifiers of {plural(unread, 'changed function')} were not compared: {cause}"
        return changes, note if unread else None

    def lint(self) -> tuple[list[NewFinding], list[str]]:
        """Return the new findings, and a sentence for each reason that there may be more."""
        rules = chosen_rules(["default"])
        ranked = _by_suspicion(self._changed)
        chosen = _affordable(self._new, ranked, partial(needs_listing, self._new, rules))
        now = occurrences(self._new.table, (changed.new.body for changed in chosen), rules)
        unknown: dict[str, set[int]] = defaultdict(set)
        for (_, body), result in now.items():
            if result.unknown:
                unknown[result.unknown].add(body)

        findings = []
        for rule in rules:
            # The old side matters only where the rule finds something in the new one.
            flagged = [changed for changed in chosen if now[rule, changed.new.body].offsets]
            old_bodies = (body for changed in flagged for body in changed.old_bodies)
            before = occurrences(self._old.table, old_bodies, [rule])
            for changed in flagged:
                old_results = [before[rule, body] for body in changed.old_bodies]
                old_count = max((len(result.offsets) for result in old_results), default=0)
                if cause := next(filter(None, (result.unknown for result in old_results)), None):
                    unknown[f"on the old side, {cause}"].add(changed.new.body)
                elif len(now[rule, changed.new.body].offsets) > old_count:
                    findings.append(self._finding(rule, changed.new, old_count))
        findings.sort(
            key=lambda finding: (bool(finding.old), finding.kernel, arch_order(finding.arch))
        )

        causes = {cause: len(bodies) for cause, bodies in unknown.items()}
        if skipped := len(self._changed) - len(chosen):
            causes["a diff disassembles only a few; cudabloat lint reads them all"] = skipped
        return findings, [
            f"{plural(count, 'changed function')} not fully linted: {cause}"
            for cause, count in causes.items()
        ]

    def _gained_opcodes(self, old_bodies: list[int], new_body: int) -> dict[str, int]:
        """Count the instructions whose mnemonic no old body had, the costly ones first."""
        before = {name for body in old_bodies for name in _opcodes(self._old, body)}
        # Any mnemonic may hide among instructions without a name.
        if not before or UNKNOWN_OPCODE in before:
            return {}
        now = _opcodes(self._new, new_body)
        gained = now.keys() - before - {UNKNOWN_OPCODE}
        return {
            name: now[name]
            for name in sorted(gained, key=lambda name: (name not in COSTLY, -now[name], name))
            if name.removeprefix("U") not in _INTERCHANGEABLE
        }

    def _finding(self, rule: Rule, function: FunctionVersion, old_count: int) -> NewFinding:
        table = self._new.table
        findings = lint_rows(table, np.equal(table.body, function.body), [rule]).findings
        lines = Counter(
            {finding.line: len(finding.offsets) for finding in findings if finding.line}
        )
        return NewFinding(
            rule=rule.name,
            kernel=function.name,
            arch=function.arch,
            old=old_count,
            new=sum(len(finding.offsets) for finding in findings),
            lines=tuple(line for line, _ in lines.most_common()),
            message=findings[0].message,
        )


def _by_suspicion(functions: list[_ChangedFunction]) -> list[_ChangedFunction]:
    """Sort functions by their new costly instructions, and then by their growth."""
    return sorted(functions, key=lambda changed: (-_costly(changed.new_opcodes), -changed.growth))


def _affordable(
    code: Code, ranked: list[_ChangedFunction], is_disassembled: Callable[[int], bool]
) -> list[_ChangedFunction]:
    """Choose the first functions that stay within the limits on disassembly."""
    chosen, images, room = [], set[int](), _MOST_INSTRUCTIONS * INSTRUCTION_SIZE
    for changed in ranked:
        if is_disassembled(changed.new.body):
            image = int(code.table.extent_of_body[changed.new.body])
            if changed.new.code_size > room or len(images | {image}) > _MOST_IMAGES:
                continue
            images.add(image)
            room -= changed.new.code_size
        chosen.append(changed)
    return chosen


def _costly(counts: dict[str, int]) -> int:
    """Count the costly kinds of instruction."""
    return len(COSTLY & counts.keys())


def _opcodes(code: Code, body: int) -> dict[str, int]:
    contents, index = code.extent(body).contents, code.index(body)
    assert contents
    return {name: count for name, column in contents.opcodes.items() if (count := column[index])}
