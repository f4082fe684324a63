"""Which function, if any, each byte of a cubin belongs to.

A function's code is the section `.text.<name>`. Its other sections end in the same name and lead
to that one through `sh_info`: attributes, constant banks, shared memory, relocations and, from
sm_100, `.nv.capmerc.*` and `.nv.merc.*`. It also owns its symbols and the names of its sections,
which for templates can outweigh the code. Some `.nv.merc` sections lie over ordinary ones; the
first keeps the bytes.
"""

import re
from functools import lru_cache
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from cudabloat.binary import elf
from cudabloat.binary.damage import Buffer, Damage, string_at, take
from cudabloat.binary.elf import Elf
from cudabloat.model import PART_OF, Category

Indexes = NDArray[np.intp]

# Relocatable cubins give their uninitialised sections these types: global, local, shared, reserved.
_NO_BYTES = np.array([0, elf.SHT_NOBITS, 0x70000007, 0x70000009, 0x7000000A, 0x70000015], "<u4")
_MERC_SYMTAB = 0x70000085

_CODE = b".text."
_LABEL = re.compile(
    rb"(?:\.nv\.(?:cap)?merc)?(?:\.rela?|\.nv\.resolvedrela)?"
    rb"\.(?:text|nv\.(?:info|constant\d{1,4}|shared|local))\.|[^\0]{0,48}"
)
"""What precedes the function's name in a section's name, or else the start of that name."""
_PATTERNS: tuple[tuple[bytes, Category], ...] = (
    (rb"(\.nv\.merc)?\.debug_frame", "unwind"),
    (rb"(\.nv\.merc)?\.(nv[._])?debug", "debug"),
    (rb"(\.nv\.merc)?\.rela?\.(nv_)?debug(?!_frame)", "debug"),
    (rb"\.nv\.capmerc", "capmerc"),
    (rb"\.nv\.merc", "merc"),
    (rb"\.rela?\.|\.nv\.resolvedrela|\.nv\.rel\.action", "reloc"),
    (rb"\.text\.", "code"),
    (rb"\.nv\.constant", "constant"),
    (rb"\.(sh)?strtab|\.symtab", "symbols"),
    (rb"\.note|\.nv\.(info|compat|callgraph|prototype)", "info"),
    (rb"\.nv\.(global|shared)", "data"),
)
_CATEGORIES = sorted(PART_OF)
_NUMBER = {category: number for number, category in enumerate(_CATEGORIES)}


@lru_cache(maxsize=1024)
def _category_number(label: bytes) -> int:
    matching = (category for pattern, category in _PATTERNS if re.match(pattern, label))
    return _NUMBER[next(matching, "other")]


def _stored_extents(cubin: Elf) -> tuple[Indexes, Indexes, Indexes]:
    """The index, start and end of each section that has bytes in the file, in the file's order."""
    sections = cubin.sections
    has_bytes = (sections["type"] != _NO_BYTES[:, None]).all(axis=0) & (sections["size"] > 0)
    indexes = np.flatnonzero(has_bytes)
    indexes = indexes[sections["offset"][indexes].argsort(kind="stable")]
    # Capped, so that no sum overflows.
    starts, sizes = (
        np.minimum(sections[f][indexes], 2**48).astype(int) for f in ("offset", "size")
    )
    ends = starts + sizes
    take(cubin.data, 0, int(ends.max(initial=0)), "a section")
    return indexes, starts, ends


def end_of_cubin(data: Buffer) -> int:
    """The size of the cubin that starts `data`."""
    cubin = Elf(data)
    return max(cubin.tables_end, int(_stored_extents(cubin)[2].max(initial=0)))


