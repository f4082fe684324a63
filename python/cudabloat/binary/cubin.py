"""Cubins: ELF files for machine 190, with the SASS of one architecture.

                ABI version 7                   ABI version 8
    made by     CUDA up to 12.9, below sm_100   12.8 and later from sm_100; all of 13
    SM number   e_flags & 0xff                  e_flags >> 8 & 0xff
    "a"         e_flags & 0x800                 12.x: e_flags & 8; 13: attribute 9 of .nv.compat
    "f"                                         only in the command line in .note.nv.tkinfo
    toolkit     e_version, such as 129          text in .note.nv.tkinfo

A kernel is a function symbol with `st_other & 0x10`. In whole-program code, a callee that was not
inlined lies inside the code of the kernel, under the symbol `$<kernel>$<callee>`.
"""

import math
import re
from bisect import bisect_left
from collections import defaultdict
from struct import Struct

import numpy as np
from numpy.typing import NDArray

from cudabloat.arch import Arch
from cudabloat.binary import digests, elf, nvinfo, opcodes, spills
from cudabloat.binary.cubin_layout import CubinLayout, Indexes
from cudabloat.binary.damage import Buffer, Damage, decode, string_at, unpack
from cudabloat.binary.findings import Findings
from cudabloat.binary.spills import Spills
from cudabloat.model import UNKNOWN_OPCODE, Category, Contents
from cudabloat.symbols import source_of

_NEW_ABI = 8
_KERNEL = 0x10
_UNBOUNDED = 0xFFFFFFFF
# From sm_90, linking adds the driver's share to a kernel's shared memory; ptxas -v leaves it out.
_RESERVED_SHARED, _FIRST_RESERVING_SM = 1024, 90
_RELEASE = re.compile(rb"release (\d{1,3})\.(\d{1,3})")
_EXTENTS = Struct("<III")
_FUNCTION_ATTRIBUTES = (nvinfo.MAX_THREADS, nvinfo.REQUIRED_THREADS, nvinfo.ANNOTATIONS)
_SYMBOL_ATTRIBUTES = (nvinfo.FRAME_SIZE, nvinfo.STACK_SIZE, nvinfo.REGISTERS)


def read_cubin(data: Buffer) -> Findings:
    if not elf.is_cubin(data):
        raise Damage("its payload is not a cubin")
    return _Reader(elf.Elf(data)).read()


