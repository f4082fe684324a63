"""What a release stored opens whole, and gives what it gave then. Only additions are allowed.

The releases' folders are never edited: a failure here is a broken promise.
"""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest

from support import ROOT, pinned
from support.cli import cudabloat, output

# A corrected wrong result is no break. Each of these is in the changelog.
CORRECTED = {
    # The kernels without a source are a group too, which the old baseline lacks.
    "check stripped.cudabloat.json --config=growth.toml": {"diagnostics": ["12 note 1"]},
    # The message names the measure that the baseline lacks, and no longer the baseline's key.
    "check rdc.cudabloat.json --config=growth.toml": {
        "diagnostics": [*["4 error 13.5 80 90"] * 3, "12 error 13.5 80 90"]
    },
}
# A kernel that was removed and added under two names is now one, so only the totals are the same.
NOW_PAIRED = "diff archive.cudabloat.json mixed_lto.cudabloat.json"


def recorded_commands():
    for folder in pinned.FOLDERS:
        for command, expected in pinned.read(folder, "outputs").items():
            short = re.sub(r"\.cudabloat\.json|\.\./\S*/|(?<=--show=)\S{40,}", "", command)
            marks = [pytest.mark.ncu_report] if command.startswith("profile") else []
            yield pytest.param(folder, command, expected, marks=marks, id=f"{folder.name} {short}")


def known_part(new, old):
    """`new` without the keys that `old` does not have."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: known_part(value, old[key]) for key, value in new.items() if key in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(known_part, new, old))
    return new


def comparable(observed, rules):
    """With CSV as records, and without the advice of later rules, or the wording of any."""
    if "csv" in observed:
        observed = {**observed, "csv": list(csv.DictReader(observed["csv"]))}
    for form in ("csv", "json"):
        if isinstance(rows := observed.get(form), list):
            kept = [row for row in rows if "rule" not in row or row["rule"] in rules]
            kept = [{**row, "cost": ""} if "rule" in row else row for row in kept]
            observed = {**observed, form: kept}
    return observed


@pytest.mark.parametrize(("folder", "command", "expected"), list(recorded_commands()))
def test_a_command_gives_what_it_gave(folder, command, expected, monkeypatch):
    monkeypatch.chdir(folder)
    observed = pinned.observe(command)
    if command.startswith(NOW_PAIRED):
        totals = [one.get("json", {}).get("total") for one in (observed, expected)]
        assert (observed["status"], totals[0]) == (expected["status"], totals[1])
        return
    rules = pinned.read(folder, "surface")["advice rules"]
    old = comparable(expected | CORRECTED.get(command, {}), rules)
    assert known_part(comparable(observed, rules), old) == old
    if "csv" in expected:
        # Programs also take columns by their position.
        assert f"{observed['csv'][0]},".startswith(f"{expected['csv'][0]},")


@pytest.fixture
def check(release, tmp_path, monkeypatch):
    """Check the library against a copy of its baseline."""
    monkeypatch.chdir(shutil.copytree(release, tmp_path / "copy"))
    return ("check", "library.cudabloat.json", "--config=growth.toml")


def test_accepting_again_keeps_every_figure_of_the_baseline(check):
    (path,) = Path("baseline").rglob("*.toml")
    before = json.loads(output(*check, "--format=json"))["verdicts"]
    assert "no figure has changed" in output(*check, "--accept")
    after = json.loads(output(*check, "--format=json"))["verdicts"]
    assert not path.exists()
    assert [one["limit"] for one in after] == [one["limit"] for one in before]


def test_every_measure_of_the_baseline_is_read(check):
    (path,) = Path("baseline").rglob("*.toml")
    tables = path.read_text().split("\n\n")
    bounded = [table for table in tables[1:] if "by template" not in table]
    assert bounded and cudabloat(*check).status == 0
    for table in bounded:
        lowered = re.sub(r"= \d+$", "= 1", table, flags=re.MULTILINE)
        path.write_text("\n\n".join(lowered if one is table else one for one in tables))
        assert cudabloat(*check).status == 1, table


def test_the_parts_of_a_total_explain_its_growth(check):
    (path,) = Path("baseline").rglob("*.toml")
    path.write_text(re.sub(r'(?m)^("total"|"tiled") = \d+$', r"\1 = 0", path.read_text()))
    status, _, err = cudabloat(*check)
    assert status == 1
    assert {line.split()[0] for line in err.splitlines() if " -> " in line} == {"tiled"}


def test_the_folder_is_text_that_tells_nothing_of_a_machine(release):
    absolute = re.compile(r"""(?<![\w.*}<)/-])/[\w.-]+/|\b[A-Z]:\\""")
    for path in (path for path in release.rglob("*") if path.is_file()):
        text = path.read_text("utf-8")
        assert "\0" not in text and str(ROOT) not in text, path
        assert not absolute.search(text), path
