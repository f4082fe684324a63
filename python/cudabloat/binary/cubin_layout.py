"""Which function, if any, each byte of a cubin belongs to.

A function's code is the section `.text.<name>`. Its other sections end in the same name:
attributes, constant banks, shared memory, relocations and, from sm_100, `.nv.capmerc.*` and
`.nv.merc.*`. It also owns its symbols and the names of its sections, which for templates can
outweigh the code. Some `.nv.merc` sections lie over ordinary ones; the first keeps the bytes.
"""

import re
from collections import defaultdict
from functools import lru_cache

from cudabloat.binary import elf
from cudabloat.binary.damage import MAX_NAME_LENGTH, Buffer, Damage, string_at, take
from cudabloat.binary.elf import Elf
from cudabloat.model import Category

# Relocatable cubins give their uninitialised sections these types: global, local, shared, reserved.
_NO_BYTES = {0, elf.SHT_NOBITS, 0x70000007, 0x70000009, 0x7000000A, 0x70000015}
_MERC_SYMTAB = 0x70000085

_FUNCTION_SECTION = re.compile(
    rb"(?:\.nv\.(?:cap)?merc)?(?:\.rela?|\.nv\.resolvedrela)?"
    rb"\.(?:text|nv\.(?:info|constant\d+|shared|local))(?=\.)"
)
_CATEGORIES: tuple[tuple[re.Pattern[bytes], Category], ...] = (
    (re.compile(rb"(\.nv\.merc)?\.debug_frame"), "unwind"),
    (re.compile(rb"(\.nv\.merc)?\.(nv[._])?debug"), "debug"),
    (re.compile(rb"(\.nv\.merc)?\.rela?\.(nv_)?debug(?!_frame)"), "debug"),
    (re.compile(rb"\.nv\.capmerc"), "capmerc"),
    (re.compile(rb"\.nv\.merc"), "merc"),
    (re.compile(rb"\.rela?\.|\.nv\.resolvedrela|\.nv\.rel\.action"), "reloc"),
    (re.compile(rb"\.text$"), "code"),
    (re.compile(rb"\.nv\.constant"), "constant"),
    (re.compile(rb"\.(sh)?strtab|\.symtab"), "symbols"),
    (re.compile(rb"\.note|\.nv\.(info|compat|callgraph|prototype)"), "info"),
    (re.compile(rb"\.nv\.global"), "data"),
)


@lru_cache(maxsize=1024)
def _category(name: bytes) -> Category:
    return next((category for pattern, category in _CATEGORIES if pattern.match(name)), "other")


def end_of_cubin(data: Buffer) -> int:
    """The size of the cubin that starts `data`."""
    cubin = Elf(data)
    ends = (s[elf.OFFSET] + s[elf.SIZE] for s in cubin.sections if s[elf.TYPE] not in _NO_BYTES)
    return len(take(data, 0, max(cubin.tables_end, *ends, 0), "the cubin"))


