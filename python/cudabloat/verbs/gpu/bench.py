"""Joins each kernel's time with what the compiler made of it, and with the bytes that it moved.

A figure that would mislead, such as the median of launches of two sizes, is left out, and a note in
its row says why.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from cudabloat.base.errors import CudaBloatError, NotMeasured
from cudabloat.base.kernel_search import named_launches
from cudabloat.base.units import format_amount, parse_amount
from cudabloat.base.variants import without_variant
from cudabloat.library.library import Library
from cudabloat.profilers.counter_sets import ALL_TRAFFIC, traffic_counters
from cudabloat.profilers.counters import Profile, ProfiledLaunch
from cudabloat.profilers.events import Gpu, Launch, Trace
from cudabloat.profilers.ncu import ProfileRequest, record_profile
from cudabloat.profilers.sample import TRAFFIC_NOISE, Sample, why_times_vary
from cudabloat.profilers.timing import HIDDEN, OVERLAPPED, Timing, timings
from cudabloat.profilers.workload import Workload
from cudabloat.verbs.gpu.compiled import CodeFinder, FoundCode
from cudabloat.verbs.gpu.result import Bench, BenchRow

# No L2 cache is faster than this many times its GPU's memory.
_FASTEST_L2 = 6
_EARLY_BYTES = "it may move some of its bytes while another kernel still runs, so there is no rate"


class MovedBytes(NamedTuple):
    """The bytes of one launch, and why they are unknown or may be wrong."""

    size: int | None = None
    note: str | None = None


class _Rate(NamedTuple):
    """How fast a kernel moves its bytes, and what a reader must know of that."""

    gb_per_s: float | None = None
    percent_of_peak: float | None = None
    note: str | None = None


class Benchmark:
    """What to time, with the options of `bench()`. They are checked before anything runs."""

    def __init__(
        self,
        workload: Workload | None,
        kernels: Sequence[str],
        range: str | None,
        warmup: int,
        sizes: Mapping[str, int | str],
        measure_bytes: bool | Profile,
    ) -> None:
        if measure_bytes is True and not workload:
            raise CudaBloatError("--measure-bytes needs a command after --")
        self._workload, self._measure_bytes = workload, measure_bytes
        self._kernels, self._range, self._warmup = kernels, range, warmup
        self._sizes = [(name, parse_amount(size, "bytes")) for name, size in sizes.items()]

    def evaluate(self, trace: Trace, library: Library | None, cached: bool) -> Bench:
        """Join the times of a trace with their code, and with the bytes of one launch of each."""
        finder = CodeFinder(library, trace.origin) if library else None

        def find(launch: Launch) -> FoundCode:
            return finder.find(launch) if finder else FoundCode()

        def variants_of(launch: Launch) -> Sequence[str]:
            return find(launch).labels

        timed = timings(trace, self._warmup, self._kernels, self._range, variants_of)
        launches = [timing.example for timing in timed]
        moved = _declared_bytes(timed, self._sizes, variants_of)
        if profile := self._traffic_profile(launches, cached):
            pairs = zip(moved, _measured_bytes(timed, profile, self._warmup))
            moved = [measured if stated.size is None else stated for stated, measured in pairs]
        codes = list(map(find, launches))
        warning = next((code.warning for code in codes if code.warning), None)
        rows = [_row(*inputs, warning) for inputs in zip(timed, codes, moved)]
        return Bench(rows, list(dict.fromkeys(launch.gpu for launch in launches if launch.gpu)))

    def _traffic_profile(self, launches: Sequence[Launch], cached: bool) -> Profile | None:
        """Return the profile that was given for the bytes, or record one if that was asked for."""
        if isinstance(profile := self._measure_bytes, Profile):
            return profile.range(self._range) if self._range else profile
        if not (self._measure_bytes and self._workload):
            return None
        gpus = sorted({launch.gpu.arch.number for launch in launches if launch.gpu})
        # ncu measures every variant, and their setups tell them apart afterwards.
        names = list(map(without_variant, self._kernels))
        request = ProfileRequest(traffic_counters(gpus), kernels=names, range=self._range)
        symbols = [launch.symbol for launch in launches]
        return record_profile(self._workload, request, cached, symbols=symbols)


def _declared_bytes(
    timings: Sequence[Timing],
    declared: Sequence[tuple[str, int]],
    variants_of: Callable[[Launch], Sequence[str]],
) -> list[MovedBytes]:
    """Return, for each timing, the size of the first name that stands for its kernel."""
    examples = [timing.example for timing in timings]
    size_of: dict[int, int] = {}
    for name, size_of_name in declared:
        for launch in named_launches(examples, [name], variants_of):
            size_of.setdefault(id(launch), size_of_name)
    shapes = defaultdict(set)
    for timing in timings:
        shapes[timing.example.symbol].add((timing.example.grid, timing.example.block))

    def moved(launch: Launch) -> MovedBytes:
        size = size_of.get(id(launch))
        if size is not None and len(shapes[launch.symbol]) > 1:
            return MovedBytes(
                size, "its launches have several shapes, and one size may not fit all"
            )
        return MovedBytes(size)

    return [moved(timing.example) for timing in timings]


def _measured_bytes(timings: Sequence[Timing], profile: Profile, warmup: int) -> list[MovedBytes]:
    """Return, for each timing, the median bytes of the profiled launches with its setup."""
    traffic = defaultdict(list)
    for launch in profile.launches:
        traffic[launch.symbol, launch.setup].append(_traffic(launch, profile.origin))

    def moved(sizes: list[int]) -> MovedBytes:
        if not sizes:
            return MovedBytes(note="ncu saw no launch like these, so their bytes are unknown")
        sample = Sample(sizes[warmup:] or sizes)
        if len(sample.clusters(TRAFFIC_NOISE)) > 1 or sample.is_scattered(TRAFFIC_NOISE):
            least, most = (format_amount(int(sample.values[at]), "bytes") for at in (0, -1))
            return MovedBytes(
                note=f"its launches move from {least} to {most}, so there is no one rate"
            )
        return MovedBytes(round(sample.median))

    return [moved(traffic[timing.example.symbol, timing.example.setup]) for timing in timings]


def _traffic(launch: ProfiledLaunch, origin: str) -> int:
    """Return the bytes that a launch read and wrote, by whichever counters its chip has."""
    for counters in ALL_TRAFFIC:
        if counters.keys() <= launch.readings.keys():
            return sum(int(launch[name]) * size for name, size in counters.items())
    raise NotMeasured(f"{origin}: ncu gave no counters of memory traffic")


def _row(timing: Timing, lookup: FoundCode, moved: MovedBytes, warning: str | None) -> BenchRow:
    """Return the row of one timing. `warning` is added to its notes if its code was found."""
    launch, times, gpu = timing.example, timing.times, timing.example.gpu
    no_time = why_times_vary(times) if times else "it ran only in its warm-up, and has no time"
    if timing.is_hidden:
        no_time = HIDDEN
    if no_time:
        times = None
    overlap = OVERLAPPED if timing.is_overlapped and not timing.is_hidden else None
    rate = _Rate()
    if times and times.median and moved.size is not None:
        is_shared = timing.is_overlapped and timing.follows_others
        rate = _Rate(note=_EARLY_BYTES) if is_shared else _rate(moved.size, times.median, gpu)
    code, spread = lookup.code, None
    if times and times.median and len(times.values) > 1:
        spread = round(100 * times.spread / times.median, 2)
    return BenchRow(
        kernel=launch.kernel,
        **launch.setup._asdict(),
        launches=len(timing.launches),
        median_ns=times.median if times else None,
        minimum_ns=min(timing.durations) if times else None,
        spread_percent=spread,
        code_size=code.code_size if code else None,
        spills=code.spills if code else None,
        bytes=moved.size,
        gb_per_s=rate.gb_per_s,
        percent_of_peak=rate.percent_of_peak,
        total_ns=sum(timing.durations),
        gpu=gpu.name if gpu else None,
        notes=tuple(
            filter(
                None, (no_time, overlap, moved.note, rate.note, warning if code else lookup.note)
            )
        ),
    )


def _rate(size: int, nanoseconds: float, gpu: Gpu | None) -> _Rate:
    """Return the rate of `size` bytes, unless the GPU's memory and L2 cache cannot reach it."""
    speed = size / nanoseconds
    if not gpu or not gpu.memory_bandwidth:
        return _Rate(round(speed, 1), note="the trace does not tell the GPU's peak")
    share = 1e9 * speed / gpu.memory_bandwidth
    l2_note = None
    if gpu.l2_size and size <= gpu.l2_size:
        l2_note = f"its bytes fit in the L2 cache of {format_amount(gpu.l2_size, 'bytes')}"
    if share <= 1:
        note = l2_note and f"{l2_note}, so the rate need not be that of memory"
        return _Rate(round(speed, 1), round(100 * share, 1), note)
    if l2_note and share <= _FASTEST_L2:
        return _Rate(round(speed, 1), note=f"{l2_note}, which is faster than memory at its peak")
    return _Rate(
        note=f"memory cannot move {format_amount(size, 'bytes')} in that time, so these launches "
        "move less, or find some of it in the L2 cache"
    )
