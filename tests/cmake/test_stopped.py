"""The views of a build tree that a budget has stopped."""

import json
import shutil

import pytest

import cudabloat as api
from support.cli import cudabloat, output
from support.project import BUDGET, kernel

TREE = """
    add_library(objects OBJECT a.cu)
    add_library(archive STATIC b.cu)
    add_library(whole SHARED calls.cpp $<TARGET_OBJECTS:objects>)
    target_link_libraries(whole PRIVATE archive)
"""


@pytest.fixture
def stopped(project, tmp_path):
    """A project whose archive has gone over its budget, and a copy of its tree from before."""
    project.create(TREE, "a", "b", toml=f"{BUDGET}max.shared = 256")
    project.write({"calls.cpp": "void run_b(); void call() { run_b(); }"})
    project.configure()
    project.build()
    old = shutil.copytree(project.build_dir, tmp_path / "old")
    project.write({"b.cu": kernel("b").replace("tile[64]", "tile[128]")})
    project.build(succeeds=False)
    return project, old


def changed_targets(old, new):
    rows = api.diff(old, new, by="target", metrics="shared").rows
    return {row.labels["target"]: row.status for row in rows}


def test_a_stopped_build_is_never_taken_for_a_finished_one(stopped, tmp_path):
    project, old = stopped
    new = project.build_dir
    finished = output(old)
    assert "unfinished" not in finished
    assert "b.cu.o" not in finished

    # The times of a copy tell nothing, and its code must.
    copy = shutil.copytree(new, tmp_path / "copy", copy_function=shutil.copy)
    for tree in (new, copy):
        assert "whole (than archive)" in api.diff(old, tree).notes[0]
        assert changed_targets(old, tree) == {"archive": "changed"}
        assert "No kernel has changed" not in output("diff", old, tree)
        assert api.load(tree).query(metrics="shared")["shared"] == 512
    for view in ((new,), (new, "--by=arch"), ("advise", new), ("diff", old, new, "-fmarkdown")):
        assert "unfinished build" in output(*view)
    assert json.loads(output(new, "-fjson"))["unfinished"] == api.load(new).unfinished

    for leftover in (*new.glob("libwhole*"), *new.glob("objects.cudabloat.json")):
        leftover.unlink()
    for leftover in new.glob("CMakeFiles/CudaBloat/objects.*"):
        if leftover.suffix in (".done", ".outcome", ".relink"):
            leftover.unlink()
    _, out, err = cudabloat(new)
    assert "not built, so not counted: whole" in out
    assert "not checked" in out
    assert "no budgets" not in out
    assert "lost" not in err
    for pair in ((old, new), (new, old)):
        assert changed_targets(*pair) == {"archive": "changed"}
        assert api.diff(*pair).notes[1].endswith(": whole")
    status, _, err = cudabloat("diff", old / "libwhole.so", new)
    assert status == 2
    assert "could not tell" in err
