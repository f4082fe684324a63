"""Keeps two steps from checking one target, or from running workers, at the same time.

The targets that link one OBJECT library may all get to it at once.
"""

import os
import sys

if sys.platform == "win32":
    import msvcrt
    import time

    def _lock(descriptor: int) -> None:
        # Nobody else could read a locked byte, so this one lies far beyond the end of the file.
        os.lseek(descriptor, 2**30, os.SEEK_SET)
        # The waiting mode of this function tries only once a second, and gives up after ten.
        while True:
            try:
                return msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            except PermissionError:
                time.sleep(0.02)

else:
    import fcntl

    def _lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX)


class FileLock:
    """A context that waits for the lock of a file, which it opens with `flags`."""

    def __init__(self, path: str, flags: int) -> None:
        self._path, self._flags = path, flags
        self._descriptor: int | None = None

    def __enter__(self) -> None:
        try:
            self._descriptor = os.open(self._path, self._flags, 0o666)
            _lock(self._descriptor)
        except OSError:
            return  # On a file system without locks, the work is merely done twice.

    def __exit__(self, *_: object) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)


class TargetLock(FileLock):
    """A context that waits for the lock of `<target>.<config>`."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name}.request", os.O_RDONLY)


class WorkersLock(FileLock):
    """A context that waits until no other step of the build tree runs workers."""

    def __init__(self, state_folder: str) -> None:
        super().__init__(f"{state_folder}/workers.lock", os.O_RDWR | os.O_CREAT)
