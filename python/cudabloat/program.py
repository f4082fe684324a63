"""Running as a process: the one place where a failure becomes a message and an exit status."""

import gc
import io
import os
import signal
import sys
from collections.abc import Callable

from cudabloat.errors import CudaBloatError, Exit
from cudabloat.files import printable

_INTERRUPTED = 130


def run_program(work: Callable[[], int]) -> int:
    # numpy would start a BLAS thread per core, which takes longer than reading a small library.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # The records hold millions of objects and no cycles.
    gc.disable()
    # Unwinding removes temporary files and stops the workers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        status = work()
        sys.stdout.flush()
        return status
    except CudaBloatError as error:
        complain("error", error.message, error.place)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has left; Python must not try to flush again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        complain(
            "error", ": ".join(map(str, filter(None, (error.filename, error.strerror or error))))
        )
    except MemoryError:
        complain("error", "out of memory")
    except Exception as error:
        # Python's own exit status for this, 1, would read as "over budget".
        if os.environ.get("CUDABLOAT_TRACEBACK"):
            raise
        complain("error", f"a bug in cudabloat, {error!r}; CUDABLOAT_TRACEBACK=1 shows where")
    return Exit.COULD_NOT_TELL


def complain(severity: str, message: str, place: str | None = None) -> None:
    lines = f"{place or 'cudabloat'}: {severity}: {message}".split("\n    ")
    print("\n    ".join(map(printable, lines)), file=sys.stderr)
