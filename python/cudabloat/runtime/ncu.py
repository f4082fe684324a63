"""Running Nsight Compute."""

import re
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cudabloat.errors import InputError, QueryError, unknown_name
from cudabloat.files import write_atomically
from cudabloat.runtime.counters import Profile, is_timing
from cudabloat.runtime.ncu_file import read_report, reader
from cudabloat.runtime.workload import Workload, measured
from cudabloat.toolkit import identity_of, require_tools

SUFFIX = ".ncu-rep"

_STALLS = (
    *("long_scoreboard", "short_scoreboard", "wait", "barrier", "membar", "math_pipe_throttle"),
    *("mio_throttle", "lg_throttle", "branch_resolving", "no_instruction", "not_selected"),
)
SETS = {
    "memory": (
        *("dram__bytes_read.sum", "dram__bytes_write.sum", "lts__t_bytes.sum"),
        *(f"l1tex__t_bytes_pipe_lsu_mem_global_op_{kind}.sum" for kind in ("ld", "st")),
    ),
    "occupancy": (
        *(
            "sm__warps_active.avg.pct_of_peak_sustained_active",
            "sm__maximum_warps_per_active_cycle_pct",
        ),
        *(
            f"launch__occupancy_limit_{limit}"
            for limit in ("registers", "shared_mem", "warps", "blocks")
        ),
    ),
    "stalls": tuple(
        f"smsp__average_warps_issue_stalled_{why}_per_issue_active.ratio" for why in _STALLS
    ),
    "instructions": ("sass__inst_executed_per_opcode", "inst_executed"),
}

_BUSY = re.compile(r"driver resource was unavailable|ResourceUnavailable|ERR_NVGPU\b")
_WAITS = (1, 2, 4, 8)
_REFUSED = (
    "the driver refuses the GPU's counters to this user (ERR_NVGPUCTRPERM); run as root, or load "
    "the driver with NVreg_RestrictProfilingToAdminUsers=0"
)


@dataclass(frozen=True)
class Request:
    """What to measure, and of which launches."""

    metrics: Sequence[str] = ()
    sets: Sequence[str] = ()
    kernel: str | None = None
    """A regular expression for the demangled name."""
    range: str | None = None
    count: int | None = None
    clock_control: str = "none"

    @property
    def wanted(self) -> list[str]:
        for name in self.sets:
            if name not in SETS:
                raise QueryError(unknown_name("set", name, SETS))
        return list(dict.fromkeys([*self.metrics, *(m for name in self.sets for m in SETS[name])]))

    def narrow(self, profile: Profile) -> Profile:
        """The launches of a saved report that it asks for."""
        profile = profile.range(self.range) if self.range else profile
        profile = profile.kernel(f"re:{self.kernel}") if self.kernel else profile
        return Profile(profile.launches[: self.count], profile.metrics)

    @property
    def options(self) -> list[str]:
        options = [f"--metrics={','.join(self.wanted)}", f"--clock-control={self.clock_control}"]
        options += ["--nvtx", "--target-processes=all", "--force-overwrite"]
        if self.kernel:
            options += ["--kernel-name-base=demangled", f"--kernel-name=regex:{self.kernel}"]
        if self.range:
            # Any domain; first for a push and pop, then for a start and end. A dot stands for
            # whatever ncu's own syntax would take.
            name = re.sub(r"[^\w -]", ".", self.range, flags=re.ASCII)
            options += [f"--nvtx-include=regex:.*@^{name}${end}" for end in ("/", "")]
        return options + [f"--launch-count={self.count}"] * bool(self.count)


def record_profile(
    workload: Workload, request: Request, cached: bool = True, save: Path | None = None
) -> Profile:
    """A request for any timing is always measured anew, and so is one whose report is saved."""
    if save and save.suffix != SUFFIX:
        raise InputError(f"{save}: a profile is saved as {SUFFIX}")
    if not request.wanted:
        raise QueryError(f"name some metrics, or one of the sets {', '.join(SETS)}")
    ncu, options = require_tools("ncu")[0], request.options
    reader()
    with tempfile.TemporaryDirectory(prefix="cudabloat-") as folder:
        report = Path(folder, "run").with_suffix(SUFFIX)

        def record() -> None:
            for wait in (*_WAITS, None):
                report.unlink(missing_ok=True)
                status, output = workload.run_under(ncu, [*options, f"--export={report}"])
                if not (status and wait and _BUSY.search(output)):
                    break
                time.sleep(wait)
            if status or "==ERROR==" in output or not report.exists():
                raise workload.failure(_cause(status, output))

        def read(is_fresh: bool) -> Profile:
            profile = read_report(report, str(workload), request.wanted, is_fresh)
            return profile.range(request.range) if request.range else profile

        cached = cached and not save and not any(map(is_timing, request.wanted))
        profile = measured(
            "profile", workload, (identity_of(ncu), options), report, record, read, cached
        )
        if save:
            write_atomically(save, report.read_bytes())
        return profile


def _cause(status: int, output: str) -> str:
    if "ERR_NVGPUCTRPERM" in output:
        return _REFUSED
    if _BUSY.search(output):
        return (
            f"the GPU's counters stayed busy for {sum(_WAITS)} s; DCGM or another profiler has them"
        )
    if error := re.search(r"==ERROR== (.*)", output):
        return f"ncu: {error[1].strip().rstrip('.')}"
    return (
        f"it ended with the status {status}" if status else "it launched no kernel that is wanted"
    )
