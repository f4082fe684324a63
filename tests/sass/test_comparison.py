"""The comparison of two listings, by itself and through `cudabloat diff --sass`."""

import json
import random
import re

import pytest

from cudabloat import sass
from cudabloat.sass.comparison import difference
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
    result = summary(old, new)
    assert result["instructions"] == []
    assert result["added"] == 2
    assert result["moved"] > 0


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


def test_another_nan_is_a_change_and_shows_its_bits():
    text = "__global__ void k(float* x) { *x = *x > 0 ? *x : __int_as_float(%s); }"
    payloads = ["0x7fc00000", "0x7fc00123"]
    rows = summary(*(cubin(text % bits, "-arch=sm_90") for bits in payloads))["instructions"]
    assert [row["instruction"].split()[-2] for row in rows] == payloads


def test_name_hashes_and_new_addresses_are_no_change():
    text = """namespace { __device__ int hidden[4];
        __noinline__ __device__ int f(int i) { return hidden[i]; } }
        __global__ void k(int* x) { *x = f(*x) * %s; }"""
    result = summary(*(cubin(text % factor, "-rdc=true") for factor in ("0x123", "0x456")))
    assert [row["instruction"][:4] for row in result["instructions"]] == ["IMAD", "IMAD"]


def compared(*texts):
    old, new = (
        sass.parse("".join(f"/*{16 * n:04x}*/ {line};\n" for n, line in enumerate(text.split(";"))))
        for text in texts
    )
    return difference(old, new, *[lambda *_: None] * 2)


def changes(*texts):
    lines = (line for hunk in compared(*texts).hunks for line in hunk)
    return [f"{sign}{instruction}" for sign, instruction in lines if sign != " "]


def test_a_branch_counts_by_where_it_leads():
    old = "@P0 BRA 0x20;A;B;EXIT;BRA 0x40;NOP"
    assert changes(old, "@P0 BRA 0x30;NEW;A;B;EXIT;BRA 0x50;NOP;NOP") == ["+NEW"]
    assert changes(old, "@P0 BRA 0x30;A;B;EXIT") == ["-@P0 BRA 0x20", "+@P0 BRA 0x30"]


def test_without_sass_it_cannot_tell():
    ptx = compiled("flow.ptx", "-ptx", KERNELS / "flow.cu")
    assert "no SASS" in refusal("diff", ptx, ptx, "--sass")


SUM = "LDG.E R4, [R2.64];LDG.E R5, [R2.64+0x4];FADD R6, R4, -R5;STG.E [R2.64], R6;EXIT"
WIDE = "LDG.E.128 R4, [R2.64];FMUL R0, R6, R6;STG.E [R2.64], R0;EXIT"
LOOP = "MOV R4, 0x1;FADD R5, R4, 2;FMUL R4, R5, R5;@P0 BRA 0x10;STG.E [R2.64], R5;EXIT"
ORDER = "S2R R0, SR_TID.X;STS [R0], R1;BAR.SYNC 0x0;LDS R4, [R0];STG.E [R2.64], R4;EXIT"
CALL = "MOV R4, 0x7;STS [R1], R4;CALL.ABS.NOINC R8;EXIT"


@pytest.mark.parametrize(
    "old, new, renamed, reordered",
    [
        (SUM, SUM.replace("R4", "R9").replace("R6", "R4"), 3, 0),
        (SUM, "LDG.E R5, [R2.64+0x4];LDG.E R4, [R2.64];" + SUM.split(";", 2)[2], 0, 1),
        (WIDE, WIDE.replace("R4", "R8").replace("R6", "R10"), 2, 0),
        (LOOP, LOOP.replace("R4", "R7"), 3, 0),
    ],
)
def test_other_registers_and_another_order_are_only_counted(old, new, renamed, reordered):
    assert compared(old, new) == ([], renamed, reordered)


@pytest.mark.parametrize(
    "old, new, mnemonic",
    [
        (SUM, SUM.replace("R4, -R5", "R5, -R4"), "FADD"),
        # The loads swap their registers, and so the text of the sum hides its change.
        (SUM, "LDG.E R5, [R2.64];LDG.E R4, [R2.64+0x4];" + SUM.split(";", 2)[2], "FADD"),
        (WIDE, WIDE.replace("R4", "R8").replace("R6", "R11"), "FMUL"),
        (LOOP, LOOP.replace("FMUL R4", "FMUL R7"), "FADD"),
        (ORDER, ORDER.replace("BAR.SYNC 0x0;LDS R4, [R0]", "LDS R4, [R0];BAR.SYNC 0x0"), "LDS"),
        (CALL, CALL.replace("R4", "R5"), "CALL"),
        (SUM, SUM.replace("R2", "R8"), "STG"),
    ],
)
def test_another_data_flow_is_a_change(old, new, mnemonic):
    assert any(line.startswith(f"+{mnemonic}") for line in changes(old, new))


def test_no_mix_up_of_registers_goes_unseen():
    """Rename the registers of a random program, spoil one, and ask what each version computes."""
    chance = random.Random(1)

    def text(program):
        lines = [f"LDG.E R{to}, [UR4+{4 * n:#x}]" for n, (to,) in enumerate(program[:4])]
        lines += (f"FADD R{to}, R{a}, -R{b}" for to, a, b in program[4:-4])
        lines += (f"STG.E [UR4+{4 * n:#x}], R{a}" for n, (a,) in enumerate(program[-4:]))
        return ";".join([*lines, "EXIT"])

    def stored(program):
        values = {to: n for n, (to,) in enumerate(program[:4])}
        for to, a, b in program[4:-4]:
            values[to] = values[a], values[b]
        return [values[a] for (a,) in program[-4:]]

    spoiled = 0
    for _ in range(300):
        ends = [[n] for n in range(4)]
        old = [*ends, *(chance.choices(range(4), k=3) for _ in range(8)), *ends]
        names = chance.sample(range(10, 20), 4)
        new = [[names[register] for register in step] for step in old]
        step = chance.choice(new[4:])
        step[chance.randrange(len(step))] = chance.choice(names)
        if stored(old) != stored(new):
            spoiled += 1
            assert changes(text(old), text(new)), (old, new)
    assert spoiled > 100


TILE = """__global__ void tile(float* out, const float* in, int n) {
  float sums[12] = {}, gain = *(volatile float*)out;
  for (int k = 0; k < n; k++)
    for (int i = 0; i < 12; i++) sums[i] += in[k] * in[threadIdx.x + 64 * i + k];
  %s
  for (int i = 0; i < 12; i++) out[threadIdx.x + 64 * i] = sums[i];
}"""


def test_the_change_stands_out_from_the_renaming_with_its_line():
    old, new = (
        cubin(TILE % edit, "-arch=sm_90", "-lineinfo")
        for edit in ("", "for (int i = 0; i < 12; i++) sums[i] *= gain;")
    )
    result = summary(old, new)
    added = [row for row in result["instructions"] if row["instruction"].startswith("FMUL")]
    assert [(row["status"], row["line"]) for row in added] == [("added", "k.cu:5")] * 12
    (counts,) = result["kernels"]
    assert counts["renamed"] > 5 * counts["removed"]
    assert re.search(r"\+ .* FMUL .* // k.cu:5", output("diff", old, new, "--sass"))


def test_a_kernel_whose_parameter_has_another_type_is_compared():
    text = "__global__ void k(float* x, %s n) { *x = n; }"
    result = summary(cubin(text % "int"), cubin(text % "unsigned"))
    assert (result["added"], result["removed"]) == (0, 0)
    assert any("I2F.U32" in row["instruction"] for row in result["instructions"])
