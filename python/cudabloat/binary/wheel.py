"""Wheels and other zip files, with what each stretch of a member costs in them."""

import lzma
import zipfile
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from cudabloat.binary.damage import MAX_MEMBER_SIZE, Damage, check_limit

_ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except _ZIP_ERRORS as error:
        raise Damage(f"cannot unzip it ({error or 'it ends early'})") from None


class ZipCost:
    """The compressed bytes behind each range of a member.

    An even share would be far off: host code deflates to a quarter, and compressed fatbins
    hardly at all. So the position in the zip file is noted as the member is inflated.
    """

    def __init__(self, inflated: list[int], zipped: list[int]) -> None:
        self._inflated, self._zipped = inflated, zipped

    def up_to(self, offset: int) -> int:
        after = bisect_right(self._inflated, offset)
        if after == len(self._inflated):
            return self._zipped[-1]
        (start, end), (low, high) = (
            points[after - 1 : after + 1] for points in (self._inflated, self._zipped)
        )
        return low + (high - low) * (offset - start) // (end - start)


class Wheel:
    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file = file
        with _as_damage():
            self._zip = zipfile.ZipFile(file)
        self.members = [member for member in self._zip.infolist() if not member.is_dir()]
        if sum(member.compress_size for member in self.members) > size:
            raise Damage("its members overlap, or claim more bytes than it has")
        total = sum(member.file_size for member in self.members)
        check_limit(total, MAX_MEMBER_SIZE, "its installed size")

    def head(self, member: zipfile.ZipInfo, size: int) -> bytes:
        with _as_damage(), self._zip.open(member) as stream:
            return stream.read(size)

    def inflate(self, member: zipfile.ZipInfo, destination: Path) -> ZipCost:
        inflated, zipped = [0], [0]
        with destination.open("wb") as output:
            for chunk, consumed in self._chunks(member):
                output.write(chunk)
                inflated.append(inflated[-1] + len(chunk))
                zipped.append(min(consumed, member.compress_size))
        zipped[-1] = member.compress_size
        return ZipCost(inflated, zipped)

    def _chunks(self, member: zipfile.ZipInfo) -> Iterator[tuple[bytes, int]]:
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Damage("it is compressed by another method than deflate")
        # zipfile reads one step ahead, so the step bounds the error.
        step = min(max(member.file_size // 8192, 4096), 65536)
        with _as_damage(), self._zip.open(member) as stream:
            start = self._file.tell()
            while chunk := stream.read(step):
                yield chunk, self._file.tell() - start
