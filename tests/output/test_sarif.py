"""The SARIF of `check` and `lint`, held to the rules of GitHub's code scanning."""

import json
import subprocess
from pathlib import Path
from urllib.parse import unquote

import pytest

from cudabloat.output import sarif
from cudabloat.output.line_hashes import line_hashes
from support import forge
from support.cli import cudabloat
from support.repositories import git, isolate_git
from support.scenarios import BUDGET, manifest
from support.toolchain import NVCC, compiled, source

SLOW = "__device__ inline float fade(float x) { return x * 0.3; }\n"
KERNEL = '#include "fade.cuh"\n__global__ void blend(float* x) { *x = fade(*x); }\n'
RULE = sarif.Rule("rule", "summary", "description", "help")


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    isolate_git(monkeypatch, tmp_path)
    git("init", "--quiet", folder := tmp_path / "repository")
    monkeypatch.chdir(folder)
    return folder


def write(files, tracked=True):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    if tracked:
        git("add", "--", *files)


def accepted(log):
    """Assert what GitHub's manual requires, and return each result's file and line."""
    (run,) = log["runs"]
    assert run["invocations"][0]["executionSuccessful"]
    assert len(run["results"]) <= 25_000
    rules = {rule["id"]: rule for rule in run["tool"]["driver"]["rules"]}
    for rule in rules.values():
        assert 0 < len(rule["shortDescription"]["text"]) <= 1024
        assert 0 < len(rule["fullDescription"]["text"]) <= 1024
        assert rule["help"]["text"]
    places = []
    for result in run["results"]:
        assert result["ruleId"] in rules
        assert result["message"]["text"]
        assert result["partialFingerprints"]["primaryLocationLineHash"]
        location = result["locations"][0]["physicalLocation"]
        file = unquote(location["artifactLocation"]["uri"])
        places.append(f"{file}:{location['region']['startLine']}")
    return places


def log_of(*arguments):
    return json.loads(cudabloat(*arguments, "--format=sarif").out)


def log_at(*places):
    return sarif.log_of([RULE], [sarif.Result("rule", "error", "text", places, "label:9")], [], 1)


@pytest.mark.parametrize("folder", ["repository", "repository/py thon", "."])
def test_paths_start_at_the_root_wherever_it_runs(folder, repository, tmp_path, monkeypatch):
    write({"py thon/budgets.toml": f"\n{BUDGET}max.spills = 0"})
    Path("link.toml").symlink_to("py thon/budgets.toml")
    monkeypatch.chdir(tmp_path / folder)
    log = log_of("check", manifest("library"), "--config", repository / "link.toml")
    assert accepted(log) == ["py thon/budgets.toml:2"]


@pytest.mark.parametrize("toml", [f"{BUDGET}growth.spills = 0", ""])
def test_what_check_cannot_tell_is_an_alert(toml):
    write({"pyproject.toml": toml})
    log = log_of("check", manifest("library"))
    assert log["runs"][0]["invocations"][0]["exitCode"] == 2
    assert accepted(log) == ["pyproject.toml:1"]


def test_a_damaged_input_is_an_alert():
    write({"pyproject.toml": f'{BUDGET}max.file_size = "1 MB"'})
    Path("bad.fatbin").write_bytes(forge.fatbin(forge.entry(b"\x7fELF and no more")))
    log = log_of("check", "bad.fatbin")
    assert set(accepted(log)) == {"pyproject.toml:1"}
    assert log["runs"][0]["results"][-1]["ruleId"] == "not-checked"


@pytest.mark.parametrize(
    ("places", "expected"),
    [
        (["/project/cpp/src/k.cu:2"], "cpp/src/k.cu:2"),
        (["C:\\work\\tests\\k.cu:2"], "tests/k.cu:2"),
        (["src/k.cu"], "cpp/src/k.cu:1"),
        (["k.cu"], "label:9"),
        (["/opt/other/k.cu:2"], "label:9"),
        (["build/_deps/util.cuh:2", "src/k.cu"], "cpp/src/k.cu:1"),
        (["build/_deps/util.cuh:2"], "build/_deps/util.cuh:2"),
    ],
)
def test_a_place_is_the_file_that_the_repository_has(places, expected):
    write({"cpp/src/k.cu": KERNEL, "tests/k.cu": KERNEL})
    write({"build/_deps/util.cuh": SLOW}, tracked=False)
    assert accepted(log_at(*places)) == [expected]


