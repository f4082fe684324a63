"""A damaged file of the configure step asks to configure again, whoever reads it."""

import json
import subprocess
import sys

import pytest

from cudabloat.base.errors import Exit, InputError
from cudabloat.build_tree.state import STATE_FOLDER, Plan, Project, read_plan, read_request
from cudabloat.build_tree.tree import BuildTree
from cudabloat.hook.configure.steps import SCRIPT

REQUEST = "target=foo\nconfig=Release\nfiles=/b/foo\nmanifest=/b/foo.json\nbinary_dir=/b\n"
PLAN = json.dumps(
    dict.fromkeys(Plan.__required_keys__, "")
    | {"projects": [dict.fromkeys(Project.__required_keys__, "")]}
)


@pytest.mark.parametrize(("read", "text"), [(read_request, REQUEST), (read_plan, PLAN)])
def test_a_file_that_is_cut_off_anywhere_is_refused(read, text, tmp_path):
    path = tmp_path / "file"
    path.write_text(text)
    read(path)
    for size in range(len(text)):
        path.write_text(text[:size])
        with pytest.raises(InputError, match="configure again"):
            read(path)


@pytest.mark.parametrize("read", [read_request, read_plan])
@pytest.mark.parametrize(
    "data",
    [b"\0" * 64, b"\xff\xfe\n", b"null\n", b"[]\n", PLAN.replace("is_config_chosen", "x").encode()],
    ids=["zeros", "no UTF-8", "null", "list", "other keys"],
)
def test_other_contents_are_refused(read, data, tmp_path):
    (tmp_path / "file").write_bytes(data)
    with pytest.raises(InputError, match="configure again"):
        read(tmp_path / "file")


def test_an_empty_list_of_manifests_is_not_a_tree_without_targets(tmp_path):
    (tmp_path / STATE_FOLDER).mkdir(parents=True)
    (tmp_path / STATE_FOLDER / "all.Release.manifests").touch()
    with pytest.raises(InputError, match="configure again"):
        _ = BuildTree(tmp_path).target_builds


@pytest.mark.parametrize("text", ["", "target=foo\nfiles="])
def test_the_quick_scan_leaves_a_damaged_request_to_the_analyzer(text, tmp_path):
    (tmp_path / "foo.Release.request").write_text(text)
    command = [sys.executable, "-S", SCRIPT, "--token=", "foo.Release"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == Exit.COULD_NOT_TELL
    assert "configure again\n" in result.stderr
