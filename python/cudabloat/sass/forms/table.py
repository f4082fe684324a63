"""Reading, extending and writing the table of forms, whose format `forms.py` describes."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from cudabloat.sass.forms.operand_kinds import kind_of, names_in

if TYPE_CHECKING:
    from cudabloat.sass.instruction import Instruction

TABLE = Path(__file__).with_name("forms.txt")
_GLOB = re.compile(r"[*?]")


@dataclass
class Forms:
    """What the instructions of one mnemonic look like."""

    guards: set[str] = field(default_factory=set)
    """The kinds of predicate that may stand in front."""
    operands: dict[int, list[set[str]]] = field(default_factory=dict)
    """For each number of operands, the kinds that each place takes."""
    followers: dict[str, set[str]] = field(default_factory=dict)
    """For each modifier, those that may stand anywhere after it."""

    @classmethod
    def parse(cls, text: str) -> "Forms":
        forms = cls()
        for line in map(str.strip, text.splitlines()):
            if line.startswith("@"):
                forms.guards.update(line[1:].split())
            elif line.startswith("="):
                places = [set(place.split("|")) for place in line[1:].split()]
                forms.operands[len(places)] = places
            else:
                modifiers, _, followers = line.partition(">")
                forms.followers |= {name: set(followers.split()) for name in modifiers.split()}
        return forms

    def learn(self, instruction: "Instruction") -> None:
        if instruction.predicate:
            self.guards.add(kind_of(instruction.predicate.text))
        operands = instruction.operands
        places = self.operands.setdefault(len(operands), [set() for _ in operands])
        for kinds, operand in zip(places, operands):
            kinds.add(kind_of(operand.text))
        modifiers = [modifier.upper() for modifier in instruction.modifiers]
        for place, modifier in enumerate(modifiers):
            self.followers.setdefault(modifier, set()).update(modifiers[place + 1 :])

    def lines(self) -> Iterable[str]:
        if self.guards:
            yield f"@ {_spaced(self.guards)}"
        for _, places in sorted(self.operands.items()):
            yield " ".join(["=", *("|".join(sorted(kinds)) for kinds in places)])
        alike = defaultdict(list)
        for modifier, followers in self.followers.items():
            alike[_spaced(followers)].append(modifier)
        for after in sorted(alike, key=lambda after: (-len(after), after)):
            yield f"{_spaced(alike[after])} > {after}".removesuffix(" > ")


class FormTable:
    """The forms of every mnemonic. Those of one are parsed when they are first asked for."""

    def __init__(self, text: str = "\n") -> None:
        head, *entries = text.split("\n\n")
        architectures, _, names = head.partition("\n")
        self.architectures = {int(label.removeprefix("sm_")) for label in architectures.split()}
        self.names = set(names.split())
        """The words in operands, other than numbers and ordinary registers."""
        self._entries = {entry[: entry.index("\n")]: entry for entry in entries}
        self._parsed: dict[str, Forms] = {}

    @property
    def mnemonics(self) -> Collection[str]:
        return self._entries.keys()

    def __getitem__(self, mnemonic: str) -> Forms:
        if mnemonic not in self._parsed:
            self._parsed[mnemonic] = Forms.parse(self._entries[mnemonic].partition("\n")[2])
        return self._parsed[mnemonic]

    def learn(self, instruction: "Instruction") -> None:
        self._entries.setdefault(instruction.mnemonic, "")
        self[instruction.mnemonic].learn(instruction)
        for operand in instruction.operands:
            self.names.update(names_in(operand.text))

    def __str__(self) -> str:
        architectures = " ".join(f"sm_{number}" for number in sorted(self.architectures))
        entries = ("\n ".join([name, *self[name].lines()]) for name in sorted(self.mnemonics))
        names = textwrap.fill(_spaced(self.names), 100)
        return "\n\n".join([f"{architectures}\n{names}", *entries]) + "\n"


@cache
def shipped_table() -> FormTable:
    return extended_table(())


def extended_table(instructions: Sequence["Instruction"]) -> FormTable:
    """A copy of the shipped table that also has the forms of `instructions`."""
    table = FormTable(TABLE.read_text("ascii"))
    for instruction in instructions:
        table.learn(instruction)
    return table


def matching(glob: str, names: Collection[str]) -> list[str]:
    """Those of `names` that `glob` matches."""
    if _GLOB.search(glob):
        return [name for name in names if fnmatchcase(name, glob)]
    return [glob] if glob in names else []


def _spaced(words: Iterable[str]) -> str:
    return " ".join(sorted(words))
