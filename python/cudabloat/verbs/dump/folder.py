"""Writes a dump to a folder, with a subfolder for each architecture and a file for each function.

`index.csv` says which function each file holds. It also tells the next dump which files it may
remove, so a user's own files in the folder are safe.
"""

import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from xxhash import xxh32_hexdigest

from cudabloat.base.errors import CudaBloatError
from cudabloat.base.short_names import unscoped
from cudabloat.library.table import bodies
from cudabloat.output.csv import to_csv
from cudabloat.output.listings import GRAPHS
from cudabloat.verbs.dump.api import Dump, DumpedFunction

_INDEX = "index.csv"
_ALL = "all_kernels"
_LONGEST_STEM = 80
# Windows keeps most of these names for its devices.
_RESERVED = re.compile(rf"{_ALL}|con|prn|aux|nul|(com|lpt)\d|", re.IGNORECASE)
_DUMPED_FILE = re.compile(r"(sm|compute)_\d+[af]?/[\w-]+\.(sass|ptx|cubin|dot|mmd)", re.ASCII)


def write_folder(dump: Dump, folder: Path, inputs: Sequence[Path]) -> int:
    """Write a dump, and return its number of files. An earlier one stays until this is whole."""
    # A path such as `missing/../src` does not exist, and yet leads to a folder that does.
    name_given, folder = folder, folder.resolve()
    is_new = not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        earlier = _earlier_files(folder)
        with tempfile.TemporaryDirectory(prefix=".cudabloat-", dir=folder) as draft:
            files = _write_files(dump, Path(draft))
            _protect(inputs, [*earlier, *(folder / name for name in files)])
            new_paths = {folder / name for name in files if name != _INDEX}.difference(earlier)
            if foreign := sorted(filter(Path.exists, new_paths)):
                raise CudaBloatError(f"{foreign[0]} is not from a dump, and would be replaced")
            for path in earlier:
                path.unlink(missing_ok=True)
                with suppress(OSError):
                    path.parent.rmdir()
            for name in files:
                (folder / name).parent.mkdir(exist_ok=True)
                Path(draft, name).replace(folder / name)
    except BaseException as error:
        if is_new:
            shutil.rmtree(folder, ignore_errors=True)
        if isinstance(error, OSError):
            raise CudaBloatError(f"{name_given}: cannot write it: {error.strerror}") from None
        raise
    return len(files)


def _protect(inputs: Sequence[Path], replaced: Sequence[Path]) -> None:
    """Refuse to replace or remove an input, such as a cubin of an earlier dump."""
    real_inputs = {path.resolve() for path in inputs}
    for path in replaced:
        if path.resolve() in real_inputs:
            raise CudaBloatError(f"{path}: the dump would replace an input; name another folder")


def _write_files(dump: Dump, folder: Path) -> list[str]:
    """Write all files and the index into an empty folder, and return their relative paths."""
    code, stems = dump.code, _file_stems(dump)
    index: list[tuple[str, str, str, str, str]] = []
    written: dict[str, None] = {}

    def append(name: str, data: bytes) -> None:
        (folder / name).parent.mkdir(exist_ok=True)
        with (folder / name).open("ab") as output:
            output.write(data)
        written[name] = None

    def add(function: DumpedFunction, name: str, data: bytes) -> None:
        append(name, data)
        source = code.table.cached(bodies.sources)[function.body] or ""
        index.append((name, function.arch, function.kernel, code.symbol(function.body), source))

    for function, listing, text in dump.texts():
        stem = f"{function.arch}/{stems[function]}"
        texts = {".sass": text} if listing else {}
        if function.ptx is not None:
            texts[".ptx"] = dump.ptx(function)
        for suffix, content in texts.items():
            add(function, stem + suffix, content.encode())
            append(f"{function.arch}/{_ALL}{suffix}", content.encode() + b"\n")
        if listing and dump.extras.graph:
            graph = GRAPHS[dump.extras.graph]
            add(function, stem + graph.suffix, graph.draw(listing, function.kernel).encode())
        if listing and dump.extras.cubins:
            extent = code.extent(function.body)
            digest = (extent.image and extent.image.contents) or ""
            name = f"{function.arch}/{_stem(extent.source or 'image')}-{digest[:8]}.cubin"
            # A cubin is written once, but is in the index for each of its functions.
            add(function, name, b"" if name in written else code.cubin(function.body).data)
    header = ("file", "arch", "kernel", "symbol", "source")
    (folder / _INDEX).write_bytes(to_csv(header, sorted(index)).encode())
    return [*written, _INDEX]


def _file_stems(dump: Dump) -> dict[DumpedFunction, str]:
    """Name each function's files, so that they differ even where a file system ignores case.

    A name depends on the input's other kernels, but not on which of them are selected.
    """
    kernels = dump.code.table.cached(bodies.kernels).present()
    plain = {name: _stem(unscoped(name)) for name in kernels}
    uses, taken = Counter(stem.lower() for stem in plain.values()), Counter[str]()
    stems = {}
    for function in dump.functions:
        stem = plain[function.kernel]
        if uses[stem.lower()] > 1 or len(stem) == _LONGEST_STEM or _RESERVED.fullmatch(stem):
            stem = f"{stem or 'kernel'}-{xxh32_hexdigest(function.kernel.encode())}"
        # Several sources may each have another body under one name.
        path = f"{function.arch}/{stem.lower()}"
        taken[path] += 1
        stems[function] = stem if taken[path] == 1 else f"{stem}-{taken[path]}"
    return stems


def _stem(name: str) -> str:
    words = re.findall(r"[A-Za-z0-9]+", name.replace("(anonymous namespace)", ""))
    return "_".join(words)[:_LONGEST_STEM]


def _earlier_files(folder: Path) -> list[Path]:
    """List the files that an earlier dump wrote, and no others."""
    if not (folder / _INDEX).exists():
        return []
    lines = (folder / _INDEX).read_text("utf-8", "replace").split("\n")
    if not lines[0].startswith("file,arch,kernel,"):
        raise CudaBloatError(f"{folder / _INDEX} is not the index of a dump, and would be replaced")
    names = {name for line in lines if _DUMPED_FILE.fullmatch(name := line.partition(",")[0])}
    archs = {name.partition("/")[0] for name in names}
    names |= {f"{arch}/{_ALL}{suffix}" for arch in archs for suffix in (".sass", ".ptx")}
    return [folder / name for name in names]
