"""What the script that pins a release shares with the tests that hold later ones to it."""

import json
import re
import shlex
import shutil

from support import ROOT
from support.cli import cudabloat
from support.toolchain import KERNELS

RELEASES = ROOT / "tests" / "release"
FOLDERS = sorted(RELEASES.glob("[0-9]*"))


def read(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


def observe(command):
    """What a command gives, without the wording and the layout that are meant for people."""
    status, out, err = cudabloat(*shlex.split(command))
    if "--format=json" in command and out:
        return {"status": status, "json": json.loads(out)}
    if "--format=csv" in command and out:
        return {"status": status, "csv": out.splitlines()}
    if "--format=markdown" in command:
        return {"status": status, "verdicts": verdict_rows(out)}
    figures = (
        re.findall(r"\b(?:error|warning|note)(?=:)|\d+(?:[.,]\d+)*", line)
        for line in err.splitlines()
    )
    return {"status": status, "diagnostics": [" ".join(line) for line in figures if line]}


def verdict_rows(markdown):
    """The target, budget, status, place and usage of each row in a report's table of budgets."""
    rows = (line.strip("| ").split("|") for line in markdown.splitlines() if line.startswith("|"))
    cells = ([cell.strip() for cell in row] for row in rows)
    return [row[:5] for row in cells if re.search(r"\.toml|CMakeLists", "".join(row))]


def build(project, folder, *options):
    """Build a release's project, and again with that build as the baseline."""
    shutil.copytree(folder / "project", project.source, ignore=shutil.ignore_patterns("baseline"))
    shutil.copytree(KERNELS, project.source, dirs_exist_ok=True)
    log = project.configure(
        "-DCMAKE_CUDA_ARCHITECTURES=90",
        "-DCUDABLOAT_MODE=warn",
        "-DCUDABLOAT_CONFIG=budgets.toml",
        "-DCUDABLOAT_OUTPUT_DIR=manifests",
        *options,
    )
    project.build()
    project.build("--target", "cudabloat_accept")
    project.build()
    return log
