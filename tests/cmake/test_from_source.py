"""Coming in from the sources, with nothing installed."""

import shutil
import venv

import pytest

from support import ROOT
from support.project import BUDGET, without_compiler
from support.toolchain import run

FETCH = """
    include(FetchContent)
    FetchContent_Declare(CudaBloat SOURCE_DIR "${SOURCES}" SOURCE_SUBDIR cmake)
    FetchContent_MakeAvailable(CudaBloat)
"""
# As CPMAddPackage() does.
IN_A_FUNCTION = """
    set(CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/modules")
    function(add_package)
      add_subdirectory("${SOURCES}/cmake" cudabloat)
    endfunction()
    add_package()
"""
UNAIDED = "-DCMAKE_MODULE_PATH="
INSTALLING = "installing its Python package"


def test_each_way_in(either_project, tmp_path):
    project = either_project
    ways = [
        f"{FETCH}include(CudaBloat)",
        f"{FETCH}find_package(CudaBloat 0.2 REQUIRED)",
        f"{IN_A_FUNCTION}include(CudaBloat)",
        f"add_subdirectory(fetches_first)\n{FETCH}include(CudaBloat)",
    ]
    project.write({"fetches_first/CMakeLists.txt": FETCH})
    for way in ways:
        shutil.rmtree(project.build_dir, ignore_errors=True)
        project.write(without_compiler("k", way))
        assert INSTALLING not in project.configure(UNAIDED, f"-DSOURCES={ROOT}")
        assert project.find("k.plan").exists()
    assert "cudabloat: k: " in project.build()
    run(project.cmake, "--install", project.build_dir, "--prefix", tmp_path / "prefix")
    assert not (tmp_path / "prefix").exists()


@pytest.fixture
def sources(tmp_path):
    """Of a version that no interpreter has."""
    copy = tmp_path / "cudabloat"
    for name in ("cmake", "python"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    package = copy / "python/cudabloat/__init__.py"
    package.write_text(package.read_text().replace('__version__ = "', '__version__ = "9'))
    return copy


@pytest.mark.download
@pytest.mark.matrix
def test_a_private_environment_is_made_once(project, sources, monkeypatch):
    shown = 'message(STATUS "python: ${CudaBloat_PYTHON_EXECUTABLE}")'
    library = without_compiler("k", f"{FETCH}include(CudaBloat)\n{shown}")
    toml = f'[tool.cudabloat]\nmode = "maintainer"\n{BUDGET}max.file_size = 1'
    project.write(library | {"pyproject.toml": toml, "PKG-INFO": ""})
    environment = project.build_dir / "CMakeFiles/CudaBloat/venv"
    project.configure(UNAIDED, f"-DSOURCES={sources}")
    (project.source / "PKG-INFO").unlink()
    project.configure(UNAIDED, "-DCUDABLOAT_MODE=off")
    assert not environment.exists()

    # What an interrupted attempt leaves, and what is meant for the user's own wheel.
    venv.create(environment, symlinks=True)
    monkeypatch.setenv("SKBUILD_CMAKE_SOURCE_DIR", "elsewhere")
    log = project.configure(UNAIDED, "-UCUDABLOAT_MODE")
    assert log.count(INSTALLING) == 1
    assert f"python: {environment}/bin/python\n" in log
    assert "error: k: file_size" in project.build(succeeds=False)
    assert "cudabloat 9" in run(environment / "bin/cudabloat", "--version")
    assert INSTALLING not in project.configure(UNAIDED)

    # A change begins it again. This attempt fails at once, which stops only a strict build.
    (sources / "pyproject.toml").write_text("[broken")
    log = project.build()
    assert INSTALLING in log
    assert "not checked, as no Python can run its package" in log
    assert not (environment / "source.stamp").exists()
