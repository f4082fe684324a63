"""Naming SASS instructions without a disassembler.

From sm_70 an instruction is 16 bytes, and its low 12 bits, its code, give the mnemonic. A code
means different things on different GPUs (0x235 is HFMA2 on sm_90 and IADD on sm_120), so
`opcode_tables/` has a file per architecture. From sm_100 a few codes need further bits: bit 81
turns FADD into FHADD. A line of a table is

    FADD 221:81=0 421          code 0x221 with bit 81 clear, or code 0x421

`tests/generate_opcode_tables.py` writes the tables from what nvdisasm prints.
"""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cudabloat.binary.damage import Buffer
from cudabloat.model import UNKNOWN_OPCODE

FIRST_SM = 70
INSTRUCTION_SIZE = 16
CODES = 1 << 12
TABLES = Path(__file__).with_name("opcode_tables")
SELECTOR_BITS = range(32, 96)
"""Where the bits that tell the mnemonics of one code apart may lie."""


class OpcodeTable:
    def __init__(self, lines: Iterable[str]) -> None:
        self.mnemonics = [UNKNOWN_OPCODE]
        self._plain = np.zeros(CODES, np.intp)
        self._selectors = np.zeros(CODES, np.uint64)
        self._variants: dict[tuple[int, int], int] = {}
        for line in lines:
            mnemonic, *encodings = line.split()
            for encoding in encodings:
                self._add(encoding, len(self.mnemonics))
            self.mnemonics.append(mnemonic)
        self._has_variants = bool(self._variants)

    def _add(self, encoding: str, index: int) -> None:
        digits, *conditions = encoding.split(":")
        code, mask, selected = int(digits, 16), 0, 0
        for condition in conditions:
            bit, value = map(int, condition.split("="))
            mask |= 1 << bit - SELECTOR_BITS.start
            selected |= value << bit - SELECTOR_BITS.start
        self._selectors[code] = mask
        if selected:
            self._variants[code, selected] = index
        else:
            self._plain[code] = index

    def identify(self, code: Buffer) -> NDArray[np.intp]:
        """An index into `mnemonics` for each instruction; 0 where the table lacks it."""
        codes = (np.frombuffer(code, "<u2")[::8] & (CODES - 1)).astype(np.intp)
        indexes: NDArray[np.intp] = self._plain.take(codes)
        if self._has_variants and len(codes):
            selected = self._selectors.take(codes)
            selected &= np.ndarray(len(codes), "<u8", code, SELECTOR_BITS.start // 8, (16,))
            if len(rare := selected.nonzero()[0]):
                pairs = zip(codes[rare].tolist(), selected[rare].tolist())
                indexes[rare] = [self._variants.get(pair, 0) for pair in pairs]
        return indexes


@cache
def table_for(sm: int) -> OpcodeTable:
    """The table of an architecture. That of a GPU newer than this release is empty."""
    path = TABLES / f"sm_{sm}.txt"
    return OpcodeTable(path.read_text("ascii").splitlines() if path.is_file() else [])


@cache
def known_mnemonics() -> frozenset[str]:
    tables = (path.read_text("ascii") for path in TABLES.glob("sm_*.txt"))
    return frozenset(line.partition(" ")[0] for table in tables for line in table.splitlines())


class OpcodeCounter:
    """Counts the mnemonics of one image's functions, in the order that they are added."""

    def __init__(self, sm: int) -> None:
        self._table = table_for(sm)
        self._counts: list[NDArray[np.intp]] = []
        self.unnamed: dict[bytes, dict[int, int]] = {}
        """A sample of each code that the table lacks, and how often each function has it."""
        self._samples: dict[int, bytes] = {}

    def add(self, code: Buffer) -> None:
        indexes = self._table.identify(code)
        counts = np.bincount(indexes, minlength=len(self._table.mnemonics))
        if counts[0]:
            self._keep_unnamed(code, (indexes == 0).nonzero()[0])
        self._counts.append(counts)

    def _keep_unnamed(self, code: Buffer, positions: NDArray[np.intp]) -> None:
        codes = np.frombuffer(code, "<u2")[::8][positions] & (CODES - 1)
        distinct, firsts, counts = np.unique(codes, return_index=True, return_counts=True)
        for value, first, count in zip(distinct.tolist(), positions[firsts], counts.tolist()):
            start = first * INSTRUCTION_SIZE
            sample = self._samples.setdefault(value, bytes(code[start : start + INSTRUCTION_SIZE]))
            self.unnamed.setdefault(sample, {})[len(self._counts)] = count

    def columns(self) -> dict[str, list[int]]:
        """For each mnemonic that occurs, its count in each function."""
        if not self._counts:
            return {}
        matrix = np.array(self._counts).T
        used = np.flatnonzero(matrix.any(axis=1))
        return dict(zip([self._table.mnemonics[i] for i in used.tolist()], matrix[used].tolist()))


def code_of(instruction: Buffer) -> int:
    return int.from_bytes(instruction[:2], "little") & (CODES - 1)
