"""The dump targets, the pytest plugin, and the example that uses it."""

import subprocess
import sys

import pytest

from support import ROOT
from support.project import BUDGET
from support.toolchain import run


def pytest_in(folder, *arguments):
    command = (sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments)
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


@pytest.mark.nvcc_only
@pytest.mark.matrix
def test_the_example_passes_on_every_architecture(project, nvdisasm):
    project.source = ROOT / "examples" / "sass"
    project.configure("-DCMAKE_CUDA_ARCHITECTURES=75;80;86;89;90;100;120")
    project.build("--target", "kernels_dump")
    assert (project.build_dir / "kernels.dump/sm_120/copy_aligned.ptx").exists()
    assert " 49 passed" in run("ctest", "--verbose", cwd=project.build_dir)


def test_targets_by_name_and_configuration(either_project, nvdisasm):
    project = either_project
    code = """
        add_library(objects OBJECT a.cu)
        set_target_properties(objects PROPERTIES CUDABLOAT_DUMP_OPTIONS "--cfg;dot")
        add_library(b STATIC b.cu)
        add_custom_target(b_dump)
    """
    project.create(code, "a", "b", toml=f'{BUDGET}require = ["BAR.SYNC"]')
    test = """
        import pytest

        @pytest.mark.cuda_archs("objects")
        def test_found(cuda_target, cuda_arch):
            assert cuda_target("objects").kernel("a", arch=cuda_arch).sass.count("BAR.SYNC") == 1

        def test_misspelt(cuda_target):
            cuda_target("object")
    """
    project.write({"test_it.py": test})
    project.configure()
    for config in ("Release", "Debug"):
        project.build("--target", "objects_dump", config=config)
    assert (project.build_dir / "Debug/objects.dump/sm_90/a.dot").exists()
    tree = f"--cuda-build-dir={project.build_dir}"
    result = pytest_in(project.source, tree, "--cuda-config=Debug")
    assert "1 failed, 1 passed" in result
    assert "did you mean 'objects'" in result
    assert "choose with --cuda-config" in pytest_in(project.source, tree)


def test_the_plugin_is_light_and_never_skips(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import sys\n"
        "def test_light():\n"
        "    ours = {name for name in sys.modules if name.startswith(('cudabloat', 'numpy'))}\n"
        "    ours -= {'cudabloat', 'cudabloat.base', 'cudabloat.base.errors'}\n"
        "    assert ours == {'cudabloat.pytest_plugin'}\n"
    )
    assert "1 passed" in pytest_in(tmp_path)
    (tmp_path / "test_it.py").write_text("def test_it(cuda_arch): pass")
    result = pytest_in(tmp_path)
    assert "1 error" in result
    assert "--cuda-build-dir" in result


@pytest.mark.nvcc_only
@pytest.mark.matrix
def test_each_microbenchmark_compiles_to_its_instruction(project, nvdisasm):
    project.source = ROOT / "examples" / "microbench"
    project.configure("-DCMAKE_CUDA_ARCHITECTURES=90a")
    project.build()
    assert " 8 passed" in run("ctest", "--verbose", "--label-exclude", "gpu", cwd=project.build_dir)


def test_a_lint_budget_stops_the_build(project, nvdisasm):
    project.create("add_library(kernels alpha.cu)\ncudabloat_budget(kernels LINT fp64 div64)")
    project.write({"alpha.cu": "__global__ void alpha(float* x) { *x *= 0.3; }"})
    project.configure()
    assert "error: kernels: lint finds fp64" in project.build(succeeds=False)
