"""Times what the module adds to configuring and generating a project of many CUDA targets.

Each project is configured once, so that the compilers are known, and then again, as after an edit
of a budget. The trees take turns, and the least CPU time of each counts. Nothing is compiled.
"""

import sys
import tempfile
from pathlib import Path

from rebuild import cpu_seconds

from support import ROOT
from support.toolchain import NVCC

MOST_TIMES_OFF, MOST_EXTRA_GROWTH = 6, 1.25
PREAMBLE = (
    "cmake_minimum_required(VERSION 3.21)\nproject(many LANGUAGES CXX CUDA)\ninclude(CudaBloat)\n"
)
LIBRARY = "add_library(t{n} STATIC k.cu)\n"
PROPERTY = "set_target_properties(t{n} PROPERTIES CUDABLOAT_MAX_SPILLS {n})\n"
BUDGET = "[[tool.cudabloat.budget]]\n"


def repeat_code(code, count, first=0):
    return "".join(code.format(n=n, before=n - 1) for n in range(first, count))


# Each of these returns the files of a project with `count` targets.


def flat(count):
    return {"CMakeLists.txt": repeat_code(LIBRARY, count)}


def properties(count):
    return {"CMakeLists.txt": repeat_code(LIBRARY + PROPERTY, count)}


def chain(count):
    links = repeat_code("target_link_libraries(t{n} PRIVATE t{before})\n", count, first=1)
    return {"CMakeLists.txt": repeat_code(LIBRARY, count) + links}


def calls(count):
    return {
        "CMakeLists.txt": repeat_code(LIBRARY + "cudabloat_budget(t{n} MAX spills={n})\n", count)
    }


def toml(count):
    return flat(count) | {"pyproject.toml": BUDGET + "max.spills = 0\n"}


def named(count):
    budgets = repeat_code(BUDGET + "target = 't{n}'\nmax.spills = {n}\n", count)
    return flat(count) | {"pyproject.toml": budgets}


def growth(count):
    return flat(count) | {"pyproject.toml": BUDGET + "growth.code_size = '2%'\n"}


def directories(count):
    code = LIBRARY.replace("k.cu", "../k.cu") + PROPERTY
    files = {f"d{n}/CMakeLists.txt": code.format(n=n) for n in range(count)}
    return files | {"CMakeLists.txt": repeat_code("add_subdirectory(d{n})\n", count)}


SHAPES = {
    "flat": (flat, "flat"),
    "properties": (properties, "a property on each"),
    "chain": (chain, "a chain of static libraries"),
    "calls": (calls, "cudabloat_budget() on each"),
    "toml": (toml, "a TOML budget for all"),
    "named": (named, "a TOML budget for each"),
    "growth": (growth, "a growth budget for all"),
    "directories": (directories, "a directory and a property each"),
}


class BuildFolder:
    """A build of the project in one mode, which has been configured once."""

    def __init__(self, source, mode):
        self.command = [
            *("cmake", "-G", "Ninja", "-S", source, "-B", source.with_suffix(f".{mode}")),
            f"-DCMAKE_CUDA_COMPILER={NVCC}",
            "-DCMAKE_CUDA_ARCHITECTURES=90",
            f"-DCMAKE_MODULE_PATH={ROOT / 'cmake'}",
            f"-DCUDABLOAT_PYTHON={sys.executable}",
            f"-DCUDABLOAT_MODE={mode}",
        ]
        self.seconds()

    def seconds(self):
        """Configure, and return the CPU time that it took."""
        return cpu_seconds(*self.command)


def on_and_off(files, repeats):
    """Return the seconds that the project takes with the module, and with the mode off."""
    files = files | {"CMakeLists.txt": PREAMBLE + files["CMakeLists.txt"], "k.cu": ""}
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "source")
        for name, text in files.items():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).write_text(text)
        trees = BuildFolder(source, "error"), BuildFolder(source, "off")
        rounds = [[tree.seconds() for tree in trees] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds)]


def rows(shapes, count, repeats):
    """Yield the work, our figure, the one beside it, the ratio, the goal, and whether it is met."""
    on, off = on_and_off(toml(2), repeats)
    yield "2 targets", f"{on:.2f} s", f"off {off:.2f} s", f"{on / off:.1f}x", "", None
    for shape, description in map(SHAPES.get, shapes):
        few_on, few_off = on_and_off(shape(count // 4), repeats)
        on, off = on_and_off(shape(count), repeats)
        cells = f"{on:.2f} s", f"off {off:.2f} s", f"{on / off:.1f}x", f"at most {MOST_TIMES_OFF}x"
        yield f"{count:,} targets, {description}", *cells, on <= MOST_TIMES_OFF * off

        ours, theirs = on / few_on, off / few_off
        cells = f"{ours:.1f}x", f"off {theirs:.1f}x", f"{ours / theirs:.2f}x"
        is_met = ours <= MOST_EXTRA_GROWTH * theirs
        yield f"the same, against {count // 4:,}", *cells, f"at most {MOST_EXTRA_GROWTH}x", is_met
