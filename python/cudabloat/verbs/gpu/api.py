"""Defines the functions behind `cudabloat trace`, `profile`, `bench` and `unused`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from cudabloat.library.api import load
from cudabloat.library.library import Names, Where, as_list
from cudabloat.library.loader import InputLike, StrPath
from cudabloat.library.table.named import with_kernels
from cudabloat.library.table.query import parse_filter
from cudabloat.profilers.counters import Profile
from cudabloat.profilers.events import Trace
from cudabloat.profilers.ncu import ProfileRequest, load_profile, record_profile
from cudabloat.profilers.nsys import load_trace, record_trace
from cudabloat.profilers.workload import Workload
from cudabloat.verbs.gpu.bench import Benchmark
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
    workload = None
    if not isinstance(command, str | os.PathLike | Trace):
        workload = Workload.of(command, cwd, env, inputs)
        binaries = binaries or tuple(workload.device_binaries())
    benchmark = Benchmark(
        workload, as_list(kernel or ()), range, warmup, bytes or {}, measure_bytes
    )
    if not isinstance(command, Trace):
        command = trace(command, cwd=cwd, env=env, inputs=inputs, cache=False, save=save)
    # The binaries are read only now, as the command may have filled a JIT cache.
    return benchmark.evaluate(command, load(*binaries) if binaries else None, cache)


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
