"""The Python interface to the profilers: `cudabloat.trace()` and `cudabloat.profile()`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from cudabloat.runtime.counters import Profile
from cudabloat.runtime.device import Device, devices
from cudabloat.runtime.events import Trace
from cudabloat.runtime.ncu import Request, record_profile
from cudabloat.runtime.ncu_file import read_report
from cudabloat.runtime.nsys import load_trace, record_trace
from cudabloat.runtime.workload import Workload

__all__ = ["Device", "Profile", "Trace", "devices", "profile", "trace"]

_Path = str | os.PathLike[str]


def trace(
    command: Sequence[_Path] | _Path,
    *,
    cwd: _Path | None = None,
    env: Mapping[str, str] | None = None,
    inputs: Sequence[_Path] = (),
    cache: bool = True,
    save: _Path | None = None,
) -> Trace:
    """Run a command under nsys; given a path, read that `.nsys-rep` or `.sqlite` file instead.

    `env` is added to the environment, and `inputs` are the files and folders that the result
    depends on. A trace from the cache has no times, so pass `cache=False` for those.
    """
    if isinstance(command, str | os.PathLike):
        return load_trace(Path(command))
    return record_trace(Workload.of(command, cwd, env, inputs), cache, Path(save) if save else None)


def profile(
    command: Sequence[_Path] | _Path,
    metrics: Sequence[str] = (),
    *,
    sets: Sequence[str] = (),
    kernel: str | None = None,
    range: str | None = None,
    count: int | None = None,
    clock_control: str = "none",
    cwd: _Path | None = None,
    env: Mapping[str, str] | None = None,
    inputs: Sequence[_Path] = (),
    cache: bool = True,
    save: _Path | None = None,
) -> Profile:
    """Run a command under ncu; given a path, read that `.ncu-rep` file instead.

    `kernel` is a regular expression, `range` an NVTX range, and `count` the most launches.
    """
    listed = ([names] if isinstance(names, str) else names for names in (metrics, sets))
    request = Request(next(listed), next(listed), kernel, range, count, clock_control)
    if isinstance(command, str | os.PathLike):
        return request.narrow(read_report(Path(command), str(command), request.wanted))
    workload = Workload.of(command, cwd, env, inputs)
    return record_profile(workload, request, cache, Path(save) if save else None)
