"""Compiles one of a build's sources again with line info, and writes nothing to the build tree."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from xxhash import xxh3_128_hexdigest

from cudabloat.base.cache import Cache
from cudabloat.base.errors import ToolError
from cudabloat.base.tools import program_identity, run_tool
from cudabloat.build_tree.commands import CompileCommand, compile_command
from cudabloat.build_tree.make_files import read_depfile
from cudabloat.build_tree.target_build import TargetBuild

# These options name a file to write, or ask for one.
_OUTPUTS_WITH_VALUE = {
    *("-o", "--output-file", "-odir", "--output-directory", "-keep-dir", "--keep-dir"),
    *("-MF", "--dependency-output", "-MT", "--dependency-target-name", "-MQ", "-MJ"),
    *("-time", "--time", "-fdevice-time-trace", "--fdevice-time-trace"),
}
_OUTPUTS = {
    *("-MD", "--generate-dependencies-with-compile", "-MP", "--generate-dependency-targets"),
    *("-MMD", "--generate-nonsystem-dependencies-with-compile", "-ftime-trace"),
    *("-keep", "--keep", "-save-temps", "--save-temps", "-objtemp", "--objdir-as-tempdir"),
}
# A fatbin needs no host compilation, which takes time, and whose options may write anywhere.
_WITHOUT_HOST_CODE = {
    "-c": ["-fatbin"],
    "--compile": ["-fatbin"],
    "-dc": ["-rdc=true", "-fatbin"],
    "--device-c": ["-rdc=true", "-fatbin"],
}
_COMPILER_ENVIRONMENT = (
    *("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "CPATH", "CPLUS_INCLUDE_PATH"),
)


class Recompiled(NamedTuple):
    """The compiler's output, and the files that it was made from."""

    data: bytes
    inputs: list[tuple[bytes, str]]
    """The path and the digest of the source and of each header."""

    def has_same_inputs(self) -> bool:
        return all(_digest(_path(name)) == digest for name, digest in self.inputs)

    def has_input_newer_than(self, output: Path) -> bool:
        written = output.stat().st_mtime_ns
        return any(_path(name).stat().st_mtime_ns > written for name, _ in self.inputs)


def compile_with_line_info(
    target_build: TargetBuild, output: Path, cache: Cache, announce: Callable[[], None]
) -> Recompiled:
    """Return the code of the object `output` with line info, from its sources as they are now.

    `announce` is called before the compiler runs, and so not if the cache has the result.
    """
    command = compile_command(target_build, output)
    # FindCUDA does not set that variable, and has no launcher.
    compiler = target_build.request["CMAKE_CUDA_COMPILER"] or command.words[0]
    compiler = _as_spelled_in(command.words, compiler)
    words, variables = _without_launcher(command.words, compiler)
    words = list(_without_outputs(words))
    if target_build.request["CMAKE_CUDA_COMPILER_ID"] == "Clang":
        words.append("-gline-tables-only")
    else:
        words.append("-lineinfo")
        if words[0] == compiler:
            words = [new for word in words for new in _WITHOUT_HOST_CODE.get(word, [word])]

    program = shutil.which(words[0])
    identity = program and program_identity(Path(program))
    environment = [os.environ.get(name) for name in _COMPILER_ENVIRONMENT]
    key = cache.key(words, str(command.folder), variables, identity, environment, str(output))
    # A new header may have come to shadow one of the inputs, which their digests cannot show. So an
    # entry holds only until the build compiles the object again.
    built_at = output.stat().st_mtime_ns
    if entry := cache.get(key):
        cached: Recompiled
        cached_for, cached = msgspec.msgpack.decode(entry, type=tuple[int, Recompiled])
        if cached_for == built_at and cached.has_same_inputs():
            return cached
    announce()
    result, is_cacheable = _compile(CompileCommand(words, command.folder), variables)
    if is_cacheable:
        cache.put(key, msgspec.msgpack.encode((built_at, result)), str(output))
    return result


def _as_spelled_in(words: list[str], compiler: str) -> str:
    """Return the word that names the compiler. On Windows, that is often its short (8.3) path."""
    if compiler not in words:
        for word in words:
            with suppress(OSError):
                if Path(word).samefile(compiler):
                    return word
    return compiler


def _without_launcher(words: list[str], compiler: str) -> tuple[list[str], dict[str, str]]:
    """Return the compiler's own command, and the variables that its launcher sets.

    A launcher such as ccache, or a linter, would keep files of its own.
    """
    start = words.index(compiler) if compiler in words else 0
    end = words.index("&&", start) if "&&" in words[start:] else len(words)
    assignments = (word.split("=", 1) for word in words[:start] if re.match(r"\w+=", word))
    return words[start:end], dict(assignments)


def _without_outputs(words: list[str]) -> Iterator[str]:
    remaining = iter(words)
    for word in remaining:
        if word in _OUTPUTS_WITH_VALUE:
            next(remaining, None)
        elif word.partition("=")[0] not in _OUTPUTS | _OUTPUTS_WITH_VALUE:
            yield word
            if word.startswith("-X") and "=" not in word:
                yield next(remaining, "")  # The compiler passes this word on to another program.


def _compile(command: CompileCommand, variables: dict[str, str]) -> tuple[Recompiled, bool]:
    """Run the compiler, and tell whether its result may be cached.

    It may be if the inputs are known, and none was edited while the compiler ran.
    """
    with tempfile.TemporaryDirectory(prefix="cudabloat-") as scratch:
        output, depfile = Path(scratch, "code.o"), Path(scratch, "code.d")
        started = Path(scratch).stat().st_mtime_ns
        words = [*command.words, "-MD", "-MT", "code", "-MF", str(depfile), "-o", str(output)]
        if "-fatbin" in words:
            # NVCC_APPEND_FLAGS, or a wrapper, may ask for the intermediate files.
            words += ["--keep-dir", scratch]
        result = run_tool(words, check=False, cwd=command.folder, env={**os.environ, **variables})
        if result.returncode or not output.exists():
            lines = (result.stderr + result.stdout).strip().splitlines()
            errors = [line for line in lines if re.search("error|fatal", line)]
            cause = next(iter(errors or lines), f"exit status {result.returncode}")
            raise ToolError(f"{Path(words[0]).name} failed: {cause}")
        names = read_depfile(depfile) if depfile.exists() else []
        data, paths = output.read_bytes(), [command.folder / name for name in names]
    inputs = [(os.fsencode(path), digest) for path in paths if (digest := _digest(path))]
    are_unchanged = all(path.exists() and path.stat().st_mtime_ns <= started for path in paths)
    return Recompiled(data, inputs), bool(paths) and are_unchanged


def _digest(path: Path) -> str:
    try:
        return xxh3_128_hexdigest(path.read_bytes())
    except OSError:
        return ""


def _path(name: bytes) -> Path:
    return Path(os.fsdecode(name))