class CubinLayout:
    """The functions of a cubin, in the order of their code, and their bytes by category.

    An owner is the index of a function. What no function owns has the owner `len(functions)`.
    """

    def __init__(self, cubin: Elf) -> None:
        self.cubin = cubin
        names, starts = bytes(cubin.contents(cubin.names_index)), cubin.sections["name"]
        labels = [match[0] for match in map(_LABEL.match, repeat(names), starts.tolist()) if match]
        self._by_label = dict(zip(labels, range(len(labels))))
        self._categories = np.fromiter(map(_category_number, labels), np.intp, len(labels))
        self.code_sections = self._sections_in("code")
        self.functions = _function_names(names, starts[self.code_sections].tolist(), cubin)
        self.owners = self._find_owners()

        self._sizes = self._count_sections()
        # Each of a function's sections is named by its label, the function and a NUL.
        name_sizes = np.array([*map(len, self.functions), 0])[self.owners] + 1
        self._claim("symbols", self.owners, name_sizes + np.fromiter(map(len, labels), np.intp))

        tables = cubin.find(elf.SHT_SYMTAB)
        if not tables:
            raise Damage("the cubin has no symbol table")
        self.symbols, self.homes = cubin.symbols(tables[0])
        self.strings = bytes(cubin.linked_contents(tables[0]))
        self._claim("symbols", self.owners[self.homes], elf.SYMBOL.itemsize)
        # Names that stand in the section names' table are counted already.
        if cubin.sections["link"][tables[0]] != cubin.names_index:
            self._claim_symbol_names()
        for table in cubin.find(_MERC_SYMTAB)[:1]:
            self._claim("merc", self.owners[cubin.symbols(table)[1]], elf.SYMBOL.itemsize)

    @property
    def sizes(self) -> dict[Category, list[int]]:
        by_category = zip(_CATEGORIES, self._sizes[:, :-1].tolist())
        return {category: sizes for category, sizes in by_category if any(sizes)}

    @property
    def common(self) -> dict[Category, int]:
        return {name: size for name, size in zip(_CATEGORIES, self._sizes[:, -1].tolist()) if size}

    def named(self, name: bytes) -> Buffer:
        """A section that belongs to no function; empty if there is none."""
        return self.cubin.contents(self._by_label[name]) if name in self._by_label else b""

    def owned(self, category: Category) -> Indexes:
        """The sections of a category that functions own. Their only `data` is shared memory."""
        indexes = self._sections_in(category)
        return indexes.compress(self.owners[indexes] < len(self.functions))

    def contents(self, indexes: Indexes) -> list[tuple[int, memoryview]]:
        """The owner and the bytes of each of some sections."""
        data, sections = self.cubin.data, self.cubin.sections
        columns = (self.owners[indexes], sections["offset"][indexes], sections["size"][indexes])
        return [
            (owner, data[start : start + size])
            for owner, start, size in zip(*(column.tolist() for column in columns))
        ]

    def _sections_in(self, category: Category) -> Indexes:
        return (self._categories == _NUMBER[category]).nonzero()[0]

    def _find_owners(self) -> Indexes:
        sections, nobody = self.cubin.sections, len(self.functions)
        parents = sections["info"].astype(np.intp)
        # Here `sh_info` is a symbol, and the section starts with the index of the code.
        for index in self._sections_in("capmerc").tolist():
            parents[index] = int.from_bytes(self.cubin.contents(index)[:4], "little")
        parents[self.code_sections] = self.code_sections
        is_table = (sections["type"] == elf.SHT_SYMTAB) | (sections["type"] == _MERC_SYMTAB)
        parents[is_table | (parents >= len(parents))] = 0
        parents[0] = 0
        owners = np.full(len(parents), nobody)
        owners[self.code_sections] = np.arange(nobody)
        # The relocations of a constant bank, and the .nv.merc sections, are two steps away.
        return owners[parents[parents]]

    def _count_sections(self) -> NDArray[np.int64]:
        """The bytes of each category and owner."""
        indexes, starts, ends = _stored_extents(self.cubin)
        covered = np.maximum.accumulate(np.concatenate(([0], ends)))[:-1]
        sizes = np.maximum(ends - np.maximum(starts, covered), 0)
        categories, owners = self._categories[indexes], self.owners[indexes]
        # The readers go through these, and must not be led over the same bytes again and again.
        is_read = (owners < len(self.functions)) & (categories != _NUMBER["merc"])
        stored = np.zeros(len(self.owners), bool)
        stored[indexes] = True
        absent = ~stored & (self.cubin.sections["size"] > 0) & (self.owners < len(self.functions))
        if (is_read & (starts < covered)).any():
            raise Damage("a function's section overlaps another section")
        if any(_CATEGORIES[n] not in ("data", "merc", "other") for n in self._categories[absent]):
            raise Damage("a function's section has no bytes in the file")
        table = np.zeros((len(_CATEGORIES), len(self.functions) + 1), np.int64)
        np.add.at(table, (categories, owners), sizes)
        table[_NUMBER["elf"], -1] = len(self.cubin.data) - sizes.sum()
        return table

    def _claim_symbol_names(self) -> None:
        ends = (np.frombuffer(self.strings + b"\0", np.uint8) == 0).nonzero()[0]
        starts, owners = self.symbols["name"], self.owners[self.homes]
        # By the end of each name, so that one that two symbols share counts once.
        which = ends[:-1].searchsorted(starts)
        sizes, owner_of_name = np.zeros(len(ends), int), np.full(len(ends), len(self.functions))
        sizes[which], owner_of_name[which] = (ends[which] + 1 - starts) * (starts > 0), owners
        self._claim("symbols", owner_of_name, np.maximum(sizes, 0))

    def _claim(self, category: Category, owners: Indexes, amounts: Indexes | int) -> None:
        """Hand bytes of a shared table to the functions, unless they claim more than it has."""
        sizes = self._sizes[_NUMBER[category]]
        claims = np.zeros(len(sizes), np.int64)
        np.add.at(claims, owners, amounts)
        claims[-1] = -claims[:-1].sum()
        if sizes[-1] + claims[-1] >= 0:
            sizes += claims


def _function_names(strings: bytes, starts: list[int], cubin: Elf) -> list[bytes]:
    names, room = [], len(cubin.data)
    for start in starts:
        names.append(string_at(strings, start + len(_CODE)))
        room -= len(names[-1])
        if room < 0:
            raise Damage("the names of its sections overlap")
    return names
