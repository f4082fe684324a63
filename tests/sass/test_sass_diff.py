"""`cudabloat diff --sass`."""

import json

import pytest

from cudabloat import sass
from cudabloat.sass.comparison import changed_lines
from support.cli import output, records, refusal
from support.toolchain import KERNELS, compiled, source

FLOW = (KERNELS / "flow.cu").read_text()
AHEAD = """#include <cstdio>
__device__ int other[9]; __constant__ float more[3];
__global__ void ahead() { other[1] = more[1]; printf("ahead"); }
"""
BEHIND = "__device__ int last[3];\n__global__ void behind() { last[1] = 2; }"


def cubin(text, *options):
    return compiled("k.cubin", "-cubin", *options, source("k.cu", text))


def summary(old, new):
    return json.loads(output("diff", old, new, "--sass", "--format=json"))


@pytest.mark.parametrize("arch", ["sm_75", "sm_90", "sm_120"])
def test_offsets_that_moved_are_no_change(arch):
    old, new = (cubin(text, f"-arch={arch}") for text in (FLOW, AHEAD + FLOW + BEHIND))
    assert any(row["status"] == "changed" for row in records("diff", old, new))
    found = summary(old, new)
    assert (found["instructions"], found["added"], found["moved"] > 0) == ([], 2, True)


def test_a_changed_instruction():
    text = "__global__ void k(float* x) {{ *x = *x * {}.5f + 1; }}"
    old, new = cubin(text.format(2)), cubin(text.format(3))
    removed, added = records("diff", old, new, "--sass")
    assert (removed["status"], added["status"], added["arch"]) == ("removed", "added", "sm_75")
    assert removed["instruction"].replace("0x40200000", "0x40600000") == added["instruction"]
    markdown = output("diff", old, new, "--sass", "--format=markdown")
    assert "```diff" in markdown and f"+ /*{int(added['offset']):04x}*/" in markdown
    assert "k, sm_75: -1 +1" in output("diff", old, new, "--sass")
    assert "No instruction has changed" in output("diff", old, old, "--sass")
    assert "raise --top" in output("diff", old, new, "--sass", "--top=0")


@pytest.mark.parametrize("old, new", [("a[0]", "b[0]"), ("a[0]", "a[1]"), ("0.123", "0.124")])
def test_another_constant_is_a_change(old, new):
    text = "__constant__ double a[2], b[2]; __global__ void k(double* x) {{ *x *= {}; }}"
    assert summary(cubin(text.format(old)), cubin(text.format(new)))["instructions"]


def test_name_hashes_and_new_addresses_are_no_change():
    text = """namespace { __device__ int hidden[4];
        __noinline__ __device__ int f(int i) { return hidden[i]; } }
        __global__ void k(int* x) { *x = f(*x) * %s; }"""
    found = summary(*(cubin(text % factor, "-rdc=true") for factor in ("0x123", "0x456")))
    assert [row["instruction"][:4] for row in found["instructions"]] == ["IMAD", "IMAD"]


def test_a_branch_counts_by_where_it_leads():
    def changes(*texts):
        old, new = (
            sass.parse(
                "".join(f"/*{16 * n:04x}*/ {one};\n" for n, one in enumerate(text.split(";")))
            )
            for text in texts
        )
        hunks = changed_lines(old, new, *[lambda *_: None] * 2)
        return [f"{sign}{one}" for hunk in hunks for sign, one in hunk if sign != " "]

    old = "@P0 BRA 0x20;A;B;EXIT;BRA 0x40;NOP"
    assert changes(old, "@P0 BRA 0x30;NEW;A;B;EXIT;BRA 0x50;NOP;NOP") == ["+NEW"]
    assert changes(old, "@P0 BRA 0x30;A;B;EXIT") == ["-@P0 BRA 0x20", "+@P0 BRA 0x30"]


def test_without_sass_it_cannot_tell():
    ptx = compiled("flow.ptx", "-ptx", KERNELS / "flow.cu")
    assert "no SASS" in refusal("diff", ptx, ptx, "--sass")
