"""Times what CudaBloat adds to a build. `./dev overhead [BUILD SOURCE]` runs this.

Without arguments it times four targets that hold the same objects, beside the last release, and
then the configure step of generated projects. Otherwise BUILD is a Ninja tree that includes the
module, and SOURCE one of its CUDA files, to which host code and then a kernel are added for a
moment. All times are CPU time, and each command counts with the least of several runs.
"""

import argparse
import shutil
import tempfile
import venv
from functools import partial
from pathlib import Path

import configure
from rebuild import EDITS, Tree, cpu_seconds, least_total
from table import print_heading, print_row

from support import ROOT
from support.toolchain import NVCC, run

RELEASE = "83af138"
FOUR_TARGETS = """
cmake_minimum_required(VERSION 3.21)
project(four LANGUAGES CXX CUDA)
find_package(CudaBloat REQUIRED)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_library(objects OBJECT gemm.cu reduce.cu)
target_compile_definitions(objects PRIVATE GEMM_TILE=4)
add_library(archive STATIC $<TARGET_OBJECTS:objects>)
add_library(library SHARED $<TARGET_OBJECTS:objects>)
add_executable(program main.cpp $<TARGET_OBJECTS:objects>)
"""
BUDGETS = {
    "budgets": """
        [[tool.cudabloat.budget]]
        max = { file_size = "2 MB", spills = 0 }
        growth.code_size = "10%"
    """,
    "no budgets": "",
}
MOST_OF_RELEASE = dict(zip(EDITS, (1 / 4, 2 / 3)))


def install(source, environment):
    """Install a wheel as users do, since the finder of an editable install takes time too."""
    venv.create(environment, with_pip=True, symlinks=True)
    run(environment / "bin/pip", "install", "--quiet", source)
    return environment


def build_four_targets(folder, environment, budgets):
    source, build = shutil.copytree(ROOT / "examples/cmake", folder / "source"), folder / "build"
    (source / "CMakeLists.txt").write_text(FOUR_TARGETS)
    (source / "pyproject.toml").write_text(budgets)
    (source / "main.cpp").write_text("int main() {}\n")
    (package,) = environment.glob("lib/*/site-packages")
    run(
        *("cmake", "-GNinja", "-S", source, "-B", build, "-DCMAKE_BUILD_TYPE=Release"),
        *(f"-DCMAKE_CUDA_COMPILER={NVCC}", "-DCMAKE_CUDA_ARCHITECTURES=90"),
        *(f"-DCMAKE_PREFIX_PATH={package}", f"-DCUDABLOAT_PYTHON={environment}/bin/python"),
    )
    if budgets:
        run("cmake", "-DCUDABLOAT_MODE=warn", build)
        run("cmake", "--build", build)
        run("cmake", "--build", build, "--target", "cudabloat_accept")
        run("cmake", "-DCUDABLOAT_MODE=error", build)
    run("cmake", "--build", build)
    return Tree(build, source / "reduce.cu")


def compare(work, trees, seconds_of, most, repeats):
    """Print a row for some work, at which our tree and that of the release take turns."""
    now, before = map(least_total, zip(*(list(map(seconds_of, trees)) for _ in range(repeats))))
    cells = f"{now:.3f} s", f"{RELEASE} {before:.3f} s", f"{now / before:.2f}x"
    print_row(work, *cells, f"at most {most:.2f}x", now <= most * before)


def time_four_targets(folder, repeats):
    run("git", "clone", "--quiet", ROOT, folder / "release")
    run("git", "-C", folder / "release", "checkout", "--quiet", RELEASE)
    environments = install(ROOT, folder / "now"), install(folder / "release", folder / "old")
    for name, budgets in BUDGETS.items():
        trees = [build_four_targets(path / name, path, budgets) for path in environments]
        row = partial(compare, trees=trees, repeats=repeats)
        row(f"4 targets, {name}, configuring", seconds_of=Tree.configure_anew, most=1)
        row(f"4 targets, {name}, a full build", seconds_of=Tree.full_build, most=1)
        with trees[0].editing(), trees[1].editing():
            for edit, most in MOST_OF_RELEASE.items():
                row(f"4 targets, {name}, {edit}", seconds_of=partial(_ours, edit), most=most)


def _ours(edit, tree):
    return tree.rebuild(edit).ours


def time_project(tree, repeats, most):
    """Time our share of configuring a user's tree, of a full build, and of two rebuilds."""

    def share(work, ours, theirs, most=None):
        goal = (f"at most {most:g}%", 100 * ours <= most * theirs) if most else ("", None)
        print_row(work, f"{ours:.2f} s", f"its own {theirs:.2f} s", f"{ours / theirs:.1%}", *goal)

    off, on = (
        min(tree.configure(f"-DCUDABLOAT_MODE={mode}") for _ in range(repeats))
        for mode in ("off", "warn")
    )
    share("configure again", on - off, off)
    cpu_seconds("cmake", "--build", tree.build)
    full_build = least_total(tree.full_build() for _ in range(repeats))
    print_row("a full build", f"{full_build:.2f} s", "", "")
    with tree.editing():
        for edit in EDITS:
            theirs, ours = map(least_total, zip(*(tree.rebuild(edit) for _ in range(repeats))))
            share(edit, ours, theirs, most)


def main():
    parser = argparse.ArgumentParser("./dev overhead", description=__doc__)
    parser.add_argument("build", type=Path, nargs="?")
    parser.add_argument("source", type=Path, nargs="?")
    parser.add_argument("--goal", type=float, metavar="PERCENT", help="for the rebuild of SOURCE")
    parser.add_argument("--only", choices=("build", "configure"))
    parser.add_argument("--shape", choices=configure.SHAPES, action="append", help="of a project")
    parser.add_argument("--targets", type=int, default=2000, help="in such a project")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if options.build and not options.source:
        parser.error("BUILD needs a SOURCE")
    print_heading()
    if options.build:
        time_project(Tree(options.build, options.source), options.repeats, options.goal)
        return
    if options.only != "configure":
        with tempfile.TemporaryDirectory() as folder:
            time_four_targets(Path(folder), 2 * options.repeats)
    if options.only != "build":
        for cells in configure.rows(
            options.shape or configure.SHAPES, options.targets, options.repeats
        ):
            print_row(*cells)


if __name__ == "__main__":
    main()
