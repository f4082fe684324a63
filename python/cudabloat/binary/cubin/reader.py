"""Reads cubins: ELF files for machine 190, with the SASS of one architecture.

                ABI version 7                   ABI version 8
    made by     CUDA up to 12.9, below sm_100   12.8 and later from sm_100; all of 13
    SM number   e_flags & 0xff                  e_flags >> 8 & 0xff
    "a"         e_flags & 0x800, from sm_90     12.x: e_flags & 8; 13: attribute 9 of .nv.compat
    "f"                                         only in the command line in .note.nv.tkinfo
    toolkit     e_version, such as 129          text in .note.nv.tkinfo

A kernel is a function symbol with `st_other & 0x10`. In whole-program code, a callee that was not
inlined lies inside the code of the kernel, under the symbol `$<kernel>$<callee>`.
"""

import math
import re
from bisect import bisect_left
from collections import defaultdict
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cudabloat.base.arch import Arch
from cudabloat.base.symbols import source_of
from cudabloat.binary import elf
from cudabloat.binary.bounds import Buffer, FormatError, decode, string_at
from cudabloat.binary.cubin import calls, digests, nvinfo, opcodes, spills
from cudabloat.binary.cubin.batches import batches
from cudabloat.binary.cubin.layout import KERNEL_FLAG, NO_OWNER, CubinLayout
from cudabloat.binary.cubin.relocations import read_relocations
from cudabloat.binary.cubin.shared_banks import SharedBanks
from cudabloat.binary.cubin.spills import Spills
from cudabloat.binary.cubin.variables import constant_bank_size, read_variables
from cudabloat.binary.model import (
    POINTER,
    UNKNOWN_OPCODE,
    Contents,
    DebugInfo,
    LaunchAttributes,
    ParsedImage,
)

_NEW_ABI = 8
_UNBOUNDED = 0xFFFFFFFF
# These bits of a symbol's `st_other` give its address space.
_SPACE, _SHARED_SPACE = 0xE0, 0x40
# From sm_90, linking adds the driver's share to a kernel's shared memory; ptxas -v leaves it out.
_RESERVED_SHARED, _FIRST_RESERVING_SM = 1024, 90
_RELEASE = re.compile(rb"release (\d{1,3})\.(\d{1,3})")
_LIST_ATTRIBUTES = (nvinfo.ANNOTATIONS, nvinfo.INDIRECT_BRANCHES, nvinfo.DRIVER_CALLS)
_LAUNCH_ATTRIBUTES = {
    nvinfo.MAX_THREADS: "max_threads",
    nvinfo.REQUIRED_THREADS: "required_threads",
    nvinfo.MAX_REGISTERS: "max_registers",
    nvinfo.CLUSTER: "cluster",
    nvinfo.EXPLICIT_CLUSTER: "explicit_cluster",
    nvinfo.MAX_CLUSTER_BLOCKS: "max_cluster_blocks",
    nvinfo.BLOCKS_ARE_CLUSTERS: "blocks_are_clusters",
}
_FUNCTION_ATTRIBUTES = {nvinfo.BARRIERS, *_LAUNCH_ATTRIBUTES, *_LIST_ATTRIBUTES}
# A kernel without a cap on its registers records the limit of the hardware.
_NO_REGISTER_CAP = [255]
_PTXAS_ROUTINE = b"$__internal_"
_SYMBOL_ATTRIBUTES = (nvinfo.FRAME_SIZE, nvinfo.STACK_SIZE, nvinfo.REGISTERS)

_Records = dict[int, list[memoryview]]
"""The records of one attribute, for each function that has any."""


def read_cubin(data: Buffer) -> ParsedImage:
    if not elf.is_cubin(data):
        raise FormatError("its payload is not a cubin")
    return _CubinReader(elf.Elf(data)).read()


