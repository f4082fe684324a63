"""Replaces and removes files that other processes may be reading.

The script of a build step imports this, so it imports next to nothing. `files.py` has the functions
for all other code, which turn a failure into a message.
"""

import os
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    AnyPath = str | os.PathLike[str]

# Windows reports a file that is in use as ERROR_ACCESS_DENIED or as ERROR_SHARING_VIOLATION.
_IN_USE_ERRORS = (5, 32)
_IN_USE_SECONDS = 5


def replace_files(contents: "Iterable[tuple[AnyPath, Iterable[bytes]]]") -> None:
    """Give each file its new chunks of bytes, but none unless all of them could be written.

    A reader sees the old file or the new one. An `OSError` names the path as it was given.
    """
    temporaries: dict[AnyPath, str] = {}
    try:
        for path, chunks in contents:
            # A device such as /dev/stdout must not be replaced by a regular file.
            if os.path.exists(path) and not os.path.isfile(path):
                destination, mode = path, "wb"
            else:
                folder = os.path.dirname(os.path.realpath(path))
                os.makedirs(folder, exist_ok=True)
                name = f".cudabloat-{os.urandom(8).hex()}.tmp"
                destination = temporaries[path] = os.path.join(folder, name)
                mode = "xb"
            with open(destination, mode) as file:
                file.writelines(chunks)
        for path, temporary in list(temporaries.items()):
            _retry_while_in_use(os.replace, temporary, os.path.realpath(path))
            del temporaries[path]
    except OSError as error:
        error.filename = path
        raise
    finally:
        for temporary in filter(os.path.lexists, temporaries.values()):
            remove_file(temporary)


def remove_file(path: "AnyPath") -> None:
    """Remove a file, if it is there."""
    try:
        _retry_while_in_use(os.unlink, path)
    except FileNotFoundError:
        return


def _retry_while_in_use(change: "Callable[..., object]", *paths: "AnyPath") -> None:
    """Replace or remove a file, which Windows refuses while any program has it open.

    That may be the build step of another target, a virus scanner, or an indexer.
    """
    deadline = time.monotonic() + _IN_USE_SECONDS
    while True:
        try:
            change(*paths)
            return
        except PermissionError as error:
            if getattr(error, "winerror", 0) not in _IN_USE_ERRORS or time.monotonic() > deadline:
                raise
        time.sleep(0.02)
