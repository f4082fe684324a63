"""After any edits, failures and kills, a build gives what a tree gives that remembers nothing."""

import os
import random
import re
import shutil
import subprocess
import sys
from copy import copy

import pytest

from cudabloat.binary.manifest import SUFFIX
from cudabloat.build_tree.state import STATE_FOLDER
from support.project import BUDGET, GENERATORS, Project, kernel

TARGETS = """
    add_library(objects OBJECT alpha.cu in_objects.cpp)
    add_library(archive STATIC beta.cu in_archive.cpp)
    add_library(whole SHARED in_whole.cpp $<TARGET_OBJECTS:objects>)
    target_link_libraries(whole PRIVATE archive)
    add_executable(tool in_tool.cpp)
"""
HOST_SOURCES = {
    "in_objects.cpp": "",
    "in_archive.cpp": "",
    "in_whole.cpp": "void run_beta(); void call() { run_beta(); }",
    "in_tool.cpp": "int main() {}",
}
PTX = r".version 8.0\n.target sm_90\n.address_size 64\n.entry late()\n{\nret;\n}\n"
BUDGETS = (
    "",
    f"{BUDGET}max = {{ shared = 256, debug_size = 0, file_size = '1 GB' }}",
    f"{BUDGET}target = 'archive'\nmax.file_size = '60 kB'\nmin.host_size = '6 kB'",
    f"{BUDGET}target = 'objects'\nmax.host_size = '200 kB'",
    f"{BUDGET}target = 'archive'\nwhere.section = '.rodata*'\nmax.file_size = '20 kB'",
    f"{BUDGET}where.kernel = 'alpha*'\nmax.registers = 64",
    f"{BUDGET}target = ['archive', 'objects']\ngrowth.file_size = '40%'",
)
# This interpreter is killed after as many seconds as the environment says.
MORTAL_PYTHON = f'#!/bin/sh\nexec timeout -s KILL "${{LIFETIME:-0}}" "{sys.executable}" "$@"\n'
_CHANGE = re.compile(r" \([+-][^)]*\)")


