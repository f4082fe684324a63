"""Every counter that we ask for exists on every chip, by ncu's own lists."""

import csv
import io
from collections import defaultdict

import pytest

from cudabloat.base.arch import GPUS
from cudabloat.profilers.counter_sets import DURATION, SETS, counters_of, members, traffic_counters
from support.programs import required
from support.toolchain import run

CHIPS = {
    75: "tu102 tu104 tu106 tu116 tu117",
    80: "ga100",
    86: "ga102 ga103 ga104 ga106 ga107",
    87: "ga10b",
    89: "ad102 ad103 ad104 ad106 ad107",
    90: "gh100",
    100: "gb100 gb102",
    103: "gb110 gb112",
    110: "gb10b",
    120: "gb202 gb203 gb205 gb206 gb207",
    121: "gb20b gb20c",
}
ANY_AVERAGE_STALL = "smsp__average_warps_issue_stalled_wait_per_issue_active.ratio"
# What tells launches apart, and lists the kernels of a program.
OF_LAUNCHES = {
    *(f"launch__{of}_dim_{axis}" for of in ("grid", "block") for axis in "xyz"),
    *(f"launch__shared_mem_per_block_{kind}" for kind in ("static", "dynamic")),
    *("launch__registers_per_thread", "launch__function_pcs", "launch__grid_size"),
}


def asked(gpu):
    of_sets = {counter for name in SETS for counter in counters_of(name, [gpu])}
    return of_sets | set(traffic_counters([gpu])) | OF_LAUNCHES


@pytest.mark.programs
def test_each_chip_has_what_we_ask_of_it():
    ncu = required("ncu")
    chips = run(ncu, "--list-chips").replace(",", " ").split()
    assert sorted(chips) == sorted(" ".join(CHIPS.values()).split())
    named = {name for gpu in CHIPS for name in asked(gpu) if ":" not in name} | {ANY_AVERAGE_STALL}
    bases = {name.partition(".")[0] for name in named if "." in name}
    queries = [
        ("--query-metrics-mode=suffix", f"--metrics={','.join(bases)}"),
        *(
            (f"--query-metrics-collection={kind}",)
            for kind in ("source", "warpsampling", "launch", "occupancy")
        ),
    ]
    offered = defaultdict(set)
    for query in queries:
        text = run(ncu, "--query-metrics", "--csv", f"--chips={','.join(chips)}", *query)
        for row in csv.DictReader(io.StringIO(text)):
            for chip in filter(row.get, chips):
                offered[chip].add(row["Metric name"])
    assert "dram__bytes_read.sum" in offered["gh100"] - offered["gb202"] - offered["ga10b"]
    lacking = {
        chip: {name for name in asked(gpu) if not members(name, offered[chip])}
        for gpu, names in CHIPS.items()
        for chip in names.split()
    }
    assert not {chip: names for chip, names in lacking.items() if names}


def test_every_set_has_the_duration():
    assert all(DURATION in counters_of(name, [gpu]) for name in SETS for gpu in GPUS)


def test_a_machine_with_two_kinds_of_gpu_gets_the_names_of_both():
    assert traffic_counters([90, 120, 89]) == traffic_counters([90]) + traffic_counters([120])
