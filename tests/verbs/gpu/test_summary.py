"""The bounds and the reasons to stall, in real profiles of tests/kernels/wgmma.cu."""

import csv
import json

import pytest
import zstandard

import cudabloat as api
from support import REPORTS
from support.cli import output, records, refusal
from support.programs import required
from support.toolchain import run

pytestmark = pytest.mark.ncu_report

# ncu made the first from its own sections, and the second from the counters of our sets.
THEIRS, OURS = REPORTS / "wgmma.ncu-repz", REPORTS / "wgmma_sets.ncu-repz"
SPEED_OF_LIGHT = {
    "compute": "Compute (SM) Throughput",
    "memory": "Memory Throughput",
    "l1": "L1/TEX Cache Throughput",
    "l2": "L2 Cache Throughput",
    "dram": "DRAM Throughput",
}


@pytest.mark.programs
def test_the_bounds_are_those_that_ncu_prints(tmp_path):
    (report := tmp_path / "a.ncu-rep").write_bytes(zstandard.decompress(THEIRS.read_bytes()))
    details = csv.DictReader(run(required("ncu"), "--import", report, "--csv").splitlines())
    printed = {(row["ID"], row["Metric Name"]): row["Metric Value"] for row in details}
    groups = json.loads(output("profile", THEIRS, "--by=launch", "--format=json"))
    assert len(groups) == 3
    for group in groups:
        assert {part: group["bounds"][part] for part in SPEED_OF_LIGHT} == {
            part: float(printed[group["launch"], label]) for part, label in SPEED_OF_LIGHT.items()
        }


def test_each_kernel_is_near_its_own_limit():
    tensor, memory = (api.profile(OURS, kernel=name).bounds for name in ("tensor", "memory"))
    assert (round(tensor.tensor), round(tensor.dram)) == (100, 0)
    assert memory.tensor == 0
    # A second, tiny launch is far from any limit, and weighs as little as it takes time.
    assert memory.dram > 85


def test_our_sets_have_every_reason_that_ncu_has():
    theirs, ours = (
        api.profile(report, sets=["lines", "stalls"], kernel="tensor") for report in (THEIRS, OURS)
    )
    assert ours.metrics == theirs.metrics
    assert "smsp__average_warps_issue_stalled_gmma_per_issue_active.ratio" in ours.metrics
    assert sum(ours.stalls.values()) == pytest.approx(100, abs=0.1)
    assert ours.stalls["warpgroup_arrive"] == pytest.approx(
        theirs.stalls["warpgroup_arrive"], abs=1
    )
    assert api.hot_lines(ours)[0].lines[0].activity.stall == "warpgroup_arrive"


def test_a_report_that_lacks_the_largest_reason_says_so():
    profile = api.profile(OURS, kernel="tensor")
    assert "may lack" not in "".join(api.hot_lines(profile)[0].notes)
    for reason in ("warpgroup_arrive", "selected"):
        del profile.launches[0].readings[f"smsp__pcsamp_warps_issue_stalled_{reason}"]
    assert "may lack the largest" in api.hot_lines(profile)[0].notes[0]


def test_a_report_opens_with_the_summary_and_the_counters_are_an_option_away():
    text = output("profile", THEIRS, "--kernel=tensor")
    assert "tensor pipe" in text and "warpgroup_arrive" in text
    assert "__" not in text
    raw = output("profile", THEIRS, "--kernel=tensor", "--raw")
    assert raw.index("tensor pipe") < raw.index("sm__throughput")
    assert "tensor pipe" not in output("profile", THEIRS, "--metrics=inst_executed")
    assert "inst_executed" in records("profile", THEIRS)[0]


def test_a_report_without_the_bounds_has_none():
    assert api.profile(REPORTS / "workload.ncu-rep").bounds is None
    assert api.profile(REPORTS / "workload.ncu-rep").stalls is None
    assert "set 'bounds'" in refusal("profile", REPORTS / "workload.ncu-rep", "--set=bounds")


def test_skip_counts_the_selected_launches():
    (row,) = records("profile", OURS, "--kernel=memory", "--skip=1", "--count=1", "--by=launch")
    assert row["launch"] == "2"
    assert "2 selected launches" in refusal("profile", OURS, "--kernel=memory", "--skip=2")
    with pytest.raises(api.QueryError, match="negative"):
        api.profile(OURS, skip=-1)


@pytest.mark.parametrize("by", ["kernel", "line", "inlined"])
def test_few_samples_are_called_too_few(by):
    assert "1 sample, too few" in output("profile", OURS, "--skip=2", f"--by={by}")
    assert "too few" not in output("profile", OURS, "--count=2", f"--by={by}")


def test_a_summary_stands_for_the_sets_that_are_read_by_line():
    assert "__" not in output("profile", OURS, "--set=bounds,lines")
    assert "inst_executed" in output("profile", OURS, "--set=bounds,lines", "--raw")
    with_stalls = output("profile", OURS, "--set=bounds,stalls")
    assert "smsp__average_warps" in with_stalls
    assert "sm__throughput" not in with_stalls


def test_the_samples_of_the_bounds_are_enough_for_the_call_sites():
    profile = api.profile(OURS, kernel="tensor")
    del profile.launches[0].readings["inst_executed"]
    assert api.hot_lines(profile, inlined=True)[0].lines[0].activity.samples
