import pytest

import cudabloat
from cudabloat import sass
from cudabloat.sass.loops import pair_loops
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


def looped(*parts):
    """Return a listing in which each list among `parts` is a loop."""
    lines = []

    def add(parts):
        for part in parts:
            if isinstance(part, str):
                lines.append(part)
            else:
                header = 16 * len(lines)
                add(part)
                lines.append(f"@P0 BRA {header:#x}")

    add(parts)
    return listing_of(*lines, "EXIT")


STEP = "IADD3 R9, R9, 0x1, RZ"
FMA = "FFMA R0, R1, R2, R0"
MMA = "HGMMA.64x128x16.F32 R24, gdesc[UR4], R24"
LOAD, STORE = "LDG.E R1, [R4.64]", "STG.E [R4.64], R0"
WAIT = ["SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [R3+URZ], R2"]


def test_a_loop_is_searched_without_the_code_around_it():
    outer, inner = looped(LOAD, [LOAD, [FMA, FMA]], STORE).loops
    assert (outer.count("LDG"), outer.count("FFMA"), inner.count("LDG")) == (1, 2, 0)
    assert outer.find("LDG $v, *", ..., "FFMA *, $v, ...")[0]["v"] == "R1"
    with pytest.raises(AssertionError, match="no match in <loop at 0x0020"):
        inner.expect("STG")


@pytest.mark.parametrize(
    ("body", "is_spin"),
    [
        (WAIT, True),
        ([LOAD, "ISETP.NE.AND P0, PT, R1, RZ, PT"], True),
        (["LDG.E.64 R4, [R4.64]"], False),
        ([LOAD, "ATOMG.E.CAS.STRONG.GPU PT, R1, [R4], R6, R7"], False),
    ],
)
def test_a_spin_loop_only_waits(body, is_spin):
    assert looped(body).loops[0].is_spin == is_spin


def test_the_main_loop_of_a_warp_specialized_kernel_is_the_one_over_k():
    producer = [STEP, [STEP, WAIT, *[STEP] * 40, "UTMALDG.3D [UR8], [UR4]"]]
    consumer = [LOAD, WAIT, MMA, MMA, [STEP, WAIT, MMA, MMA], *[FMA] * 64, STORE]
    main = looped(producer, consumer).main_loop
    assert (main.depth, main.mix["HGMMA"]) == (2, 2)


def test_the_main_loop_of_a_tiled_kernel_is_the_one_that_loads_the_tiles():
    listing = looped([STEP, [LOAD, STEP], [FMA] * 8], STORE)
    assert listing.main_loop is listing.loops[0]


def test_a_kernel_that_only_waits_has_no_main_loop():
    assert looped(WAIT).main_loop is None


def test_loops_pair_across_unrolling_and_a_new_neighbour():
    old = looped([LOAD, FMA, STEP], [STORE, STEP], ["MUFU.SIN R0, R0"] * 3).loops
    new = looped(WAIT, [STORE, STEP], [*[LOAD, FMA] * 4, STEP]).loops
    assert pair_loops(old, new) == [
        (None, new[0]),
        (old[1], new[1]),
        (old[0], new[2]),
        (old[2], None),
    ]
