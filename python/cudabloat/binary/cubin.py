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

from cudabloat.arch import Arch
from cudabloat.binary import elf, nvinfo, opcodes, spills
from cudabloat.binary.cubin_layout import CubinLayout
from cudabloat.binary.damage import Buffer, Damage, decode, string_at
from cudabloat.binary.digests import Digester
from cudabloat.binary.findings import Findings
from cudabloat.model import RESOURCES, UNKNOWN_OPCODE, Contents, Role
from cudabloat.symbols import source_of

_NEW_ABI = 8
_KERNEL = 0x10
_UNBOUNDED = 0xFFFFFFFF
# From sm_90, linking adds the driver's share to a kernel's shared memory; ptxas -v leaves it out.
_RESERVED_SHARED, _FIRST_RESERVING_SM = 1024, 90
_RELEASE = re.compile(rb"release (\d{1,3})\.(\d{1,3})")
_FUNCTION_ATTRIBUTES = {nvinfo.MAX_THREADS, nvinfo.REQUIRED_THREADS, nvinfo.ANNOTATIONS}
_SYMBOL_ATTRIBUTES = {nvinfo.FRAME_SIZE, nvinfo.STACK_SIZE, nvinfo.REGISTERS}

_Spills = tuple[int | None, int | None]


def read_cubin(data: Buffer) -> Findings:
    if not elf.is_cubin(data):
        raise Damage("its payload is not a cubin")
    return _Reader(elf.Elf(data)).read()


