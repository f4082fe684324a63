"""Reading real reports of nsys."""

import random

import pytest

import cudabloat as api
from cudabloat.base.units import format_duration
from support import REPORTS, forge
from support.cli import cudabloat, output, records, refusal
from support.programs import required

EXPORT = REPORTS / "workload.sqlite"


def names(events):
    return [getattr(event, "name", None) or event.kernel.partition("(float")[0] for event in events]


def test_launches_of_graphs_drivers_and_children():
    run = api.trace(EXPORT)
    assert names(run.launches) == [
        *["saxpy"] * 3,
        *("scale<float>", "in_graph", "in_graph", "(anonymous namespace)::hidden"),
        *("by_driver", "in_child"),
    ]
    assert names(launch for launch in run.launches if launch.in_graph) == ["in_graph"] * 2
    first, child = run.launches[0], run.launches[-1]
    assert (first.grid, first.block, str(first.gpu.arch)) == ((65536, 1, 1), (256, 1, 1), "sm_90")
    # Each process counts its correlation ids from the start.
    assert child.process != first.process and child.correlation == first.correlation
    causes = [(call.name, *names(call.launches)) for call in run.api_calls if call.launches]
    assert causes[3:] == [
        ("cudaLaunchKernel", "scale<float>"),
        *[("cudaGraphLaunch", "in_graph")] * 2,
        ("cudaLaunchKernel", "(anonymous namespace)::hidden"),
        ("cuLaunchKernel", "by_driver"),
        ("cudaLaunchKernel", "in_child"),
    ]


def test_ranges():
    run = api.trace(EXPORT)
    solve, setup = run.range("solve"), run.range("setup")
    assert names(run.ranges) == ["setup", "solve", "registered", "any thread", "setup"]
    assert names(solve.runtime_calls) == [*["cudaLaunchKernel"] * 4, "cudaMemcpyAsync"]
    assert (solve.allocations, solve.synchronizations) == ([], [])
    assert [(copy.kind, copy.size) for copy in solve.copies] == [("device to device", 4096)]
    assert [names(step.launches) for step in solve.ranges] == [["saxpy"]] * 3
    assert len(solve.range("step").launches) == 3
    assert (len(setup.allocations), names(setup.synchronizations)) == (4, ["cudaMemcpy"] * 2)
    assert run.range("registered").domain == "library"
    assert len(run.range("any thread").launches) == 2
    with pytest.raises(api.QueryError, match="did you mean 'solve'"):
        run.range("solver")


@pytest.mark.programs
def test_a_report_is_exported_by_nsys(monkeypatch):
    monkeypatch.setenv("CUDABLOAT_NSYS", required("nsys"))
    ours = api.trace(REPORTS / "workload.nsys-rep")
    assert (ours.launches, ours.api_calls) == (
        api.trace(EXPORT).launches,
        api.trace(EXPORT).api_calls,
    )


def test_a_missing_table_means_no_such_events(edited):
    run = api.trace(edited("DROP TABLE NVTX_EVENTS; DROP TABLE CUPTI_ACTIVITY_KIND_MEMCPY"))
    assert (len(run.launches), run.copies, run.ranges) == (9, [], [])
    path = edited("DROP TABLE CUPTI_ACTIVITY_KIND_RUNTIME")
    assert [row["event"] for row in records("trace", path)].count("launch") == 9
    assert not api.trace(edited("DROP TABLE CUPTI_ACTIVITY_KIND_KERNEL")).launches


def test_a_range_that_was_never_closed(edited):
    run = api.trace(edited("UPDATE NVTX_EVENTS SET [end] = NULL WHERE text = 'solve'"))
    assert run.range("solve").duration is None and run.range("solve").range("registered").launches


def test_the_command_line(edited):
    events = records("trace", EXPORT, "--range=solve")
    assert [row["ranges"] for row in events if row["event"] == "launch"] == ["step"] * 3 + [""]
    path = edited("UPDATE NVTX_EVENTS SET text = '=[b]<i>' || char(27) WHERE text = 'solve'")
    assert "=[b]<i>\\x1b/step" in output("trace", path)
    assert "'=[b]<i>\\x1b/step" in output("trace", path, "--format=csv")
    assert "either a report" in refusal("trace")
    assert "follows --" in refusal("trace", __file__)


@pytest.mark.parametrize("name", ["setup", "solve", "step", "registered", "any thread"])
def test_the_command_line_and_python_agree_on_a_range(name):
    scope, events = api.trace(EXPORT).range(name), records("trace", EXPORT, "--range", name)
    for kinds, expected in (
        (("runtime", "driver"), scope.api_calls),
        (("launch",), scope.launches),
        (("copy",), scope.copies),
    ):
        starts = [int(row["start_ns"]) for row in events if row["event"] in kinds]
        assert starts == [event.start for event in expected]


def test_the_totals_are_those_of_the_events():
    run, text = api.trace(EXPORT), output("trace", EXPORT, "--format=markdown")
    for name, path in (("solve", "solve"), ("step", "solve/step"), ("setup", "setup")):
        ranges = [scope for scope in run.all_ranges() if scope.name == name]
        time = format_duration(sum(scope.duration for scope in ranges))
        assert f"| {path} | {len(ranges)} | {len(run.range(name).launches)} | {time} |" in text
    time = format_duration(sum(launch.duration for launch in run.launches[:3]))
    assert f"| saxpy | 3 | 0 | {time} |" in text


def test_a_launch_has_its_registers_and_shared_memory():
    rows = records("trace", REPORTS / "planted.sqlite", "--range=shared")
    setups = {(row["grid"], row["block"], row["shared"]) for row in rows if row["registers"]}
    assert setups == {("2048", "256", "1024"), ("2048", "256", "32768")}


def test_a_long_trace(tmp_path):
    run = api.trace(forge.long_trace(tmp_path / "long.sqlite", 3000))
    assert len(run.launches) == 3009 and len(run.range("setup").launches) == 3000


def test_each_launch_keeps_its_own_cells(edited):
    generator, table = random.Random(5), "CUPTI_ACTIVITY_KIND_KERNEL"
    columns = "registersPerThread", "gridY", "blockZ", "streamId"
    rows = [[generator.choice((1, 2, 30)) for _ in columns] for _ in range(100)]
    updates = (
        f"UPDATE {table} SET ({', '.join(columns)}) = {tuple(row)}, start = {number} "
        f"WHERE rowid = {100 - number};"
        for number, row in enumerate(rows)
    )
    launches = api.trace(edited("".join(updates), "planted")).launches[:100]
    assert [
        [launch.registers, launch.grid[1], launch.block[2], launch.stream] for launch in launches
    ] == rows


def test_a_damaged_export_is_read_or_refused(tmp_path):
    data, generator, path = EXPORT.read_bytes(), random.Random(7), tmp_path / "a.sqlite"
    path.write_bytes(data[: len(data) // 2])
    assert str(path) in refusal("trace", path)
    for _ in range(150):
        mutant = bytearray(data)
        for _ in range(40):
            mutant[generator.randrange(100, len(data))] = generator.randrange(256)
        path.write_bytes(mutant)
        assert cudabloat("trace", path).status in (0, 2)


def test_a_duration_has_four_digits():
    times = 999, 1_051_000, 41_727, 489_000, 999_960, 2e9
    texts = ["999 ns", "1.051 ms", "41.73 us", "489.0 us", "1.000 ms", "2.000 s"]
    assert list(map(format_duration, times)) == texts
