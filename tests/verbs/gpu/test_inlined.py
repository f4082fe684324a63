"""`profile --by inlined`, on a real profile of a kernel that is written in layers of helpers."""

import pytest

import cudabloat as api
from support import REPORTS
from support.cli import output, records, refusal
from support.toolchain import KERNELS

pytestmark = pytest.mark.ncu_report

REPORT = REPORTS / "wgmma.ncu-repz"


def line_of(comment):
    lines = (KERNELS / "wgmma.cu").read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(f"// {comment}"))
    return f"wgmma.cu:{number}"


def test_two_calls_of_one_helper_stay_apart():
    main, tail, *_ = api.hot_lines(REPORT, inlined=True)[0].lines
    assert (main.label, tail.label) == (line_of("main loop"), line_of("tail"))
    assert main.activity.executed / tail.activity.executed == pytest.approx(3, rel=0.01)
    loop = api.hot_lines(REPORT)[0].lines[0]
    assert main.inlined[0].label == tail.inlined[0].label == loop.label == line_of("loop")


@pytest.mark.parametrize("name", ["wgmma", "linked", "triton"])
def test_the_outermost_lines_add_up_to_the_totals_of_ncu(name):
    profile = api.profile(REPORTS / f"{name}.ncu-repz")
    lines = [line for kernel in api.hot_lines(profile, inlined=True) for line in kernel.lines]
    assert sum(line.activity.samples for line in lines) == profile["smsp__pcsamp_sample_count"]
    assert sum(line.activity.executed for line in lines) == profile["inst_executed"]


def test_programs_get_each_line_below_its_call():
    rows = records("profile", REPORT, "--by=inlined", "--kernel=tensor")
    assert [(row["depth"], row["inlined_at"], row["line"]) for row in rows[:3]] == [
        ("0", "", line_of("main loop")),
        ("1", line_of("main loop"), line_of("loop")),
        ("2", line_of("loop"), line_of("wait")),
    ]


def test_people_get_the_outermost_lines_first():
    text = output("profile", REPORT, "--by=inlined", "--kernel=tensor", "--lines=2")
    labels = [line.split()[0] for line in text.splitlines() if line.startswith(("wgmma", "  "))]
    assert labels == [line_of("main loop"), line_of("tail")]
    assert f"\n    {line_of('wait')}" in output("profile", REPORT, "--by=inlined")


def test_it_is_one_or_the_other():
    assert "either" in refusal("profile", REPORT, "--by=line,inlined")
