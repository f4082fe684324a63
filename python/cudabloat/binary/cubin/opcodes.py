"""Names SASS instructions without a disassembler.

From sm_70 an instruction is 16 bytes, and its low 12 bits, its code, give the mnemonic. A code
means different things on different GPUs (0x235 is HFMA2 on sm_90 and IADD on sm_120), so
`opcode_tables/` has a file per architecture. From sm_100 a few codes need further bits: bit 81
turns FADD into FHADD. A line of a table is

    FADD 221:81=0 421          code 0x221 with bit 81 clear, or code 0x421

`tests/generate_opcode_tables.py` writes the tables from what nvdisasm prints.
"""

from collections.abc import Iterable
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cudabloat.binary.bounds import Buffer
from cudabloat.binary.model import UNKNOWN_OPCODE

Indexes = NDArray[np.intp]
Codes = NDArray[np.uint16]

FIRST_SM = 70
INSTRUCTION_SIZE = 16
CODES = 1 << 12
TABLES = Path(__file__).with_name("opcode_tables")
SELECTOR_BITS = range(32, 95)
"""The bits that tell the mnemonics of one code apart lie in this range."""


class OpcodeTable:
    """The mnemonics of one architecture, from the lines of its file."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._mnemonics = [UNKNOWN_OPCODE]
        self._plain = np.zeros(CODES, np.intp)
        self._selectors = np.zeros(CODES, np.int64)
        self._variants: dict[tuple[int, int], int] = {}
        for line in lines:
            mnemonic, *encodings = line.split()
            for encoding in encodings:
                self._add(encoding, len(self._mnemonics))
            self._mnemonics.append(mnemonic)

    def _add(self, encoding: str, index: int) -> None:
        digits, *conditions = encoding.split(":")
        code, selected = int(digits, 16), 0
        for condition in conditions:
            bit, value = map(int, condition.split("="))
            self._selectors[code] |= 1 << bit - SELECTOR_BITS.start
            selected |= value << bit - SELECTOR_BITS.start
        if selected:
            self._variants[code, selected] = index
        else:
            self._plain[code] = index

    def identify(self, code: Buffer, codes: Codes) -> Indexes:
        """Return each instruction's index into the mnemonics, with 0 where the table lacks it."""
        positions = codes.astype(np.intp)
        # No code is out of range, and this mode is the quickest to check that.
        indexes: Indexes = self._plain.take(positions, mode="wrap")
        if self._variants and len(codes):
            selected = self._selectors.take(positions, mode="wrap")
            selected &= np.ndarray(len(codes), "<i8", code, SELECTOR_BITS.start // 8, (16,))
            if np.count_nonzero(selected):
                rare = selected.nonzero()[0]
                pairs = zip(codes[rare].tolist(), selected[rare].tolist())
                indexes[rare] = [self._variants.get(pair, 0) for pair in pairs]
        return indexes

    def count(self, code: Buffer, codes: Codes, starts: Iterable[int]) -> list[Indexes]:
        """Count the mnemonics from each of the instructions at `starts` up to the next."""
        indexes, size = self.identify(code, codes), len(self._mnemonics)
        return [np.bincount(indexes[start:end], None, size) for start, end in pairwise(starts)]

    def offsets_of(self, mnemonic: str, code: Buffer) -> Indexes:
        index = self._mnemonics.index(mnemonic) if mnemonic in self._mnemonics else -1
        return np.flatnonzero(self.identify(code, codes_of(code)) == index) * INSTRUCTION_SIZE

    def columns(self, counts: list[Indexes]) -> dict[str, list[int]]:
        """Turn the `count` of each function into a column for each mnemonic that occurs."""
        if len(counts) == 1:
            pairs = zip(self._mnemonics, counts[0].tolist())
            return {mnemonic: [count] for mnemonic, count in pairs if count}
        matrix = np.array(counts).reshape(-1, len(self._mnemonics)).T
        used = np.flatnonzero(matrix.any(axis=1)).tolist()
        return dict(zip([self._mnemonics[index] for index in used], matrix[used].tolist()))

    def unknown_instructions(self, functions: Iterable[Buffer]) -> dict[bytes, dict[int, int]]:
        """Map a sample of each code that the table lacks to how often each function has it."""
        samples: dict[int, bytes] = {}
        counts: dict[bytes, dict[int, int]] = {}
        for function, code in enumerate(functions):
            is_unknown = self.identify(code, codes_of(code)) == 0
            words = np.frombuffer(code, "<i8").reshape(-1, 2)[is_unknown]
            distinct = np.unique(words[:, 0] & (CODES - 1), return_index=True, return_counts=True)
            for value, first, count in zip(*(column.tolist() for column in distinct)):
                sample = samples.setdefault(value, words[first].tobytes())
                counts.setdefault(sample, {})[function] = count
        return counts


@cache
def table_for(sm: int) -> OpcodeTable:
    """Return the table of an architecture. It is empty for a GPU newer than this release."""
    path = TABLES / f"sm_{sm}.txt"
    return OpcodeTable(path.read_text("ascii").splitlines() if path.is_file() else [])


@cache
def known_mnemonics() -> frozenset[str]:
    tables = (path.read_text("ascii") for path in TABLES.glob("sm_*.txt"))
    return frozenset(line.partition(" ")[0] for table in tables for line in table.splitlines())


def codes_of(code: Buffer) -> Codes:
    """Return the 12-bit code of each instruction."""
    # numpy masks a copy faster than a view with gaps.
    codes = np.frombuffer(code, "<u2")[:: INSTRUCTION_SIZE // 2].copy()
    codes &= CODES - 1
    return codes


def code_of(instruction: Buffer) -> int:
    return int.from_bytes(instruction[:2], "little") & (CODES - 1)