class _Instructions(NamedTuple):
    """What the instructions of a cubin's functions tell."""

    digests: list[str]
    unscheduled_digests: list[str]
    steady_digests: dict[int, str]
    opcodes: dict[str, list[int]]
    unknown_instructions: dict[bytes, dict[int, int]]
    pointer_callers: list[int]
    """The functions that call through a pointer, and not to the driver."""


class _CubinReader:
    """Reads one cubin. Its lists have one item per function."""

    def __init__(self, cubin: elf.Elf) -> None:
        self.cubin = cubin
        self.layout = layout = CubinLayout(cubin)
        tools = bytes(layout.named(b".note.nv.tkinfo"))
        self.arch, self.toolkit = self._arch(tools), self._toolkit(tools)
        self.device_linked = b"nvlink" in tools if tools else None
        self.relocatable = cubin.type == elf.ET_REL
        self.decodable = self.arch.number >= opcodes.FIRST_SM
        self.too_old_reason = f"{self.arch} is older than sm_{opcodes.FIRST_SM}"
        self.code = [layout.contents(cubin.sections[index]) for index in layout.code_sections]
        self.function_symbols, self.callees = self._find_symbols()
        self.is_kernel = [
            bool(layout.symbols[number][2] & KERNEL_FLAG) for number in self.function_symbols
        ]
        self.unknown: dict[str, str] = {}
        self.spilling_callees: dict[str, tuple[int, Spills]] = {}
        """For the symbol of each callee that spills, the function it lies in, and its spills."""

    def read(self) -> ParsedImage:
        layout = self.layout
        registers, stack = self._registers_and_stack()
        shared = self._shared()
        launch_attributes, barriers, lists = self._function_attributes()
        code = self._read_code(digests.digest_seeds(layout, shared), lists)
        spilled = self._spills(lists[nvinfo.ANNOTATIONS], stack, code.opcodes)
        graph = calls.CallGraph(layout)
        graph.indirect.update(code.pointer_callers)
        contents = Contents(
            arch=str(self.arch),
            common=layout.common,
            symbols=[],
            roles=["kernel" if kernel else "function" for kernel in self.is_kernel],
            private=[layout.symbols[number][1] >> 4 == 0 for number in self.function_symbols],
            digests=code.digests,
            unscheduled_digests=code.unscheduled_digests,
            sizes=layout.sizes,
            launch_bounds=list(map(_launch_bounds, launch_attributes)),
            resources={
                "registers": [*registers],
                "stack": self._bounded(stack, graph),
                "shared": [*self._with_unplaced_variables(shared)],
                "constant": [*self._owned_size(b".nv.constant")],
                "spill_stores": [stores for stores, _ in spilled],
                "spill_loads": [loads for _, loads in spilled],
            },
            opcodes=code.opcodes,
            unknown=self.unknown,
            toolkit="{}.{}".format(*self.toolkit) if self.toolkit else None,
            relocatable=self.relocatable,
            source=self._source(),
            debug_info=self._debug_info(),
            asserts=b"\0__assertfail\0" in layout.strings,
            steady_digests=code.steady_digests,
            barriers={function: count for function, count in enumerate(barriers) if count > 1},
            variables=read_variables(layout),
            constant_bank=constant_bank_size(layout),
            launch_attributes={
                function: declared
                for function, declared in enumerate(launch_attributes)
                if declared and self.is_kernel[function]
            },
            device_linked=self.device_linked,
        )
        for caller, callee in self.spilling_callees.values():
            graph.calls[caller].add(len(contents.roles))
            _add_callee(contents, callee)
        graph.record_in(contents)
        return ParsedImage(
            contents,
            [*map(decode, layout.functions), *self.spilling_callees],
            code.unknown_instructions,
        )

    def _find_symbols(self) -> tuple[list[int], list[list[elf.Symbol]]]:
        """Return the number of each function's symbol, and the callees inside its code."""
        symbols = self.layout.symbols
        by_section: dict[int, list[tuple[bool, int, int]]] = defaultdict(list)
        for number, (_, info, st_other, section, start, _) in enumerate(symbols):
            if info & 0xF == elf.STT_FUNC:
                by_section[section].append((not st_other & KERNEL_FLAG, start, number))
        ranked = [sorted(by_section[section]) for section in self.layout.code_sections]
        if not all(ranked):
            raise FormatError("a function has no symbol")
        callees = [[symbols[number] for _, _, number in inside[1:]] for inside in ranked]
        return [inside[0][2] for inside in ranked], callees

    def _read_code(self, seeds: list[int], lists: dict[int, _Records]) -> _Instructions:
        driver_calls = [0] * len(self.code)
        for function, records in lists[nvinfo.DRIVER_CALLS].items():
            driver_calls[function] = sum(map(len, records))
        if self.decodable:
            return self._decode_instructions(seeds, driver_calls)
        self.unknown["opcodes"] = self.too_old_reason
        whole = list(map(digests.digest, self.code, seeds))
        pointer_callers = [
            function
            for function, branches in lists[nvinfo.INDIRECT_BRANCHES].items()
            if calls.count_marked_pointer_calls(branches) > driver_calls[function]
        ]
        return _Instructions(whole, whole.copy(), {}, {}, {}, pointer_callers)

    def _decode_instructions(self, seeds: list[int], driver_calls: list[int]) -> _Instructions:
        """Read the instructions of sm_70 or later."""
        table = opcodes.table_for(self.arch.number)
        # In relocatable code the linker is still to choose the offsets.
        banks = None if self.relocatable else SharedBanks(self.layout)
        whole: list[str] = []
        unscheduled: list[str] = []
        steady: dict[int, str] = {}
        counts: list[opcodes.Indexes] = []
        pointer_callers: list[int] = []
        for batch in batches(self.code):
            batch_seeds = seeds[batch.functions.start : batch.functions.stop]
            whole += map(digests.digest, batch.bodies, batch_seeds)
            counts += table.count(batch.code, batch.codes, batch.starts)
            pointer_callers += calls.pointer_callers(batch, table, counts, driver_calls)
            if banks and banks.has_entries:
                steady |= banks.steady_digests(batch, batch_seeds)
            # This comes last, as it alters the batch.
            unscheduled += digests.unscheduled_digests(batch, batch_seeds)
        columns = table.columns(counts)
        unknown = table.unknown_instructions(self.code) if UNKNOWN_OPCODE in columns else {}
        if unknown:
            self.unknown["opcodes"] = (
                f"{self.arch} has instructions that this release does not know; "
                "an nvdisasm that knows them would be asked (pip install nvidia-cuda-nvdisasm)"
            )
        return _Instructions(whole, unscheduled, steady, columns, unknown, pointer_callers)

    def _registers_and_stack(self) -> tuple[list[int], list[int]]:
        values: dict[int, dict[int, int]] = {attribute: {} for attribute in _SYMBOL_ATTRIBUTES}
        for attribute, words in nvinfo.read_records(self.layout.named(b".nv.info"), values):
            if len(words) != 2:
                raise FormatError("an attribute of .nv.info has the wrong size")
            values[attribute][words[0]] = words[1]
        frames, stacks, registers = values.values()
        # A linked kernel's stack includes its callees' frames. Any other function has just its own.
        stack = [
            (stacks if kernel and not self.relocatable else frames).get(symbol, 0)
            for symbol, kernel in zip(self.function_symbols, self.is_kernel)
        ]
        # Old toolkits have no attribute for the registers, and keep them in the section's header.
        in_header = [self.cubin.sections[i][elf.INFO] >> 24 for i in self.layout.code_sections]
        return list(map(registers.get, self.function_symbols, in_header)), stack

    def _bounded(self, stack: list[int], graph: calls.CallGraph) -> list[int | None]:
        """Return the stacks, with None for those without a bound, which ptxas may give as 0."""
        sizes = [None if size == _UNBOUNDED else size for size in stack]
        if not self.relocatable:
            with_callees = compress(range(len(stack)), self.callees)
            seeds = [*graph.indirect, *filter(self._recurses_inside, with_callees)]
            if seeds or graph.calls:
                for function in calls.unbounded_functions(graph.calls, seeds):
                    if function != POINTER and self.is_kernel[function]:
                        sizes[function] = None
        if None in sizes:
            self.unknown["stack"] = "recursion or an indirect call leaves it unbounded"
        return sizes

    def _recurses_inside(self, function: int) -> bool:
        starts = [
            start
            for name_at, _, _, _, start, _ in self.callees[function]
            if not self.layout.strings.startswith(_PTXAS_ROUTINE, name_at)
        ]
        return bool(starts) and calls.recurses_inside(self.code[function], self.arch.number, starts)

    def _owned_size(self, prefix: bytes) -> list[int]:
        sizes = [0] * len(self.code)
        for owner, section in self.layout.owned(prefix):
            sizes[owner] += section[elf.SIZE]
        if max(sizes, default=0) > _UNBOUNDED:
            raise FormatError(f"a function claims {max(sizes):,} bytes of {prefix.decode()}")
        return sizes

    def _shared(self) -> list[int]:
        """Return each function's shared memory, without the driver's share."""
        sizes = self._owned_size(b".nv.shared.")
        if self.arch.number < _FIRST_RESERVING_SM or self.relocatable:
            return sizes
        return [size - _RESERVED_SHARED if size >= _RESERVED_SHARED else size for size in sizes]

    def _with_unplaced_variables(self, shared: list[int]) -> list[int]:
        """Add the shared variables that a function uses, and that only a link will place."""
        layout = self.layout
        if not self.relocatable:
            return shared
        unplaced = {
            number: symbol[5]
            for number, symbol in enumerate(layout.symbols)
            if symbol[2] & _SPACE == _SHARED_SPACE
            and symbol[3]
            and layout.owner_of(symbol) == NO_OWNER
        }
        used = defaultdict(set)
        for owner, section in layout.owned(b".rel") if unplaced else ():
            used[owner].update(read_relocations(layout, section)["symbol"].tolist())
        sizes = [
            size + sum(unplaced[number] for number in used[function] & unplaced.keys())
            for function, size in enumerate(shared)
        ]
        if max(sizes, default=0) > _UNBOUNDED:
            raise FormatError(f"a function claims {max(sizes):,} bytes of shared memory")
        return sizes

    def _function_attributes(self) -> tuple[list[LaunchAttributes], list[int], dict[int, _Records]]:
        """Return the launch attributes, the barriers, and each list attribute's records."""
        declared: list[LaunchAttributes] = [{} for _ in self.code]
        barriers = [
            nvinfo.barriers_in_flags(self.cubin.sections[index][elf.FLAGS])
            for index in self.layout.code_sections
        ]
        lists: dict[int, _Records] = {attribute: {} for attribute in _LIST_ATTRIBUTES}
        for owner, section in self.layout.owned(b".nv.info."):
            records = nvinfo.read_records(self.layout.contents(section), _FUNCTION_ATTRIBUTES)
            for attribute, words in records:
                if attribute in lists:
                    lists[attribute].setdefault(owner, []).append(words)
                elif attribute == nvinfo.BARRIERS:
                    barriers[owner] = sum(head >> 16 & 0xFF for head in words[:1])
                else:
                    numbers = nvinfo.numbers_in(words, attribute)
                    if attribute != nvinfo.MAX_REGISTERS or numbers != _NO_REGISTER_CAP:
                        declared[owner][_LAUNCH_ATTRIBUTES[attribute]] = numbers
        return declared, barriers, lists

    def _spills(
        self,
        annotations: _Records,
        stack: list[int],
        counts: dict[str, list[int]],
    ) -> list[Spills]:
        spilled, unknown = [Spills(0, 0)] * len(self.code), Spills(None, None)
        if self.cubin.abi_version < _NEW_ABI and (self.toolkit or (0, 0)) < spills.FIRST_TOOLKIT:
            why = "CUDA before {}.{} does not mark spills".format(*spills.FIRST_TOOLKIT)
            local = [counts.get(name, []) for name in ("STL", "LDL", UNKNOWN_OPCODE)]
            for column in local if self.decodable else [[size != 0 for size in stack]]:
                for function in compress(range(len(column)), column):
                    spilled[function] = unknown
                    self.unknown["spills"] = f"it uses local memory, and {why}"
        for function, data in annotations.items():
            marks = spills.marked_offsets(data)
            if len(marks) and self.decodable:
                spilled[function] = self._marked_spills(function, marks)
            elif len(marks):
                spilled[function], self.unknown["spills"] = unknown, self.too_old_reason
        return spilled

    def _marked_spills(self, function: int, marks: NDArray[np.uint32]) -> Spills:
        """Return the spills of a function, and note those of the callees inside it.

        ptxas reports a callee's spills apart from those of the kernel that it lies in.
        """
        layout, code = self.layout, self.code[function]
        outside_callees, taken = [], 0
        for name_at, _, _, _, start, size in self.callees[function]:
            first, last = (max(bisect_left(marks, edge), taken) for edge in (start, start + size))
            if not start or first >= last:
                continue
            if any(spilled := spills.spill_bytes(code, marks[first:last])):
                callee = string_at(layout.strings, name_at).split(b"$", 2)[-1]
                name = decode(b"$%s$%s" % (layout.functions[function], callee))
                self.spilling_callees[name] = function, spilled
                outside_callees.append(marks[taken:first])
                taken = last
        return spills.spill_bytes(code, np.concatenate([*outside_callees, marks[taken:]]))

    def _arch(self, tools: bytes) -> Arch:
        flags = self.cubin.flags
        if self.cubin.abi_version < _NEW_ABI:
            # Before sm_90 there is no "a", and CUDA 9 set that bit for another purpose.
            number = flags & 0xFF
            return Arch("sm", number, "a" if flags & 0x800 and number >= 90 else "")
        number = flags >> 8 & 0xFF
        if b"sm_%df" % number in tools:
            return Arch("sm", number, "f")
        compat = nvinfo.read_records(self.layout.named(b".nv.compat"), (nvinfo.ARCH_SPECIFIC,))
        specific = any(head >> 16 & 0xFF == 1 for head in compat[0][1]) if compat else flags & 8
        return Arch("sm", number, "a" if specific else "")

    def _toolkit(self, tools: bytes) -> tuple[int, int] | None:
        if release := _RELEASE.search(tools):
            return int(release[1]), int(release[2])
        old = self.cubin.abi_version < _NEW_ABI and self.cubin.version > 1
        return divmod(self.cubin.version, 10) if old else None

    def _debug_info(self) -> DebugInfo | None:
        if self.layout.named(b".nv_debug_info_reg_sass"):
            return "full"
        return "lines" if self.layout.named(b".debug_line") else None

    def _source(self) -> str | None:
        """Return the source that private symbols name, which survives `strip` on the host file."""
        strings = self.layout.strings
        for mark in (b"_INTERNAL_", b"_GLOBAL__N__"):
            if (start := strings.find(mark)) >= 0:
                return source_of(strings[start : start + 300].partition(b"\0")[0].decode("latin1"))
        return None


def _launch_bounds(declared: LaunchAttributes) -> int | None:
    threads = declared.get("required_threads") or declared.get("max_threads")
    return min(math.prod(threads), _UNBOUNDED) if threads else None


def _add_callee(contents: Contents, spilled: Spills) -> None:
    """Add a callee that spills. Its code counts as its kernel's, as in cuobjdump."""
    contents.roles.append("callee")
    contents.private.append(False)
    contents.digests.append("")
    contents.unscheduled_digests.append("")
    contents.launch_bounds.append(None)
    for column in (*contents.sizes.values(), *contents.opcodes.values()):
        column.append(0)
    for name, values in contents.resources.items():
        values.append({"spill_stores": spilled.stores, "spill_loads": spilled.loads}.get(name, 0))
