"""Defines the functions behind `cudabloat trace`, `profile`, `bench` and `unused`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from cudabloat.base.errors import CudaBloatError
from cudabloat.base.units import parse_amount
from cudabloat.library.api import load
from cudabloat.library.library import Names, Where, as_list
from cudabloat.library.loader import InputLike, StrPath
from cudabloat.library.table.named import with_kernels
from cudabloat.library.table.query import parse_filter
from cudabloat.profilers.counter_sets import traffic_counters
from cudabloat.profilers.counters import Profile
from cudabloat.profilers.events import Trace
from cudabloat.profilers.ncu import ProfileRequest, load_profile, record_profile
from cudabloat.profilers.nsys import load_trace, record_trace
from cudabloat.profilers.timing import timings
from cudabloat.profilers.workload import Workload
from cudabloat.verbs.gpu.bench import bench_result, declared_bytes, measured_bytes
from cudabloat.verbs.gpu.compiled import CodeFinder
from cudabloat.verbs.gpu.hot_lines import hot_kernels
from cudabloat.verbs.gpu.result import Bench, HotKernel
from cudabloat.verbs.gpu.unused import Unused


def trace(
    command: Sequence[StrPath] | StrPath,
    *,
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
    inputs: Sequence[StrPath] = (),
    cache: bool = True,
    save: StrPath | None = None,
) -> Trace:
    """Run a command under nsys; given a path, read that `.nsys-rep` or `.sqlite` file instead.

    `env` is added to the environment, and `inputs` are the files and folders that the result
    depends on. A trace from the cache has no times, so pass `cache=False` for those.
    """
    if isinstance(command, str | os.PathLike):
        return load_trace(Path(command))
    return record_trace(Workload.of(command, cwd, env, inputs), cache, Path(save) if save else None)


def profile(
    command: Sequence[StrPath] | StrPath,
    metrics: Sequence[str] = (),
    *,
    sets: Sequence[str] = (),
    kernel: Names | None = None,
    range: str | None = None,
    skip: int = 0,
    count: int | None = None,
    clock_control: str = "none",
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
    inputs: Sequence[StrPath] = (),
    cache: bool = True,
    save: StrPath | None = None,
) -> Profile:
    """Run a command under ncu; given a path, read that `.ncu-rep` or `.ncu-repz` file instead.

    `kernel` names kernels as `-k` does, and `range` is an NVTX range. Of the launches that they
    select, the first `skip` are passed over, and at most `count` are taken.
    """
    request = ProfileRequest(
        as_list(metrics), as_list(sets), as_list(kernel or ()), range, count, clock_control, skip
    )
    if isinstance(command, str | os.PathLike):
        return load_profile(Path(command), request)
    workload = Workload.of(command, cwd, env, inputs)
    return record_profile(workload, request, cache, Path(save) if save else None)


def hot_lines(
    run: Profile | StrPath, metrics: Names = (), *, inlined: bool = False
) -> list[HotKernel]:
    """Add up what a profile counted by source line, as `cudabloat profile --by line` does.

    The profile needs the set `lines` or `access`, and its kernels line info. `metrics` are further
    counters that ncu has by instruction. The kernel that took longest is first.

    With `inlined`, as with `--by inlined`, a kernel has only its own lines. Each includes what is
    inlined at it, and has those lines in `HotLine.inlined`.
    """
    run = run if isinstance(run, Profile) else profile(run)
    return hot_kernels(run, [], as_list(metrics), inlined)[()]


def bench(
    command: Sequence[StrPath] | StrPath | Trace,
    *binaries: InputLike,
    kernel: Names | None = None,
    range: str | None = None,
    warmup: int = 1,
    bytes: Mapping[str, int | str] | None = None,
    measure_bytes: bool | Profile = False,
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
    inputs: Sequence[StrPath] = (),
    cache: bool = True,
    save: StrPath | None = None,
) -> Bench:
    """Time each kernel of a command or a trace, beside its code, as `cudabloat bench` does.

    The code is that in `binaries`, or else in the program and the libraries that it links. `bytes`
    maps names of kernels to what one launch moves. `measure_bytes` takes the others' bytes from
    a run under ncu, or from a profile with the set `memory`. Only that run is ever cached.
    `save` keeps the command's trace.

    >>> (row,) = cudabloat.bench("run.sqlite", kernel="saxpy", bytes={"saxpy": "192MiB"}).rows
    >>> row.launches, row.median_ns, row.percent_of_peak
    (2, 63424.0, 65.9)
    """
    sizes = [(text, parse_amount(size, "bytes")) for text, size in (bytes or {}).items()]
    wanted = as_list(kernel or ())
    workload = None
    if not isinstance(command, str | os.PathLike | Trace):
        workload = Workload.of(command, cwd, env, inputs)
        binaries = binaries or tuple(workload.device_binaries())
    elif measure_bytes is True:
        raise CudaBloatError("--measure-bytes needs a command after --")
    library = load(*binaries) if binaries else None
    if not isinstance(command, Trace):
        command = trace(command, cwd=cwd, env=env, inputs=inputs, cache=False, save=save)

    timed = timings(command, warmup, wanted, range)
    moved = declared_bytes(timed, sizes)
    if measure_bytes is True and workload:
        gpus = {timing.example.gpu.arch.number for timing in timed if timing.example.gpu}
        request = ProfileRequest(traffic_counters(sorted(gpus)), kernels=wanted, range=range)
        symbols = [timing.example.symbol for timing in timed]
        measure_bytes = record_profile(workload, request, cache, symbols=symbols)
    if isinstance(measure_bytes, Profile):
        in_range = measure_bytes.range(range) if range else measure_bytes
        pairs = zip(moved, measured_bytes(timed, in_range, warmup))
        moved = [measured if declared.size is None else declared for declared, measured in pairs]
    return bench_result(timed, CodeFinder(library, command.origin) if library else None, moved)


def unused(
    *paths: InputLike,
    traces: Sequence[Trace | StrPath] = (),
    kernel: Names = (),
    where: Where | None = None,
    jobs: int | None = None,
) -> Unused:
    """Find the kernels that are shipped, but that none of `traces` launched.

    >>> result = cudabloat.unused("app", traces=["run.sqlite"])
    >>> result.gpus, len(result.kernels)
    (['sm_90'], 2)
    """
    selection = parse_filter(where or {})
    library = load(*paths, jobs=jobs, traces=traces)
    if not library.traces:
        raise TypeError("unused() needs at least one trace")
    return Unused(library, with_kernels(selection, as_list(kernel), [library.table]))
