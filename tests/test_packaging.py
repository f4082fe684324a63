"""The package and the examples, installed and built outside the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest
from filelock import FileLock

from support import ROOT, released
from support.cli import output, table
from support.programs import required
from support.toolchain import NVCC, run

pytestmark = [pytest.mark.nvcc, pytest.mark.cmake]


@pytest.fixture(autouse=True)
def compiler(monkeypatch):
    monkeypatch.setenv("CUDACXX", str(NVCC))


@pytest.fixture(scope="session")
def repository(shared_folder):
    """The working tree, committed to a repository of its own."""
    folder = shared_folder / "repository"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            folder.mkdir()
            git = (
                "git",
                f"--git-dir={folder / '.git'}",
                "-c",
                "user.name=a",
                "-c",
                "user.email=a@b",
            )
            run("git", "init", folder)
            run(*git, f"--work-tree={ROOT}", "add", "--all", cwd=ROOT)
            run(*git, "commit", "--message=snapshot", cwd=folder)
            run(*git, "checkout", ".", cwd=folder)
            run(sys.executable, "-m", "build", "--outdir", shared_folder / "dist", folder)
    return folder


@pytest.fixture(scope="session")
def wheel(repository):
    """Built from the source distribution."""
    (path,) = repository.parent.glob("dist/*.whl")
    return path


def environment(folder, requirement, python):
    run(python, "-m", "venv", "--without-pip", folder)
    run(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", requirement)
    return folder


def example(name, folder):
    return shutil.copytree(ROOT / "examples" / name, folder / name)


def outside(*folders):
    """The environment's variables, without the test environment on PATH."""
    own = sysconfig.get_path("scripts")
    path = [*map(str, folders), *(item for item in os.get_exec_path() if item != own)]
    return {**os.environ, "PATH": os.pathsep.join(path)}


def build_and_break(source, variables, *options):
    tools = ("-G", "Ninja", f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}")
    cmake, build = shutil.which("cmake"), source / "build"
    run(
        cmake,
        "-S",
        source,
        "-B",
        build,
        *tools,
        "-DCMAKE_BUILD_TYPE=Release",
        *options,
        env=variables,
    )
    assert "4 budgets met" in run(cmake, "--build", build, env=variables)
    run(cmake, "-DGEMM_TILE=12", build, env=variables)
    result = subprocess.run(
        [cmake, "--build", build], env=variables, capture_output=True, text=True
    )
    assert result.returncode
    assert "pyproject.toml:1: error: kernels: spills" in result.stdout
    assert "    gemm<float, 12>  " in result.stdout
    return (build / "build.ninja").read_text()


@pytest.mark.download
def test_the_wheel_is_pure_and_whole(wheel):
    assert wheel.name.endswith("-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    sources = [path for path in (ROOT / "python").rglob("*.*") if "__pycache__" not in path.parts]
    assert {path.relative_to(ROOT / "python").as_posix() for path in sources} < names
    assert {f"cudabloat/{path.relative_to(ROOT)}" for path in ROOT.glob("cmake/**/*.cmake")} < names


@pytest.mark.download
def test_find_package_in_an_active_environment(wheel, tmp_path):
    prefix = environment(tmp_path / "env", wheel, sys.executable)
    steps = build_and_break(example("cmake", tmp_path), outside(prefix / "bin"))
    assert f"{prefix}/bin/python" in steps


@pytest.mark.download
@pytest.mark.programs
def test_from_git_on_the_oldest_python_and_off_the_path(repository, tmp_path):
    prefix = environment(tmp_path / "env", f"git+{repository.as_uri()}", required("python3.10"))
    program = prefix / "bin/cudabloat"
    module = run(program, "--cmake-dir").strip()
    steps = build_and_break(example("cmake", tmp_path), outside(), f"-DCudaBloat_DIR={module}")
    assert f"{prefix}/bin/python" in steps
    # There, c++filt stands in for the demangler.
    arguments = (released.library("nvjpeg13.so"), "--by=template,kernel", "--format=csv")
    assert run(program, *arguments) == output(*arguments)


@pytest.mark.download
def test_a_bare_include_under_build_isolation(wheel, tmp_path):
    source = example("wheel", tmp_path)
    command = (sys.executable, "-m", "pip", "wheel", "-v", f"--find-links={wheel.parent}", ".")
    assert "cudabloat: saxpy: " in run(*command, cwd=source)
    (built,) = source.glob("*.whl")
    members = table(built, by="member", show="kernels")
    assert members["saxpy/libsaxpy.so"] == 1
    assert not any("cudabloat" in name for name in members)
    assert table(source / "build/manifests", by="target", show="kernels") == {"saxpy": 1}

    config = source / "pyproject.toml"
    config.write_text(config.read_text().replace("1.5 MiB", "1 KiB"))
    result = subprocess.run(command, cwd=source, capture_output=True, text=True)
    assert result.returncode
    assert "error: saxpy: file_size" in result.stderr
