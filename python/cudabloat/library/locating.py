"""Finds a copy of a function that has line info.

It looks first in the binary, then in the object that the build made the binary from, and last it
compiles that object's source again with line info. A copy that is not from the binary is compared
with it, as the sources or the objects may have changed since.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Literal, NamedTuple

from cudabloat.base.cache import Cache
from cudabloat.base.errors import CudaBloatError
from cudabloat.base.symbols import without_volatile_marks
from cudabloat.binary.cubin.details import Cubin
from cudabloat.binary.workers import default_jobs
from cudabloat.build_tree.objects import device_objects
from cudabloat.build_tree.recompiling import compile_with_line_info
from cudabloat.build_tree.target_build import TargetBuild
from cudabloat.library.library import Input, Library
from cudabloat.library.loader import open_bytes, open_library
from cudabloat.library.table import bodies
from cudabloat.library.table.code import Code
from cudabloat.library.table.rows import Table

LinesFrom = Literal["binary", "object", "recompiled"]


class CompileSettings(NamedTuple):
    """How sources are compiled again. That is done only in build trees that the user has named."""

    jobs: int | None
    announce: Callable[[str], None] | None
    """It is called with the name of each source, before that is compiled."""


class FunctionCopy(NamedTuple):
    """A copy of a function whose code can be read."""

    code: Code
    body: int
    origin: LinesFrom
    built_at: int | None = None
    """The time of its file. It is None for a copy that was compiled from today's sources."""
    is_as_built: bool = True
    """Whether it has the same code as the function that was measured."""
    has_newer_sources: bool = False
    """Whether it was compiled from files that are newer than the build."""

    @property
    def cubin(self) -> Cubin:
        return self.code.cubin(self.body)

    @property
    def symbol(self) -> str:
        return self.code.symbol(self.body)

    @property
    def digest(self) -> str | None:
        return self.code.table.cached(bodies.digests)[self.body]


class Located(NamedTuple):
    """The best copy of a function that could be found."""

    copy: FunctionCopy | None
    problem: str | None = None
    """Why there is no copy, or only a copy without lines."""


class _ObjectFile(NamedTuple):
    path: Path
    source: str
    target_build: TargetBuild


class _InObject(NamedTuple):
    """A function as one of the build's objects has it."""

    file: _ObjectFile
    copy: FunctionCopy


