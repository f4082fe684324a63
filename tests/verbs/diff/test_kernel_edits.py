"""What a diff says of a kernel author's edits: pairs, loops, modifiers, attributes and options."""

import json
from functools import cache

import pytest

import cudabloat
from cudabloat.binary.manifest import write_manifest
from support import cli
from support.cli import output, records, refusal
from support.toolchain import compiled, source

pytestmark = pytest.mark.usefixtures("nvdisasm")

KERNELS = """
#ifdef NEW
#define EDIT(before, now) now
#else
#define EDIT(before, now) before
#endif
#define KERNEL extern "C" __global__ void
#define AT(array) array[threadIdx.x]

template <class T, int N> __global__ void tiled(T* out, const T* in, int n) {
  T sum = 0;
#pragma unroll 1
  for (int k = 0; k < n; k += N)
#pragma unroll
    for (int u = 0; u < N; u++) sum += in[(k + u) * 1024 + threadIdx.x];
  AT(out) = sum;
}
template __global__ void tiled<float, EDIT(2, 32)>(float*, const float*, int);
template __global__ void tiled<int, EDIT(2, 4)>(int*, const int*, int);

KERNEL EDIT(, __cluster_dims__(2, 1, 1)) clustered(int* x) { AT(x) = 1; }
KERNEL EDIT(__launch_bounds__(64), __launch_bounds__(128)) bounded(int* x) { AT(x) = 2; }
KERNEL EDIT(, __maxnreg__(64)) capped(int* x) { AT(x) = 3; }
KERNEL EDIT(brief, a_far_longer_name)(int* x) { AT(x) = 4; }

__device__ float add_by_cas(float* sum, float x) {
  unsigned seen = *(unsigned*)sum, want;
  do seen = atomicCAS((unsigned*)sum, want = seen, __float_as_uint(__uint_as_float(seen) + x));
  while (seen != want);
  return __uint_as_float(seen);
}
KERNEL atomic(float* sum, float* x) { AT(x) = EDIT(atomicAdd, add_by_cas)(sum, AT(x)); }
KERNEL swapped(int* x, int n) {
#pragma unroll 1
  for (int i = 0; i < n; i++) x[i + n] = EDIT(atomicExch(x + i, 1), atomicCAS(x + i, 0, 1));
}
struct Loose { float x, y, z, w; };
KERNEL width(EDIT(float4, Loose)* in, float* x) { auto v = AT(in); AT(x) = v.x + v.y + v.z + v.w; }
KERNEL policy(float* in, float* x) { AT(x) = EDIT(AT(in), __ldcs(&AT(in))); }
__constant__ float fixed[32];
KERNEL space(float* in, float* x) { AT(x) += EDIT(AT(fixed), AT(in)); }
KERNEL rounding(float* x) { AT(x) = EDIT(__fmul_rn, __fmul_rz)(AT(x), 0.3f); }
KERNEL precision(float* x) { AT(x) *= EDIT(0.3f, 0.3); }
KERNEL flushed(float* x) { asm("mul" EDIT("", ".ftz") ".f32 %0, %0, %0;" : "+f"(AT(x))); }
KERNEL shape(int* x) {
  asm("mma.sync.aligned.m8n8k16.row.col.s32" EDIT(".s8.s8", ".u8.u8")
      ".s32 {%0, %1}, {%2}, {%3}, {%0, %1};" : "+r"(x[0]), "+r"(x[1]) : "r"(x[2]), "r"(x[3]));
}
"""
SMALL = 'extern "C" __global__ void k(float* x) { *x = *x / x[1]; }'


def fatbin(*options):
    return compiled("k.fatbin", "-fatbin", "-lineinfo", *options, source("k.cu", KERNELS))


def small(*options):
    return compiled("small.fatbin", "-fatbin", *options, source("small.cu", SMALL))


@pytest.fixture
def builds():
    return fatbin("-arch=sm_90"), fatbin("-arch=sm_90", "-DNEW")


