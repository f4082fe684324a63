import pytest

import cudabloat
from cudabloat import sass
from support.toolchain import compiled, source

NESTED = """
__noinline__ __device__ float halve(float x) {
#pragma unroll 1
  while (x > 1) x = __sinf(x) + x * .5f;
  return x;
}
__global__ void nested(float* x, int n) {
  float v = __frsqrt_rn(x[0]);
#pragma unroll 1
  for (int i = 0; i < n; i++) {
#pragma unroll 1
    for (int j = 0; j < x[i]; j++) v = __cosf(v);
    v = __log2f(v);
  }
  x[0] = halve(v);
}
__global__ void straight(float* x) { x[0] = 1; }
"""


def listing_of(*lines):
    return sass.parse("".join(f"/*{16 * n:04x}*/ {line} ;\n" for n, line in enumerate(lines)))


@pytest.mark.nvcc
@pytest.mark.parametrize("arch", ["sm_75", "sm_120"])
def test_loops_nest_as_in_the_source(arch):
    library = cudabloat.load(
        compiled("nested.cubin", "-cubin", f"-arch={arch}", source("nested.cu", NESTED))
    )
    listing = library.kernel("nested").sass

    def loop_of(opcode):
        return listing.loop_at(next(i.offset for i in listing.instructions if i.opcode == opcode))

    outer, inner, called = map(loop_of, ("MUFU.LG2", "MUFU.COS", "MUFU.SIN"))
    assert listing.loops == [outer, inner, called]
    assert [loop.depth for loop in listing.loops] == [1, 2, 1]
    assert (inner.parent, outer.children) == (outer, [inner])
    assert inner.header.offset in outer and outer.header.offset not in inner
    assert loop_of("MUFU.RSQ") is None
    assert library.kernel("straight").sass.loops == []


def test_a_jump_back_from_a_rare_path_is_no_loop():
    assert listing_of("@P0 BRA 0x30", "FADD R0, R0, 1", "EXIT", "BRA 0x10", "BRA 0x40").loops == []


def test_a_cycle_with_two_ways_in_is_no_loop():
    lines = ("@P0 BRA 0x20", "FADD R0, R0, 1", "FADD R0, R0, 2", "@P1 BRA 0x10", "EXIT")
    assert listing_of(*lines).loops == []


def test_two_branches_to_one_header_are_one_loop():
    lines = ("FADD R0, R0, 1", "@P0 BRA 0x0", "FADD R0, R0, 2", "@P1 BRA 0x0", "EXIT")
    (loop,) = listing_of(*lines).loops
    assert [block.offset for block in loop.blocks] == [0, 0x20]
