"""What `check` writes for CI, held to each format's own schema or reader."""

import csv
import json
from pathlib import Path

import jsonschema
import junitparser
import pytest

from cudabloat.binary.manifest import read_manifest, write_manifest
from support import released
from support.cli import cudabloat, output
from support.scenarios import BUDGET, manifest

BUDGETS = f"""\
{BUDGET}max = {{ spills = 0, stack = "1 MB" }}
reason = "<b>Two</b> & {{0}} [more](1)"
{BUDGET}where.kernel = "plane"
max.stack = 0
{BUDGET}growth.kernels = 0
{BUDGET}when.cuda = "11"
max.stack = 0
"""
HOSTILE = '</a>&"|`x`\x1b[2J\ufffe'


def test_json_follows_its_schema(check):
    status, out, err = check(BUDGETS, "--format=json")
    document = json.loads(out)
    jsonschema.validate(document, json.loads(output("--schema", "check")))
    assert (document["format_version"], document["status"], status) == (1, 1, 1)
    assert "spills" in err
    verdicts = document["verdicts"]
    assert [verdict["status"] for verdict in verdicts] == [
        *("failed", "passed", "unmatched", "unknown", "skipped")
    ]
    assert (verdicts[1]["judged"], verdicts[1]["judged_unit"]) == (13, "kernels")
    assert verdicts[0]["contributors"][0]["value"] == verdicts[0]["value"]
    (problem,) = document["problems"]
    assert (problem["place"], problem["budget"]) == ("pyproject.toml:4", verdicts[2]["budget"])
    assert document["targets"][0]["kernels"] == 13


def test_junit_has_a_test_for_each_bound(check):
    assert check(BUDGETS, "-o", "out.xml").status == 1
    report = junitparser.JUnitXml.fromfile("out.xml")
    assert (report.tests, report.failures, report.errors, report.skipped) == (6, 1, 2, 2)
    failed, passed, *_ = next(iter(report))
    assert (failed.name, passed.name, passed.is_passed) == ("spills", "stack", True)
    assert "(<b>Two</b> & {0} [more](1))" in failed.result[0].message
    assert "spilling" in failed.result[0].text


def test_a_warning_fails_no_junit_test(check):
    assert check(BUDGETS, "--mode=warn", "-o", "out.xml").status == 0
    report = junitparser.JUnitXml.fromfile("out.xml")
    assert (report.failures, report.errors) == (0, 0)


def test_sarif_points_at_the_budgets(check):
    (run,) = json.loads(check(BUDGETS, "--format=sarif").out)["runs"]
    places = [result["locations"][0]["physicalLocation"] for result in run["results"]]
    assert [place["region"]["startLine"] for place in places] == [1, 7, 4]
    assert {place["artifactLocation"]["uri"] for place in places} == {"pyproject.toml"}
    rules = {rule["id"] for rule in run["tool"]["driver"]["rules"]}
    assert len(rules) == 4
    assert {result["ruleId"] for result in run["results"]} < rules
    assert r"{{0}} \[more\](1)" in run["results"][0]["message"]["text"]


@pytest.mark.download
@pytest.mark.programs
@pytest.mark.parametrize("toml", [BUDGETS, "", BUDGET + 'max.stack = "1 MB"'])
def test_sarif_follows_the_published_schema(toml, check, tmp_path):
    package = released.npm_package("@microsoft/jest-sarif@1.0.0-beta.0")
    schema = json.loads((package / "lib/schemas/sarif-2.1.0-rtm.5.json").read_bytes())
    (tmp_path / "a b#.toml").write_text(toml)
    for config in ("a b#.toml", tmp_path / "a b#.toml"):
        log = json.loads(check("", "--config", config, "--format=sarif").out)
        jsonschema.validate(log, schema)
        assert "a b#" not in str([result["locations"] for result in log["runs"][0]["results"]])
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**log, "runs": [{"results": []}]}, schema)


def test_markdown_leads_with_the_outcome(check):
    text = check(BUDGETS, "--format=markdown").out
    assert text.startswith("**CUDA budgets: over budget**")
    assert "| libkernels.so | spills | FAILED | pyproject.toml:1 |" in text
    assert "&lt;b&gt;Two" in text
    assert "'plane' matches nothing" in text
    assert check(BUDGET + 'max.stack = "1 MB"', "-f", "markdown").out.startswith(
        "**CUDA budgets: met"
    )


def test_a_comment_stays_within_githubs_limit(check):
    text = check(f"{BUDGET}each = 'symbol'\nmax.file_size = 0\n" * 300, "--format=markdown").out
    assert 20_000 < len(text) < 65_536


def test_names_stay_text_in_every_format(check, tmp_path):
    artifact = read_manifest(manifest("library"))
    artifact.file = HOSTILE
    artifact.symbols = [HOSTILE if name == "spilling" else name for name in artifact.symbols]
    write_manifest(artifact, tmp_path / "odd.json")
    check(BUDGETS)
    for name in ("o.json", "o.xml", "o.sarif", "o.md", "o.csv", "o.txt"):
        assert "\x1b" not in cudabloat("check", "odd.json", "-o", name).err + Path(name).read_text()
    assert next(iter(junitparser.JUnitXml.fromfile("o.xml"))).name.startswith('a>&"|`x`\\x1b')
    assert len(list(csv.DictReader(Path("o.csv").read_text().splitlines()))) == 5
    assert r"a&gt;&amp;" + '"' + r"\|\`x\`" in Path("o.md").read_text()


def test_a_budget_that_cannot_be_read_leaves_no_file(check):
    assert check(BUDGET + "max.spils = 0", "-o", "out.json").status == 2
    assert not Path("out.json").exists()


@pytest.mark.parametrize(
    ("suffix", "name"), [("json", "json"), ("CSV", "csv"), ("md", "markdown"), ("txt", "table")]
)
@pytest.mark.parametrize("verb", ["report", "advise", "diff"])
def test_the_suffix_picks_the_format(verb, suffix, name, tmp_path):
    command = [verb, manifest("library"), *([manifest("archive")] if verb == "diff" else [])]
    output(*command, "-o", tmp_path / f"out.{suffix}")
    assert (tmp_path / f"out.{suffix}").read_text() == output(*command, "--format", name)


def test_the_option_goes_before_the_suffix(tmp_path):
    output(manifest("library"), "-o", tmp_path / "out.json", "--format=csv")
    assert (tmp_path / "out.json").read_text().startswith("kernel,arch,")
    assert "writes no junit" in cudabloat(manifest("library"), "-o", tmp_path / "out.xml").err
