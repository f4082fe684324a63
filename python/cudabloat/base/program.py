"""Runs CudaBloat as a process, and writes to its stdout and stderr.

This is the one place where a failure becomes a message and an exit status. Results go to stdout,
and all of them through `write_stdout`. Errors, warnings and notes go to stderr in the form of a
compiler's diagnostics, which editors and CI services know how to follow.
"""

import gc
import io
import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from cudabloat.base.errors import CudaBloatError, Exit
from cudabloat.base.files import printable

_INTERRUPTED = 130
_INDENT = "    "


def run_program(work: Callable[[], int]) -> int:
    """Run `work`, and return the exit status.

    No exception may reach the interpreter. It would exit with 1, which means "over budget".
    """
    # numpy would start a BLAS thread per core, which takes longer than reading a small library.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # The records hold millions of objects and no cycles, so a collection would find nothing.
    gc.disable()
    # SIGTERM unwinds the stack as Ctrl-C does, which removes temporary files and stops the workers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout, sys.stderr = _prepare_stream(sys.stdout), _prepare_stream(sys.stderr)
    try:
        status = work()
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        return Exit.COULD_NOT_TELL  # The reader, such as `head`, has left.
    except Exception as error:
        with suppress(OSError):
            print_exception(error)
        return Exit.COULD_NOT_TELL
    finally:
        _flush_or_discard(sys.stdout)
        _flush_or_discard(sys.stderr)
        # Otherwise the interpreter would scan all objects for cycles as it exits.
        gc.freeze()


@contextmanager
def reader_may_leave() -> Iterator[None]:
    """Go on if the reader, such as `head`, has left. This is for a status that is a verdict."""
    try:
        yield
    except BrokenPipeError:
        _flush_or_discard(sys.stdout)
        _flush_or_discard(sys.stderr)


def write_stdout(text: str, as_utf8: bool = False) -> None:
    """Write text that its format has already escaped.

    People get the encoding of their locale. Use `as_utf8` for what a program reads, which has the
    same bytes whatever the locale or the system is.
    """
    if as_utf8 and isinstance(sys.stdout, io.TextIOWrapper):
        # CMake must get a path's own bytes back, even if they are not UTF-8.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape", newline="\n")
    sys.stdout.write(text)


def print_line(line: str) -> None:
    """Escape one line for a terminal, and write it to stdout."""
    write_stdout(f"{printable(line)}\n")


def as_printed(lines: Iterable[str]) -> bytes:
    """Return the bytes that printing some lines gives, for a later process to print them again."""
    return "".join(f"{line}\n" for line in lines).encode(sys.stderr.encoding, "backslashreplace")


def escape_message(message: str) -> str:
    """Escape a message for a terminal, and keep only the line breaks that an indent follows.

    An indented line cannot be mistaken for the start of another diagnostic.
    """
    return f"\n{_INDENT}".join(map(printable, message.split(f"\n{_INDENT}")))


def diagnostic(severity: str, message: str, place: str | None = None) -> str:
    """Format a message as a compiler does: `file:line: error: message`."""
    return escape_message(f"{place or 'cudabloat'}: {severity}: {message}")


def diagnostic_detail(line: str) -> str:
    """Format a line that continues the diagnostic above it."""
    return _INDENT + printable(line)


def print_diagnostic(severity: str, message: str, place: str | None = None) -> None:
    # With its line end in one write, it does not mix with a diagnostic of another thread.
    sys.stderr.write(f"{diagnostic(severity, message, place)}\n")


def print_exception(error: Exception, severity: str = "error") -> None:
    """Print an exception as a diagnostic. Only a bug has a traceback, and only on request."""
    if isinstance(error, CudaBloatError):
        print_diagnostic(severity, error.message, error.place)
    elif isinstance(error, OSError):
        cause = error.strerror or str(error)
        print_diagnostic(severity, f"{error.filename}: {cause}" if error.filename else cause)
    elif isinstance(error, MemoryError):
        print_diagnostic(severity, "out of memory")
    elif os.environ.get("CUDABLOAT_TRACEBACK"):
        print_diagnostic(severity, "a bug in cudabloat")
        sys.excepthook(type(error), error, error.__traceback__)
    else:
        message = f"a bug in cudabloat, {error!r}; CUDABLOAT_TRACEBACK=1 shows where"
        print_diagnostic(severity, message)


def _prepare_stream(stream: TextIO | None) -> TextIO:
    """Make a standard stream take any character, and pass each line on at once."""
    if stream is None:
        # The stream was closed before the start. Writing to a read-only file fails in the same way.
        stream = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    if isinstance(stream, io.TextIOWrapper):
        # On Windows a pipe gets the ANSI code page, which cannot spell every path, and which
        # neither the console nor CMake reads.
        is_ansi = sys.platform == "win32" and not os.environ.get("PYTHONIOENCODING")
        encoding = "utf-8" if is_ansi else stream.encoding
        stream.reconfigure(encoding=encoding, errors="backslashreplace", line_buffering=True)
    return stream


def _flush_or_discard(stream: TextIO) -> None:
    """Flush a stream, and discard what cannot be written.

    Otherwise the interpreter would try again as it exits, and end with its own message and status.
    """
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
