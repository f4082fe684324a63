"""wgmma is held to ncu's own sections, and dependent launches to CUDA events."""

import csv

import pytest
from live import MARKS, built, rows, run

import cudabloat
from cudabloat.base.tools import require_tools

pytestmark = [*MARKS, pytest.mark.cuda_gpu("sm_90a")]

STALLED = "smsp__pcsamp_warps_issue_stalled_"
SPEED_OF_LIGHT = {
    "compute": "Compute (SM) Throughput",
    "memory": "Memory Throughput",
    "l1": "L1/TEX Cache Throughput",
    "l2": "L2 Cache Throughput",
    "dram": "DRAM Throughput",
}


@pytest.fixture(scope="module")
def wgmma(tmp_path_factory):
    path = tmp_path_factory.mktemp("wgmma") / "app"
    return built(path, "wgmma.cu", "-lineinfo", "-code=sm_90a", arch="compute_90a")


@pytest.fixture(scope="module")
def full_report(wgmma):
    path = wgmma.with_name("full.ncu-rep")
    ncu("--set=full", "--clock-control=none", "--launch-count=2", "--export", path, wgmma)
    return path


@pytest.fixture(scope="module")
def dependent(tmp_path_factory):
    return built(tmp_path_factory.mktemp("dependent") / "app", "dependent.cu")


def ncu(*arguments):
    return run(require_tools("ncu")[0], *arguments)


def printed(report, kernel, *options):
    """Return the rows that ncu itself prints for a kernel."""
    text = ncu("--import", report, "--csv", "--print-units=base", "--kernel-name", kernel, *options)
    return list(csv.DictReader(text.splitlines()))


def number(text):
    return float(text.replace(",", ""))


def test_the_reasons_to_stall_are_those_of_ncu(wgmma, full_report):
    _, raw = printed(full_report, "tensor_bound", "--page=raw")
    theirs = {
        name.removeprefix(STALLED): 100 * number(count) / number(raw["smsp__pcsamp_sample_count"])
        for name, count in raw.items()
        if name.startswith(STALLED) and not name.endswith("_not_issued")
    }
    assert theirs["warpgroup_arrive"] > 20

    def shares(profile):
        return dict.fromkeys(theirs, 0) | profile.stalls

    assert shares(cudabloat.profile(full_report, count=1)) == pytest.approx(theirs, abs=0.01)
    ours = cudabloat.profile([wgmma], sets=["lines", "stalls"], count=1)
    assert shares(ours) == pytest.approx(theirs, abs=3)
    averages = {name for name in raw if name.startswith("smsp__average_warps_issue_stalled_")}
    assert averages and averages <= set(ours.metrics)


def test_the_hottest_line_waits_for_wgmma(wgmma):
    hottest, *_ = rows("profile", "--by=line", "--count=1", "--", wgmma)
    assert hottest["stall"] == "warpgroup_arrive"


def test_the_call_sites(wgmma):
    lines = rows("profile", "--by=inlined", "--count=1", "--", wgmma)
    comments = [line["text"].partition("// ")[2] for line in lines if line["depth"] == "0"]
    assert comments[:2] == ["main loop", "tail"]


@pytest.mark.parametrize("kernel, limit", [("tensor_bound", "tensor"), ("memory_bound", "dram")])
def test_the_bounds_are_those_of_ncu(wgmma, full_report, kernel, limit):
    details = printed(full_report, kernel, "--print-details=all")
    percents = {
        row["Metric Name"]: row["Metric Value"] for row in details if row["Metric Unit"] == "%"
    }
    theirs = {part: number(percents[label]) for part, label in SPEED_OF_LIGHT.items()}
    saved = cudabloat.profile(full_report, kernel=kernel).bounds
    assert {part: getattr(saved, part) for part in theirs} == theirs
    profile = cudabloat.profile([wgmma], sets=["bounds"], kernel=kernel, count=1)
    live = profile.bounds
    assert profile.stalls
    assert vars(live) == pytest.approx(vars(saved), abs=5)
    assert getattr(live, limit) > 70


def test_dependent_launches_take_what_cuda_events_say(dependent):
    events = dict(map(str.split, run(dependent).splitlines()))
    trace = cudabloat.trace([dependent], cache=False)
    for way in ("serial", "dependent", "early", "graph"):
        produce, consume = cudabloat.bench(trace, range=way).rows
        turn = (produce.median_ns + consume.median_ns) / 1000
        assert turn == pytest.approx(float(events[way]), rel=0.04), way
        assert any("overlap" in note for note in consume.notes) == (way != "serial"), way
        assert cudabloat.diff(trace.within("serial"), trace.within(way)).changed == [], way
    assert not any(launch.overlap for launch in trace.range("branches").launches)
