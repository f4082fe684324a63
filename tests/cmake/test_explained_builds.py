"""`cudabloat explain` on build trees, whose sources it compiles again."""

import shlex

import pytest

import cudabloat as api
from support.cli import cudabloat, output, refusal
from support.project import BUDGET, GENERATORS, Project
from support.spilling import FILES, HEADER, HOT_LINE, KERNEL

NO_SPILLS = f"{BUDGET}max.spills = 0"
LIBRARY = "add_library(kernels SHARED filter.cu)\n"


def state_of(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in folder.rglob("*")}


def explained(*inputs, **options):
    """The result, and the sources that were compiled for it."""
    compiled = []
    return api.explain(*inputs, on_compile=compiled.append, **options), compiled


@pytest.mark.nvcc_only
@pytest.mark.parametrize("generator", GENERATORS)
def test_a_release_build_is_compiled_again_and_left_alone(generator, tmp_path, detected):
    project, log = Project(tmp_path, detected, generator=generator), tmp_path / "the build" / "log"
    project.create("add_subdirectory(lib)", toml=NO_SPILLS)
    project.write(
        {
            "launch.sh": f'echo ran >> {shlex.quote(str(log))}; exec "$@"',
            "my headers/mix.cuh": HEADER,
            "lib/filter.cu": f'static_assert(SUM == 6, "");\n{KERNEL}',
            "lib/CMakeLists.txt": LIBRARY
            + """
target_include_directories(kernels PRIVATE "../my headers")
target_compile_definitions(kernels PRIVATE "SUM=1 + 5")
target_compile_options(kernels PRIVATE --keep --time=times.csv)
set_source_files_properties(filter.cu PROPERTIES COMPILE_DEFINITIONS TAPS=40)
set_property(TARGET kernels PROPERTY CUDA_COMPILER_LAUNCHER sh "${CMAKE_SOURCE_DIR}/launch.sh")
""",
        }
    )
    project.configure(*(["-DCMAKE_NINJA_FORCE_RESPONSE_FILE=ON"] if generator == "Ninja" else []))
    assert f"cudabloat explain '{project.build_dir}'\n" in project.build(succeeds=False)
    before = state_of(tmp_path)

    result, compiled = explained(project.build_dir)
    (kernel,) = result.kernels
    assert result.problems == []
    assert compiled == ["lib/filter.cu"]
    assert kernel.lines_from == "recompiled"
    assert kernel.same_code is True
    assert kernel.lines[0].label == f"my headers/mix.cuh:{HOT_LINE}"
    assert explained(project.build_dir) == (result, [])
    assert log in before
    assert state_of(tmp_path) == before


def test_edits_and_inputs_that_are_no_named_tree(project):
    project.create(LIBRARY, toml=f"{BUDGET}max.registers = 255")
    project.write(FILES)
    project.configure()
    project.build()
    assert "no budget has failed" in output("explain", project.build_dir)
    for name in ("libkernels.so", "libkernels.so.cudabloat.json"):
        assert "name its build folder" in refusal("explain", project.find(name), "-k", "filter")
    first, compiled = explained(project.build_dir, kernel="filter")
    assert compiled == ["filter.cu"]

    project.write({"mix.cuh": f"// A remark.\n{HEADER}"})
    (kernel,) = api.explain(project.build_dir, kernel="filter").kernels
    assert kernel.same_code is True
    assert kernel.lines[0].line == first.kernels[0].lines[0].line + 1

    project.write({"mix.cuh": HEADER.replace("48", "8")})
    text = output("explain", project.build_dir, "-k", "filter")
    assert "NOT the same" in text
    assert "its sources have changed since" in text
    project.write({"mix.cuh": "#error halt\n"})
    result = cudabloat("explain", project.build_dir, "-k", "filter")
    assert result.status == 2
    assert "could not compile filter.cu again" in result.err
    assert "halt" in result.err

    (project.source / "strict.toml").write_text(NO_SPILLS)
    result = cudabloat("check", project.build_dir, "--config", project.source / "strict.toml")
    assert f"cudabloat explain '{project.build_dir}' --kernel=filter\n" in result.err


def test_a_header_that_has_come_to_shadow_another_is_seen(project):
    project.create(f"{LIBRARY}target_include_directories(kernels PRIVATE own vendor)")
    small = HEADER.replace("48", "4")
    project.write({"filter.cu": KERNEL, "vendor/mix.cuh": small})
    project.configure()
    project.build()
    api.explain(project.build_dir, kernel="filter")
    project.write({"own/mix.cuh": small})
    project.build("--clean-first")
    (kernel,) = api.explain(project.build_dir, kernel="filter").kernels
    assert {line.label.partition(":")[0] for line in kernel.lines} == {"filter.cu", "own/mix.cuh"}


@pytest.mark.nvcc_only
def test_relocatable_code_is_followed_into_the_sources_concerned(project):
    project.create(
        """
        add_library(kernels SHARED caller.cu callee.cu other.cu)
        set_property(TARGET kernels PROPERTY CUDA_SEPARABLE_COMPILATION ON)
        """,
        "other",
    )
    project.write(
        {
            "mix.cuh": HEADER,
            "callee.cu": '#include "mix.cuh"\n__device__ float far(float* x) { return mix(x, 3); }',
            "caller.cu": """
                __device__ float far(float*);
                namespace { __global__ void caller(float* x) { x[0] = far(x); } }
                void run() { caller<<<1, 1>>>(nullptr); }
            """,
        }
    )
    project.configure()
    project.build()
    result, compiled = explained(project.build_dir, kernel="*caller*")
    (kernel,) = result.kernels
    assert sorted(compiled) == ["callee.cu", "caller.cu"]
    assert kernel.same_code is True
    assert kernel.calls[1].function == "far"
    assert kernel.calls[1].calls[0].function == "mix"
    assert sum(call.code_size for call in kernel.calls) == kernel.code_size


@pytest.mark.nvcc_only
def test_a_failing_build_names_its_lines_and_make_leaves_the_objects(tmp_path, detected):
    project = Project(tmp_path, detected, generator="Unix Makefiles")
    project.create(f"{LIBRARY}target_compile_options(kernels PRIVATE -lineinfo)", toml=NO_SPILLS)
    project.write(FILES)
    project.configure()
    log = project.build(succeeds=False)
    assert f"\nmix.cuh:{HOT_LINE}: note: " in log
    assert "cudabloat explain" not in log
    assert "\nfilter.cu:2: note: __launch_bounds__(512, 4) leaves 32 registers" in log
    result, compiled = explained(project.build_dir)
    assert result.kernels[0].lines_from == "object"
    assert compiled == []