@cache
def whole_diff(old, new):
    return cudabloat.diff(old, new)


@cache
def sass_kernels(*arguments):
    kernels = json.loads(output("diff", *arguments, "--sass", "--format=json"))["kernels"]
    return {kernel["kernel"].partition("(")[0]: kernel for kernel in kernels}


@pytest.mark.parametrize(
    "kernel, aspect, old, new",
    [
        ("atomic", "atomics", {"ADD.F32": 1}, {"CAS loop": 1}),
        ("swapped", "atomics", {"EXCH": 1}, {"CAS": 1}),
        ("width", "width of global loads", {"128-bit": 1}, {"32-bit": 4}),
        ("policy", "cache policy of global loads", {"default": 1}, {"EF": 1}),
        ("space", "space of loads", {"constant": 1, "global": 1}, {"global": 2}),
        ("rounding", "rounding", {"RN": 1}, {"RZ": 1}),
        ("precision", "precision", {"FP32": 1}, {"FP64": 1}),
        ("flushed", "denormals", {"kept": 1}, {"flushed (FTZ)": 1}),
        ("shape", "MMA shape", {"IMMA.8816.S8.S8": 1}, {"IMMA.8816.U8.U8": 1}),
    ],
)
def test_a_modifier_that_matters_is_named(builds, kernel, aspect, old, new):
    expected = cudabloat.ChangedModifiers(kernel, "sm_90", aspect, old, new)
    assert expected in whole_diff(*builds).modifiers


def test_unrolling_changes_no_modifier(builds):
    assert cudabloat.diff(*builds, pair=("tiled<float*", "tiled<float*")).modifiers == []


def test_launch_attributes_are_listed(builds):
    changes = whole_diff(*builds).launch_attributes
    assert {(change.kernel, change.attribute): (change.old, change.new) for change in changes} == {
        ("bounded", "max_threads"): ([64, 1, 1], [128, 1, 1]),
        ("capped", "max_registers"): (None, [64]),
        ("clustered", "cluster"): (None, [2, 1, 1]),
        ("clustered", "explicit_cluster"): (None, []),
    }


@pytest.mark.parametrize("kernel", ["bounded", "capped", "clustered"])
def test_another_launch_attribute_is_a_change_of_the_same_code(builds, kernel):
    selection = f"--where=kernel={kernel}", "--where=kind=sass"
    assert [row["status"] for row in records("diff", *builds, *selection)] == ["changed"]
    assert "launch attributes: " in output("diff", *builds, *selection, "--sass")


def test_a_manifest_without_launch_attributes_is_compared_by_its_bounds(builds, tmp_path):
    artifact, manifest = cudabloat.load(builds[1]).artifact, tmp_path / "old.cudabloat.json"
    for contents in artifact.contents.values():
        contents.launch_attributes = contents.device_linked = None
    write_manifest(artifact, manifest)
    assert cudabloat.diff(manifest, builds[1]).rows == []
    changes = cudabloat.diff(manifest, builds[0]).launch_attributes
    assert [(change.kernel, change.old, change.new) for change in changes] == [
        ("bounded", [128], [64])
    ]


def test_a_pure_rename_is_no_cause_of_growth(builds):
    result = json.loads(output("diff", *builds, "--format=json"))
    assert {"old": "brief", "new": "a_far_longer_name"} in result["renamed"]
    assert "a_far_longer_name" not in [row["kernel"] for row in result["kernel"]]
    assert "a_far_longer_name" not in [row["template"] for row in result["template"]]


def test_each_instantiation_is_compared_with_the_one_that_it_replaces(builds):
    kernels = sass_kernels(*builds)
    assert kernels["tiled<float, 32>"]["old_kernel"].startswith("tiled<float, 2>")
    assert kernels["tiled<int, 4>"]["old_kernel"].startswith("tiled<int, 2>")