class _Reader:
    def __init__(self, cubin: elf.Elf) -> None:
        self.cubin = cubin
        self.layout = CubinLayout(cubin)
        tools = bytes(self._shared_section(b".note.nv.tkinfo"))
        self.arch = self._arch(tools)
        self.toolkit = self._toolkit(tools)
        self.decodable = self.arch.number >= opcodes.FIRST_SM
        self.why_unmarked = self._why_spills_are_unmarked()
        self.attributes = {
            (attribute, symbol): value
            for attribute, data in nvinfo.read_records(
                self._shared_section(b".nv.info"), _SYMBOL_ATTRIBUTES
            )
            for symbol, value in nvinfo.pairs(data)
        }
        self.counter = opcodes.OpcodeCounter(self.arch.number)
        self.digester = Digester(self.layout, self.decodable)
        self.symbols: list[str] = []
        self.contents = Contents(
            arch=str(self.arch),
            common=self.layout.common,
            symbols=[],
            roles=[],
            private=[],
            digests=[],
            sizes=self.layout.sizes,
            launch_bounds=[],
            resources={name: [] for name in RESOURCES},
            toolkit="{}.{}".format(*self.toolkit) if self.toolkit else None,
            relocatable=cubin.type == elf.ET_REL,
            source=self._source(),
        )
        self.callees: list[tuple[str, _Spills]] = []

    def read(self) -> Findings:
        symbols_of: dict[int, list[int]] = defaultdict(list)
        for number, (_, info, _, section, _, _) in enumerate(self.layout.symbols):
            if info & 0xF == elf.STT_FUNC:
                symbols_of[section].append(number)
        for function, sections in enumerate(self.layout.sections_of):
            self._add_function(function, sections, symbols_of[sections[b".text"]])
        for symbol, spilled in self.callees:
            self._add_callee(symbol, spilled)

        contents = self.contents
        contents.opcodes = self.counter.columns()
        if not self.decodable:
            contents.unknown["opcodes"] = f"{self.arch} is older than sm_{opcodes.FIRST_SM}"
        elif UNKNOWN_OPCODE in contents.opcodes:
            contents.unknown["opcodes"] = (
                f"{self.arch} has instructions that this release does not know; "
                "install an nvdisasm that knows them (pip install nvidia-cuda-nvdisasm)"
            )
        return Findings(contents, self.symbols, self.counter.unnamed)

    def _add_function(self, function: int, sections: dict[bytes, int], numbers: list[int]) -> None:
        name, symbols = self.layout.functions[function], self.layout.symbols
        if not numbers:
            raise Damage(f"the function {decode(name)} has no symbol")
        own = min(numbers, key=lambda n: (not symbols[n][2] & _KERNEL, symbols[n][4]))
        _, info, other, text, _, _ = symbols[own]
        is_kernel = bool(other & _KERNEL)
        code = self.cubin.contents(text)
        if self.decodable:
            if len(code) % opcodes.INSTRUCTION_SIZE:
                raise Damage(f"the code of {decode(name)} ends in the middle of an instruction")
            self.counter.add(code)

        threads, annotations = None, []
        if b".nv.info" in sections:
            records = self.cubin.contents(sections[b".nv.info"])
            for attribute, data in nvinfo.read_records(records, _FUNCTION_ATTRIBUTES):
                if attribute == nvinfo.ANNOTATIONS:
                    annotations.append(data)
                else:
                    extents = (int.from_bytes(data[at : at + 4], "little") for at in (0, 4, 8))
                    threads = min(math.prod(extents), _UNBOUNDED)

        shared, constant = self._memory(sections)
        stack = self._stack(own, is_kernel)
        callees = [symbols[number] for number in numbers if number != own]
        self._append(
            decode(name),
            "kernel" if is_kernel else "function",
            info >> 4 == 0,
            self.digester.digests(function, code, shared),
            threads,
            (
                self._registers(own, text),
                stack,
                shared,
                constant,
                *self._spills(name, code, spills.marked_offsets(annotations), stack, callees),
            ),
        )

    def _add_callee(self, symbol: str, spilled: _Spills) -> None:
        """A row of no bytes: its code counts as its kernel's, as in cuobjdump."""
        if self.decodable:
            self.counter.add(b"")
        for sizes in self.contents.sizes.values():
            sizes.append(0)
        self._append(symbol, "callee", False, ("", ""), None, (0, 0, 0, 0, *spilled))

    def _append(
        self,
        symbol: str,
        role: Role,
        private: bool,
        digests: tuple[str, str],
        threads: int | None,
        resources: tuple[int | None, ...],
    ) -> None:
        contents = self.contents
        self.symbols.append(symbol)
        contents.roles.append(role)
        contents.private.append(private)
        contents.digests.append(digests[0])
        contents.unscheduled_digests.append(digests[1])
        contents.launch_bounds.append(threads)
        for column, value in zip(contents.resources.values(), resources):
            column.append(value)

    def _registers(self, symbol: int, text: int) -> int:
        registers = self.attributes.get((nvinfo.REGISTERS, symbol))
        return self.cubin.sections[text][elf.INFO] >> 24 if registers is None else registers

    def _stack(self, symbol: int, is_kernel: bool) -> int | None:
        """With the callees' frames once they are linked in; else the function's own frame."""
        linked = is_kernel and not self.contents.relocatable
        stack = self.attributes.get((nvinfo.STACK_SIZE if linked else nvinfo.FRAME_SIZE, symbol), 0)
        if stack != _UNBOUNDED:
            return stack
        self.contents.unknown["stack"] = "recursion or an indirect call leaves it unbounded"
        return None

    def _memory(self, sections: dict[bytes, int]) -> tuple[int, int]:
        """Static shared memory, and the function's own constant banks together."""
        shared = constant = 0
        for prefix, index in sections.items():
            if prefix == b".nv.shared":
                shared = self.cubin.sections[index][elf.SIZE]
            elif prefix.startswith(b".nv.constant"):
                constant += self.cubin.sections[index][elf.SIZE]
        if shared > _UNBOUNDED:
            raise Damage(f"a function claims {shared:,} bytes of shared memory")
        reserves = self.arch.number >= _FIRST_RESERVING_SM and not self.contents.relocatable
        if reserves and shared >= _RESERVED_SHARED:
            shared -= _RESERVED_SHARED
        return shared, constant

    def _spills(
        self,
        name: bytes,
        code: Buffer,
        marks: list[int],
        stack: int | None,
        callees: list[elf.Symbol],
    ) -> _Spills:
        if marks and self.decodable:
            # ptxas reports a callee's spills apart from those of the kernel that it lies in.
            marks.sort()
            for name_at, _, _, _, start, size in callees:
                inside = slice(bisect_left(marks, start), bisect_left(marks, start + size))
                if start and any(spilled := spills.spill_bytes(code, marks[inside])):
                    callee = string_at(self.layout.strings, name_at).split(b"$", 2)[-1]
                    self.callees.append((decode(b"$%s$%s" % (name, callee)), spilled))
                    del marks[inside]
            return spills.spill_bytes(code, marks)
        if marks:
            cause = f"{self.arch} is older than sm_{opcodes.FIRST_SM}"
        elif self.why_unmarked and (
            spills.uses_local_memory(code) if self.decodable else stack != 0
        ):
            cause = f"it uses local memory, and {self.why_unmarked}"
        else:
            return 0, 0
        self.contents.unknown["spills"] = cause
        return None, None

    def _why_spills_are_unmarked(self) -> str | None:
        if self.cubin.abi_version < _NEW_ABI and (self.toolkit or (0, 0)) < spills.FIRST_TOOLKIT:
            return "CUDA before {}.{} does not mark spills".format(*spills.FIRST_TOOLKIT)
        if b".nv_debug_info_reg_sass" in self.layout.shared_sections:
            return "a -G build does not mark spills"
        return None

    def _shared_section(self, name: bytes) -> Buffer:
        index = self.layout.shared_sections.get(name)
        return self.cubin.contents(index) if index else b""

    def _arch(self, tools: bytes) -> Arch:
        flags = self.cubin.flags
        if self.cubin.abi_version < _NEW_ABI:
            return Arch("sm", flags & 0xFF, "a" if flags & 0x800 else "")
        number = flags >> 8 & 0xFF
        if b"sm_%df" % number in tools:
            return Arch("sm", number, "f")
        compat = nvinfo.read_records(self._shared_section(b".nv.compat"), {nvinfo.ARCH_SPECIFIC})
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
