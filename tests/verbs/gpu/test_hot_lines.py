"""`profile --by line` and `explain --profile`, on real profiles of planted faults."""

import json
from collections import Counter
from itertools import chain

import pytest
import zstandard

import cudabloat as api
from support import REPORTS, samples
from support.cli import cudabloat, output, records, refusal
from support.toolchain import KERNELS

pytestmark = pytest.mark.ncu_report

PLANTED, MENDED = REPORTS / "planted.ncu-repz", REPORTS / "mended.ncu-repz"


def line_of(comment):
    lines = (KERNELS / "planted.cu").read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if f"// {comment}" in line)
    return f"planted.cu:{number}"


def faults(rows):
    factors = {
        (column, row["line"]): float(row[column])
        for row in rows
        for column in ("bank_conflicts", "uncoalesced")
        if float(row[column] or 1) > 1
    }
    spilling = max(rows, key=lambda row: int(row["executed_spills"]))
    return factors, spilling["line"] if int(spilling["executed_spills"]) else None


FAULTS = (
    {("bank_conflicts", line_of("conflict")): 32, ("uncoalesced", line_of("stride")): 8},
    line_of("spill"),
)


def test_each_fault_is_at_its_line_and_its_twin_is_clean():
    assert faults(records("profile", PLANTED, "--by=line")) == FAULTS
    assert faults(records("profile", MENDED, "--by=line")) == ({}, None)


def test_a_fault_is_shown_though_its_samples_lie_at_another_line():
    text = output("profile", PLANTED, "--by=line", "--lines=1")
    assert text.count(" registers") == 7
    assert "long_scoreboard 100%" in text and f"{line_of('stride')} " in text and "8.0x" in text


@pytest.mark.parametrize("name", ["planted", "linked", "triton"])
def test_the_lines_add_up_to_the_totals_of_ncu(name):
    profile = api.profile(REPORTS / f"{name}.ncu-repz")
    lines = [line.activity for kernel in api.hot_lines(profile) for line in kernel.lines]
    assert sum(line.executed for line in lines) == profile["inst_executed"]
    assert sum(line.samples for line in lines) == profile["smsp__pcsamp_sample_count"]
    spills = sum(line.executed_spills for line in lines)
    assert spills == profile["sass__inst_executed_register_spilling"]


def test_the_lines_are_those_of_ncu(tmp_path):
    import ncu_report

    for name in ("planted", "linked"):
        path = tmp_path / f"{name}.ncu-rep"
        path.write_bytes(zstandard.decompress((REPORTS / f"{name}.ncu-repz").read_bytes()))
        theirs = Counter()
        for action in chain.from_iterable(ncu_report.load_report(str(path))):
            if action.name() in ("calling", "bank_conflict"):
                executed = action["inst_executed"]
                for n in range(executed.num_instances()):
                    line = action.source_info(executed.correlation_ids().value(n)).line()
                    theirs[f"planted.cu:{line}"] += executed.value(n)
        ours = Counter()
        for row in records("profile", path, "--by=line", "--kernel=calling|bank"):
            ours[row["line"]] += int(row["executed"])
        # ncu gives the caller some of the instructions that nvdisasm calls inlined.
        loops = line_of("callee"), line_of("conflict")
        assert [ours[line] for line in loops] == [theirs[line] for line in loops]
        assert ours[loops[0]] > ours.total() / 4


def test_each_specialisation_has_the_lines_of_its_own_code():
    large, small = api.hot_lines(REPORTS / "triton.ncu-repz")
    assert large.name == small.name and large.registers > small.registers
    assert {line.label.partition(":")[0] for line in large.lines} == {"specialised.py"}


def test_other_groupings_and_counters():
    sectors = "memory_l2_theoretical_sectors_global"
    rows = records("profile", PLANTED, "--by=range,line", "--kernel=grid", f"--metrics={sectors}")
    totals = Counter()
    for row in rows:
        totals[row["range"]] += int(row[sectors])
    assert totals == {"small": 3 * 2 * 2**16 // 32, "large": 3 * 2 * 2**28 // 32}
    assert "by instruction" in refusal("profile", PLANTED, "--by=line", "--metrics=lts__t_bytes")
    assert "-lineinfo" in refusal("profile", REPORTS / "workload.ncu-rep", "--by=line")


def test_explain_ranks_by_what_ran(nvdisasm):
    code = samples.profiled_code("planted")
    kernels = api.explain(code, profile=PLANTED, top=None).kernels
    times = [kernel.duration_ns for kernel in kernels]
    assert len(kernels) == 7 and times == sorted(times, reverse=True)
    spill, conflict = kernels[:2]
    assert conflict.lines[0].label == line_of("conflict")
    assert api.explain(code, kernel="bank*").kernels[0].lines[0].label != line_of("conflict")
    first, *_, last = spill.findings
    assert (first.rule, first.line) == ("spill-in-loop", line_of("spill"))
    assert (last.rule, last.line, last.activity.executed) == ("div64", line_of("division"), 0)

    assert [(finding.rule, finding.line) for finding in conflict.findings] == [
        ("bank-conflict", line_of("conflict"))
    ]
    assert conflict.findings[0].activity == conflict.lines[0].activity

    command = ("explain", code, "--profile", PLANTED)
    assert faults(records(*command)) == FAULTS
    assert "never" in output(*command) and "32.0x" in output(*command, "--format=markdown")
    (kernel,) = json.loads(output(*command, "--kernel=bank*", "--format=json"))["kernels"]
    assert kernel["lines"][0]["activity"]["bank_conflicts"] == 32


def test_explain_follows_a_call_into_linked_code():
    result = api.explain(samples.profiled_code("linked"), profile=REPORTS / "linked.ncu-repz")
    (kernel,) = result.kernels
    assert (result.status, kernel.lines[0].label) == (0, line_of("callee"))
    assert any("not linted" in note for note in kernel.notes)


def test_explain_refuses_other_code_than_was_profiled():
    mended = samples.profiled_code("mended")
    status, out, err = cudabloat("explain", mended, "--profile", PLANTED)
    assert status == 2 and "grid_stride" in out and "spill_in_loop" not in out
    assert f"spill_in_loop in {mended} is not the code that" in err
    for report, cause in (
        (REPORTS / "workload.ncu-rep", "none of its kernels is in"),
        (REPORTS / "planted.sqlite", "is a trace"),
    ):
        assert cause in refusal("explain", mended, "--profile", report)
    assert "against" in refusal("explain", mended, "--profile", MENDED, "--against", mended)
