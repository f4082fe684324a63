"""`Cudabloat-Accept`: accepting growth against a record, from a commit's message."""

import re
import shlex
from pathlib import Path

import pytest

import cudabloat as api
from support.cli import cudabloat
from support.project import BUDGET
from support.repositories import commit, git, manifest, record

TRAILER = "Unroll\n\nCudabloat-Accept: it is 20% faster"


@pytest.fixture
def grown(tmp_path):
    """A build that has grown since main, on a branch that has no commit of its own yet."""
    Path("pyproject.toml").write_text(f"{BUDGET}growth.code_size = 0\n")
    git("add", ".")
    commit(TRAILER)
    record(tmp_path)
    git("checkout", "--quiet", "-b", "topic")
    return manifest(tmp_path / "new.json", growth=256)


def test_a_trailer_turns_the_failure_into_a_note_that_quotes_it(grown):
    accepting = commit(TRAILER)
    commit()
    status, out, err = cudabloat("check", grown, "--against=rev:main")
    assert status == 0
    assert "1 budget accepted" in out
    assert re.search(f'note: kernels: code_size grew .*"it is 20% faster" in {accepting[:10]}', err)
    assert [verdict.status for verdict in api.check(grown, against="rev:main").verdicts] == [
        "accepted"
    ]


@pytest.mark.parametrize(
    "message",
    [
        "Nothing to say",
        "Cudabloat-Accept: in the subject",
        "Unroll\n\nCudabloat-Accept:",
        "Document it\n\nCudabloat-Accept: is a trailer,\nwhich people can use.\n\nThat is all.",
    ],
)
def test_nothing_else_since_the_base_accepts(message, grown):
    commit(message)
    assert api.check(grown, against="rev:main").status == 1


def test_growth_that_the_base_has_accepted_is_neither_waived_nor_blamed(grown, tmp_path):
    commit()
    git("checkout", "--quiet", "main")
    commit(TRAILER)
    git("checkout", "--quiet", "topic")
    git("merge", "--quiet", "--no-edit", "main")
    assert api.check(grown, against="rev:main").status == 2
    git("checkout", "--quiet", "main")
    record(tmp_path, growth=128)
    git("checkout", "--quiet", "topic")
    assert api.check(grown, against="rev:main").status == 1


def test_a_trailer_waives_no_cap_no_baseline_and_no_other_build(grown, tmp_path):
    commit(TRAILER)
    old = manifest(tmp_path / "old.json")
    assert api.check(grown, against=old).status == 1
    cudabloat("check", old, "--accept")
    assert api.check(grown).status == 1
    Path("pyproject.toml").write_text(f"{BUDGET}growth.code_size = 0\nmax.code_size = 1")
    statuses = {
        verdict.bound: verdict.status for verdict in api.check(grown, against="rev:main").verdicts
    }
    assert statuses == {"max": "failed", "growth": "accepted"}


def test_the_printed_command_accepts_once_it_has_a_reason_and_commits_nothing_else(grown):
    Path("staged").write_text("unfinished")
    git("add", "staged")
    err = cudabloat("check", grown, "--against=rev:main").err
    command = re.search("git (commit .*)", err)[1]
    git(*shlex.split(command))
    status, _, err = cudabloat("check", grown, "--against=rev:main")
    assert status == 1
    assert "accepts nothing, as it gives no reason" in err
    git(*shlex.split(command.replace("<reason>", "it is faster")))
    assert api.check(grown, against="rev:main").status == 0
    assert git("status", "--porcelain") == "A  staged"


def test_without_a_record_only_the_growth_cannot_be_told(tmp_path):
    Path("pyproject.toml").write_text(f'{BUDGET}growth.code_size = 0\nmax.stack = "1 MB"')
    commit()
    commit(TRAILER)
    result = api.check(manifest(tmp_path / "m.json"), against="rev:HEAD~1")
    assert result.status == 2
    assert {verdict.bound: verdict.status for verdict in result.verdicts} == {
        "max": "passed",
        "growth": "unknown",
    }
