"""These records hold what a program did, as Nsight Systems saw it.

Times are in nanoseconds. In a trace from the cache they are None.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from cudabloat.base.arch import Arch
from cudabloat.base.errors import NotMeasured, QueryError, did_you_mean
from cudabloat.base.names import kernel_names

_ALLOCATES = re.compile(r"Malloc|Alloc|Free|HostRegister|MemCreate|MemRelease|Array(3D)?Create")
_SYNCHRONIZES = re.compile(r"Synchronize|^cu(da)?Memcpy(?!.*Async)|^cu(daFree|MemFree)(Host)?$")

WHOLE_GRAPHS = (
    "CUDA graphs were traced as a whole, so the kernels and copies in them are unknown; "
    "record with nsys profile --cuda-graph-trace=node, or with cudabloat trace"
)

Dimensions = tuple[int, int, int]


class Gpu(NamedTuple):
    """A GPU as a trace describes it."""

    name: str
    arch: Arch
    memory_bandwidth: int | None
    """The peak, in bytes a second."""
    l2_size: int | None = None


class Setup(NamedTuple):
    """How a kernel was launched. Launches of one symbol are alike if this is the same."""

    grid: str
    """Its dimensions, such as `128` or `16x16`."""
    block: str
    registers: int
    shared: int
    """The bytes of static and dynamic shared memory together."""


class Launch(Struct, gc=False):
    """One run of a kernel."""

    kernel: str
    """The stable name, as in a manifest."""
    symbol: str
    gpu: Gpu | None
    grid: Dimensions
    block: Dimensions
    registers: int
    shared: int
    """The bytes of static and dynamic shared memory together."""
    stream: int
    in_graph: bool
    process: int
    correlation: int | None
    """The id that it shares with the API call that caused it, within its process."""
    start: int | None
    """When it began, or when the launches before it in its stream ended, if that was later."""
    duration: int | None
    """The time from `start` to its end. It is None if it ended before those launches did."""
    overlap: int | None
    """How long it had been on the GPU by `start`, as a programmatic dependent launch can be."""

    @property
    def names(self) -> tuple[str, str, str]:
        return kernel_names(self.kernel, self.symbol)

    @property
    def setup(self) -> Setup:
        grid, block = format_dimensions(self.grid), format_dimensions(self.block)
        return Setup(grid, block, self.registers, self.shared)


class Copy(Struct, gc=False):
    """One copy of memory."""

    kind: str
    """Its direction, such as `host to device`."""
    size: int
    stream: int
    process: int
    correlation: int | None
    start: int | None
    duration: int | None


class ApiCall(Struct, gc=False):
    """A call of the runtime's or the driver's API, with what it made the GPU do."""

    name: str
    process: int
    thread: int
    correlation: int | None
    start: int | None
    duration: int | None
    order: int
    """Its index among all the calls."""
    launches: tuple[Launch, ...] = ()
    copies: tuple[Copy, ...] = ()
    has_whole_graph: bool = False
    """Whether it launched a CUDA graph whose kernels and copies the trace leaves out."""

    @property
    def is_runtime(self) -> bool:
        return self.name.startswith(("cuda", "__cuda"))

    @property
    def allocates(self) -> bool:
        """Tell whether it allocates or frees memory."""
        return bool(_ALLOCATES.search(self.name))

    @property
    def synchronizes(self) -> bool:
        """Tell whether it waits for the GPU, as a blocking copy and `cudaFree` also do."""
        return bool(_SYNCHRONIZES.search(self.name))


@dataclass(repr=False, eq=False)
class Scope:
    """Some API calls, in the order of their start, and all that they caused."""

    api_calls: list[ApiCall]
    ranges: list["Range"]
    """The outermost NVTX ranges within it."""

    @cached_property
    def launches(self) -> list[Launch]:
        self._refuse_whole_graphs()
        return [launch for call in self.api_calls for launch in call.launches]

    @cached_property
    def copies(self) -> list[Copy]:
        self._refuse_whole_graphs()
        return [copy for call in self.api_calls for copy in call.copies]

    @property
    def runtime_calls(self) -> list[ApiCall]:
        """List the API calls without the driver's, some of which the runtime makes by itself."""
        return [call for call in self.api_calls if call.is_runtime]

    @property
    def allocations(self) -> list[ApiCall]:
        return [call for call in self.api_calls if call.allocates]

    @property
    def synchronizations(self) -> list[ApiCall]:
        return [call for call in self.api_calls if call.synchronizes]

    def all_ranges(self) -> Iterator["Range"]:
        """Yield the ranges at every depth, each before those inside it."""
        pending = self.ranges[::-1]
        while pending:
            nvtx_range = pending.pop()
            yield nvtx_range
            pending += nvtx_range.ranges[::-1]

    def range(self, name: str) -> "Scope":
        """Return the range of this name, at any depth. Several of one name count as one."""
        named = [nvtx_range for nvtx_range in self.all_ranges() if nvtx_range.name == name]
        if not named:
            raise no_such_range(name, {nvtx_range.name for nvtx_range in self.all_ranges()})
        return named[0] if len(named) == 1 else _union(named)

    def _refuse_whole_graphs(self) -> None:
        if any(call.has_whole_graph for call in self.api_calls):
            raise NotMeasured(WHOLE_GRAPHS)


@dataclass(repr=False, eq=False)
class Range(Scope):
    """An NVTX range.

    One that is pushed and popped holds the calls of its thread, and one that is started and ended
    those of its whole process.
    """

    name: str
    domain: str | None
    process: int
    start: int | None
    duration: int | None

    def __repr__(self) -> str:
        return f"<range {self.name!r}>"


@dataclass(repr=False, eq=False)
class Trace(Scope):
    """What a program did on its GPUs. Launches and copies are in the order in which they ran.

    >>> cudabloat.trace("run.sqlite").range("solve").allocations
    []
    """

    origin: str
    has_times: bool
    all_launches: list[Launch] = field(default_factory=list)
    all_copies: list[Copy] = field(default_factory=list)

    @cached_property
    def launches(self) -> list[Launch]:
        self._refuse_whole_graphs()
        return self.all_launches

    @cached_property
    def copies(self) -> list[Copy]:
        self._refuse_whole_graphs()
        return self.all_copies

    def __repr__(self) -> str:
        return f"<trace of {self.origin}>"


@lru_cache(1024)
def format_dimensions(sizes: Dimensions) -> str:
    """Spell a grid or a block without its trailing ones, such as `16x16`."""
    return "x".join(map(str, sizes)).removesuffix("x1").removesuffix("x1")


def no_such_range(name: str, names: Iterable[str]) -> QueryError:
    return QueryError(f"there is no NVTX range '{name}'{did_you_mean(name, names)}")


def _union(ranges: list[Range]) -> Scope:
    """Join several ranges of one name, of which some may lie inside others."""
    calls = {call.order: call for part in ranges for call in part.api_calls}
    children = [child for part in ranges for child in part.ranges if child.name != part.name]
    return Scope(sorted(calls.values(), key=attrgetter("order")), children)
