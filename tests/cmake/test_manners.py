"""The module leaves the project alone, and finds Python without the toolkit."""

import shutil
import sys
import venv

import pytest

from support.project import BUDGET, PREAMBLE, kernel, without_compiler
from support.toolchain import run

INSTALLED = """
    add_library(kernels SHARED alpha.cu)
    install(TARGETS kernels EXPORT sample)
    install(EXPORT sample DESTINATION share)
    export(EXPORT sample FILE sample.cmake)

    function(list_variables)
      get_cmake_property(names VARIABLES)
      list(FILTER names EXCLUDE REGEX "^_CUDABLOAT_|_DEPRECATED$")
      foreach(name IN LISTS names)
        file(APPEND "${CMAKE_BINARY_DIR}/variables.txt" "${name}=${${name}}\\n")
      endforeach()
    endfunction()
    file(REMOVE "${CMAKE_BINARY_DIR}/variables.txt")
    list_variables()
"""


def test_variables_exports_and_installed_files_are_untouched(project, tmp_path):
    def observe(include):
        listing = f"{PREAMBLE}set(python mine)\nset(mode mine)\n{include}\n{INSTALLED}"
        project.write({"CMakeLists.txt": listing})
        project.configure()
        project.build()
        prefix = tmp_path / f"prefix{len(include)}"
        run(project.cmake, "--install", project.build_dir, "--prefix", prefix)
        files = [*prefix.rglob("*.*"), project.build_dir / "sample.cmake"]
        variables = set((project.build_dir / "variables.txt").read_text().splitlines())
        variables = {line for line in variables if not line.startswith("CudaBloat_PYTHON_EXE")}
        return variables, {path.name: path.read_bytes() for path in files}

    project.write({"alpha.cu": kernel("alpha")})
    observe("")  # The first run has variables that later ones lack.
    assert observe("") == observe("include(CudaBloat)")
    assert project.manifests().keys() == {"kernels"}


def test_the_output_folder_keeps_a_copy(project, tmp_path):
    code = """
        add_library(one alpha.cu)
        add_library(two alpha.cu)
        set_target_properties(two PROPERTIES OUTPUT_NAME one ARCHIVE_OUTPUT_DIRECTORY other)
        add_library(three alpha.cu)
    """
    project.create(code, "alpha")
    kept = tmp_path / "kept"
    project.configure(f"-DCUDABLOAT_OUTPUT_DIR={kept}")
    project.build("--parallel", 2)
    names = [
        "libthree.a.cudabloat.json",
        "one/libone.a.cudabloat.json",
        "two/libone.a.cudabloat.json",
    ]
    assert sorted(path.relative_to(kept).as_posix() for path in kept.rglob("*.json")) == names
    (kept / names[0]).unlink()
    project.build()
    assert (kept / names[0]).read_bytes() == project.find(names[0]).read_bytes()


def test_the_step_needs_no_tool_of_the_toolkit(project, tmp_path, monkeypatch):
    """Stand-ins come first on PATH, and fail the build if they run."""
    for name in ("cuobjdump", "nvdisasm"):
        (tmp_path / name).write_text(f"#!/bin/sh\ntouch '{tmp_path}/used'\nexit 1\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("CUDABLOAT_NVDISASM", str(tmp_path / "nvdisasm"))
    project.create(
        "add_library(kernels alpha.cu)\ncudabloat_budget(kernels MAX spills=0 REQUIRE BAR)", "alpha"
    )
    project.configure()
    assert "1 budget met" in project.build()
    assert not (tmp_path / "used").exists()


@pytest.mark.parametrize("fault", ["no interpreter", "no package", "broken dependency"])
def test_a_broken_python_is_one_error_with_the_remedy(fault, project, tmp_path, monkeypatch):
    python, cause = tmp_path / "env/bin/python", "no such file"
    if fault == "no package":
        venv.create(tmp_path / "env", symlinks=True)
        cause = "no module named 'cudabloat'"
    elif fault == "broken dependency":
        python, cause = sys.executable, "built for another python"
        (tmp_path / "zstandard.py").write_text("raise ImportError('built for another Python')")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    project.create("add_library(kernels alpha.cu)", "alpha")
    log = project.configure(f"-DCUDABLOAT_PYTHON={python}", succeeds=False)
    assert log.count("CMake Error") == 1
    assert cause in log.lower()
    assert f'"{python}" -m pip install ' in log


def test_optimized_dependencies_stay_so(project):
    code = """
        add_library(base alpha.cu)
        add_library(user empty.cpp)
        target_link_libraries(user PRIVATE base)
    """
    project.create(code, "alpha", toml=BUDGET + "max.shared = 255")
    project.write({"empty.cpp": ""})
    project.configure("-DCMAKE_OPTIMIZE_DEPENDENCIES=ON")
    assert "alpha.cu" not in project.build("--target", "user")
    assert "error: base: shared" in project.build(succeeds=False)


def test_a_project_file_of_another_name(project):
    files = without_compiler("k", code="set_property(TARGET k PROPERTY CUDABLOAT_MAX_FILE_SIZE 1)")
    project.write({"Other.txt": files.pop("CMakeLists.txt"), **files})
    project.configure("--project-file", "Other.txt", warns=True)  # CMake warns of the option.
    assert "Other.txt:7: error: k: file_size" in project.build(succeeds=False)


def test_a_cross_toolchain_finds_the_package_as_the_manual_says(project, tmp_path):
    modes = (f"set(CMAKE_FIND_ROOT_PATH_MODE_{kind} ONLY)\n" for kind in ("PACKAGE", "PROGRAM"))
    toolchain = f'set(CMAKE_SYSTEM_NAME Linux)\nset(CMAKE_FIND_ROOT_PATH "{tmp_path}/root")\n'
    finding = "find_package(CudaBloat REQUIRED NO_CMAKE_FIND_ROOT_PATH)"
    project.write(without_compiler("k", finding) | {"cross.cmake": toolchain + "".join(modes)})
    project.build_dir.mkdir()  # The compilers that were detected are those of another toolchain.
    ninja = f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}"
    project.configure("--toolchain", project.source / "cross.cmake", ninja)
    assert "cudabloat: k: " in project.build()