class _Reader:
    """Its lists have one item per function. Calls into numpy are per cubin where they can be."""

    def __init__(self, cubin: elf.Elf) -> None:
        self.cubin = cubin
        self.layout = layout = CubinLayout(cubin)
        tools = bytes(layout.named(b".note.nv.tkinfo"))
        self.arch, self.toolkit = self._arch(tools), self._toolkit(tools)
        self.relocatable = cubin.type == elf.ET_REL
        self.decodable = self.arch.number >= opcodes.FIRST_SM
        self.too_old = f"{self.arch} is older than sm_{opcodes.FIRST_SM}"
        self.code = [code for _, code in layout.contents(layout.code_sections)]
        self.own_symbols, self.callees = self._function_symbols()
        self.is_kernel = layout.symbols["other"][self.own_symbols] & _KERNEL > 0
        self.unknown: dict[str, str] = {}
        self.spilling_callees: dict[str, Spills] = {}

    def read(self) -> Findings:
        layout = self.layout
        counts, unnamed = self._opcodes()
        registers, stack = self._registers_and_stack()
        shared = self._shared()
        launch_bounds, annotations = self._function_attributes()
        spilled = self._spills(annotations, stack, counts)
        seeds = digests.surroundings(layout, shared)
        unscheduled = digests.unscheduled_digest if self.decodable else digests.digest
        contents = Contents(
            arch=str(self.arch),
            common=layout.common,
            symbols=[],
            roles=["kernel" if kernel else "function" for kernel in self.is_kernel.tolist()],
            private=(layout.symbols["info"][self.own_symbols] >> 4 == 0).tolist(),
            digests=list(map(digests.digest, self.code, seeds)),
            unscheduled_digests=list(map(unscheduled, self.code, seeds)),
            sizes=layout.sizes,
            launch_bounds=launch_bounds,
            resources={
                "registers": [*registers],
                "stack": stack,
                "shared": [*shared],
                "constant": [*self._owned_size("constant")],
                "spill_stores": [stores for stores, _ in spilled],
                "spill_loads": [loads for _, loads in spilled],
            },
            opcodes=counts,
            unknown=self.unknown,
            toolkit="{}.{}".format(*self.toolkit) if self.toolkit else None,
            relocatable=self.relocatable,
            source=self._source(),
        )
        for callee in self.spilling_callees.values():
            _add_callee(contents, callee)
        return Findings(contents, [*map(decode, layout.functions), *self.spilling_callees], unnamed)

    def _function_symbols(self) -> tuple[Indexes, dict[int, list[int]]]:
        """Each function's own symbol, and those of the callees that lie inside its code."""
        layout, count = self.layout, len(self.code)
        symbols, owners = layout.symbols, layout.owners[layout.homes]
        numbers = ((symbols["info"] & 0xF == elf.STT_FUNC) & (owners < count)).nonzero()[0]
        is_device = symbols["other"][numbers] & _KERNEL == 0
        numbers = numbers[np.lexsort((symbols["value"][numbers], is_device, owners[numbers]))]
        by_owner: dict[int, list[int]] = defaultdict(list)
        for owner, number in zip(owners[numbers].tolist(), numbers.tolist()):
            by_owner[owner].append(number)
        if len(by_owner) < count:
            raise Damage("a function has no symbol")
        return np.array([inside.pop(0) for inside in by_owner.values()], np.intp), by_owner

    def _opcodes(self) -> tuple[dict[str, list[int]], dict[bytes, dict[int, int]]]:
        if not self.decodable:
            self.unknown["opcodes"] = self.too_old
            return {}, {}
        if any(len(code) % opcodes.INSTRUCTION_SIZE for code in self.code):
            raise Damage("the code of a function ends in the middle of an instruction")
        table = opcodes.table_for(self.arch.number)
        counts = table.count(self.code)
        if UNKNOWN_OPCODE not in counts:
            return counts, {}
        self.unknown["opcodes"] = (
            f"{self.arch} has instructions that this release does not know; "
            "an nvdisasm that knows them would be asked (pip install nvidia-cuda-nvdisasm)"
        )
        return counts, table.unnamed(self.code)

    def _registers_and_stack(self) -> tuple[list[int], list[int | None]]:
        data: dict[int, list[Buffer]] = {attribute: [] for attribute in _SYMBOL_ATTRIBUTES}
        for attribute, pair in nvinfo.read_records(
            self.layout.named(b".nv.info"), _SYMBOL_ATTRIBUTES
        ):
            data[attribute].append(pair)
        registers, frames, stacks = (
            dict(nvinfo.pairs(data[attribute]).tolist())
            for attribute in (nvinfo.REGISTERS, nvinfo.FRAME_SIZE, nvinfo.STACK_SIZE)
        )
        own = self.own_symbols.tolist()
        # With the callees' frames once they are linked in; else the function's own frame.
        stack: list[int | None] = [
            (stacks if kernel and not self.relocatable else frames).get(symbol, 0)
            for symbol, kernel in zip(own, self.is_kernel.tolist())
        ]
        if _UNBOUNDED in stack:
            self.unknown["stack"] = "recursion or an indirect call leaves it unbounded"
            stack = [None if size == _UNBOUNDED else size for size in stack]
        # Old toolkits have no attribute for the registers.
        in_header = self.cubin.sections["info"][self.layout.code_sections] >> 24
        return list(map(registers.get, own, in_header.tolist())), stack

    def _owned_size(self, category: Category) -> list[int]:
        indexes, sizes = self.layout.owned(category), [0] * len(self.code)
        columns = (self.layout.owners[indexes], self.cubin.sections["size"][indexes])
        for owner, size in zip(*(column.tolist() for column in columns)):
            sizes[owner] += size
        return sizes

    def _shared(self) -> list[int]:
        sizes = self._owned_size("data")
        if max(sizes, default=0) > _UNBOUNDED:
            raise Damage(f"a function claims {max(sizes):,} bytes of shared memory")
        if self.arch.number < _FIRST_RESERVING_SM or self.relocatable:
            return sizes
        return [size - _RESERVED_SHARED if size >= _RESERVED_SHARED else size for size in sizes]

    def _function_attributes(self) -> tuple[list[int | None], dict[int, list[Buffer]]]:
        """Launch bounds, and the annotations of the functions that have any."""
        threads: list[int | None] = [None] * len(self.code)
        annotations: dict[int, list[Buffer]] = defaultdict(list)
        for owner, section in self.layout.contents(self.layout.owned("info")):
            for attribute, data in nvinfo.read_records(section, _FUNCTION_ATTRIBUTES):
                if attribute == nvinfo.ANNOTATIONS:
                    annotations[owner].append(data)
                else:
                    extents = unpack(_EXTENTS, data, 0, "a launch bound")
                    threads[owner] = min(math.prod(extents), _UNBOUNDED)
        return threads, annotations

    def _spills(
        self,
        annotations: dict[int, list[Buffer]],
        stack: list[int | None],
        counts: dict[str, list[int]],
    ) -> list[Spills]:
        spilled, unknown = [Spills(0, 0)] * len(self.code), Spills(None, None)
        if why := self._why_spills_are_unmarked():
            local = [counts.get(name, []) for name in ("STL", "LDL", UNKNOWN_OPCODE)]
            for column in local if self.decodable else [[size != 0 for size in stack]]:
                for function in np.flatnonzero(column).tolist():
                    spilled[function] = unknown
                    self.unknown["spills"] = f"it uses local memory, and {why}"
        for function, data in annotations.items():
            marks = spills.marked_offsets(data)
            if len(marks) and self.decodable:
                spilled[function] = self._marked_spills(function, marks)
            elif len(marks):
                spilled[function], self.unknown["spills"] = unknown, self.too_old
        return spilled

    def _marked_spills(self, function: int, marks: NDArray[np.uint32]) -> Spills:
        """ptxas reports a callee's spills apart from those of the kernel that it lies in."""
        layout, code = self.layout, self.code[function]
        own, taken = [], 0
        for name_at, _, _, _, start, size in layout.symbols[self.callees[function]].tolist():
            first, last = (max(bisect_left(marks, edge), taken) for edge in (start, start + size))
            if (
                start
                and first < last
                and any(spilled := spills.spill_bytes(code, marks[first:last]))
            ):
                callee = string_at(layout.strings, name_at).split(b"$", 2)[-1]
                name = decode(b"$%s$%s" % (layout.functions[function], callee))
                self.spilling_callees[name] = spilled
                own.append(marks[taken:first])
                taken = last
        return spills.spill_bytes(code, np.concatenate([*own, marks[taken:]]))

    def _why_spills_are_unmarked(self) -> str | None:
        if self.cubin.abi_version < _NEW_ABI and (self.toolkit or (0, 0)) < spills.FIRST_TOOLKIT:
            return "CUDA before {}.{} does not mark spills".format(*spills.FIRST_TOOLKIT)
        if self.layout.named(b".nv_debug_info_reg_sass"):
            return "a -G build does not mark spills"
        return None

    def _arch(self, tools: bytes) -> Arch:
        flags = self.cubin.flags
        if self.cubin.abi_version < _NEW_ABI:
            return Arch("sm", flags & 0xFF, "a" if flags & 0x800 else "")
        number = flags >> 8 & 0xFF
        if b"sm_%df" % number in tools:
            return Arch("sm", number, "f")
        compat = nvinfo.read_records(self.layout.named(b".nv.compat"), (nvinfo.ARCH_SPECIFIC,))
        specific = compat[0][1][:1] == b"\x01" if compat else flags & 8
        return Arch("sm", number, "a" if specific else "")

    def _toolkit(self, tools: bytes) -> tuple[int, int] | None:
        if release := _RELEASE.search(tools):
            return int(release[1]), int(release[2])
        old = self.cubin.abi_version < _NEW_ABI and self.cubin.version > 1
        return divmod(self.cubin.version, 10) if old else None

    def _source(self) -> str | None:
        """The source that private symbols name, which survives `strip` on the host file."""
        strings = self.layout.strings
        for mark in (b"_INTERNAL_", b"_GLOBAL__N__"):
            if (start := strings.find(mark)) >= 0:
                return source_of(strings[start : start + 300].partition(b"\0")[0].decode("latin1"))
        return None


def _add_callee(contents: Contents, spilled: Spills) -> None:
    """A row of no bytes: its code counts as its kernel's, as in cuobjdump."""
    contents.roles.append("callee")
    contents.private.append(False)
    contents.digests.append("")
    contents.unscheduled_digests.append("")
    contents.launch_bounds.append(None)
    for column in (*contents.sizes.values(), *contents.opcodes.values()):
        column.append(0)
    for name, values in contents.resources.items():
        values.append({"spill_stores": spilled.stores, "spill_loads": spilled.loads}.get(name, 0))
