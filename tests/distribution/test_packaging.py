"""The package and the examples, installed and built outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest
import tomli
from filelock import FileLock

from support import ROOT, released
from support.cli import output, table
from support.programs import required
from support.project import BUDGET, kernel, without_compiler
from support.toolchain import NVCC, STANDARD, run

pytestmark = [pytest.mark.nvcc, pytest.mark.cmake]


@pytest.fixture(autouse=True)
def compiler(monkeypatch):
    monkeypatch.setenv("CUDACXX", str(NVCC))
    monkeypatch.setenv("CUDAFLAGS", f"-std=c++{STANDARD}")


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
    assert "2 budgets met" in run(cmake, "--build", build, env=variables)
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
@pytest.mark.matrix
def test_find_package_in_an_active_environment(wheel, tmp_path):
    prefix = environment(tmp_path / "env", wheel, sys.executable)
    steps = build_and_break(example("cmake", tmp_path), outside(prefix / "bin"))
    assert f"{prefix}/bin/python" in steps


@pytest.mark.download
@pytest.mark.parametrize("packages", ["Lib/site-packages", "site-packages"], ids=["venv", "user"])
def test_find_package_with_the_scripts_of_windows_on_the_path(wheel, tmp_path, packages):
    prefix = tmp_path / "env [1]"
    shutil.unpack_archive(wheel, prefix / packages, "zip")
    next(prefix.glob(f"{packages}/*.data/scripts")).rename(prefix / "Scripts")
    listing = "cmake_minimum_required(VERSION 3.21)\nproject(p NONE)\n"
    (tmp_path / "CMakeLists.txt").write_text(listing + "find_package(CudaBloat 0.2 REQUIRED)")
    options = ("-B", "build", "-DCUDABLOAT_MODE=off")
    run(shutil.which("cmake"), *options, cwd=tmp_path, env=outside(prefix / "Scripts"))
    assert (
        f"CudaBloat_DIR:PATH={prefix}/Scripts\n" in (tmp_path / "build/CMakeCache.txt").read_text()
    )


@pytest.mark.download
@pytest.mark.programs
@pytest.mark.matrix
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


def lower_bounds(requirements):
    return [requirement.replace(">=", "==") for requirement in requirements]


def write_package(folder, toml, **listing):
    """A package that needs no compiler."""
    folder.mkdir()
    name = '[project]\nname = "sample"\nversion = "1"\n'
    for file, text in (
        without_compiler("kernels", **listing) | {"pyproject.toml": name + toml}
    ).items():
        (folder / file).write_text(text)
    return folder


@pytest.mark.download
@pytest.mark.programs
@pytest.mark.matrix
def test_the_lower_bounds(repository, library, tmp_path):
    """They also do an editable install that rebuilds, as the manual has it."""
    settings = tomli.loads((ROOT / "pyproject.toml").read_text())
    oldest = lower_bounds(
        settings["build-system"]["requires"] + settings["project"]["dependencies"]
    )
    python = tmp_path / "env/bin/python"
    run(required("python3.10"), "-m", "venv", "--without-pip", tmp_path / "env")
    install = (sys.executable, "-m", "pip", "--python", python, "install")
    run(*install, *oldest)
    run(*install, "--no-build-isolation", repository)
    for arguments in (("--by=kernel,arch", "--format=csv"), ("--format=markdown",)):
        assert run(python, "-m", "cudabloat", library, *arguments) == output(library, *arguments)
    assert "blas::advance" in run(python, "-m", "cudabloat", library)

    toml = '[build-system]\nrequires = []\nbuild-backend = "scikit_build_core.build"\n'
    toml += '[tool.scikit-build]\nbuild-dir = "build"\neditable.rebuild = true\n'
    code = "install(FILES k.ptx DESTINATION . RENAME sample.py)"
    source = write_package(tmp_path / "sample", toml, code=code)
    run(*install, "--no-build-isolation", "--editable", source)
    (source / "pyproject.toml").write_text(BUDGET + "max.file_size = 1")
    result = subprocess.run([python, "-c", "import sample"], capture_output=True, text=True)
    assert "error: kernels: file_size" in result.stdout + result.stderr

    # Python 3.10 does without this one.
    demangler = next(one for one in oldest if one.startswith("pycxxfilt")).partition(";")[0]
    variables = {**os.environ, "PYTHONPATH": str(released.unpacked(demangler))}
    assert "blas::advance" in run(sys.executable, "-m", "cudabloat", library, env=variables)


@pytest.mark.download
@pytest.mark.matrix
def test_users_need_not_install_us(wheel, tmp_path):
    page = (ROOT / "docs/reference/shipping.md").read_text()
    steps = (ROOT / "docs/how-to/ship-safely.md").read_text()
    toml = "".join(re.findall(r"```toml\n(.*?)```", steps + page, re.DOTALL))
    source = write_package(tmp_path / "sample", toml.replace("spills = 0", "file_size = 1"))
    (source / "k.cu").write_text(kernel("k"))
    recipe = re.search(r"```cmake\n(.*?)```", page, re.DOTALL)[1]
    listing = (
        "cmake_minimum_required(VERSION 3.21)\nproject(sample CUDA)\nadd_library(kernels k.cu)\n"
    )
    (source / "CMakeLists.txt").write_text(listing + recipe)
    tools = tmp_path / "tools"
    tools.mkdir()
    for name in ("cmake", "ninja"):
        (tools / name).symlink_to(shutil.which(name))

    python = tmp_path / "env/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    command = (sys.executable, "-m", "pip", "--python", python, "wheel", "-v", ".")
    assert "cudabloat" not in run(*command, cwd=source, env=outside(tools)).lower()
    variables = {**outside(tools), "CUDABLOAT_MODE": "error"}
    command += (f"--find-links={wheel.parent}",)
    result = subprocess.run(command, cwd=source, env=variables, capture_output=True, text=True)
    assert (result.returncode, "error: kernels: file_size" in result.stderr) == (1, True)
