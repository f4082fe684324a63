"""`cudabloat history`, and `cudabloat.history()`."""

import json
import re
import shlex

import pytest

import cudabloat as api
from cudabloat.binary.manifest import read_manifest, write_manifest
from cudabloat.verbs.history import result as history_result
from support import ROOT
from support.cli import cudabloat, output, records, refusal
from support.repositories import STORED, commit, git, manifest, record

SUBJECT = "=1+1 <b>@all</b> | \x1b[31m é"


@pytest.fixture
def commits(tmp_path):
    ids = []
    for subject, growth in (("Start", 0), ("Little", 128), (SUBJECT, 4224), ("Undo some", 3200)):
        commit("Not recorded")
        ids.append(commit(subject))
        record(tmp_path, growth=growth)
    return ids


def test_the_records_and_their_moves(commits):
    history = api.history(metrics=["code_size", "kernels"])
    assert [entry.commit.id for entry in history.records] == commits
    assert history.series == {"kernels": history.records}
    assert history.records[2].commit.subject == SUBJECT
    moves = history.moves(2)
    assert [move.new.commit.id for move in moves] == commits[2:]
    assert [move.change for move in moves] == [4096, -1024]
    assert [row.labels["template"] for row in moves[0].rows] == ["plain"]


@pytest.mark.parametrize("where", [{}, {"arch": "sm_90"}, {"arch": "sm_*"}, {"kernel": "plain*"}])
@pytest.mark.parametrize("metrics", [["device_size", "kernels", "registers"], ["op.LDG"]])
def test_summaries_and_the_cache_give_what_a_query_does(tmp_path, where, metrics, monkeypatch):
    commit()
    record(tmp_path)
    expected = api.load(tmp_path / "m.json").query(where=where, metrics=metrics).values
    assert api.history(where=where, metrics=metrics).records[0].values == expected
    monkeypatch.delattr(history_result, "open_record")
    assert api.history(where=where, metrics=metrics).records[0].values == expected


def test_ranges_and_counts(commits):
    def listed(*words):
        return [row["commit"] for row in records("history", *words)]

    assert listed("--last=3") == listed(f"{commits[0]}..") == commits[1:]
    assert listed("HEAD~2", "--last=2") == listed(f"{commits[0]}..main~1") == commits[1:3]
    assert listed("--build=Debug") == listed("main..main") == []
    assert "did you mean 'kernels'" in refusal("history", "--target=kernel")
    assert "nothing matches" in refusal("history", "--where=kernel=absent")
    assert "unknown metric" in refusal("history", "--show=size")
    assert "knows no commit 'v9'" in refusal("history", "v9..main")


def test_a_move_over_several_commits_names_them_all(commits):
    (move,) = api.history(metrics="code_size").moves(1)
    assert [entry.subject for entry in move.commits] == ["Not recorded", SUBJECT]
    assert re.search(r"Undo some .* -1,024 B +2 commits", output("history"))
    tooltip = f"-1,024 B in {commits[2][:10]}..{commits[3][:10]}, 2 commits"
    assert tooltip in output("history", "--format=html")


def test_a_subject_stays_text(commits):
    text = output("history")
    assert re.search(r"kernels +▁▁█▆ +4 .* \+3,200 B", text)
    assert f"1. +4,096 B in kernels, {commits[1][:10]}..{commits[2][:10]}, 2 commits" in text
    assert '"Not recorded", "=1+1' in text
    assert "\x1b" not in text
    assert r"&lt;b&gt;`@all`&lt;/b&gt; \|" in output("history", "--format=markdown")
    assert records("history")[2]["subject"].startswith("'=1+1")
    document = json.loads(output("history", "--format=json"))
    assert document["records"][2]["subject"] == document["moves"][0]["new"]["subject"] == SUBJECT


def test_unknown_is_not_zero(tmp_path):
    for sample in ("library", "lto_only", "library"):
        commit()
        record(tmp_path, sample=sample)
    history = api.history(metrics="kernels")
    assert [entry.values["kernels"] for entry in history.records] == [13, None, 13]
    assert history.moves() == []
    assert "▁?▁" in output("history", "--show=kernels")
    result = cudabloat("history", "--show=kernels", "--format=csv")
    assert result.out.splitlines()[2].endswith(",")
    assert "unknown kernels: LTO-IR does not show its kernels" in result.err


def test_a_new_toolkit_is_a_step_unless_the_old_one_is_still_built(tmp_path):
    for cuda in ("12.9", "13.0"):
        commit()
        record(tmp_path, cuda=cuda)
        record(tmp_path, cuda=cuda, config="Debug")
    assert list(api.history().series) == ["kernels,Debug", "kernels,Release"]
    record(tmp_path, cuda="12.9")
    assert {name: len(s) for name, s in api.history(build="release").series.items()} == {
        "kernels,12.9": 2,
        "kernels,13.0": 1,
    }


def test_the_versions_of_a_wheel_are_one_series(tmp_path):
    artifact = read_manifest(STORED / "wheel.cudabloat.json")
    for version in ("1.0", "1.1"):
        commit()
        artifact.file = f"kernels-{version}-py3-none-any.whl"
        write_manifest(artifact, tmp_path / "m.json")
        output("history", "--record", tmp_path / "m.json")
    assert list(api.history().series) == ["kernels-py3-none-any.whl"]


@pytest.mark.parametrize("format", ["table", "markdown", "json", "html"])
def test_no_records(format):
    commit()
    assert "this repository has no records" in output("history", "--format", format)


def test_the_commands_of_the_manual_run(tmp_path, project, origin):
    for tag, growth in (("v1.0", 0), ("v1.1", 128)):
        git("tag", tag, commit())
        record(tmp_path, growth=growth)
    git("checkout", "--quiet", "-b", "topic")
    commit()
    manifest(project / "build/kernels.cudabloat.json", growth=256)
    (project / "pyproject.toml").write_text("[[tool.cudabloat.budget]]\ngrowth.device_size = '2%'")
    blocks = re.findall(
        r"```sh\n(.*?)```", (ROOT / "docs/reference/history.md").read_text(), re.DOTALL
    )
    commands = [shlex.split(line, comments=True) for line in "".join(blocks).splitlines()]
    assert len(commands) > 8
    for _, *words in commands:
        output(*words)
        if words[0] == "diff":
            assert api.diff(*words[1:3]).total.status == "changed", words
