"""Reading a real report of ncu."""

import csv
import json
import random
from collections import defaultdict

import pytest
import zstandard

import cudabloat as api
from cudabloat.profilers.ncu_blocks import modules_in
from support import REPORTS
from support.cli import cudabloat, output, records, refusal
from support.programs import required
from support.toolchain import run

REPORT = REPORTS / "workload.ncu-rep"
READ, LOADS = "dram__bytes_read.sum", "l1tex__t_bytes_pipe_lsu_mem_global_op_ld.sum"


@pytest.mark.programs
@pytest.mark.ncu_report
def test_values_are_those_of_ncu_before_it_scales_them():
    def imported(*options):
        text = run(required("ncu"), "--import", REPORT, "--csv", "--page=raw", *options)
        return list(csv.DictReader(text.splitlines()))

    assert imported()[0][READ] == "Mbyte"
    units, *theirs = imported("--print-units=base")
    ours = records("profile", REPORT, "--by=launch")
    assert len(ours) == len(theirs) == 9
    for metric in (READ, LOADS, "gpu__time_duration.sum", "inst_executed"):
        assert [row[metric] for row in ours] == [row[metric].replace(",", "") for row in theirs]
        assert api.profile(REPORT).reading(metric).unit == units[metric]


@pytest.mark.ncu_report
def test_by_range_kernel_and_launch():
    profile = api.profile(REPORT)
    steps = profile.range("step")
    assert [launch.ranges for launch in steps.launches] == [("solve", "step")] * 3
    assert [launch[LOADS] for launch in steps.launches] == [2 * 4 * 2**24] * 3
    assert type(steps[LOADS]) is int and steps[LOADS] == profile.kernel("saxpy")[LOADS] == 3 * 2**27
    assert profile.range("solve")["launch__block_size"] == (3 * 256 + 64) / 4
    assert profile["gpu__time_duration.max"] == max(
        launch["gpu__time_duration.max"] for launch in steps.launches
    )
    assert len(profile.range("any thread").launches) == 2
    rows = records("profile", REPORT, "--by=range", "--metrics", LOADS, "--range=solve")
    assert [tuple(row.values()) for row in rows] == [
        ("solve/step", "3", str(3 * 2**27)),
        ("solve", "1", "128"),
    ]


@pytest.mark.ncu_report
def test_instructions_line_up_with_the_listing(workload, nvdisasm):
    (launch,) = api.profile(REPORT, kernel="scale").launches
    listing = api.load(workload).kernel(launch.symbol, arch="sm_90").sass
    executed = launch.reading("inst_executed").by_instruction
    by_offset = {instruction.offset: instruction for instruction in listing.instructions}
    # Both warps start, and only the first one stores.
    assert (executed[0], executed[listing.expect("STG").instructions[0].offset]) == (2, 1)
    by_opcode = dict.fromkeys(launch.reading("sass__inst_executed_per_opcode").by_opcode, 0)
    for offset in filter(executed.get, executed):
        assert by_offset[offset].opcode in launch.instructions[offset]
        by_opcode[by_offset[offset].mnemonic] += executed[offset]
    assert by_opcode == launch.reading("sass__inst_executed_per_opcode").by_opcode


@pytest.mark.ncu_report
def test_the_command_line():
    text = output("profile", REPORT, "--set=instructions,memory", "--kernel=saxpy", "--count=1")
    assert "saxpy: 1 launch" in text and "134,217,728" in text and "LDG.E" in text
    (group,) = json.loads(output("profile", REPORT, "--kernel=scale", "--format=json"))
    assert group["metrics"]["sass__inst_executed_per_opcode"]["by_opcode"]["STG"] == 1


@pytest.mark.ncu_report
@pytest.mark.parametrize(
    "options, cause",
    [
        (["--metrics=dram__bytes_reed.sum"], f"did you mean '{READ}'"),
        (["--set=stalls"], "not measured"),
        (["--set=memry"], "did you mean 'memory'"),
        (["--range=solver"], "did you mean 'solve'"),
        (["--kernel=never"], "no kernel that ran"),
        (["--by=arch"], "unknown grouping"),
    ],
)
def test_refusals(options, cause):
    assert cause in refusal("profile", REPORT, *options)


@pytest.mark.ncu_report
def test_a_counter_that_is_missing_does_not_fail_its_set():
    status, out, err = cudabloat("profile", REPORT, "--set=lines", "--format=csv")
    assert (status, out.split(",")[2:4]) == (0, ["inst_executed", "gpu__time_duration.sum"])
    assert "lacks smsp__pcsamp_sample_count" in err


@pytest.mark.ncu_report
def test_launches_that_are_not_alike_stay_apart():
    rows = records("profile", REPORTS / "planted.ncu-repz", "--set=access")
    by_name = defaultdict(list)
    for row in rows:
        by_name[row["kernel"].partition("(")[0]].append(row)
    assert [row["shared"] for row in by_name["dynamic_shared"]] == ["1024", "32768"]
    assert [name for name, group in by_name.items() if group[0]["note"]] == ["grid_stride"]
    small, large = records("profile", REPORTS / "triton.ncu-repz", "--set=memory")
    assert small["kernel"] == large["kernel"] and int(small["registers"]) < int(large["registers"])


@pytest.mark.ncu_report
def test_the_set_of_accesses():
    planted, mended = (
        output("profile", REPORTS / f"{name}.ncu-repz", "--set=access")
        for name in ("planted", "mended")
    )
    for remark in ("Bank conflicts", "Uncoalesced access"):
        assert (planted.count(remark), mended.count(remark)) == (1, 0)


@pytest.mark.programs
@pytest.mark.ncu_report
def test_a_report_that_ncu_has_compressed(tmp_path):
    run(required("ncu"), "--import", REPORT, "--export", tmp_path / "a.ncu-repz")
    assert records("profile", tmp_path / "a.ncu-repz") == records("profile", REPORT)


def test_a_cut_or_foreign_compressed_report(tmp_path):
    data, path = (REPORTS / "linked.ncu-repz").read_bytes(), tmp_path / "a.ncu-repz"
    for size in range(4, len(data), 997):
        path.write_bytes(data[:size])
        assert "truncated" in refusal("profile", path)
    path.write_bytes(zstandard.compress(b"something else"))
    assert "not a report of ncu" in refusal("profile", path)


def test_damaged_blocks_are_read_or_refused():
    data, generator, outcomes = REPORT.read_bytes(), random.Random(7), set()
    for _ in range(200):
        mutant = bytearray(data)
        mutant[generator.randrange(4, 220)] = generator.randrange(256)
        try:
            outcomes.add(bool(modules_in(bytes(mutant), "a")))
        except api.InputError:
            outcomes.add(None)
    assert outcomes == {True, None}


def test_a_cut_report_is_not_one_with_fewer_launches(tmp_path):
    data = REPORT.read_bytes()
    for size in range(5, len(data), 4999):
        (tmp_path / "a.ncu-rep").write_bytes(data[:size])
        assert "truncated" in refusal("profile", tmp_path / "a.ncu-rep")
    assert "not a report of ncu" in refusal("profile", REPORTS / "workload.sqlite")
