"""Runs nvdisasm on chosen functions of a cubin, and caches what it prints."""

import itertools
import re
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import zstandard
from xxhash import xxh3_128_hexdigest

from cudabloat.base.cache import Cache
from cudabloat.base.errors import ToolError
from cudabloat.base.tools import program_identity, require_tools, run_tool
from cudabloat.sass.instruction import Instruction
from cudabloat.sass.listing import Listing, Liveness
from cudabloat.sass.operands import LOCAL_LABEL
from cudabloat.sass.parser import parse, split_functions

_SPACES = re.compile(r"   +")
# After a device link, local functions may share a name. nvdisasm numbers them, and notes the name.
_RENAMED = re.compile(r"\.map_symbolname\s+\.text\.\S+\s+\.text\.(\S+)")
_LISTING_OPTIONS = ("--print-instruction-encoding", "--print-line-info")
_LIVENESS_OPTIONS = ("--life-range-mode", "count")
_ABI, _FLAGS = slice(7, 9), slice(48, 52)
_OLD_ABI, _NEW_ABI = b"\x33\x07", b"\x41\x08"
_64_BIT_ADDRESSES = 4


class Disassembler:
    """The nvdisasm programs of this machine, behind a cache.

    `near` is the folder in which to look for nvdisasm first.
    """

    def __init__(self, near: Path | None = None, cached: bool = True) -> None:
        self._programs = require_tools("nvdisasm", near)
        self._cache = Cache("sass", cached)

    def listings(self, cubin: bytes, arch: str, functions: Mapping[str, int]) -> dict[str, Listing]:
        """Disassemble `functions`, which maps each symbol to its index in the symbol table."""
        listings = {}
        for symbol, text in self._texts(cubin, arch, functions, _LISTING_OPTIONS).items():
            listings[symbol] = listing = parse(text)
            listing.symbol, listing.arch = symbol, arch
            function = {symbol: functions[symbol]}
            listing.liveness = partial(self._liveness, listing.instructions, cubin, arch, function)
        return listings

    def _liveness(
        self, instructions: list[Instruction], cubin: bytes, arch: str, function: dict[str, int]
    ) -> Liveness | None:
        """Count the live registers at each of `instructions`, in a second run of nvdisasm.

        That run leaves out the instructions that cannot be reached, so they get 0.
        """
        reachable = parse(self._life_ranges(cubin, arch, function))
        index_at = {instruction.offset: n for n, instruction in enumerate(reachable.instructions)}
        indexes = [index_at.get(instruction.offset) for instruction in instructions]
        return reachable.live_registers and {
            name: [0 if index is None else counts[index] for index in indexes]
            for name, counts in reachable.live_registers.items()
        }

    def _life_ranges(self, cubin: bytes, arch: str, function: dict[str, int]) -> str:
        """Return a function's text with the counts of live registers."""
        (symbol,) = function
        try:
            return self._texts(cubin, arch, function, _LIVENESS_OPTIONS)[symbol]
        except ToolError:
            if cubin[_ABI] == _OLD_ABI:
                # If this fails too, the first error is the one about the user's own file.
                with suppress(ToolError):
                    converted = _with_new_abi(cubin)
                    return self._texts(converted, arch, function, _LIVENESS_OPTIONS)[symbol]
            raise

    def _texts(
        self, cubin: bytes, arch: str, functions: Mapping[str, int], options: tuple[str, ...]
    ) -> dict[str, str]:
        """Return each function's text, with one run of nvdisasm for all that the cache lacks."""
        identity = [*map(program_identity, self._programs), xxh3_128_hexdigest(cubin), options]
        keys = {symbol: self._cache.key(identity, symbol) for symbol in functions}
        texts = {symbol: text for symbol, key in keys.items() if (text := self._cached_text(key))}
        if missing := {symbol: n for symbol, n in functions.items() if symbol not in texts}:
            output = self._run(cubin, arch, *options, "-fun", ",".join(map(str, missing.values())))
            printed = {
                renamed[1] if (renamed := _RENAMED.search(text)) else symbol: text
                for symbol, _, text in split_functions(output)
            }
            for symbol in missing:
                if symbol not in printed:
                    raise ToolError(f"nvdisasm did not list {symbol[:200]} for {arch}")
                texts[symbol] = _tidied(printed[symbol])
                self._cache.put(keys[symbol], zstandard.compress(texts[symbol].encode()))
        return texts

    def _cached_text(self, key: str) -> str | None:
        data = self._cache.get(key)
        try:
            return zstandard.decompress(data).decode() if data else None
        except (zstandard.ZstdError, UnicodeError):
            return None

    def _run(self, cubin: bytes, arch: str, *options: str) -> str:
        """Try each nvdisasm until one succeeds, as each toolkit knows only some GPUs."""
        with tempfile.TemporaryDirectory(prefix="cudabloat-") as folder:
            path = Path(folder, "image.cubin")
            path.write_bytes(cubin)
            for program in self._programs:
                result = run_tool(
                    (program, "--print-code", "--no-vliw", *options, path), check=False
                )
                if not result.returncode:
                    return result.stdout
        cause = " ".join(result.stderr.split()[:40]) or f"exit status {result.returncode}"
        raise ToolError(
            f"{program} cannot read the code for {arch} ({cause}); "
            "select other architectures, or set CUDABLOAT_NVDISASM to that of its toolkit"
        )


def _with_new_abi(cubin: bytes) -> bytes:
    """Give a cubin of CUDA 12 or before the ELF header of CUDA 13.

    nvdisasm 13 lists such code, but follows its data flow only under the new header.
    """
    copy = bytearray(cubin)
    copy[_ABI] = _NEW_ABI
    # The architecture moves from the first byte of the flags to the second.
    copy[_FLAGS] = bytes((_64_BIT_ADDRESSES, cubin[_FLAGS][0], 0, 0))
    return bytes(copy)


def _tidied(text: str) -> str:
    """Squeeze the spaces, and number the labels from 0.

    nvdisasm numbers labels through the cubin, so they would differ with the function's neighbours.
    """
    numbers: dict[str, int] = defaultdict(itertools.count().__next__)
    return _SPACES.sub(" ", LOCAL_LABEL.sub(lambda match: f".L_x_{numbers[match[0]]}", text))
