"""A finding names its cause: the call behind a serialized wgmma, or the cap of a warp role."""

from pathlib import Path

import pytest

import cudabloat as api
from cudabloat.sass.lint.local_memory import shortage_of_registers
from cudabloat.sass.lint.rules import RULES
from cudabloat.sass.warp_roles import Cap
from support.cli import cudabloat, output
from support.scenarios import BUDGET
from support.toolchain import compiled, source

pytestmark = pytest.mark.nvcc

TEXT = r"""
#include <cassert>
#include <cstdio>
#define KERNEL extern "C" __global__ void
#define PTX(text) asm volatile(text : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(a))
#define MMA PTX("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16" \
                "{%0,%1,%2,%3}, %4, %4, 1, 1, 1, 0, 0;")
#define BEGIN float d[4] = {}; PTX("wgmma.fence.sync.aligned;")
#define END PTX("wgmma.commit_group.sync.aligned;"); PTX("wgmma.wait_group.sync.aligned 0;"); \
            x[threadIdx.x] = d[0] + d[1] + d[2] + d[3]
KERNEL calling(float* x, long a, int n) {
  assert(n);
  BEGIN; MMA; MMA; MMA; END;
  if (n < 0) printf("negative");
}
KERNEL touching(float* x, long a) {
  BEGIN; MMA; MMA;
  d[1] += 3;
  MMA; MMA; END;
}
KERNEL branching(float* x, long a) { BEGIN; MMA; if (x[threadIdx.x] > 0) MMA; MMA; END; }

template <int count> __device__ void stir(float* x, int n) {
  float v[count];
  for (int i = 0; i < count; i++) v[i] = x[threadIdx.x + i * 384];
#pragma unroll 1
  for (int k = 0; k < n; k++)
    for (int i = 0; i < count; i++) v[i] = v[i] * v[(i + 1) % count] + 1.f;
  for (int i = 0; i < count; i++) x[threadIdx.x + i * 384] = v[i];
}
#define ROLES(name, in_producer, in_consumer) \
  KERNEL __launch_bounds__(1024, 1) name(float* x, int n) { \
    if (threadIdx.x < 128) { \
      asm volatile("setmaxnreg.dec.sync.aligned.u32 24;"); \
      stir<in_producer>(x, n); \
    } else { \
      asm volatile("setmaxnreg.inc.sync.aligned.u32 72;"); \
      stir<in_consumer>(x, n); \
    } \
  }
ROLES(producer, 30, 2)
ROLES(consumer, 2, 80)
ROLES(both, 24, 100)
"""


def line_of(text):
    return TEXT[: TEXT.index(text)].count("\n") + 1


@pytest.fixture
def cubin():
    return compiled("causes.cubin", "-cubin", "-arch=sm_90a", "-lineinfo", source("k.cu", TEXT))


def findings(cubin, kernel):
    return api.lint(cubin, where={"kernel": kernel}).findings


def test_calls_are_blamed_and_not_the_wgmma(cubin):
    (finding,) = findings(cubin, "calling")
    assert finding.line == f"k.cu:{line_of('assert(n)')}"
    assert finding.cure.endswith(f"k.cu:{line_of('printf(')}.")
    assert len(finding.offsets) == 2


def test_a_use_of_the_accumulators_is_blamed(cubin):
    (finding,) = findings(cubin, "touching")
    assert finding.line == f"k.cu:{line_of('d[1] += 3')}"


def test_an_unknown_cause_gets_the_candidates(cubin):
    (finding,) = findings(cubin, "branching")
    rule = RULES["serialized-wgmma"]
    assert (finding.message, finding.cure) == (rule.summary, rule.cure)


def test_too_few_registers_serialize_wgmma():
    sums = range(32)
    registers = ",".join(f"%{n}" for n in sums)
    operands = ",".join(f'"+f"(d[{n}])' for n in sums)
    text = f"""
        #define MMA(d) asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16" \\
          "{{{registers}}}, %32, %32, 1, 1, 1, 0, 0;" : {operands} : "l"(a))
        __global__ void __maxnreg__(64) two_sums(float* x, long a) {{
          float first[32] = {{}}, second[32] = {{}};
          asm volatile("wgmma.fence.sync.aligned;");
          MMA(first); MMA(second); MMA(first); MMA(second);
          asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;");
          for (int i = 0; i < 32; i++) x[i * 128 + threadIdx.x] = first[i] * second[i];
        }}
    """
    cubin = compiled("sums.cubin", "-cubin", "-arch=sm_90a", source("sums.cu", text))
    (finding,) = api.lint(cubin, rules="serialized-wgmma").findings
    assert finding.message == "__maxnreg__(64) leaves only 64 registers"


@pytest.mark.parametrize(("kernel", "registers"), [("producer", 24), ("consumer", 72)])
def test_the_cap_is_that_of_the_role_that_spills(cubin, kernel, registers):
    messages = {finding.message for finding in findings(cubin, kernel)}
    assert messages == {f"setmaxnreg leaves only {registers} registers"}
    cap = api.explain(cubin, kernel=kernel).kernels[0].cap
    assert (cap.cause, cap.registers, cap.is_reached) == ("setmaxnreg", registers, True)
    assert cap.declared_at[1] == line_of(f"ROLES({kernel}")


def test_a_failed_budget_names_the_role(cubin, tmp_path):
    budgets = Path(tmp_path, "budgets.toml")
    budgets.write_text(BUDGET + 'where.kernel = "producer"\nmax.spills = 0')
    assert "setmaxnreg leaves 24 registers" in cudabloat("check", cubin, "--config", budgets).err


def test_no_cap_is_named_if_the_roles_cannot_be_read(cubin, monkeypatch):
    monkeypatch.setenv("CUDABLOAT_NVDISASM", "")
    assert "registers for each thread" not in output("explain", cubin, "--kernel=producer")


def test_each_role_that_spills_is_named(cubin):
    cap = api.explain(cubin, kernel="both").kernels[0].cap
    assert {role.registers for role in (cap, *cap.others)} == {24, 72}


def test_a_cap_that_is_not_reached_is_ruled_out():
    cause = shortage_of_registers(Cap(255, "the hardware", is_reached=False), "Save")
    assert cause.cure == "Save. The cap did not force the spills, so a higher one would not help."