def test_the_main_loop_has_its_line_and_its_mix(builds):
    loop = sass_kernels(*builds)["tiled<int, 4>"]["main_loop"]
    assert loop["line"] == "k.cu:13"
    assert {"mnemonic": "LDG", "old": 2, "new": 4} in loop["mix"]


def test_a_long_change_fits_on_a_screen_unless_all_is_asked_for(builds):
    arguments = "diff", *builds, "--sass", "--where=kernel=tiled<float*"
    short, whole = (output(*arguments, *more).splitlines() for more in ((), ("--all",)))
    assert len(short) < 45 < len(whole)
    assert next(line for line in short if line.startswith("@@")).startswith("@@ main loop")
    assert sum(line.startswith(("+", "-")) for line in whole) == len(records(*arguments))


def test_a_pair_in_one_input(builds):
    names = "tiled<int*", "tiled<float*"
    (row,) = cudabloat.diff(builds[1], pair=names, metrics="op.LDG").rows
    assert (row.old, row.new) == ({"op.LDG": 4}, {"op.LDG": 32})
    assert list(sass_kernels(builds[1], "--pair", *names)) == ["tiled<float, 32>"]


@pytest.mark.parametrize("form", ["table", "markdown", "json", "html"])
def test_a_pair_names_its_old_kernel_in_every_format(builds, form):
    text = output("diff", *builds, "--pair", "rounding", "precision", f"--format={form}")
    assert "rounding" in text


def test_a_pair_across_architectures(builds):
    arguments = small("-arch=sm_80"), builds[1], "--pair", "k", "precision"
    (row,) = records("diff", *arguments)
    assert (row["arch"], row["status"]) == ("sm_80 -> sm_90", "changed")
    assert sass_kernels(*arguments)["precision"]["old_arch"] == "sm_80"


@pytest.mark.parametrize("pattern, count", [("tiled*", 2), ("nothing", 15)])
def test_a_name_that_is_not_one_kernel_gets_names_to_paste(builds, pattern, count):
    result = cli.cudabloat("diff", builds[0], "--pair", pattern, "atomic")
    assert result.status == 2
    names = [line.strip().strip("'") for line in result.err.splitlines()[2:]]
    library = cudabloat.load(builds[0])
    assert len({library.kernel(name).name for name in names}) == count


@pytest.mark.parametrize(
    "options, hint", [((), "--pair"), (("--pair", "a", "b", "--all", "--by=arch"), "--by")]
)
def test_options_that_do_not_go_together(builds, options, hint):
    assert hint in refusal("diff", builds[0], *options)


LTO = ("-rdc=true", "-gencode=arch=compute_80,code=[sm_80,lto_80]")


@pytest.mark.parametrize(
    "old, new, expected",
    [
        (("-arch=sm_80",), ("-arch=sm_80", "-rdc=true"), ["-rdc differs: off before, on now"]),
        (LTO, ("-arch=sm_80", "-rdc=true"), ["LTO differs: on before, off now"]),
        (LTO, (*LTO, "--use_fast_math"), ["fast math differs: off before, on now"]),
        (("-arch=sm_80",), ("-arch=sm_80", "--use_fast_math"), []),
    ],
)
def test_an_option_is_named_where_the_file_records_it(old, new, expected):
    notes = cudabloat.diff(small(*old), small(*new)).notes
    assert [note for note in notes if " before, o" in note] == expected


@pytest.mark.parametrize("name", ["tiled<float, 2>", "tiled<float, 32>"])
def test_a_replaced_instance_is_paired_under_either_name(builds, name):
    diff = cudabloat.diff(*builds, kernel=name, metrics="registers", where={"arch": "sm_90"})
    ((old, new),) = diff.renamed
    assert (old.partition("(")[0], new.partition("(")[0]) == ("tiled<float, 2>", "tiled<float, 32>")
    (row,) = diff.rows
    assert row.old["registers"] < row.new["registers"]
