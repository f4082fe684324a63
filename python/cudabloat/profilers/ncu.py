"""Runs a command under Nsight Compute, and narrows a report to what was asked for."""

import re
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import zstandard

from cudabloat.base.errors import InputError, NotMeasured, QueryError
from cudabloat.base.files import write_atomically
from cudabloat.base.kernel_search import named_launches, refuse_variants
from cudabloat.base.patterns import Pattern
from cudabloat.base.tools import program_identity, require_tools
from cudabloat.base.units import plural
from cudabloat.profilers import device
from cudabloat.profilers.counter_sets import (
    BOUNDS,
    DURATION,
    SAMPLED_STALLS,
    SAMPLES,
    SETS,
    counters_of,
    members,
)
from cudabloat.profilers.counters import Profile, ProfiledLaunch, is_timing
from cudabloat.profilers.ncu_file import import_ncu_report, read_report
from cudabloat.profilers.reports import NCU_SUFFIXES, PACKED_NCU_SUFFIX
from cudabloat.profilers.workload import Workload, record_or_reuse

# A mangled symbol abbreviates these words of a signature, so ncu would not find them in it.
_ABBREVIATED = (
    "void bool char8_t char16_t char32_t wchar_t short long float double unsigned __int128 "
    "__float128 _Float16 bfloat16_t const volatile restrict decltype nullptr_t auto true false "
    "sizeof noexcept operator lambda unnamed type anonymous namespace vector std allocator "
    "basic_string char_traits basic_iostream basic_istream basic_ostream ull"
)
_BUSY = re.compile(r"driver resource was unavailable|ResourceUnavailable|ERR_NVGPU\b")
_RETRY_SECONDS = (1, 2, 4, 8)
_REFUSED = (
    "the driver refuses the GPU's counters to this user (ERR_NVGPUCTRPERM); run as root, or load "
    "the driver with NVreg_RestrictProfilingToAdminUsers=0"
)


@dataclass(frozen=True)
class ProfileRequest:
    """What to measure, and of which launches."""

    metrics: Sequence[str] = ()
    sets: Sequence[str] = ()
    kernels: Sequence[str] = ()
    """Their names, as `-k` reads them."""
    range: str | None = None
    count: int | None = None
    clock_control: str = "none"
    skip: int = 0
    """How many of the launches in `kernels` and `range` to pass over, before `count` applies."""

    def __post_init__(self) -> None:
        """Refuse a misspelt set or pattern before anything runs."""
        self.counters(())
        for name in self.kernels:
            Pattern(name)
        refuse_variants(self.kernels)
        if self.skip < 0:
            raise QueryError("the number of launches to skip cannot be negative")

    def counters(self, gpus: Iterable[int]) -> list[str]:
        """List the counters to measure on the GPUs with these SM numbers."""
        numbers = list(gpus)
        of_sets = (counter for name in self.sets for counter in counters_of(name, numbers))
        # A summary shows the reasons to stall where a report has them, but does not need them.
        of_summary = (SAMPLES, SAMPLED_STALLS) if BOUNDS in self.sets else ()
        return list(dict.fromkeys([*self.metrics, *of_sets, *of_summary]))

    def narrow(self, profile: Profile) -> Profile:
        """Return the requested part of a profile.

        Each metric must be there, and some counters of each set.
        """
        profile = profile.range(self.range) if self.range else profile
        profile = replace(profile, launches=named_launches(profile.launches, self.kernels))
        launches = profile.launches[self.skip :][: self.count]
        if not launches:
            selected = plural(len(profile.launches), "selected launch", "selected launches")
            raise QueryError(f"{profile.origin} has {selected}, and {self.skip:,} are skipped")
        metrics = [name for metric in self.metrics for name in _rollups(metric, launches[0])]
        for launch in launches:
            for name in metrics:
                launch.reading(name)  # This raises if the launch lacks the metric.
        gpus = sorted({launch.gpu[1] for launch in launches})
        missing: list[str] = []
        measured = replace(profile, launches=launches).counters
        for name in self.sets:
            wanted = counters_of(name, gpus)
            present = [member for counter in wanted for member in members(counter, measured)]
            if not set(present) - {DURATION}:
                raise NotMeasured(f"{profile.origin} has no counter of the set '{name}'")
            metrics += present
            missing += (counter for counter in wanted if not members(counter, measured))
        return replace(
            profile,
            launches=launches,
            metrics=list(dict.fromkeys(metrics)) or profile.metrics,
            missing=list(dict.fromkeys(missing)),
        )


def load_profile(path: Path, request: ProfileRequest) -> Profile:
    return request.narrow(read_report(path, str(path)))


