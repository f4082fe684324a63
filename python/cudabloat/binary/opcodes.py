"""Naming SASS instructions without a disassembler.

From sm_70 an instruction is 16 bytes, and its low 12 bits, its code, give the mnemonic. A code
means different things on different GPUs (0x235 is HFMA2 on sm_90 and IADD on sm_120), so
`opcode_tables/` has a file per architecture. From sm_100 a few codes need further bits: bit 81
turns FADD into FHADD. A line of a table is

    FADD 221:81=0 421          code 0x221 with bit 81 clear, or code 0x421

`tests/generate_opcode_tables.py` writes the tables from what nvdisasm prints.
"""

from collections.abc import Iterable, Sequence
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
SELECTOR_BITS = range(32, 95)
"""Where the bits that tell the mnemonics of one code apart may lie."""


class OpcodeTable:
    """An *encoding* is a code, or a number past the codes for one with selector bits set."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._selectors = np.zeros(CODES, np.int64)
        self._variants: dict[tuple[int, int], int] = {}
        self._mnemonics: list[str] = []
        known: list[int] = []
        firsts = []
        for line in lines:
            mnemonic, *encodings = line.split()
            self._mnemonics.append(mnemonic)
            firsts.append(len(known))
            known += map(self._add, encodings)
        self._known, self._firsts = np.array(known, np.intp), np.array(firsts, np.intp)
        self._unlisted = CODES + len(self._variants)

    def _add(self, text: str) -> int:
        digits, *conditions = text.split(":")
        code, selected = int(digits, 16), 0
        for condition in conditions:
            bit, value = map(int, condition.split("="))
            self._selectors[code] |= 1 << bit - SELECTOR_BITS.start
            selected |= value << bit - SELECTOR_BITS.start
        if selected:
            return self._variants.setdefault((code, selected), CODES + len(self._variants))
        return code

    def _encodings(self, code: Buffer) -> NDArray[np.intp]:
        encodings: NDArray[np.intp] = np.frombuffer(code, "<i8")[::2] & (CODES - 1)
        if self._variants and len(encodings):
            selected = self._selectors.take(encodings)
            selected &= np.ndarray(len(encodings), "<i8", code, SELECTOR_BITS.start // 8, (16,))
            if np.count_nonzero(selected):
                rare = selected.nonzero()[0]
                pairs = zip(encodings[rare].tolist(), selected[rare].tolist())
                encodings[rare] = [self._variants.get(pair, self._unlisted) for pair in pairs]
        return encodings

    def count(self, functions: Sequence[Buffer]) -> dict[str, list[int]]:
        """For each mnemonic that occurs, its count in each function."""
        by_encoding = np.empty((len(functions), len(self._known)), np.intp)
        for row, code in zip(by_encoding, functions):
            counts = np.bincount(self._encodings(code), minlength=self._unlisted)
            counts.take(self._known, out=row, mode="clip")
        by_mnemonic = np.add.reduceat(by_encoding, self._firsts, axis=1)
        totals = np.array([len(code) // INSTRUCTION_SIZE for code in functions], np.intp)
        matrix = np.vstack((totals - by_mnemonic.sum(axis=1), by_mnemonic.T))
        names = [UNKNOWN_OPCODE, *self._mnemonics]
        used = np.flatnonzero(matrix.any(axis=1))
        return dict(zip([names[index] for index in used.tolist()], matrix[used].tolist()))

    def unnamed(self, functions: Sequence[Buffer]) -> dict[bytes, dict[int, int]]:
        """A sample of each code that the table lacks, and how often each function has it."""
        is_unnamed = np.ones(self._unlisted + 1, bool)
        is_unnamed[self._known] = False
        samples: dict[int, bytes] = {}
        found: dict[bytes, dict[int, int]] = {}
        for function, code in enumerate(functions):
            words = np.frombuffer(code, "<i8").reshape(-1, 2)[is_unnamed[self._encodings(code)]]
            distinct = np.unique(words[:, 0] & (CODES - 1), return_index=True, return_counts=True)
            for value, first, count in zip(*(column.tolist() for column in distinct)):
                sample = samples.setdefault(value, words[first].tobytes())
                found.setdefault(sample, {})[function] = count
        return found


@cache
def table_for(sm: int) -> OpcodeTable:
    """The table of an architecture. That of a GPU newer than this release is empty."""
    path = TABLES / f"sm_{sm}.txt"
    return OpcodeTable(path.read_text("ascii").splitlines() if path.is_file() else [])


@cache
def known_mnemonics() -> frozenset[str]:
    tables = (path.read_text("ascii") for path in TABLES.glob("sm_*.txt"))
    return frozenset(line.partition(" ")[0] for table in tables for line in table.splitlines())


def code_of(instruction: Buffer) -> int:
    return int.from_bytes(instruction[:2], "little") & (CODES - 1)