class Story:
    def __init__(self, project, rng):
        self.project, self.rng = project, rng
        self.fresh = copy(project)
        self.fresh.build_dir = project.build_dir.with_name("the fresh")
        python = project.source.parent / "python"
        python.write_text(MORTAL_PYTHON)
        python.chmod(0o755)
        project.create(TARGETS, "alpha", "beta", toml=rng.choice(BUDGETS[1:4]))
        project.write(HOST_SOURCES)
        for tree in (project, self.fresh):
            tree.configure(f"-DCUDABLOAT_PYTHON={python}", "-DCMAKE_CUDA_RUNTIME_LIBRARY=Static")
        self.compare()

    def write_host_code(self, code):
        name = self.rng.choice(list(HOST_SOURCES))
        self.project.write({name: f"{HOST_SOURCES[name]}\n{code.replace('NAME', name[:-4])}"})

    def resize_a_table(self):
        size = self.rng.choice([10, 500, 3_000, 30_000, 120_000])
        self.write_host_code(f"extern const char NAME[{size}] = {{1}};")

    def add_a_function(self):
        self.write_host_code(f"int NAME(int x) {{ return x / {self.rng.randrange(1, 999)}; }}")

    def embed_ptx(self):
        self.write_host_code(f'extern const char NAME[] = "{PTX}";')

    def edit_a_kernel(self):
        text = self.rng.choice([kernel("alpha").replace("[64]", "[65]"), kernel("gamma")])
        self.project.write({"alpha.cu": self.rng.choice([text, kernel("alpha")])})

    def edit_the_budgets(self):
        self.project.write({"pyproject.toml": self.rng.choice(BUDGETS)})

    def accept(self):
        if "growth" in (self.project.source / "pyproject.toml").read_text():
            self.build(self.project, "--target", "cudabloat_accept")

    def delete_a_manifest(self):
        for manifest in self.rng.sample(sorted(self.project.build_dir.glob(f"*{SUFFIX}")), 1):
            manifest.unlink()

    def damage_a_mark(self):
        marks = (self.project.build_dir / STATE_FOLDER).iterdir()
        suffixes = (".done", ".outcome", ".outlines", ".relink", ".audited")
        mark = self.rng.choice(sorted(mark for mark in marks if mark.suffix in suffixes))
        mark.write_bytes(mark.read_bytes()[:-3])
        self.resize_a_table()

    def kill_the_steps(self):
        self.rng.choice([self.resize_a_table, self.edit_a_kernel])()
        self.build(self.project, LIFETIME=f"{self.rng.choice([0.01, 0.02, 0.03, 0.1, 0.2])}")

    def build(self, tree, *options, **environment):
        keep_going = "-k0" if "Ninja" in tree.generator else "-k"
        return subprocess.run(
            [tree.cmake, "--build", tree.build_dir, *options, "--", keep_going],
            env=os.environ | environment,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    def compare(self):
        state = self.fresh.build_dir / STATE_FOLDER
        shutil.rmtree(state / "store", ignore_errors=True)
        for pattern in ("*.done", "*.outcome", "*.relink", "*.audited", "*.host", "*.stamp"):
            for mark in state.glob(pattern):
                mark.unlink()
        for manifest in self.fresh.build_dir.glob(f"*{SUFFIX}"):
            manifest.unlink()

        result, expected = self.build(self.project), self.build(self.fresh)
        assert "Traceback" not in result.stdout
        assert result.returncode == expected.returncode, result.stdout + expected.stdout
        if result.returncode == 0:
            assert manifests(self.project) == manifests(self.fresh)
            assert lines(result) <= lines(expected)


def manifests(tree):
    return {path.name: path.read_text() for path in tree.build_dir.glob(f"*{SUFFIX}")}


def lines(result):
    """Return the lines of the targets, without the changes since the last link."""
    own = (line for line in result.stdout.splitlines() if re.match(r"cudabloat: \w+: \d", line))
    return {_CHANGE.sub("", line) for line in own}


STEPS = (
    *[Story.resize_a_table] * 5,
    *(Story.add_a_function, Story.embed_ptx, Story.edit_a_kernel, Story.edit_the_budgets),
    *(Story.accept, Story.delete_a_manifest, Story.damage_a_mark, Story.kill_the_steps),
)


@pytest.mark.nvcc_only
@pytest.mark.parametrize(
    ("seed", "length"),
    [(0, 5), *(pytest.param(seed, 16, marks=pytest.mark.matrix) for seed in range(1, 5))],
)
def test_a_build_equals_one_that_remembers_nothing(tmp_path, detected, seed, length):
    rng = random.Random(seed)
    story = Story(Project(tmp_path, detected, generator=GENERATORS[seed % 2]), rng)
    for step in rng.choices(STEPS, k=length):
        print(step.__name__)
        step(story)
        story.compare()


@pytest.mark.parametrize(
    "bound", ["max.file_size = {limit}", "growth.file_size = 1000", "max.host_size = {host_limit}"]
)
@pytest.mark.matrix
def test_the_script_judges_a_size_to_the_byte(project, monkeypatch, bound):
    def build(table, succeeds=True):
        project.write({"host.cpp": f"extern const char table[{table}] = {{1}};"})
        return project.build(succeeds=succeeds)

    project.create("add_library(parts OBJECT alpha.cu host.cpp)", "alpha", toml="")
    project.write({"host.cpp": ""})
    project.configure()
    build(1024)
    artifact = project.manifests()["parts"]
    limit = artifact.file_size + 1000
    bound = bound.format(limit=limit, host_limit=limit - artifact.device_size)
    project.write({"pyproject.toml": BUDGET + bound})
    if "growth" in bound:
        project.build(succeeds=False)
        project.build("--target", "cudabloat_accept")
    project.build()

    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    assert "msgspec" not in build(2024)
    assert project.manifests()["parts"].file_size == limit
    assert "budget of" in build(2032, succeeds=False)