def record_profile(
    workload: Workload,
    request: ProfileRequest,
    cached: bool = True,
    save: Path | None = None,
    symbols: Iterable[str] | None = None,
) -> Profile:
    """Run the workload under ncu. `symbols` are those of the wanted kernels, if they are known.

    A request for any timing is always measured anew, and so is one whose report is saved.
    """
    if save and save.suffix not in NCU_SUFFIXES:
        raise InputError(f"{save}: a profile is saved as {' or '.join(NCU_SUFFIXES)}")
    counters = request.counters(gpu.arch.number for gpu in device.devices())
    if not counters:
        raise QueryError(f"name some metrics, or one of the sets {', '.join(SETS)}")
    options = [f"--metrics={','.join(counters)}", f"--clock-control={request.clock_control}"]
    if request.range:
        # Both options match in any domain: the first a push and pop, the second a start and end.
        # A dot replaces each character that has a meaning in ncu's own syntax.
        name = re.sub(r"[^\w -]", ".", request.range, flags=re.ASCII)
        options += [f"--nvtx-include=regex:.*@^{name}${end}" for end in ("/", "")]
    if request.skip:
        options.append(f"--launch-skip={request.skip}")
    if request.count:
        options.append(f"--launch-count={request.count}")
    if request.kernels:
        regex = _regex_for_symbols(workload, request, cached, symbols)
        options += ["--kernel-name-base=mangled", f"--kernel-name=regex:{regex}"]
    cached = cached and not any(map(is_timing, counters))
    # The report lacks the launches that ncu has skipped.
    return _run(workload, options, replace(request, skip=0), cached, save)


def _regex_for_symbols(
    workload: Workload, request: ProfileRequest, cached: bool, symbols: Iterable[str] | None
) -> str:
    """Return a regular expression for the symbols of the wanted kernels.

    ncu spells signatures in its own way. It can look for a plain word, and then finds more kernels
    than are meant, which does no harm unless it counts launches. Otherwise a first run lists them.
    """
    name, *others = request.kernels
    is_word = re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and name not in _ABBREVIATED
    if is_word and not (others or request.skip or request.count):
        return name
    if symbols is None:
        once_each = ["--kernel-name-base=mangled", "--kernel-id=:::1"]
        options = ["--metrics=launch__grid_size", "--clock-control=none", *once_each]
        listing = _run(workload, options, ProfileRequest(kernels=request.kernels), cached, None)
        symbols = (launch.symbol for launch in listing.launches)
    return f"^({'|'.join(map(re.escape, sorted(set(symbols))))})$"


def _run(
    workload: Workload, options: list[str], request: ProfileRequest, cached: bool, save: Path | None
) -> Profile:
    ncu = require_tools("ncu")[0]
    options = [*options, "--nvtx", "--target-processes=all", "--force-overwrite"]
    import_ncu_report()  # Without it, fail before the run.
    with tempfile.TemporaryDirectory(prefix="cudabloat-") as folder:
        report = Path(folder, "run.ncu-rep")

        def record() -> None:
            for wait in (*_RETRY_SECONDS, None):
                report.unlink(missing_ok=True)
                status, output = workload.run_under(ncu, [*options, f"--export={report}"])
                if not (status and wait and _BUSY.search(output)):
                    break
                time.sleep(wait)
            if status or "==ERROR==" in output or not report.exists():
                raise workload.failure(_cause_of_failure(status, output))
            # A run may have taken hours, so it is kept even if reading it fails.
            if save:
                data, is_packed = report.read_bytes(), save.suffix == PACKED_NCU_SUFFIX
                write_atomically(save, zstandard.compress(data) if is_packed else data)

        def read(is_fresh: bool) -> Profile:
            return request.narrow(read_report(report, str(workload), is_fresh))

        invocation, cached = (program_identity(ncu), options), cached and not save
        profile = record_or_reuse("profile", workload, invocation, report, record, read, cached)
    times = (path.stat().st_mtime_ns for path in workload.device_binaries())
    return replace(profile, made=max(times, default=None))


def _rollups(metric: str, launch: ProfiledLaunch) -> list[str]:
    """List what ncu measured for a metric. For `dram__bytes_read`, it gives every rollup."""
    rollups = [name for name in launch.readings if name.rpartition(".")[0] == metric]
    return [metric] if metric in launch.readings else rollups or [metric]


def _cause_of_failure(status: int, output: str) -> str:
    if "ERR_NVGPUCTRPERM" in output:
        return _REFUSED
    if _BUSY.search(output):
        seconds = sum(_RETRY_SECONDS)
        return f"the GPU's counters stayed busy for {seconds} s; DCGM or another profiler has them"
    if error := re.search(r"==ERROR== (.*)", output):
        return f"ncu: {error[1].strip().rstrip('.')}"
    if status:
        return f"it ended with the status {status}"
    return "it launched no kernel that is wanted"
