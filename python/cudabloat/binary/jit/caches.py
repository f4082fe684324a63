"""Picks the kernels of JIT caches from the files of a folder.

    Triton           <hash>/matmul.cubin, with its PTX and IR; launchers in <hash>/*.so
    torch.compile    triton/<GPU>/ is a Triton cache; copies and wrappers in xy/<hash>.*
    CuPy             <hash>.cubin

Only the cubins run. The other files would show each kernel twice, or the compiler's host code.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_128_digest

from cudabloat.base.lazy_regex import regex
from cudabloat.binary import elf
from cudabloat.binary.containers import cupy
from cudabloat.binary.containers.file_view import HEAD_SIZE, map_file
from cudabloat.binary.jit.triton import INDUCTOR_FILE, read_variant
from cudabloat.binary.model import Variant
from cudabloat.binary.walk import Walker

# Triton has spelled its keys in hex, in base64 and in base32.
_TRITON_KEY = regex(r"[0-9a-f]{32}|[0-9a-f]{64}|[\w-]{43}|[A-Z2-7]{52}")


class FolderContents(NamedTuple):
    """The binaries of a folder, apart from those that only accompany a cached kernel."""

    cached: dict[Path, Variant | None]
    """The cubins of its caches. Of equal ones, as for several GPUs, it has the first."""
    others: list[Path]


def separate_caches(binaries: Sequence[Path]) -> FolderContents:
    """Divide the binaries of a folder between its JIT caches and the rest."""
    cubins = [path for path in binaries if elf.is_cubin(map_file(path).data)]
    variants = {path: variant for path in cubins if (variant := read_variant(path))}
    of_cupy = [path for path in binaries if cupy.is_cache_file(map_file(path).data[:HEAD_SIZE])]
    if not variants and not of_cupy:
        return FolderContents({}, list(binaries))

    # A cubin may have lost its JSON file, and a copy of torch.compile's never had one.
    undescribed = [path for path in cubins if path not in variants and _is_named_by_key(path)]
    cached: dict[Path, Variant | None] = {}
    seen: set[tuple[bytes, Variant | None]] = set()
    for path in (*variants, *of_cupy, *undescribed):
        digest, variant = xxh3_128_digest(map_file(path).data), variants.get(path)
        if (digest, variant) not in seen:
            cached[path] = variant
        seen |= {(digest, variant), (digest, None)}

    taken = {*variants, *of_cupy, *undescribed, *(path.with_suffix(".ptx") for path in variants)}
    rest = (path for path in binaries if path not in taken)
    return FolderContents(cached, [path for path in rest if not _is_by_product(path)])


def _is_named_by_key(path: Path) -> bool:
    """Tell whether a file lies in an entry of Triton's, or is named as torch.compile names them."""
    return bool(_TRITON_KEY.fullmatch(path.parent.name)) or (
        # Its folder is named after the second and third letters.
        bool(INDUCTOR_FILE.fullmatch(path.name)) and path.parent.name == path.name[1:3]
    )


def _is_by_product(path: Path) -> bool:
    """Tell whether a file is a cache's PTX, a file that is still being written, or a launcher."""
    if path.parent.name.startswith("tmp.pid_") or ".tmp.pid_" in path.name:
        return True
    if not _is_named_by_key(path):
        return False
    if path.suffix == ".ptx":
        return True
    # torch.compile also builds libraries with kernels of their own, from CUTLASS.
    with Walker() as walker:
        walker.add_file(path)
    return not walker.inventory.fatbins
