"""What a diff says has got worse."""

import json

import pytest

import cudabloat
from cudabloat.base.errors import ToolError
from cudabloat.sass import disassembler
from cudabloat.verbs.diff import regressions
from support.cli import output
from support.toolchain import compiled, source

pytestmark = pytest.mark.usefixtures("nvdisasm")

KERNELS = """
extern "C" __global__ void halve(float* x) { x[threadIdx.x] *= 0.3%(suffix)s; }
extern "C" __global__ void always(float* x) { x[threadIdx.x] = x[%(index)d] * 0.7; }
extern "C" __global__ void untouched(float* x) { x[threadIdx.x] *= 0.9; }
extern "C" __global__ void staged(float* x) {
  __shared__ float tile[%(floats)d];
  tile[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = tile[int(x[0])];
}
"""


@pytest.fixture
def builds():
    before = {"suffix": "f", "index": 1, "floats": 256}
    after = {"suffix": "", "index": 2, "floats": 11000}
    return [
        compiled("k.cubin", "-cubin", "-arch=sm_90", "-lineinfo", source("k.cu", KERNELS % edit))
        for edit in (before, after)
    ]


def manifest_of(binary, path):
    output(binary, f"--manifest={path}")
    return path


def test_only_what_is_new_is_listed(builds):
    diff = cudabloat.diff(*builds)
    (finding,) = diff.new_findings
    assert (finding.rule, finding.kernel, finding.old) == ("fp64", "halve", 0)
    assert (finding.lines, diff.unlinted) == (("k.cu:2",), [])
    (step,) = diff.occupancy_steps
    assert (step.labels["kernel"], step.old, step.new) == (
        "staged",
        {"occupancy": 100},
        {"occupancy": 62},
    )
    assert [(gain.kernel, gain.counts) for gain in diff.new_opcodes] == [
        ("halve", {"F2F": 2, "DMUL": 1})
    ]
    assert cudabloat.diff(*reversed(builds)).new_findings == []


@pytest.mark.parametrize("form", ["table", "markdown"])
def test_it_leads_the_kernel_part(builds, form):
    text = output("diff", *builds, f"--format={form}")
    marks = ("What got worse", "k.cu:2", "2 F2F", "100% -> 62%", "Other changes", "opcode")
    places = [text.replace("&gt;", ">").replace("\\", "").index(mark) for mark in marks]
    assert places == sorted(places)


def test_manifests_give_all_but_the_findings_that_need_instructions(builds, tmp_path):
    old, new = (
        manifest_of(cubin, tmp_path / f"{n}.cudabloat.json") for n, cubin in enumerate(builds)
    )
    result = json.loads(output("diff", old, new, "--format=json"))
    assert (result["new_findings"], len(result["occupancy"]), len(result["new_opcodes"])) == (
        [],
        1,
        1,
    )
    assert "not fully linted" in result["unlinted"][0]
    # The old manifest shows that `halve` had no doubles, and cannot tell for `always`.
    result = json.loads(output("diff", old, builds[1], "--format=json"))
    assert [finding["kernel"] for finding in result["new_findings"]] == ["halve"]
    assert "1 changed function not fully linted: on the old side" in result["unlinted"][0]


def test_it_works_without_nvdisasm(builds, monkeypatch):
    def missing(*_):
        raise ToolError("nvdisasm was not result")

    monkeypatch.setattr(disassembler, "require_tools", missing)
    text = output("diff", *builds)
    assert "not fully linted: nvdisasm was not result" in text and "100% -> 62%" in text


def test_the_most_suspect_kernel_is_linted_first_and_the_rest_is_counted(builds, monkeypatch):
    size = cudabloat.load(builds[1]).kernel("halve").instructions
    monkeypatch.setattr(regressions, "_MOST_INSTRUCTIONS", size)
    diff = cudabloat.diff(*builds)
    assert [finding.kernel for finding in diff.new_findings] == ["halve"]
    assert "cudabloat lint reads them all" in diff.unlinted[0]
