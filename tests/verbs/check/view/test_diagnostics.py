"""A failure says each thing once, in the user's own units, and ends with the next step."""

import os
import subprocess
from pathlib import Path

import pytest

import cudabloat as api
from cudabloat.base.sizes import format_size
from support.cli import COMMAND
from support.growth_kernels import built, kernel
from support.scenarios import BUDGET, manifest

ROOMY = 'max = { stack = "1 MB", spills = "1 MB", registers = 255 }\n'


@pytest.mark.parametrize(
    ("budgets", "count"),
    [
        ([ROOMY], "1 budget met"),
        ([ROOMY, "max = { stack = 0, spills = 0, registers = 255 }\n"], "1 budget failed, 1 met"),
        ([ROOMY, f'where.kernel = "absent"\n{ROOMY}'], "1 budget met, 1 matched nothing"),
        ([f'where.kernel = ["*", "absent"]\n{ROOMY}'], "1 budget met but matched only in part"),
        ([ROOMY, f'where.arch = "sm_75"\n{ROOMY}'], "1 budget met, 1 skipped"),
        ([ROOMY, "growth.spills = 0\n"], "1 budget not checked, 1 met"),
        ([f"{ROOMY}growth.spills = 0\n"], "1 budget checked only in part"),
        ([ROOMY, f'target = "absent"\n{ROOMY}'], "1 budget met, but the check is incomplete"),
    ],
)
def test_a_budget_counts_once_however_many_bounds_it_has(budgets, count, check):
    line = check("".join(BUDGET + budget for budget in budgets)).out.strip()
    assert line.partition("; too loose")[0].endswith(f", {count}")


@pytest.mark.parametrize(
    ("size", "unit", "text"),
    [
        (200_000, "kB", "200 kB"),
        (1_131_072, "kB", "1,131.1 kB"),
        (1_572_864, "MiB", "1.5 MiB"),
        (-4_096, "MB", "-4.096 kB"),
        (4, "GiB", "4 B"),
        (0, "MB", "0 MB"),
        (200_000, "B", "200,000 B"),
    ],
)
def test_a_size_in_a_given_unit(size, unit, text):
    assert format_size(size, unit) == text


def test_a_cap_is_shown_as_it_is_written(check):
    size = api.load(manifest("library")).artifact.file_size
    failure = check(BUDGET + 'max.file_size = "20 kB"').err
    assert f"file_size {format_size(size, 'kB')} is over the budget of 20 kB by" in failure
    line = check(BUDGET + 'max.file_size = "90 MB"').out
    assert f"file_size is {format_size(size, 'MB')} of 90 MB" in line


@pytest.mark.parametrize("cap", ['"0.02 MB"', "1"])
def test_a_list_has_one_unit(cap, check):
    lines = check(f"{BUDGET}max.file_size = {cap}").err.splitlines()
    items = [line for line in lines if line.startswith("    ") and line.endswith("B")]
    assert len(items) > 2
    assert len({line.split()[-1] for line in items}) == 1


def test_growth_is_shown_in_the_unit_of_its_allowance(check):
    budget = BUDGET + 'growth.file_size = "0.01 MB"'
    size = format_size(api.load(manifest("library")).artifact.file_size, "MB")
    err = check(budget, f"--against={manifest('host_only')}").err
    assert f" to {size} (+" in err
    assert "over the growth budget of 0.01 MB" in err


@pytest.mark.nvcc
@pytest.mark.parametrize("options", [(), ("-lineinfo",)])
def test_a_failure_on_several_metrics_gives_each_hint_once(options, check_file):
    spilling = built(kernel(), ("sm_80",), "mix", *options)
    budget = 'max = { registers = 8, spills = 0, stack = 0 }\nreason = "It must fit"'
    err = check_file(spilling, budget=budget).err
    assert err.count("It must fit") == err.count("error: ")
    assert err.count("leaves 32 registers") == 1
    assert "for sm_80, " not in err


@pytest.mark.nvcc
def test_growth_leads_to_the_kernel_that_grew(check_file):
    def build(text):
        Path("k.o").write_bytes(built(text, ("sm_80",), "mix", "-lineinfo").read_bytes())

    budget = 'growth.code_size = "2%"'
    build(kernel("large"))
    check_file("k.o", "--accept", budget=budget)
    build(f"{kernel('large', more='* x[n] + x[n + i]')}\n{kernel('added', n=20)}")
    err = check_file("k.o", budget=budget).err
    assert "note: added has" in err
    assert "note: large has" not in err


def test_growth_without_a_baseline_offers_the_main_branch_first(check):
    err = check(BUDGET + 'growth = { device_size = "2%", spills = 0 }').err
    assert err.count("growth is not checked") == 1
    assert err.index("--against rev:main") < err.index("--accept")


@pytest.mark.parametrize(("budget", "status"), [(ROOMY, 0), ("max.spills = 0", 1)])
def test_a_reader_that_leaves_does_not_change_the_status(budget, status, tmp_path):
    (tmp_path / "pyproject.toml").write_text(BUDGET + budget)
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as pipe:
        command = [*COMMAND, "check", manifest("library")]
        result = subprocess.run(command, cwd=tmp_path, stdout=pipe, stderr=pipe)
    assert result.returncode == status
