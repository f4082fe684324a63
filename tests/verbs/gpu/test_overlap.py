"""Launches of one stream that overlap, in a real trace of tests/kernels/dependent.cu."""

import json

import pytest

import cudabloat as api
from support import REPORTS
from support.cli import cudabloat, output, records

TRACE = REPORTS / "dependent.sqlite"
LAUNCHES = "CUPTI_ACTIVITY_KIND_KERNEL"
CONSUME = "mangledName IN (SELECT id FROM StringIds WHERE value LIKE '%consume%')"
# The nanoseconds of one turn of both kernels, by the CUDA events of the traced run.
EVENTS = {
    way: 1000 * float(time)
    for way, time in map(str.split, (REPORTS / "dependent.txt").read_text().splitlines())
}
OVERLAPPING = ["dependent", "early", "graph"]


def only(way):
    return api.trace(TRACE).within(way)


@pytest.mark.parametrize("way", OVERLAPPING)
def test_bench_equals_the_events(way):
    produce, consume = api.bench(TRACE, range=way).rows
    assert produce.median_ns + consume.median_ns == pytest.approx(EVENTS[way], rel=0.01)
    assert produce.median_ns / consume.median_ns == pytest.approx(2, rel=0.02)
    assert "overlap" in consume.notes[0]


@pytest.mark.parametrize("way", OVERLAPPING)
def test_a_trace_equals_the_events_in_python_and_json(way):
    launches = api.trace(TRACE).range(way).launches
    assert sum(launch.duration for launch in launches) == pytest.approx(20 * EVENTS[way], rel=0.01)
    events = json.loads(output("trace", TRACE, "--range", way, "--format=json"))
    assert [
        (event["duration_ns"], event["overlap_ns"])
        for event in events
        if event["event"] == "launch"
    ] == [(launch.duration, launch.overlap) for launch in launches]
    assert "39 launches began before" in output("trace", TRACE, "--range", way)


@pytest.mark.parametrize("way", ["serial", "branches"])
def test_other_streams_and_branches_of_a_graph_take_nothing_off(way):
    assert {launch.overlap for launch in only(way).launches} == {0}
    assert [row.notes for row in api.bench(TRACE, range=way).rows] == [(), ()]
    assert not cudabloat("trace", TRACE, "--range", way, "--format=csv").err


@pytest.mark.parametrize("column", ["deviceId", "contextId"])
def test_streams_of_one_number_elsewhere_are_other_streams(edited, column):
    moved = edited(f"UPDATE {LAUNCHES} SET {column} = streamId, streamId = 7", "dependent")
    assert {launch.overlap for launch in api.trace(moved).range("branches").launches} == {0}


@pytest.mark.parametrize("way", OVERLAPPING)
def test_dependent_launches_that_save_nothing_are_no_change(way):
    kernels = api.diff(only("serial"), only(way)).kernels
    assert [kernel.figures[0].status for kernel in kernels] == ["no change"] * 2
    assert "overlap" in kernels[0].notes[0]


def test_the_gap_between_short_launches_is_no_change(edited):
    def short(start, end):
        script = (
            f"UPDATE {LAUNCHES} SET start = 3000 * rowid + {start}, [end] = 3000 * rowid + {end}"
        )
        return edited(script, "dependent")

    # In both runs a launch ends every 3 us. One waits 1 us before each, and the other overlaps.
    kernels = api.diff(short(1000, 3000), short(-2000, 3000), range="serial").kernels
    assert [kernel.figures[0].status for kernel in kernels] == ["no change"] * 2


def test_a_launch_that_ends_before_the_one_ahead_has_no_time(edited):
    hidden = edited(f"UPDATE {LAUNCHES} SET [end] = start + 9000 WHERE {CONSUME}", "dependent")
    assert api.trace(hidden).range("dependent").launches[1].duration is None
    (row,) = records("bench", hidden, "--range=dependent", "--kernel=consume")
    assert (row["launches"], row["median_ns"]) == ("19", "")
    assert "still run" in row["notes"]
    (change,) = api.diff(TRACE, hidden, range="dependent", where={"kernel": "consume"}).kernels
    assert change.figures[0].status == "unknown"
    assert "still run" in change.figures[0].cause


def test_only_a_kernel_that_overlaps_itself_has_a_rate(edited):
    def rate(trace):
        return api.bench(trace, range="early", bytes={"produce": "100MB"}).rows[0].gb_per_s

    assert rate(TRACE) is None
    alone = edited(f"DELETE FROM {LAUNCHES} WHERE {CONSUME}", "dependent")
    assert rate(alone) == pytest.approx(100e6 / EVENTS["early"], rel=0.01)
