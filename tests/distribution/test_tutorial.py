"""The tutorial's commands run, and print what it shows."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT
from support.project import NEWEST, cmake_program
from support.repositories import isolate_git
from support.toolchain import NVCC

TUTORIAL = (ROOT / "docs/tutorial.md").read_text()


def without_figures(line):
    """Drop what varies with the compiler: the numbers, their units, and the widths of columns."""
    line = re.sub(r"\b[0-9a-f]{10}\b|(?<![\w:])\d[\d,.]*( (B|KiB|MiB|kB|MB)\b)?", "N", line)
    return re.sub(r"([ ─])\1+", r"\1", line).strip()


def commands_in(block):
    """Yield each command of a console block, with the lines that it is shown to print."""
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
        yield command, [line for line in shown.splitlines() if line.strip() not in ("", "...")]


@pytest.mark.nvcc
@pytest.mark.cmake
def test_the_tutorial(tmp_path, monkeypatch, nvdisasm):
    isolate_git(monkeypatch, tmp_path)
    project = shutil.copytree(ROOT / "examples/tutorial", tmp_path / "imaging")
    folders = Path(cmake_program(NEWEST)).parent, Path(sys.executable).parent
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "Test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@localhost")
    monkeypatch.setenv("CUDACXX", str(NVCC))

    failures = 0
    for language, block in re.findall(r"```(toml|console)\n(.*?)```", TUTORIAL, re.DOTALL):
        if language == "toml":
            (project / "pyproject.toml").write_text(block)
            continue
        for command, shown in commands_in(block):
            result = subprocess.run(
                ["bash", "-c", command],
                cwd=project,
                text=True,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
            is_shown_to_fail = any(": error: " in line for line in shown)
            assert bool(result.returncode) == is_shown_to_fail, f"{command}\n{result.stdout}"
            printed = map(without_figures, result.stdout.replace(str(project), "…").splitlines())
            # Each search goes on from the last, so the lines must also be in order.
            missing = next((line for line in shown if without_figures(line) not in printed), None)
            assert missing is None, f"{command}\n{result.stdout}"
            failures += is_shown_to_fail
    assert failures == 2


def test_the_readme_shows_the_tutorials_budget_and_failure():
    blocks = re.findall(r"```(?:toml|text)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert len(blocks) == 2
    assert [block for block in blocks if block not in TUTORIAL] == []