def test_a_result_spans_its_line_and_keeps_its_fingerprint_when_that_moves():
    write({"k.cu": KERNEL, "moved.cu": f"// A comment\r\n\r\n  {KERNEL}"})
    before, after = (log_at(place)["runs"][0]["results"][0] for place in ("k.cu:1", "moved.cu:3"))
    assert before["partialFingerprints"] == after["partialFingerprints"]
    region = before["locations"][0]["physicalLocation"]["region"]
    assert region == {"startLine": 1, "startColumn": 1, "endLine": 1, "endColumn": 20}


def test_the_fingerprints_are_those_of_githubs_action():
    assert line_hashes([""]) == ["c129715d7a2bc9a3:1"]
    assert line_hashes([" a", "b", "  \t\tc", " d"])[:2] == [
        "271789c17abda88f:1",
        "54703d4cd895b18:1",
    ]
    assert line_hashes(["Lorem ipsum dolor sit amet."] * 10)[1] == "a7f2ff13bc495cf2:2"


def test_a_log_stays_within_the_limits_and_keeps_its_errors():
    write({"k.cu": KERNEL})
    warning = sarif.Result("rule", "warning", "text", ["k.cu:1"], "k.cu:1")
    results = [*[warning] * 25_000, warning._replace(level="error", places=["k.cu:2"])]
    log = sarif.log_of([sarif.Rule("rule", *["{0}" * 400] * 3)], results, [], 1)
    assert accepted(log)[0] == "k.cu:2"
    (notification,) = log["runs"][0]["invocations"][0]["toolExecutionNotifications"]
    assert "25,000 of 25,001" in notification["message"]["text"]


def test_lint_is_refused_only_if_it_could_check_nothing(nvdisasm):
    ptx = compiled("other.ptx", "-ptx", source("other.cu", "__global__ void other() {}"))
    cubin = compiled("clean.cubin", "-cubin", source("clean.cu", "__global__ void clean() {}"))
    assert not log_of("lint", ptx)["runs"][0]["invocations"][0]["executionSuccessful"]
    log = log_of("lint", ptx, cubin)
    assert log["runs"][0]["invocations"][0]["exitCode"] == 2
    assert accepted(log) == []


@pytest.mark.cmake
def test_a_cmake_project_below_the_root(nvdisasm):
    listing = """cmake_minimum_required(VERSION 3.21)
        project(p CUDA)
        find_package(CudaBloat REQUIRED)
        include_directories(../include)
        add_library(k OBJECT src/lines.cu src/plain.cu)
        set_source_files_properties(src/lines.cu PROPERTIES COMPILE_OPTIONS -lineinfo)
        cudabloat_budget(k MAX registers=1)
    """
    write({"cpp/CMakeLists.txt": listing, "include/fade.cuh": f"\n\n{SLOW}", "old/fade.cuh": ""})
    write({"cpp/src/lines.cu": KERNEL, "cpp/src/plain.cu": KERNEL.replace("blend", "tint")})
    write({"src/plain.cu": ""})
    options = (f"-DCMAKE_CUDA_COMPILER={NVCC}", "-DCMAKE_CUDA_ARCHITECTURES=80-real")
    subprocess.run(["cmake", "-Scpp", "-Bbuild", "-DCUDABLOAT_MODE=warn", *options], check=True)
    subprocess.run(["cmake", "--build", "build"], check=True)
    assert accepted(log_of("check", "build")) == ["cpp/CMakeLists.txt:7"]
    assert accepted(log_of("lint", "build")) == ["include/fade.cuh:3"] * 2
    without_compiling = log_of("lint", "build/k.cudabloat.json")
    assert accepted(without_compiling) == ["include/fade.cuh:3", "cpp/src/plain.cu:1"]
