"""Each recipe of `cudabloat advise`, pasted into a project, saves what it says."""

import shutil
import zipfile

import pytest

import cudabloat
from support.cli import records, table
from support.toolchain import KERNELS

ASSERTING = """
    #include <cassert>
    __global__ void checked(int* x) { for (int i = 0; i < 9; ++i) assert(x[i] != i); *x = 0; }
    void run() { checked<<<1, 1>>>(nullptr); }
"""

pytestmark = pytest.mark.nvcc_only


def flags(text):
    return f'string(APPEND CMAKE_CUDA_FLAGS " {text}")'


def apply(project, rule, setup="", kept="", source="resources.cu"):
    """Build with `setup`, then with the recipe added. Return the advice and the saving."""

    def build(recipe=""):
        project.create(f"{kept}\n{setup}\n{recipe}\nadd_library(kernels SHARED {source})")
        project.configure()
        project.build()
        return table(project.build_dir, by="target", show="device_size")["kernels"]

    project.write({"asserting.cu": ASSERTING})
    shutil.copy(KERNELS / "resources.cu", project.source)
    size = build()
    (row,) = (row for row in records("advise", project.build_dir) if row["rule"] == rule)
    saving = size - build(row["change"])
    assert rule not in [row["rule"] for row in records("advise", project.build_dir)]
    return row, saving


@pytest.mark.parametrize(
    ("rule", "setup", "kept"),
    [
        ("compress", "", "set(CMAKE_CUDA_ARCHITECTURES 80-real 120)"),
        ("lineinfo", flags("-lineinfo"), "set(CMAKE_CUDA_ARCHITECTURES 80-real 120)"),
        ("lineinfo", flags("-lineinfo"), flags("--compress-mode=size")),
        ("ptx", "set(CMAKE_CUDA_ARCHITECTURES 75 80 90)", ""),
        ("arch", "set(CMAKE_CUDA_ARCHITECTURES 80-real 86)", ""),
    ],
)
@pytest.mark.matrix
def test_measured_savings_are_within_a_tenth(rule, setup, kept, project):
    row, saving = apply(project, rule, setup, kept)
    assert int(row["saving"]) == pytest.approx(saving, rel=0.1)
    assert row["basis"] == "measured"


@pytest.mark.parametrize(
    ("rule", "setup", "kept", "source"),
    [
        ("debug", flags("-G"), flags("--compress-mode=none"), "resources.cu"),
        ("assert", "", 'set(CMAKE_CUDA_FLAGS_RELEASE "-O3")', "asserting.cu"),
    ],
)
@pytest.mark.matrix
def test_estimates_are_of_the_right_order(rule, setup, kept, source, project):
    row, saving = apply(project, rule, setup, kept, source)
    assert row["basis"] == "estimate"
    assert saving / 3 < int(row["saving"]) < saving * 3


SEPARABLE = "set(CMAKE_CUDA_ARCHITECTURES 90)\nset(CMAKE_CUDA_SEPARABLE_COMPILATION ON)"


def coverage(project):
    return [row["coverage"] for row in records("advise", project.build_dir, "--gpu=sm_90,sm_120")]


def test_prelink_copies_go_and_their_ptx_with_them(project):
    project.write(
        {
            "twice.cu": "__device__ int twice(int n) { return 2 * n; }",
            "user.cu": "__device__ int twice(int); __global__ void k(int* x) { *x = twice(*x); }",
        }
    )
    row, saving = apply(project, "prelink", kept=SEPARABLE, source="twice.cu user.cu")
    assert int(row["saving"]) == saving
    assert coverage(project) == ["native", "none"]


def test_without_separable_compilation_the_ptx_stays(project):
    declaration = "template <int N> __global__ void fill(int* x)"
    project.write(
        {
            "fill.cu": f"{declaration} {{ *x = N; }} template __global__ void fill<1>(int*);",
            "launch.cu": f"{declaration}; void launch() {{ fill<1><<<1, 1>>>(nullptr); }}",
        }
    )
    sources = "resources.cu fill.cu launch.cu"
    row, saving = apply(project, "separable", kept=SEPARABLE, source=sources)
    assert saving / 2 < int(row["saving"]) < saving * 1.1
    assert set(coverage(project)) == {"native", "ptx"}


def test_a_plan_predicts_the_wheel_of_the_project_that_follows_it(project, tmp_path):
    setup = f"set(CMAKE_CUDA_ARCHITECTURES 80 86-real 87-real 90)\n{flags('-lineinfo')}"
    project.write({"resources.cu": (KERNELS / "resources.cu").read_text()})

    def wheel(recipe=""):
        project.create(f"{setup}\n{recipe}\nadd_library(kernels SHARED resources.cu)")
        project.configure()
        project.build()
        with zipfile.ZipFile(path := tmp_path / "k.whl", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(project.find("libkernels.so"), "k/libkernels.so")
        return path

    plan = cudabloat.fit(wheel(), limit=1, gpus=["sm_80", "sm_120"])
    assert {step.rule for step in plan.steps} >= {
        "platform",
        "compress",
        "strip",
        "lineinfo",
        "arch",
    }
    assert plan.predicted_size == pytest.approx(wheel(plan.change).stat().st_size, rel=0.03)


def test_advice_names_the_target_that_has_the_setting(project):
    code = """
        add_library(hopper OBJECT a.cu)
        target_compile_options(hopper PRIVATE -lineinfo)
        add_library(mix SHARED b.cu $<TARGET_OBJECTS:hopper>)
        set_property(TARGET mix PROPERTY CUDA_ARCHITECTURES 80-real 86-real)
    """
    project.create(code, "a", "b")
    project.configure()
    project.build()
    advice = {row["rule"]: row for row in records("advise", project.build_dir)}
    assert advice["lineinfo"]["finding"] == "a.cu: built with -lineinfo"
    assert "from the flags of hopper" in advice["lineinfo"]["change"]

    def size():
        return table(project.build_dir, by="target", show="device_size")["mix"]

    before, listing = size(), (project.source / "CMakeLists.txt").read_text()
    project.write({"CMakeLists.txt": listing + advice["arch"]["change"]})
    project.build()
    assert before - size() == pytest.approx(int(advice["arch"]["saving"]), rel=0.1)
