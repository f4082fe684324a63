"""What a failed cap on a size asks of `cudabloat advise`, and the folder `dist/` as an input."""

import re
import shlex
import tarfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cudabloat as api
from cudabloat.base.units import format_for_option, parse_amount
from support.cli import cudabloat
from support.project import BUDGET

WHEEL = "dist/solver-1.0-py3-none-linux_x86_64.whl"


def advice_options(path, budget):
    """List, for each `advise` command that a check of `path` gives, the options after its input."""
    Path("pyproject.toml").write_text(BUDGET + budget)
    notes = re.findall(r"note: .*: cudabloat advise (.*)", cudabloat("check", path).err)
    return [shlex.split(note)[1:] for note in notes]


@pytest.fixture
def wheel(library, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("dist").mkdir()
    with zipfile.ZipFile(WHEEL, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(library, "solver/libkernels.so")
    return WHEEL


@pytest.mark.nvcc
@pytest.mark.parametrize(
    ("budget", "options"),
    [
        ('max.file_size = "1.5 KiB"', [["--fit", "1.5KiB"]]),
        ('max.file_size = "10 kB"\ngpus = ["sm_90"]', [["--fit", "10kB", "--gpu", "sm_90"]]),
        ('max.installed_size = "10 kB"\ngpus = ["sm_90"]', [[]]),
        ('max.device_size = "1 kB"', [[]]),
        ('max.file_size = "1 kB"\nwhere.arch = "sm_90"', [[]]),
        ("max.file_size = 0", [[]]),
        ('max.file_size = "1 GB"', []),
        ('min.file_size = "1 GB"', []),
        ("max.stack = 0", []),
    ],
)
def test_only_a_cap_on_the_whole_wheel_gives_a_size_to_fit(budget, options, wheel):
    assert advice_options(wheel, budget) == options


@pytest.mark.nvcc
def test_a_cap_on_the_device_code_of_a_library_gives_no_size_to_fit(library, wheel):
    assert advice_options(library, 'max.device_size = "30 KiB"') == [[]]


@given(st.integers(1, 2**45), st.sampled_from([1, 1000, 1024, 10**6, 2**19]))
def test_a_size_to_fit_is_spelled_exactly(count, factor):
    assert parse_amount(format_for_option(count * factor), "bytes") == count * factor


@pytest.mark.nvcc
def test_an_sdist_beside_the_wheel_is_passed_over(wheel):
    budgets = ('target = "*.whl"\nmax.file_size = "1 GB"', 'target = "kernels"\nmax.spills = 0')
    Path("pyproject.toml").write_text("".join(f"{BUDGET}{budget}\n" for budget in budgets))
    with tarfile.open("dist/solver-1.0.tar.gz", "w:gz") as sdist:
        sdist.add("pyproject.toml")
    result = api.check("dist")
    assert result.status == 0
    assert {verdict.target for verdict in result.verdicts} == {Path(wheel).name}