class Locator:
    """Finds the copies of a library's functions. Without `settings` it compiles nothing."""

    def __init__(self, library: Library, settings: CompileSettings | None = None) -> None:
        self._library, self._code, self._settings = library, library.code, settings
        self._inputs = {id(item.artifact): item for item in library.inputs}
        self._objects_of, self._opened = cache(_objects_of), cache(self._open)

    def locate(self, wanted: Iterable[int]) -> dict[int, Located]:
        """Find each of these bodies. Their sources are compiled once each, in parallel."""
        located, to_compile = {}, {}
        for body in wanted:
            item, has_lines = self._input_of(body), self._code.has_lines(body)
            in_binary = None
            if item.binaries:
                in_binary = FunctionCopy(self._code, body, "binary", _newest_time(item.binaries))
            if in_binary and has_lines:
                located[body] = Located(in_binary)
                continue
            may_compile = bool(self._settings and item.tree)
            in_object = None
            # Make deletes an artifact that fails its budget, but leaves the objects.
            if item.target_build and (has_lines or may_compile):
                in_object = self._find_in_objects(item.target_build, body)
            if in_object and in_object.copy.code.has_lines(in_object.copy.body):
                located[body] = Located(in_object.copy)
            elif in_object and may_compile:
                to_compile[body] = in_object
            else:
                located[body] = Located(in_binary, self._why_no_lines(body))
        return located | self._compile_again(to_compile)

    def _input_of(self, body: int) -> Input:
        return self._inputs[id(self._code.extent(body).artifact)]

    def _why_no_lines(self, body: int) -> str:
        item = self._input_of(body)
        if item.commit:
            return f"{item.path}: a record holds no code; build that commit to see its lines"
        if self._code.has_lines(body):
            return f"{item.path}: a manifest holds no code, and its artifact is not beside it"
        if item.tree:
            return (
                f"{item.artifact.file} has no line info, and none of the build's objects has this "
                "SASS, as when it comes from link-time optimization, a prebuilt library or a "
                "custom command; compile that code with -lineinfo"
            )
        return (
            f"{item.artifact.file} has no line info; compile it with -lineinfo, "
            "or name its build folder, from which explain compiles the sources again"
        )

    def _find_in_objects(self, target_build: TargetBuild, body: int) -> _InObject | None:
        """Find a function in a target's objects. A copy that is as it was built is preferred."""
        source = self._library.table.cached(bodies.sources)[body]
        files, changed = self._objects_of(target_build), None
        for file in [file for file in files if file.source == source] or files:
            code = self._opened(file)
            if (namesake := self._namesake(code, body)) is not None:
                copy = FunctionCopy(code, namesake, "object", _newest_time([file.path]))
                if self._is_as_built(copy, body):
                    return _InObject(file, copy)
                changed = changed or _InObject(file, copy._replace(is_as_built=False))
        return changed

    def _is_as_built(self, copy: FunctionCopy, body: int) -> bool:
        built, copied = self._code.extent(body).contents, copy.code.extent(copy.body).contents
        assert built and copied
        # A device link fills in addresses, and so changes every digest.
        if copied.relocatable and not built.relocatable:
            return copy.code.sizes[copy.body] == self._code.sizes[body]
        return copy.digest == self._library.table.cached(bodies.digests)[body]

    def _namesake(self, code: Code, body: int) -> int | None:
        """Return the body in `code` with the symbol and architecture of the library's `body`."""
        key = without_volatile_marks(self._code.symbol(body)), self._code.extent(body).arch
        return code.table.cached(_by_symbol_and_arch).get(key)

    def _open(self, file: _ObjectFile) -> Code:
        item = open_library([file.path], jobs=1).input
        return self._code_of(item, file.target_build)

    def _code_of(self, item: Input, target_build: TargetBuild) -> Code:
        return self._library.with_inputs([replace(item, target_build=target_build)]).code

    def _compile_again(self, functions: dict[int, _InObject]) -> dict[int, Located]:
        """Compile the objects of these functions with line info, and find each in the result."""
        if not self._settings or not functions:
            return {}
        announce = self._settings.announce or (lambda _: None)
        stored = Cache("lineinfo", self._library.table.files.use_cache)
        with ThreadPoolExecutor(self._settings.jobs or default_jobs()) as pool:
            runs = {
                file: pool.submit(
                    compile_with_line_info,
                    file.target_build,
                    file.path,
                    stored,
                    partial(announce, file.source),
                )
                for file in dict.fromkeys(file for file, _ in functions.values())
            }

        @cache
        def compiled_code(file: _ObjectFile) -> Code:
            item = open_bytes(runs[file].result().data, file.path.name, jobs=1).input
            return self._code_of(item, file.target_build)

        def compiled_copy(body: int, file: _ObjectFile, built: FunctionCopy) -> Located:
            try:
                code = compiled_code(file)
            except CudaBloatError as error:
                return Located(built, f"could not compile {file.source} again: {error}")
            namesake = self._namesake(code, body)
            if namesake is None:
                return Located(built, f"{file.source} no longer has this code; build again")
            if not code.has_lines(namesake):
                return Located(built, f"compiling {file.source} again gave no line info")
            is_newer = runs[file].result().has_input_newer_than(file.path)
            copy = FunctionCopy(code, namesake, "recompiled", has_newer_sources=is_newer)
            is_as_built = built.is_as_built and copy.digest == built.digest
            return Located(copy._replace(is_as_built=is_as_built))

        return {body: compiled_copy(body, *in_object) for body, in_object in functions.items()}


def _objects_of(target_build: TargetBuild) -> list[_ObjectFile]:
    return [
        _ObjectFile(path, source, holder)
        for holder in target_build.with_linked_libraries()
        for path, source in device_objects(holder).items()
        if path.is_file()
    ]


def _by_symbol_and_arch(table: Table) -> dict[tuple[str, str | None], int]:
    pairs = zip(table.cached(bodies.symbols).tolist(), table.cached(bodies.archs).tolist())
    return {
        (without_volatile_marks(symbol or ""), arch): body
        for body, (symbol, arch) in enumerate(pairs)
    }


def _newest_time(files: Iterable[Path]) -> int:
    return max(file.stat().st_mtime_ns for file in files)
