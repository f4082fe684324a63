"""`cudabloat lint`, and the budgets that stand on its rules."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import junitparser
import pytest

import cudabloat as api
from support.cli import cudabloat, output, refusal
from support.scenarios import BUDGET
from support.toolchain import NVCC, compiled, source

pytestmark = pytest.mark.nvcc

TEXT = """\
__noinline__ __device__ float fade(float x) { return x * FADE; }
__global__ void NAME(float* x) { x[threadIdx.x] = fade(x[threadIdx.x]); }
__global__ void tint(float* x) { x[threadIdx.x] *= TINT; }
"""


def build(*options, fade="0.3", tint="0.7f", name="blend", kind="-cubin", arch="sm_90"):
    macros = (f"-DFADE={fade}", f"-DTINT={tint}", f"-DNAME={name}")
    arguments = (kind, f"-arch={arch}", "-lineinfo", *macros, *options, source("paint.cu", TEXT))
    return compiled(f"paint.{kind[1:]}", *arguments)


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def check(budget, *arguments):
    Path("pyproject.toml").write_text(BUDGET + budget)
    return cudabloat("check", *arguments, "--config=pyproject.toml")


def test_every_format_has_the_finding():
    def written(chosen):
        status, out, _ = cudabloat("lint", build(), "--format", chosen)
        assert status == 1
        return out

    for text in map(written, ("table", "markdown")):
        assert "paint.cu:1" in text and "0.5f" in text
    (row,) = csv.DictReader(written("csv").splitlines())
    assert list(row.values())[:4] == ["fp64", "blend(float*)", "sm_90", "paint.cu:1"]
    (finding,) = json.loads(written("json"))["findings"]
    assert (finding["line"], len(finding["offsets"])) == ("paint.cu:1", 1)
    report = junitparser.JUnitXml.fromstring(written("junit").encode())
    assert (report.failures, report.errors) == (1, 0) and report.tests > 1
    (result,) = json.loads(written("sarif"))["runs"][0]["results"]
    assert result["ruleId"] == "fp64"
    assert result["locations"][0]["physicalLocation"]["region"]["startLine"] == 1


def test_rules_and_where_narrow_it():
    result = api.lint(build(), where={"kernel": "tint*"})
    assert (result.findings, result.linted) == ([], 1)
    assert "no findings in 2 functions" in output("lint", build(), "--rules=div64,occupancy")
    assert "no findings" in output("lint", build(), "--where=line=paint.cu:3")
    assert cudabloat("lint", build(), "--where=line=paint.cu:1").status == 1
    assert "did you mean 'fp64'" in refusal("lint", build(), "--rules=fp46")
    assert "did you mean 'tint" in refusal("lint", build(), "--where=kernel=tnit")


def test_what_cannot_be_linted_is_never_clean(monkeypatch):
    def said(path):
        status, out, _ = cudabloat("lint", path)
        assert status == 2 and "not linted" in out
        assert check('lint = "fp64"', path).status == 2
        return out

    assert "PTX has no SASS" in said(build(kind="-ptx"))
    assert "-G" in said(build("-G"))
    assert "LTO-IR" in said(build(kind="-dc", arch="lto_90"))
    binary = Path("paint.cubin")
    binary.write_bytes(build().read_bytes())
    output(binary, "--manifest", "paint.cudabloat.json")
    binary.unlink()
    assert "blend" in said("paint.cudabloat.json")
    monkeypatch.setenv("CUDABLOAT_NVDISASM", "")
    assert "nvdisasm" in said(build())
    report = junitparser.JUnitXml.fromstring(cudabloat("lint", build(), "-f", "junit").out.encode())
    assert report.errors and not report.failures
    assert "not linted" in cudabloat("lint", build(), "-f", "csv").err


@pytest.mark.parametrize("options", [(), ("-rdc=true",)])
def test_a_budget_covers_callees(options):
    budget = 'where.kernel = "blend*"\nlint = ["fp64", "div64"]'
    status, _, err = check(budget, build(*options))
    assert status == 1 and "lint finds fp64 1 time" in err and "paint.cu:1" in err
    status, out, _ = check(budget, build(*options, fade="0.3f", tint="0.7"), "--format=json")
    verdicts = json.loads(out)["verdicts"]
    assert status == 0
    judged = [(verdict["metric"], verdict["judged"]) for verdict in verdicts]
    assert judged == [("lint.fp64", 1), ("lint.div64", 1)]


def test_an_unknown_rule_is_refused():
    for budget in ('lint = ["fp46"]', "growth.lint.fp46 = 0"):
        status, _, err = check(budget, build())
        assert status == 2 and "did you mean 'fp64'" in err


def test_growth_forbids_only_new_findings():
    budget, moved = "growth = { lint.fp64 = 0 }", build(fade="0.3f", tint="0.7")
    assert check(budget, build(), "--accept").status == 0
    for against in ((), ("--against", build())):
        assert check(budget, build(), *against).status == 0
        assert check(budget, build(name="mix"), *against).status == 0
        status, _, err = check(budget, moved, *against)
        assert status == 1 and "lint.fp64 grew from 0 to 1" in err and "tint" in err


def test_a_gate_without_lint_does_not_import_the_rules():
    Path("pyproject.toml").write_text(BUDGET + "max.spills = 0")
    code = (
        "import sys, cudabloat, cudabloat.hook.step.analyzer.judging\n"
        "assert cudabloat.check(sys.argv[1], config='pyproject.toml').status == 0\n"
        "print(*sorted(name for name in sys.modules if '.sass.lint.' in name))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, build()], text=True)
    assert printed.split() == ["cudabloat.sass.lint.rules"]


def test_a_failed_growth_budget_names_the_line():
    grown = build(fade="0.3f", tint="0.7")
    _, _, err = check("growth.lint.fp64 = 0", grown, "--against", build())
    assert "paint.cu:3: note:" in err


def test_a_group_of_rules_in_any_case():
    assert api.lint(build(), rules="ALL").rules == api.lint(build(), rules="all").rules


def test_no_table_is_written_to_a_page():
    assert "writes no html" in refusal("lint", build(), "-o", "lint.html")
    assert not Path("lint.html").exists()


NESTED = """\
__device__ float fade(float x) { return x * 0.3; }
template <int step> __global__ void once(float* x) { x[step] = fade(x[0]) + fade(x[8]); }
void* kernels[] = {(void*)once<1>, (void*)once<2>, (void*)once<3>};
__noinline__ __device__ float damp(float x) { return x * 0.7; }
__global__ void often(float* x, int n) {
#pragma unroll 1
  for (int i = 0; i < n; i++) x[i] = damp(x[i]);
}
"""


def test_the_deepest_loop_is_first_and_a_cause_is_one_row():
    cubin = compiled("nested.cubin", "-cubin", "-arch=sm_90", "-lineinfo", source("n.cu", NESTED))
    findings = api.lint(cubin).findings
    assert [finding.loop_depth for finding in findings] == [1, 0, 0, 0]
    rows = [line.split() for line in cudabloat("lint", cubin).out.splitlines() if "n.cu:" in line]
    assert rows == [
        ["often", "sm_90", "n.cu:4", "1", "1"],
        ["once<1>", "and", "2", "more", "sm_90", "n.cu:1", "6"],
    ]


@pytest.mark.cmake
def test_a_build_folder_gives_lines_even_if_make_has_deleted_the_library():
    Path("k.cu").write_text("\n__global__ void tint(float* x) { *x *= 0.7; }")
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.21)\nproject(p CUDA)\nfind_package(CudaBloat REQUIRED)\n"
        "add_library(k k.cu)\ncudabloat_budget(k LINT fp64)"
    )
    options = (f"-DCMAKE_CUDA_COMPILER={NVCC}", "-DCMAKE_CUDA_ARCHITECTURES=80-real")
    subprocess.run(["cmake", "-Bbuild", "-GUnix Makefiles", *options], check=True)
    built = subprocess.run(["cmake", "--build", "build"], capture_output=True, text=True)
    assert "--rules=fp64" in built.stdout + built.stderr
    assert not Path("build/libk.a").exists()
    assert [finding.line for finding in api.lint("build").findings] == ["k.cu:2"]

    Path("k.cu").write_text("__global__ void tint(float* x) { x[1] *= 0.7 + *x; }")
    result = api.lint("build")
    assert [finding.line for finding in result.findings if finding.line] == []
    assert "build again" in result.notes[0]
