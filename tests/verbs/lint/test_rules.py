"""Each rule finds its performance cliff, and nothing in code that only looks like it."""

import re

import pytest

import cudabloat
from cudabloat.sass.lint.rules import RULES
from support import ROOT
from support.toolchain import compiled, log_of, source

pytestmark = pytest.mark.nvcc
HERE = ROOT / "tests" / "verbs" / "lint"


def built(text, *options):
    path = source("linted.cu", text)
    return compiled("linted.cubin", "-cubin", "-std=c++17", *options, path)


PAIRS = (HERE / "pairs.cuh").read_text() + (HERE / "pairs.cu").read_text().partition("\n")[2]


@pytest.mark.parametrize(
    "arch, options",
    [("sm_75", ()), ("sm_86", ()), ("sm_90a", ()), ("sm_100", ("-rdc=true",)), ("sm_120", ())],
)
def test_each_pair_is_found_at_its_line_in_the_slow_form_alone(arch, options):
    result = cudabloat.lint(built(PAIRS, "-lineinfo", f"-arch={arch}", *options), rules="all")
    rules = set(RULES) - ({"serialized-wgmma"} if arch != "sm_90a" else set())
    if arch in ("sm_75", "sm_86"):  # There, ptxas gets by with 128 registers.
        rules.remove("occupancy")
    flagged = {(finding.rule, finding.kernel.partition("(")[0]) for finding in result.findings}
    assert flagged == {(rule, f"{rule.replace('-', '_')}<true>") for rule in rules}
    lines = {(finding.rule, finding.line) for finding in result.findings}
    for number, text in enumerate(PAIRS.splitlines(), 1):
        if (rule := text.partition("  // ")[2]) in rules:
            assert (rule, f"linted.cu:{number}") in lines


LOOKALIKES = (HERE / "lookalikes.cu").read_text()


def lookalikes(arch, *options):
    return cudabloat.load(built(LOOKALIKES, "-maxrregcount=32", f"-arch={arch}", *options))


@pytest.mark.parametrize(
    "options",
    [
        ("sm_75",),
        ("sm_80", "-rdc=true"),
        ("sm_90", "-rdc=true", "-dlink"),
        ("sm_120",),
        pytest.param(("sm_80",), marks=pytest.mark.matrix),
        pytest.param(("sm_90a",), marks=pytest.mark.matrix),
    ],
    ids=" ".join,
)
def test_lookalikes(options):
    library = lookalikes(*options)
    assert library.kernel("silent_spills_around_a_loop").spills
    kernels = [finding.kernel for finding in cudabloat.lint(library, rules="all").findings]
    assert [kernel for kernel in kernels if kernel.startswith("silent")] == []
    for name in re.findall(r"\b(found_\w+)[(,]", LOOKALIKES):
        (rule,) = (rule for rule in RULES if rule.replace("-", "_") in name)
        result = cudabloat.lint(library, rules="all", where={"kernel": name})
        assert {finding.rule for finding in result.findings} == {rule}, name


@pytest.mark.parametrize("arch", ["sm_75", "sm_120"])
def test_the_cure_fits_the_cause(arch):
    findings = cudabloat.lint(lookalikes(arch)).findings

    def cure(kernel):
        (only,) = {finding.cure for finding in findings if finding.kernel == f"found_{kernel}"}
        return only

    assert cure("local_array_parameter").startswith("Declare the parameter const __grid_constant__")
    assert cure("local_array_table").startswith("Declare the table static")
    assert cure("local_array_counters") == RULES["local-array"].cure
    assert "powf" in cure("fp64_power")
    assert "expf" in cure("fp64_sigmoid")
    assert cure("fp64_quotient") == RULES["fp64"].cure
    assert "-maxrregcount=32" in next(
        finding.message for finding in findings if finding.rule == "spill-in-loop"
    )


WGMMA = r"""
#include <cassert>
#include <cstdio>
#define SUMS "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
#define PTX(text) asm volatile(text : SUMS : "l"(a + k), "l"(b + k) : "memory")
#define MMA PTX("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16" \
                "{%0,%1,%2,%3}, %4, %5, 1, 1, 1, 0, 0;"); k++
#define BEGIN PTX("wgmma.fence.sync.aligned;")
#define COMMIT PTX("wgmma.commit_group.sync.aligned;")
#define WAIT(n) PTX("wgmma.wait_group.sync.aligned " #n ";")
#define KERNEL(name, ...) extern "C" __global__ void name(float* x, long a, long b, int n) { \
  float d[4] = {}; int k = 0; __VA_ARGS__; x[threadIdx.x] = d[0] + d[1] + d[2] + d[3]; }
KERNEL(plain, BEGIN; MMA; MMA; MMA; COMMIT; WAIT(0))
KERNEL(single, BEGIN; MMA; COMMIT; WAIT(0))
KERNEL(overlapped, BEGIN; MMA; MMA; COMMIT; BEGIN; MMA; MMA; COMMIT; WAIT(1); WAIT(0))
KERNEL(staged, BEGIN; MMA; MMA; COMMIT; WAIT(0); __syncthreads(); BEGIN; MMA; MMA; COMMIT; WAIT(0))
KERNEL(printing, BEGIN; MMA; MMA; if (n) printf("n"); MMA; COMMIT; WAIT(0))
KERNEL(touching, BEGIN; MMA; MMA; d[1] += 3; MMA; MMA; COMMIT; WAIT(0))
KERNEL(asserting, for (int i = 0; i < n; i++) { BEGIN; MMA; MMA; COMMIT; WAIT(0); } assert(n))
"""


@pytest.mark.parametrize("options", [(), ("-rdc=true",)])
def test_wgmma_is_found_where_ptxas_says_that_it_waits(options):
    cubin = built(WGMMA, "-arch=sm_90a", *options)
    log = log_of(cubin).read_text()
    warned = set(re.findall(r"(?:are serialized|wait_group is injected).*function '(\w+)'", log))
    assert "printing" in warned
    assert "plain" not in warned
    findings = cudabloat.lint(cubin, rules="serialized-wgmma").findings
    assert {finding.kernel for finding in findings} == warned


def test_a_few_bytes_of_shared_memory_over_a_step():
    text = """
        template <int words> __global__ void __launch_bounds__(128) staging(int* x) {
          __shared__ int tile[words];
          tile[x[0]] = 1;
          __syncthreads();
          x[threadIdx.x] = tile[threadIdx.x];
        }
        void* kernels[] = {(void*)staging<8192>, (void*)staging<8200>, (void*)staging<12000>};
    """
    (finding,) = cudabloat.lint(built(text, "-arch=sm_75"), rules="occupancy").findings
    assert finding.kernel == "staging<8200>(int*)"
    assert finding.message.startswith("32,768 B of shared memory in place of 32,800 B would")
