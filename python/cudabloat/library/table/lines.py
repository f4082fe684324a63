"""Maps the offsets in a function's code to source lines, and adds up figures by line.

Every question about lines goes through a `LineIndex`, which `Code.line_index` builds: the dimension
`line`, `explain`, `lint`, a profile, the HTML page and the notes on a failed budget. So all of them
give an instruction the same line, which is the innermost one that the user can edit.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from cudabloat.base.files import printable
from cudabloat.base.names import function_name, signatures, without_return_type
from cudabloat.binary.cubin.line_table import Chain, Frame, LineMap
from cudabloat.library.table.rows import Ints

# nvcc finds its headers relative to its own folder, as in `bin/../include`. Other compilers, and
# CMake, name the folder directly. Each pattern is narrow, as a user's own folder may be named much
# the same: `nvidia` is the usual account on a Jetson.
_SYSTEM_HEADER = re.compile(
    r"/bin/+\.\./+include/|/targets/\w+-linux/include/|/(?:CUDA/v|cuda/)[\d.]+/include/"
    r"|-packages/nvidia/\w+/include/|/nvidia/(?:cu\d+|cuda_(?:runtime|nvcc|cccl)|curand)/include/"
    r"|^/(?:usr/local|opt)/cuda[-\d.]*/include/|(?:^|/sysroot)/usr/include/"
    r"|/include/c\+\+/v?\d|/lib/clang/\d|/lib/gcc/\w+-|/VC/Tools/MSVC/|/Windows Kits/"
)

_Key = TypeVar("_Key", bound=Hashable)
_NewKey = TypeVar("_NewKey", bound=Hashable)


@lru_cache(4096)
def is_system_header(file: str) -> bool:
    """Tell whether a header is CUDA's or the system's, which its user cannot edit."""
    return bool(_SYSTEM_HEADER.search(file))


def user_frame(chain: Chain) -> Frame | None:
    """Return the innermost frame outside the system's headers, or else the outermost frame."""
    outside = (frame for frame in chain if not is_system_header(frame.file))
    return next(outside, chain[-1] if chain else None)


class CodeLocation(NamedTuple):
    """Where some instructions come from."""

    function: str
    """The symbol of the function that holds them and was not inlined."""
    chain: Chain

    @property
    def frame(self) -> Frame | None:
        """Return the source line for which the instructions count, if they have one."""
        return user_frame(self.chain)


@dataclass(frozen=True)
class LineIndex(Generic[_Key]):
    """One function's code, cut into ranges of offsets that each have a key.

    The keys start out as `CodeLocation`s, and `grouped_by` turns them into coarser ones.
    """

    keys: list[_Key]
    """The distinct keys, in the order of the code."""
    starts: Ints
    """The offset at which each range starts. The first is 0."""
    key_of_range: Ints
    size: int

    def at(self, offset: int) -> _Key:
        return self.keys[int(self.key_of_range[self.starts.searchsorted(offset, "right") - 1])]

    def tally(self, offsets: ArrayLike, weights: ArrayLike | None = None) -> Counter[_Key]:
        """Add up the weights of the instructions at `offsets` by key. The default weight is 1.

        The keys keep the order of the code, and those whose sum is 0 are left out.
        """
        ranges = self.starts.searchsorted(np.asarray(offsets), "right") - 1
        sums = np.bincount(self.key_of_range[ranges], weights).astype(np.int64)
        keys = map(self.keys.__getitem__, sums.nonzero()[0].tolist())
        return Counter(dict(zip(keys, sums[sums != 0].tolist())))

    def code_sizes(self) -> Counter[_Key]:
        """Return the bytes of code that each key has."""
        return self.tally(self.starts, np.diff(self.starts, append=self.size))

    def grouped_by(self, new_key: Callable[[_Key], _NewKey]) -> "LineIndex[_NewKey]":
        """Return the same ranges under new keys, which several of the old keys may share."""
        keys, numbers = _numbered(map(new_key, self.keys))
        return LineIndex(keys, self.starts, numbers[self.key_of_range], self.size)


def index_lines(
    line_map: LineMap | None, functions: Mapping[int, str], size: int
) -> LineIndex[CodeLocation]:
    """Index `size` bytes of code. `functions` has the symbols in it by their offsets, from 0 on."""
    chains = dict(zip(*line_map)) if line_map else {}
    starts = sorted({0, *(start for start in (*functions, *chains) if start < size)})
    locations = [CodeLocation(functions[0], chains.get(0, ()))]
    for start in starts[1:]:
        function, chain = locations[-1]
        locations.append(CodeLocation(functions.get(start, function), chains.get(start, chain)))
    keys, numbers = _numbered(locations)
    return LineIndex(keys, np.array(starts), numbers, size)


def _numbered(keys: Iterable[_Key]) -> tuple[list[_Key], Ints]:
    """Return the distinct keys, and the position among those of each key that was given."""
    positions: dict[_Key, int] = {}
    numbers = [positions.setdefault(key, len(positions)) for key in keys]
    return list(positions), np.array(numbers)


class FrameNames:
    """Names for the files and functions of a line table, which are the same on every machine.

    A file below the folder `project` is named by its path from there, and any other file by its
    base name. `function` gives a symbol's signature, and `bare_function` drops all its arguments.
    """

    def __init__(self, project: str | None) -> None:
        self._project = project
        self.file = cache(self._file)
        self.function = cache(self._function)
        self.bare_function = cache(self._bare_function)

    def label(self, frame: Frame) -> str:
        """Return the `file:line` of a frame."""
        return f"{self.file(frame.file)}:{frame.line}"

    def _file(self, path: str) -> str:
        path = posixpath.normpath(path)
        if self._project and path.startswith(f"{self._project}/") and not is_system_header(path):
            return printable(path.removeprefix(f"{self._project}/"))
        return printable(posixpath.basename(path))

    def _function(self, symbol: str) -> str:
        return without_return_type(signatures([symbol])[0])

    def _bare_function(self, symbol: str) -> str:
        return function_name(signatures([symbol])[0])
