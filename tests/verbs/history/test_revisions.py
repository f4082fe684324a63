"""The input `rev:REF`."""

import shutil

import pytest

import cudabloat as api
from support.cli import cudabloat, output, refusal, table
from support.project import BUDGET
from support.repositories import commit, git, manifest, record


@pytest.fixture
def commits(tmp_path):
    """The records of a, b and d grow in that order. HEAD is on a branch that left main at c."""
    ids = {}
    for number, name in enumerate("abcd"):
        ids[name] = commit()[:10]
        if name != "c":
            record(tmp_path, growth=128 * number)
    git("tag", "--message=First", "v1", ids["a"])
    git("tag", "release/v2", ids["b"])
    git("checkout", "--quiet", "-b", "topic", ids["c"])
    commit("Topic")
    return ids


def note(name):
    (text,) = api.load(name).notes
    return text.removeprefix(f"{name} is the record of ")


def test_which_commit_it_is(commits):
    a, b, c, d = commits.values()
    assert note("rev:main") == f"{b}, 1 commit before {c}, the merge base of HEAD and main"
    assert note("rev:v1") == note("rev:HEAD~3").replace("HEAD~3", "v1") == f"{a}, which is v1"
    assert note("rev:release/v2") == f"{b}, which is release/v2"
    git("checkout", "--quiet", "main")
    assert note("rev:main") == f"{d}, which is main"


def test_the_verbs_and_python_take_it(commits, tmp_path):
    new = manifest(tmp_path / "new.json", growth=512)
    result = cudabloat("diff", "rev:v1", "rev:release/v2")
    assert result.status == 0
    assert result.err.count("is the record of") == 2
    assert "+128 B" in result.out
    total = api.diff("rev:main", new).total
    assert total.new["code_size"] - total.old["code_size"] == 384
    assert len(table("rev:v1", "rev:main", by="file", show="kernels")) == 2
    for words in (["advise"], ["browse"], ["report", "--manifest", new]):
        assert "is the record of" in cudabloat(*words, "rev:main").err
    assert api.load(new).artifact == api.load("rev:main").artifact
    (tmp_path / "b.toml").write_text(f"{BUDGET}max.kernels = 1")
    result = cudabloat("check", "rev:main", "--config", tmp_path / "b.toml")
    assert result.status == 1
    assert result.err.count("is the record of") == 1


@pytest.mark.usefixtures("nvdisasm")
@pytest.mark.parametrize("words", [["dump", "-r", "plain"], ["dump", "-o", "listings"]])
def test_a_record_has_no_code(commits, words):
    result = cudabloat(*words, "rev:main")
    assert result.status == 2
    assert result.err.splitlines()[1:] == [
        "cudabloat: error: rev:main: a record holds no code; build that commit to see it"
    ]


def test_a_ci_clone(commits, tmp_path, origin, monkeypatch):
    git("push", "--quiet", "origin", "main", "topic")
    output("history", "--push")
    git("clone", "--quiet", "--depth=1", "--branch=topic", origin.as_uri(), tmp_path / "ci")
    monkeypatch.chdir(tmp_path / "ci")
    assert "history --fetch" in refusal("rev:HEAD")
    output("history", "--fetch")
    assert "nor a commit before it has a record; this clone is shallow" in refusal("rev:HEAD")
    assert "knows no commit 'main'; this clone is shallow" in refusal("rev:main")
    git("fetch", "--quiet", "--depth=1", "origin", "main:refs/remotes/origin/main")
    assert "no commit in common; this clone is shallow" in refusal("rev:main")
    git("fetch", "--quiet", "--unshallow")
    assert note("rev:main")[:10] == note("rev:origin/main")[:10] == commits["b"]


def test_odd_names(commits, tmp_path, project):
    assert "as in rev:main" in refusal("rev:")
    for name in ("-h", "--all", "--output=x", "nothing", "v1..main"):
        assert f"git knows no commit '{name}'" in refusal(f"rev:{name}")
    shutil.copy(manifest(tmp_path / "m.json", target="a_file"), project / "rev:main")
    assert api.load("rev:main").artifact.target == "a_file"
    assert api.load("rev:main^0").artifact.target == "kernels"


def test_the_builds_of_a_matrix(tmp_path):
    commit()
    record(tmp_path, "--label=arm")
    commit()
    for build in ({}, {"config": "Debug"}, {"cuda": "12.9.1"}, {"target": "other"}):
        record(tmp_path, **build)

    def builds(library):
        return [(b.target, b.config, b.cuda) for b in (i.artifact.build for i in library.inputs)]

    assert "3 builds of kernels; name one, as rev:HEAD:config=Debug,cuda=13.0 or " in refusal(
        "rev:HEAD"
    )
    assert builds(api.load("rev:HEAD:debug")) == [("kernels", "Debug", "13.0.88")]
    assert len(builds(api.load("rev:HEAD:Release,13.*"))) == 2
    assert "1 commit before" in note("rev:HEAD:arm")
    assert "a record of 'x86'; the nearest has kernels,Debug" in refusal("rev:HEAD:x86")
    new = manifest(tmp_path / "new.json", growth=128, cuda="12.9.5")
    (tmp_path / "b.toml").write_text(f"{BUDGET}growth.code_size = 0")
    result = cudabloat("check", new, "--against=rev:HEAD", "--config", tmp_path / "b.toml")
    assert result.status == 1
    assert result.err.count("is the record of") == 1
    assert builds(api.diff("rev:HEAD:kernels", new).libraries[0]) == [
        ("kernels", "Release", "12.9.1")
    ]


def test_a_label_can_be_named_exactly(tmp_path):
    commit()
    for growth, label in enumerate(("", "release", "release-lto")):
        record(tmp_path, f"--label={label}", growth=128 * growth)
    sizes = {
        words: api.load(f"rev:HEAD:{words}").artifact.file_size
        for words in ("label=", "release", "label=release", "label=*lto,config=Release")
    }
    plain = sizes["label="]
    assert [size - plain for size in sizes.values()] == [0, 128, 128, 256]
    assert [entry.label for entry in api.history(build="label=release").records] == ["release"]


def test_hints_name_the_main_branch_that_exists(tmp_path, project):
    (project / "pyproject.toml").write_text("[[tool.cudabloat.budget]]\ngrowth.code_size = 0")
    build = manifest(tmp_path / "m.json")
    commit()
    git("branch", "--move", "master")
    assert "--against rev:master\n" in cudabloat("check", build).err
    assert "no commit 'main'; the main branch here is 'master'" in refusal("rev:main")
    git("update-ref", "refs/remotes/origin/trunk", "HEAD")
    git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/trunk")
    assert "--against rev:trunk\n" in cudabloat("check", build).err
