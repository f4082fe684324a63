"""Tells the configure step whether this interpreter can run a build step, and lists the metrics.

Loading all that a step needs takes as long as the step. So the answer is cached for as long as the
same files would be loaded, and this module must import quickly.
"""

import json
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cudabloat.base.errors import CudaBloatError
from cudabloat.base.files import write_atomically


def known_metrics(state: Path) -> list[str]:
    """Return the metrics as CMake spells them, or raise an error that says why no step can run."""
    cache_file = state / "probe.json"
    with suppress(OSError, ValueError, TypeError):
        metrics, files, stamps = json.loads(cache_file.read_bytes())
        if stamps == _stamps(files):
            return list(metrics)
    metrics, files = _import_build_step()
    write_atomically(cache_file, json.dumps([metrics, files, _stamps(files)]).encode())
    return list(metrics)


def _import_build_step() -> tuple[list[str], list[str]]:
    """Load all that a step needs. Return the metrics, and the files that were loaded."""
    try:
        import elftools  # noqa: F401

        from cudabloat.base.names import signatures
        from cudabloat.binary.cubin.opcodes import TABLES, known_mnemonics
        from cudabloat.hook.step.analyzer import judging, measuring  # noqa: F401
        from cudabloat.library.table.metrics import METRICS
        from cudabloat.verbs.check.gate import judge  # noqa: F401
    except ImportError as error:
        raise CudaBloatError(str(error).strip().partition("\n")[0]) from None
    signatures(["_Z1fv"])  # This loads the demangler.
    metrics = [*map(str.upper, METRICS), *(f"OP_{name}" for name in sorted(known_mnemonics()))]
    modules = (getattr(module, "__file__", None) for module in list(sys.modules.values()))
    return metrics, [*filter(None, modules), *map(str, (TABLES, *TABLES.iterdir()))]


def _stamps(files: Iterable[str]) -> list[str]:
    """Describe the present state of the interpreter, of its search paths and of `files`.

    A newly installed module changes a folder of `sys.path`. The state folder is on that path too,
    but is left out, as it changes all the time.
    """
    folders = (folder for folder in sys.path if folder != str(Path.cwd()))
    libraries = os.environ.get("LD_LIBRARY_PATH", "")
    return [libraries, *map(_stamp, (sys.executable, *folders, *files))]


def _stamp(name: str) -> str:
    try:
        status = os.stat(name)  # noqa: PTH116
    except OSError:
        return name
    return f"{name} {status.st_size} {status.st_ctime_ns} {status.st_mtime_ns}"
