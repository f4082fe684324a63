"""Names the counters in each set that we ask ncu for.

Those of memory traffic and of the bounds have other names on some chips. The reasons to stall
differ from chip to chip, so ncu is asked for all that it has.
"""

import re
from collections.abc import Iterable

from cudabloat.base.errors import QueryError, unknown_name

DURATION = "gpu__time_duration.sum"
EXECUTED, SAMPLES = "inst_executed", "smsp__pcsamp_sample_count"
STALL_SAMPLES = "smsp__pcsamp_warps_issue_stalled_"
"""With a reason appended, this counts the samples that found a warp waiting for that reason."""
WAVEFRONTS, SECTORS = "memory_l1_wavefronts_shared", "memory_l2_theoretical_sectors_global"
IDEAL_WAVEFRONTS, IDEAL_SECTORS = f"{WAVEFRONTS}_ideal", f"{SECTORS}_ideal"

Traffic = dict[str, int]
"""The counters of what is read from memory and written to it, with the bytes of one count."""

_DRAM: Traffic = {"dram__bytes_read.sum": 1, "dram__bytes_write.sum": 1}
_DRAM_OF_GB20X: Traffic = {"dram__bytes_op_read.sum": 1, "dram__bytes_op_write.sum": 1}
# An integrated chip has no DRAM of its own, so this is what its L2 fetches and is given to write.
_SYSTEM_MEMORY: Traffic = {
    "lts__d_sectors_fill_sysmem.sum": 32,
    "lts__t_sectors_aperture_sysmem_op_write.sum": 32,
}
ALL_TRAFFIC = (_DRAM, _DRAM_OF_GB20X, _SYSTEM_MEMORY)
_INTEGRATED = (87, 88, 101, 110, 121)
_TRAFFIC_OF_GPU = {120: _DRAM_OF_GB20X, **dict.fromkeys(_INTEGRATED, _SYSTEM_MEMORY)}

BOUNDS = "bounds"
# These are the counters of ncu's sections Speed Of Light and Compute Workload Analysis.
_BOUNDS = {
    "compute": "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "tensor": "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
    "memory": "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed",
    "l1": "l1tex__throughput.avg.pct_of_peak_sustained_active",
    "l2": "lts__throughput.avg.pct_of_peak_sustained_elapsed",
    "dram": "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
}
_BOUNDS_WITHOUT_DRAM = {part: counter for part, counter in _BOUNDS.items() if part != "dram"}
_BOUNDS_OF_GPU = {
    89: _BOUNDS | {"tensor": "sm__pipe_tensor_cycles_active_v2.avg.pct_of_peak_sustained_elapsed"},
    **dict.fromkeys(_INTEGRATED, _BOUNDS_WITHOUT_DRAM),
}

SAMPLED_STALLS = "group:smsp__pcsamp_warp_stall_reasons"
_AVERAGE_STALLS = r"^smsp__average_warps_issue_stalled_.*_per_issue_active\.ratio$"
# What each of ncu's names for several counters stands for in a report.
_MEMBERS = {
    SAMPLED_STALLS: re.compile(f"{STALL_SAMPLES}(?!.*_not_issued$)"),
    f"regex:{_AVERAGE_STALLS}": re.compile(_AVERAGE_STALLS),
}
_SETS = {
    BOUNDS: (),
    "memory": (
        "lts__t_bytes.sum",
        *(f"l1tex__t_bytes_pipe_lsu_mem_global_op_{kind}.sum" for kind in ("ld", "st")),
    ),
    "occupancy": (
        "sm__warps_active.avg.pct_of_peak_sustained_active",
        "sm__maximum_warps_per_active_cycle_pct",
        *(f"launch__occupancy_limit_{by}" for by in ("registers", "shared_mem", "warps", "blocks")),
    ),
    "stalls": (f"regex:{_AVERAGE_STALLS}",),
    "instructions": ("sass__inst_executed_per_opcode", EXECUTED),
    "access": (WAVEFRONTS, IDEAL_WAVEFRONTS, SECTORS, IDEAL_SECTORS),
    "lines": (EXECUTED, SAMPLES, SAMPLED_STALLS),
}
SETS = tuple(_SETS)
SUMMED_UP = (BOUNDS, "lines", "access")
"""The sets whose counters a summary stands for."""


def traffic_counters(gpus: Iterable[int]) -> list[str]:
    """List the counters of memory traffic on the GPUs with these SM numbers."""
    kinds = [_TRAFFIC_OF_GPU.get(number, _DRAM) for number in gpus] or [_DRAM]
    return list(dict.fromkeys(name for kind in kinds for name in kind))


def bound_counters(gpu: int) -> dict[str, str]:
    """Return the counter of each field of `Bounds` that the GPU with this SM number has."""
    return _BOUNDS_OF_GPU.get(gpu, _BOUNDS)


def members(counter: str, measured: Iterable[str]) -> list[str]:
    """List the `measured` counters that a counter of a set stands for."""
    if pattern := _MEMBERS.get(counter):
        return sorted(filter(pattern.match, measured))
    return [counter] if counter in measured else []


def counters_of(name: str, gpus: Iterable[int]) -> list[str]:
    """List the counters of a set on the GPUs with these SM numbers. The duration is the last."""
    if name not in _SETS:
        raise QueryError(unknown_name("set", name, _SETS))
    of_chips = traffic_counters(gpus) if name == "memory" else []
    if name == BOUNDS:
        kinds = list(map(bound_counters, gpus)) or [_BOUNDS]
        of_chips = list(dict.fromkeys(counter for kind in kinds for counter in kind.values()))
    return [*of_chips, *_SETS[name], DURATION]
