"""What a release stored opens whole, and gives what it gave then. Only additions are allowed.

The releases' folders are never edited: a failure here is a broken promise.
"""

import csv
import re

import pytest

from support import ROOT, pinned
from support.cli import output, records
from support.repositories import commit, isolate_git

_LIMITS = "check library.cudabloat.json --config=limits.toml"


def _figures_of_limits(severity):
    lines = (
        "5 {0} 2,208 0 1|90 2,208|80 2,160|5 {0} 12.54 1.5 11.04 1|80 12.54|90 12.54|"
        "5 {0} 80 10 70 1|80 80|90 80|5 {0} 10 32 22 1|90 10|80 10|5 {0} 1|90 0|80 0|"
        "5 {0} 341|90 172|80 169|5 {0} 75 2"
    )
    return {"diagnostics": lines.format(severity).split("|")}


# A corrected wrong result is no break. Each of these is in the changelog. By release and command.
CORRECTED = {
    "0.1.0": {
        # The kernels without a source are a group too, which the old baseline lacks.
        "check stripped.cudabloat.json --config=growth.toml": {"diagnostics": ["12 note 1"]},
        # A cap of "1.5 kB" is shown in that unit, and a kernel counts once for all architectures.
        f"{_LIMITS} --when config=Release": _figures_of_limits("warning"),
        f"{_LIMITS} --when config=Release --mode=error": _figures_of_limits("error"),
        # A total is compared with that of the nearest list of architectures.
        "check rdc.cudabloat.json --config=growth.toml": {
            "status": 1,
            "diagnostics": [
                "12 error 196.6 245.4 48.8 24.8 1 3",
                *("196.6 245.4", "11.3 17.4", "15.1 21.2", "167.9", "77.5"),
            ],
        },
    },
}
# A kernel that was removed and added under two names is now one, so only the totals are the same.
NOW_PAIRED = "diff archive.cudabloat.json mixed_lto.cudabloat.json"
UNNAMED = {"template": "(outside any function)"}


def recorded_commands():
    for folder in pinned.FOLDERS:
        for command, expected in pinned.read(folder, "outputs").items():
            short = re.sub(r"\.cudabloat\.json|\.\./\S*/|(?<=--show=)\S{40,}", "", command)
            marks = [pytest.mark.ncu_report] if ".ncu-rep" in command else []
            marks += [pytest.mark.nvcc] if pinned.needs_nvdisasm(command) else []
            yield pytest.param(folder, command, expected, marks=marks, id=f"{folder.name} {short}")


def known_part(new, old):
    """Return `new` without the keys that `old` lacks, and the words that it leaves open."""
    if old == pinned.WORDS:
        return old
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: known_part(value, old[key]) for key, value in new.items() if key in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(known_part, new, old))
    return new


def in_todays_words(cell):
    """Reword a cell of a table of budgets, and keep its figure."""
    cell = re.sub(r" of 0( B)?, .* (over|free)$", ", where none is allowed", cell)
    return cell.replace("selects nothing", "matches nothing")


def comparable(observed, rules):
    """With CSV as records, and without the advice of later rules, or the wording of any."""
    if "verdicts" in observed:
        rows = [list(map(in_todays_words, row)) for row in observed["verdicts"]]
        observed = {**observed, "verdicts": rows}
    if "csv" in observed:
        observed = {**observed, "csv": list(csv.DictReader(observed["csv"]))}
    for form in ("csv", "json"):
        if isinstance(rows := observed.get(form), list):
            kept = [row for row in rows if "rule" not in row or row["rule"] in rules]
            kept = [{**row, "cost": "", "change": ""} if "rule" in row else row for row in kept]
            observed = {**observed, form: kept}
    # The sentences of a diff on what it has not linted are held only to their counts.
    if isinstance(document := observed.get("json"), dict) and "new_findings" in document:
        counts = [sentence.split()[0] for sentence in document["unlinted"]]
        observed = {**observed, "json": document | {"unlinted": counts}}
    return observed


def set_aside_new_names(new, old):
    """Remove from two JSON documents the rows that differ only because bytes now have a name.

    A diff now has a row for every part that changed. A failure names the host section that grew in
    place of "(outside any function)", which may push the last templates off its list.
    """
    if "part" in old:
        listed = [(row["kind"], row["part"]) for row in old["part"]]
        new["part"] = [row for row in new["part"] if (row["kind"], row["part"]) in listed]
    for now, before in zip(new.get("verdicts", ()), old.get("verdicts", ())):
        if any("section" in item["labels"] for item in now.get("contributors", ())):
            templates = [item for item in now["contributors"] if "template" in item["labels"]]
            named = [item for item in before["contributors"] if item["labels"] != UNNAMED]
            assert templates
            now["contributors"], before["contributors"] = templates, named[: len(templates)]


@pytest.fixture(scope="module")
def staged(tmp_path_factory):
    """Give each release the folder in which its commands run."""
    with pytest.MonkeyPatch.context() as patch:
        isolate_git(patch, tmp_path_factory.getbasetemp())
        return {one: pinned.stage(one, tmp_path_factory.mktemp("stage")) for one in pinned.FOLDERS}


@pytest.mark.parametrize(("folder", "command", "expected"), list(recorded_commands()))
def test_a_command_gives_what_it_gave(folder, command, expected, staged, request, monkeypatch):
    isolate_git(monkeypatch, staged[folder].parent)
    monkeypatch.chdir(staged[folder])
    if pinned.needs_nvdisasm(command):
        request.getfixturevalue("nvdisasm")
    observed = pinned.observe(command)
    if folder.name == "0.1.0" and command.startswith(NOW_PAIRED):
        totals = [one.get("json", {}).get("total") for one in (observed, expected)]
        assert (observed["status"], totals[0]) == (expected["status"], totals[1])
        return
    if command.startswith(("diff", "check")) and isinstance(expected.get("json"), dict):
        set_aside_new_names(observed["json"], expected["json"])
    offered = pinned.read(folder, "surface")
    rules = offered["advice rules"] + offered.get("lint rules", [])
    old = comparable(expected | CORRECTED.get(folder.name, {}).get(command, {}), rules)
    assert known_part(comparable(observed, rules), old) == old
    if "csv" in expected:
        # Programs also take columns by their position.
        assert f"{observed['csv'][0]},".startswith(f"{expected['csv'][0]},")


@pytest.mark.parametrize(
    "release",
    [folder for folder in pinned.FOLDERS if (folder / pinned.HISTORY).exists()],
    ids=lambda folder: folder.name,
)
def test_a_new_record_keeps_the_old_ones(release, tmp_path, monkeypatch):
    isolate_git(monkeypatch, tmp_path)
    monkeypatch.chdir(pinned.stage(release, tmp_path))
    before, head = records("history"), commit()
    output("history", "--record", "objects.cudabloat.json")
    *old, new = records("history")
    assert old == before
    assert new["commit"] == head


def test_the_folder_is_text_that_tells_nothing_of_a_machine(release):
    absolute = re.compile(r"""(?<![\w.*}<)/-])/[\w.-]+/|\b[A-Z]:\\""")
    for path in (path for path in release.rglob("*") if path.is_file()):
        text = path.read_text("utf-8")
        assert "\0" not in text and str(ROOT) not in text, path
        assert not absolute.search(text), path