class CubinLayout:
    """The functions of a cubin, in the order of their code, and their bytes by category."""

    def __init__(self, cubin: Elf) -> None:
        self.cubin = cubin
        self.functions: list[bytes] = []
        self.sections_of: list[dict[bytes, int]] = []
        """For each function, its sections by what precedes its name, such as `.nv.info`."""
        self.shared_sections: dict[bytes, int] = {}
        self.owners = [-1] * len(cubin.sections)
        """For each section, the index of its function, or -1."""
        self._categories: list[Category] = ["other"] * len(cubin.sections)

        name_bytes = self._assign_sections()
        # The slot after the last function, at index -1, collects what no function owns.
        self._sizes: dict[Category, list[int]] = defaultdict(lambda: [0] * (len(name_bytes)))
        self._count_sections()
        self._claim("symbols", name_bytes)

        table = cubin.find(elf.SHT_SYMTAB)
        if table is None:
            raise Damage("the cubin has no symbol table")
        self.symbols = cubin.symbols(table)
        self.strings = bytes(cubin.contents(cubin.sections[table][elf.LINK]))
        # Names that stand in the section names' table are counted already.
        counted = cubin.sections[table][elf.LINK] == cubin.names_index
        self._count_symbols(self.symbols, "symbols", None if counted else set())
        if merc_table := cubin.find(_MERC_SYMTAB):
            self._count_symbols(cubin.symbols(merc_table), "merc", None)

    @property
    def sizes(self) -> dict[Category, list[int]]:
        return {name: sizes[:-1] for name, sizes in sorted(self._sizes.items()) if any(sizes[:-1])}

    @property
    def common(self) -> dict[Category, int]:
        return {name: sizes[-1] for name, sizes in sorted(self._sizes.items()) if sizes[-1]}

    def _assign_sections(self) -> list[int]:
        """Give each section an owner and a category; return the bytes of each owner's names."""
        strings = bytes(self.cubin.contents(self.cubin.names_index))
        budget = 4 * len(self.cubin.data)
        by_name: dict[bytes, list[tuple[bytes, int]]] = defaultdict(list)
        match_prefix = _FUNCTION_SECTION.match
        for index, section in enumerate(self.cubin.sections):
            start = section[elf.NAME]
            if match := match_prefix(strings, start):
                prefix, name = match[0], string_at(strings, match.end() + 1)
                by_name[name].append((prefix, index))
                self._categories[index] = _category(prefix)
            else:
                name = string_at(strings, start)
                self.shared_sections[name] = index
                self._categories[index] = _category(name[:64])
            budget -= len(name)
            if budget < 0:
                raise Damage("the names of its sections overlap")

        functions = [
            (parts[b".text"], name, parts)
            for name, sections in by_name.items()
            for parts in self._tell_apart(sections)
        ]
        name_bytes = []
        for owner, (_, name, parts) in enumerate(sorted(functions)):
            self.functions.append(name)
            self.sections_of.append(parts)
            name_bytes.append(sum(map(len, parts)) + len(parts) * (len(name) + 2))
            for index in parts.values():
                self.owners[index] = owner
        if self._categories.count("code") != len(self.functions):
            raise Damage("a code section has no function of its own")
        return [*name_bytes, 0]

    def _tell_apart(self, sections: list[tuple[bytes, int]]) -> list[dict[bytes, int]]:
        """The functions behind the sections of one name: linking keeps private namesakes."""
        parts = dict(sections)
        if len(parts) == len(sections):
            return [parts] if b".text" in parts else []
        by_text = {index: {prefix: index} for prefix, index in sections if prefix == b".text"}
        for prefix, index in sections:
            # In these two, the field is the index of a symbol instead.
            if prefix not in (b".text", b".nv.capmerc.text"):
                by_text.get(self.cubin.sections[index][elf.INFO], {})[prefix] = index
        return list(by_text.values())

    def _count_sections(self) -> None:
        size = len(self.cubin.data)
        extents = sorted(
            (section[elf.OFFSET], index, section[elf.SIZE])
            for index, section in enumerate(self.cubin.sections)
            if section[elf.SIZE] and section[elf.TYPE] not in _NO_BYTES
        )
        sizes, categories, owners = self._sizes, self._categories, self.owners
        covered = counted = 0
        for start, index, length in extents:
            end = start + length
            if start < covered:
                if owners[index] >= 0 and categories[index] not in ("merc", "capmerc"):
                    raise Damage(f"section {index} overlaps another")
                length = max(end - covered, 0)
            if end > covered:
                covered = end
            sizes[categories[index]][owners[index]] += length
            counted += length
        if covered > size:
            raise Damage(f"truncated: a section ends {covered - size:,} bytes past the end")
        sizes["elf"][-1] = size - counted

    def _count_symbols(
        self, symbols: list[elf.Symbol], category: Category, seen_names: set[int] | None
    ) -> None:
        entries = [0] * (len(self.functions) + 1)
        names = entries.copy()
        owners, find = self.owners, self.strings.find
        for name, _, _, section, _, _ in symbols:
            if section < len(owners) and (owner := owners[section]) >= 0:
                entries[owner] += elf.SYMBOL.size
                if name and seen_names is not None and name not in seen_names:
                    seen_names.add(name)
                    names[owner] += max(find(0, name, name + MAX_NAME_LENGTH) + 1 - name, 0)
        self._claim(category, entries)
        self._claim("symbols", names)

    def _claim(self, category: Category, amounts: list[int]) -> None:
        """Hand bytes of a shared table to the functions, unless they claim more than it has."""
        sizes, total = self._sizes[category], sum(amounts)
        if total <= sizes[-1]:
            sizes[:] = map(int.__add__, sizes, amounts)
            sizes[-1] -= total
