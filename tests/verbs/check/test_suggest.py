"""`check --suggest` prints budgets that the measured build meets."""

import shutil
import zipfile
from pathlib import Path

import pytest

from support.cli import cudabloat, output
from support.growth_kernels import built, kernel
from support.scenarios import manifest

pytestmark = pytest.mark.nvcc


def test_suggested_caps_are_for_the_build_that_was_measured(check_file):
    shutil.copy(built(kernel(n=2)), "mix.o")
    for settings in ("", "[tool.cudabloat]\n", "[tool.cudabloat]\nbaseline = 'ci'\n"):
        Path("pyproject.toml").write_text(settings)
        suggested = output("check", "mix.o", "--suggest")
        assert 'mode = "maintainer"' in suggested
        Path("pyproject.toml").write_text(settings + suggested)
        assert "2 budgets met" in output("check", "mix.o")
    for archs, status in ((["sm_80"], 1), (["sm_80", "sm_90"], 2), (["sm_80", "compute_80"], 2)):
        shutil.copy(built(kernel(), archs), "mix.o")
        assert cudabloat("check", "mix.o").status == status


def test_a_suggested_cap_of_a_package_holds_for_any_architectures(check_file):
    for version, archs in (("1.0", ["sm_80"]), ("1.1", ["sm_80", "sm_90"])):
        with zipfile.ZipFile(f"mix-{version}-py3-none-any.whl", "w") as archive:
            archive.write(built(kernel(), archs), "mix/mix.o")
    Path("pyproject.toml").write_text(output("check", "mix-1.0-py3-none-any.whl", "--suggest"))
    assert cudabloat("check", "mix-1.1-py3-none-any.whl").status == 1


@pytest.mark.parametrize(
    "toml",
    ["[tool.cudabloat]\nbudget = [{ max.stack = 1 }]\n", 'tool.cudabloat = { mode = "warn" }\n'],
)
def test_nothing_is_suggested_that_could_not_be_appended(toml, check_file):
    Path("pyproject.toml").write_text(toml)
    status, out, err = cudabloat("check", manifest("library"), "--suggest")
    assert (status, out) == (2, "")
    assert "pyproject.toml: error: budgets cannot be appended" in err
