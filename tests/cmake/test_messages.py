"""A build says whether anything is guarded, and explains a failure once."""

from itertools import pairwise

import pytest

from support.cli import cudabloat
from support.project import BUDGET, without_compiler

MAINTAINER = f'[tool.cudabloat]\nmode = "maintainer"\n{BUDGET}'


def test_a_first_build_says_what_is_not_guarded(project):
    def build(toml):
        project.write({"pyproject.toml": toml})
        project.configure()
        return project.build()

    project.write(without_compiler("k"))
    assert build("").count("nothing is guarded") == 1
    for selection in ('where.kernel = "absent*"', 'when.config = "Other"'):
        log = build(f"{MAINTAINER}{selection}\nmax.kernels = 9")
        assert log.count("this budget guards nothing") == 1
    log = build(f'{MAINTAINER}growth = {{ device_size = "2%", kernels = 0 }}')
    assert log.count("growth is not checked") == 1
    assert log.index("--against rev:main") < log.index("cudabloat_accept")
    log = build(f'{MAINTAINER}target = "unheard_of"\nmax.kernels = 9')
    assert "guards nothing: the target 'unheard_of' matches nothing" in log
    assert "the targets that are measured are k" in log


def test_under_warn_a_missing_baseline_is_one_note(project):
    project.write(without_compiler("k") | {"pyproject.toml": f"{BUDGET}growth.kernels = 0"})
    project.configure("-DCUDABLOAT_MODE=warn")
    log = project.build()
    assert log.count("growth is not checked") == 1
    assert "warning" not in log


def test_a_tree_without_python_is_not_told_to_set_the_mode(project):
    project.write(without_compiler("k") | {"pyproject.toml": f"{MAINTAINER}max.kernels = 9"})
    project.configure("-DCUDABLOAT_PYTHON=/no/python")
    err = cudabloat("check", project.build_dir).err
    assert "CUDABLOAT_PYTHON" in err
    assert "CUDABLOAT_MODE" not in err


@pytest.mark.matrix
def test_a_failure_in_the_users_of_an_object_is_explained_once(project):
    targets = """
        add_library(objects OBJECT alpha.cu)
        add_library(archive STATIC $<TARGET_OBJECTS:objects>)
        add_library(whole SHARED $<TARGET_OBJECTS:objects>)
    """
    project.create(targets, "alpha", toml=f"{BUDGET}max = {{ shared = 1, registers = 1 }}")
    project.configure()
    for _ in range(2):
        log = project.build("--", "-k0", succeeds=False)
        assert log.count("manifest: ") == 1
    lines = log.splitlines()
    assert all("alpha" in after for line, after in pairwise(lines) if ": error: " in line)
    notes = [line for line in log.splitlines() if line.startswith("cudabloat: note:")]
    assert "CUDABLOAT_MODE=off" in notes[-2]
    assert "CUDABLOAT_MODE=off" not in notes[-1]
    assert cudabloat("check", project.build_dir).err.count("error: ") == 2
