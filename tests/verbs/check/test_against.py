"""`check --against` measures growth from another build, and needs no baseline."""

import shutil
import zipfile
from pathlib import Path

import pytest

import cudabloat as api
from support import repositories, samples
from support.growth_kernels import RATCHET, built, kernel
from support.scenarios import BUDGET, manifest

pytestmark = pytest.mark.nvcc


def test_against_another_build(check_file):
    old, new = built(kernel(n=2)), built(kernel(), ("sm_80", "sm_90"))
    assert check_file(old, "--against", old, budget=RATCHET)[::2] == (0, "")
    status, _, err = check_file(new, "--against", old, budget=RATCHET)
    assert status == 1
    assert "to accept" not in err
    assert api.check(new, against=api.load(old)).status == 1
    assert check_file(built(kernel(n=2), ("sm_80", "sm_90")), "--against", old).status == 0
    assert check_file(built(kernel(), ("sm_90",)), "--against", old).status == 1
    assert check_file(old, "--against", old, "--accept").status == 2
    assert not Path("cudabloat-baseline").exists()


def test_against_a_build_without_the_target(check_file):
    alone = check_file(
        manifest("objects"), "--against", manifest("built"), budget="growth.kernels = 99"
    )
    assert "has none of the targets" in alone.err
    Path("new.toml").write_text(f'{BUDGET}growth = {{ device_size = "1%", kernels = 0 }}')
    both = manifest("built"), manifest("objects")
    result = api.check(*both, against=manifest("objects"), config="new.toml")
    growths = [verdict for verdict in result.verdicts if verdict.bound == "growth"]
    assert {verdict.status for verdict in growths if verdict.target == "objects"} == {"passed"}
    failed = [verdict.metric for verdict in growths if verdict.status == "failed"]
    assert failed[:2] == ["device_size", "kernels"]


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, file in members.items():
            wheel.write(file, name)
    return path


def verdicts_against(old, *new, folder):
    (folder / "b.toml").write_text(f"{BUDGET}growth = {{ file_size = 0, code_size = 0 }}")
    result = api.check(*new, config=folder / "b.toml", against=old)
    return {(verdict.target, verdict.status) for verdict in result.verdicts}


def test_against_a_wheel_each_file_meets_its_own_member_unzipped(library, tmp_path):
    small, large = samples.object_file("first"), samples.object_file("resources")
    wheel = zipped(tmp_path / "k-1.0.whl", {"k/libkernels.so": library, "k/first.o": small})
    same = verdicts_against(wheel, library, small, folder=tmp_path)
    assert same == {("libkernels.so", "passed"), ("first.o", "passed")}
    shutil.copy(large, tmp_path / "first.o")
    assert verdicts_against(wheel, tmp_path / "first.o", folder=tmp_path) == {("first.o", "failed")}
    total = api.diff(wheel, library).total
    assert total.old == total.new


def test_one_large_file_covers_neither_other_files_nor_a_wheel(library, tmp_path):
    objects = samples.object_file("first"), samples.object_file("second")
    for new in (objects, [zipped(tmp_path / "k.whl", {"k/libkernels.so": library})]):
        statuses = {status for _, status in verdicts_against(library, *new, folder=tmp_path)}
        assert "passed" not in statuses


@pytest.mark.parametrize(("old", "new"), [("Release", "Debug"), ("Release", ""), ("", "Release")])
def test_another_configuration_is_not_compared(tmp_path, old, new):
    (tmp_path / "a.toml").write_text(f"{BUDGET}growth.code_size = '2%'")
    before, after = (
        repositories.manifest(tmp_path / f"{side}.json", config=config)
        for side, config in (("old", old), ("new", new))
    )
    result = api.check(after, against=before, config=tmp_path / "a.toml")
    assert [verdict.status for verdict in result.verdicts] == ["unknown"]
