"""A diff of two build trees reads the options that their files do not record."""

import pytest

import cudabloat
from support.project import Project

pytestmark = [pytest.mark.cmake, pytest.mark.nvcc_only, pytest.mark.matrix]


def test_fast_math_is_read_from_the_commands(tmp_path, detected):
    projects = []
    for name, option in (("old", "-lineinfo"), ("new", "--use_fast_math")):
        (tmp_path / name).mkdir()
        project = Project(tmp_path / name, detected)
        project.create(f"add_library(k SHARED k.cu)\ntarget_compile_options(k PRIVATE {option})")
        project.write({"k.cu": "__global__ void k(float* x) { *x /= x[1]; }"})
        project.configure()
        project.build()
        projects.append(project)
    note = "fast math differs in k.cu: off before, on now"
    binaries = [project.find("libk.so") for project in projects]
    assert note in cudabloat.diff(*binaries).notes
    assert note in cudabloat.diff(*(binary.parent for binary in binaries)).notes
