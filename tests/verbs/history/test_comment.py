"""The Markdown of `check`, which is the comment on a pull request."""

from pathlib import Path

import pytest

from cudabloat.binary.manifest import read_manifest, write_manifest
from support.cli import cudabloat, output, refusal
from support.project import BUDGET
from support.repositories import REF, commit, git, manifest, record


@pytest.fixture
def comment(tmp_path):
    """Return the status, the open part and the folded part, for a build that grew by 128 B."""

    def run(budget, *options):
        Path("pyproject.toml").write_text(BUDGET + budget)
        build = manifest(tmp_path / "grown.json", growth=128)
        status, out, _ = cudabloat("check", build, "--format=markdown", *options)
        return status, *out.split("<details>", 1)

    git("checkout", "--quiet", "-b", "base")
    commit()
    record(tmp_path)
    git("checkout", "--quiet", "-b", "topic")
    commit()
    return run


def test_the_verdict_the_change_and_how_to_accept_are_not_folded(comment):
    status, shown, folded = comment("growth.code_size = 0", "--against=rev:base")
    assert status == 1
    assert shown.startswith("**CUDA budgets: over budget**")
    assert shown.index("(+128 B") < shown.index("Cudabloat-Accept: <reason>")
    assert "| FAILED |" in folded


def test_accepted_growth_has_its_reason(comment):
    commit("Unroll\n\nCudabloat-Accept: it is faster")
    _, shown, _ = comment("growth.code_size = 0", "--against=rev:base")
    assert shown.startswith("**CUDA budgets: growth accepted**")
    assert "it is faster" in shown


def test_with_baselines_the_record_is_only_shown(comment, tmp_path):
    Path("pyproject.toml").write_text(f"{BUDGET}growth.code_size = 0")
    output("check", manifest(tmp_path / "grown.json", growth=128), "--accept")
    _, shown, _ = comment("growth.code_size = 0", "--compare=rev:base")
    assert shown.startswith("**CUDA budgets: met**")
    assert "(+128 B" in shown


def test_a_cap_is_raised_and_not_accepted(comment):
    _, shown, _ = comment("max.code_size = 1", "--against=rev:base")
    assert "change its budget at pyproject.toml:1" in shown
    assert "Cudabloat-Accept" not in shown


def test_a_warning_is_not_called_met(comment):
    status, shown, _ = comment("max.code_size = 1", "--mode=warn")
    assert status == 0
    assert shown.startswith("**CUDA budgets: over budget, which is only a warning**")


def test_without_a_record_nothing_is_compared(comment):
    _, shown, _ = comment("growth.code_size = 0", "--against=rev:base:label=arm")
    assert shown.startswith("**CUDA budgets: could not tell**")
    assert "There is nothing to compare with" in shown


def test_only_markdown_shows_a_comparison():
    assert "--compare is for --format markdown" in refusal("check", "new", "--compare=old")


def test_a_broken_cap_comes_before_how_to_accept(comment):
    _, shown, _ = comment("max.code_size = 1\ngrowth.code_size = 0", "--against=rev:base")
    assert shown.index("cannot be accepted") < shown.index("Cudabloat-Accept")


def test_a_repository_without_records_is_mentioned_once(comment):
    git("update-ref", "-d", REF)
    _, shown, folded = comment("growth = { code_size = 0, spills = 0 }", "--against=rev:base")
    assert shown.count("record") == 1
    assert "--fetch" not in shown + folded


def test_targets_with_the_same_failure_share_its_message(tmp_path):
    Path("pyproject.toml").write_text(f"{BUDGET}max.spills = 0")
    builds = [manifest(tmp_path / f"{name}.json", target=name) for name in "ab"]
    out = cudabloat("check", *builds, "--format=markdown").out
    assert out.count("is over the budget") == 1


def test_a_changed_target_of_the_same_size_has_no_blank_change(tmp_path):
    Path("pyproject.toml").write_text(f"{BUDGET}max.kernels = 99")
    commit()
    for name in "ab":
        record(tmp_path, target=name)
    builds = [manifest(tmp_path / f"{name}.json", target=name) for name in "ab"]
    artifact = read_manifest(builds[0])
    for contents in artifact.contents.values():
        contents.digests = [digest[::-1] for digest in contents.digests]
    write_manifest(artifact, builds[0])
    assert "| same size |" in output("check", *builds, "--compare=rev:main", "--format=markdown")
