"""Finding and running other programs."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from cudabloat.errors import ToolError


def find_tool(name: str, near: Path | None = None) -> Path | None:
    """The program `name`, or None.

    The variable `CUDABLOAT_<NAME>` overrides the search; set empty, it turns the program off.
    `near` is the folder of the build's compiler, whose own tools know its GPUs best.
    """
    variable = f"CUDABLOAT_{name.upper()}"
    chosen = os.environ.get(variable)
    if chosen == "":
        return None
    if chosen:
        found = shutil.which(chosen)
        if not found:
            raise ToolError(f"{variable} is '{chosen}', which is not a program")
    else:
        found = shutil.which(name, path=os.pathsep.join(map(str, _search_path(near))))
    return Path(found) if found else None


def _search_path(near: Path | None) -> Iterator[Path]:
    if near:
        yield near
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        if home := os.environ.get(variable):
            yield Path(home, "bin")
    yield from map(Path, os.get_exec_path())
    for folder in filter(None, sys.path):
        yield from sorted(Path(folder).glob("nvidia/cu[0-9]*/bin"), reverse=True)
    yield Path("/usr/local/cuda/bin")


def run_tool(
    command: Sequence[str | Path], *, stdin: str = "", check: bool = True
) -> subprocess.CompletedProcess[str]:
    """Run `command` without a shell and capture what it prints."""
    try:
        result = subprocess.run(
            command, input=stdin, capture_output=True, encoding="utf-8", errors="replace"
        )
    except OSError as error:
        raise ToolError(f"{command[0]}: cannot run it: {error.strerror}") from None
    if check and result.returncode:
        cause = result.stderr.strip().partition("\n")[0] or f"exit status {result.returncode}"
        raise ToolError(f"{command[0]} failed: {cause}")
    return result
