"""Reads and writes the files by which one build step tells the later ones what it has done.

The script of a build step imports this, so it imports next to nothing. That rules out `json`, and
the files are in Python's `marshal` format, behind a checksum. One that is missing or damaged only
costs the time to do its work again.
"""

import marshal
import os
import zlib

from cudabloat import __version__
from cudabloat.base.replacing import replace_files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any, TypedDict

    from cudabloat.base.replacing import AnyPath

    Stamps = dict[str, tuple[int, int, int] | None]
    """The size and the times of some files by their paths, or None for one that is missing."""

    class SharedOutcome(TypedDict):
        """The contents of `<target>.<config>.outcome`: the verdicts, for the other steps."""

        settings: bytes
        """The target's request and plan, for which the verdicts hold."""
        files: list[tuple[int, int]]
        """The size and the time of each file that they are about."""
        json: bytes
        """The `Outcome`, without the figures, which no audit needs."""
        applied: set[str]
        """The budgets that were not skipped."""
        unmatched: set[tuple[str, str]]
        """Each pattern or bound that has found nothing in this target, after its budget."""
        sought: set[tuple[str, str]]
        """Those of `unmatched` that must find something in another target."""


AUDIT_PLAN_FILE = "audit_plan.json"
IN_ALL_FILE = "in_all.txt"
"""It has a line for each watched target in `all`. That is `scanned NAME` for a target that shows no
sign of CUDA and has a step of its own, and `always NAME` for any other."""


def write_mark(path: "AnyPath", value: object) -> None:
    data = marshal.dumps(value)  # type: ignore[arg-type]
    replace_files([(path, (_checksum(data), data))])


def read_mark(path: "AnyPath") -> "Any":
    """Return what `write_mark` has written, or None."""
    try:
        with open(path, "rb") as file:
            checksum, data = file.read(4), file.read()
    except OSError:
        return None
    return marshal.loads(data) if data and checksum == _checksum(data) else None


def stamps_of(paths: "Iterable[AnyPath]") -> "Stamps":
    return {os.fspath(path): _stamp_of(path) for path in paths}


def are_current(stamps: "Stamps | None") -> bool:
    """Tell whether there are stamps, and their files are as they were."""
    return stamps is not None and all(_stamp_of(path) == stamp for path, stamp in stamps.items())


def settings_in(request: "AnyPath", plan: "AnyPath") -> bytes:
    """Return the `settings` of an outcome, as these files are now."""
    with open(request, "rb") as request_file, open(plan, "rb") as plan_file:
        return request_file.read() + plan_file.read()


def sizes_and_times(files: "Iterable[AnyPath]") -> list[tuple[int, int]]:
    """Return the `files` of an outcome. Unlike stamps, they hold for a copy of the build tree."""
    return [(status.st_size, status.st_mtime_ns) for status in map(os.stat, files)]


def _stamp_of(path: "AnyPath") -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    # A compiler's launcher may give every object the same mtime, but cannot set the ctime.
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _checksum(data: bytes) -> bytes:
    """Return a checksum that holds only for this release and this version of the format."""
    versions = zlib.crc32(f"{__version__} {marshal.version}".encode())
    return zlib.crc32(data, versions).to_bytes(4, "little")
