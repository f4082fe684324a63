"""`cudabloat advise`. tests/cmake/test_recipes.py applies the recipes."""

import json
import zipfile

import pytest

import cudabloat
from cudabloat.binary import repack
from cudabloat.binary.manifest import write_manifest
from cudabloat.binary.model import Artifact, Member, Region
from cudabloat.verbs.advise.change import Change
from cudabloat.verbs.advise.prediction import Predictor
from cudabloat.verbs.advise.shipped_files import ShippedFiles
from support import released, samples
from support.cli import output, records, table
from support.toolchain import KERNELS, compiled, gencode, run, source


def advice(*inputs):
    return {row["rule"]: row for row in reversed(records("advise", *inputs))}


def test_advice_is_ranked_and_never_summed(library):
    rows = records("advise", library)
    savings = [int(row["saving"]) for row in rows]
    assert savings == sorted(savings, reverse=True)
    assert all(row["change"] and row["cost"] for row in rows)
    assert [row["saving"] for row in json.loads(output("advise", library, "-f", "json"))] == savings
    for text in (output("advise", library), output("advise", library, "-f", "markdown")):
        assert "do not add them" in text
        assert '    string(APPEND CMAKE_CUDA_FLAGS " --compress-mode=size")\n' in text
        assert "It compiles more slowly." in text


@pytest.mark.nvcc
def test_a_tight_file_gets_no_advice():
    options = ("-c", "--compress-mode=size", *gencode("sm_80", "sm_90a", "compute_90"))
    path = compiled("tight.o", *options, KERNELS / "resources.cu")
    assert "no advice" in output("advise", path)
    assert records("advise", samples.cubin()) == []


@pytest.mark.nvcc
def test_ptx_that_a_gpu_would_compile_is_needed():
    archs = gencode("sm_90", "compute_90", "sm_120", "compute_120")
    assert "ptx" not in advice(compiled("a.o", "-c", *archs, KERNELS / "first.cu"))


def test_duplicates_with_their_sources(library):
    row = advice(library)["duplicates"]
    assert int(row["saving"]) == table(library, by="target", show="duplicate_size")[library.name]
    assert "blas::advance" in row["finding"]
    assert "first.cu, second.cu" in row["change"]


@pytest.mark.nvcc
def test_the_compilers_own_helpers_are_no_duplicates_to_mend():
    texts = {name: f"__global__ void {name}(double* x) {{ *x /= x[1]; }}" for name in "ab"}
    archive = compiled(
        "d.a", "-lib", "-rdc=true", *(source(f"{n}.cu", t) for n, t in texts.items())
    )
    assert table(archive, by="target", show="duplicate_size")["d.a"]
    assert "duplicates" not in advice(archive)


@pytest.mark.nvcc
def test_the_parameter_that_multiplies_a_template():
    text = "template <class T, class Pair, int N> __global__ void add(T* x) { *x += N; }\n"
    text += "template <class, class> struct Two;\n"
    text += "".join(
        f"template __global__ void add<{t}, Two<{t}, void(int, int)>, {n}>({t}*);\n"
        for t in ("int", "float")
        for n in (1, 2, 4, 8, 16)
    )
    path = compiled("add.cubin", "-cubin", source("add.cu", text))
    row = advice(path)["template"]
    assert row["finding"] == "add: 10 instantiations; parameter 3 has 5 values"
    assert "is 1, 2, 4, 8 and 1 more" in row["change"]
    assert "as an array's bound" in row["change"]
    size = table(path, by="template", show="file_size")["add"]
    assert int(row["saving"]) == pytest.approx(0.8 * size, abs=1)
    assert row["basis"] == "upper bound"


@pytest.mark.download
@pytest.mark.matrix
def test_a_sample_comes_close_to_all_the_images(monkeypatch):
    files = ShippedFiles(cudabloat.load(released.library("nvjpeg11.so")))
    change = Change("compress", "", "", files.own_rows, packing=repack.Packing("zstd"))

    def measure(effort):
        with Predictor(files, effort) as predictor:
            return files.size - predictor.size([change]), predictor.basis(change)

    whole, quick = measure(repack.Effort()), measure(repack.Effort(is_quick=True))
    monkeypatch.setattr(repack, "_SAMPLE_SIZE", 3 * 1024**2)
    sample = measure(repack.Effort())
    assert [basis for _, basis in (whole, quick, sample)] == ["measured", "sampled", "sampled"]
    assert quick[0] == pytest.approx(whole[0], rel=0.1)
    assert sample[0] == pytest.approx(whole[0], rel=0.1)


@pytest.mark.nvcc
def test_in_a_wheel_the_saving_is_of_the_wheel(tmp_path):
    sizes = []
    for name, options in (("plain", ()), ("packed", ("--compress-mode=size",))):
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as wheel:
            wheel.write(samples.object_file("resources", *options), "resources.o")
        sizes.append((tmp_path / name).stat().st_size)
    saving = int(advice(tmp_path / "plain")["compress"]["saving"])
    assert saving == pytest.approx(sizes[0] - sizes[1], rel=0.25)


def test_a_manifest_without_its_binary_gives_an_estimate(library, tmp_path):
    output(library, "--manifest", tmp_path / "libkernels.so.cudabloat.json")
    estimate, measured = (advice(path)["compress"] for path in (tmp_path, library))
    assert (estimate["basis"], measured["basis"]) == ("estimate", "measured")
    assert int(estimate["saving"]) == pytest.approx(int(measured["saving"]), rel=0.25)


def test_the_link_limit(tmp_path):
    def described(name, kind, data, debug=1):
        regions = [Region("other", "container", data, ".nv_fatbin"), Region("host", "debug", debug)]
        path = tmp_path / f"{name}.json"
        write_manifest(Artifact(name, kind, data + debug, [Member(None, regions)], [], {}), path)
        return path

    row = advice(described("big.so", "shared library", 1_900_000_000))["link-limit"]
    assert row["basis"] == "warning"
    assert "88% of the 2 GiB" in row["finding"]
    assert advice(described("debug.so", "shared library", 10**9, debug=2 * 10**9)) == {}
    objects = [described(f"{n}.o", "object file", 600_000_000) for n in range(3)]
    assert advice(*objects[:2]) == {}
    assert "a link of these 3 inputs loads 1.7 GiB" in advice(*objects)["link-limit"]["finding"]


def test_a_change_to_several_targets_is_one_item_with_its_total(library, tmp_path):
    for name in ("a.so", "b.so"):
        (tmp_path / name).write_bytes(library.read_bytes())
    alone, together = cudabloat.advise(library), cudabloat.advise(tmp_path)
    assert [advice.rule for advice in together] == [advice.rule for advice in alone]
    assert {advice.target for advice in together} == {"a.so, b.so"}
    doubled = [2 * advice.saving for advice in alone]
    assert [advice.saving for advice in together] == pytest.approx(doubled, abs=2)


@pytest.mark.nvcc
@pytest.mark.parametrize(("body", "is_advised"), [("*x = 1;", True), ("", False)])
def test_an_architecture_is_not_dropped_for_one_with_a_stub(body, is_advised):
    choice = f"#if __CUDA_ARCH__ >= 860\n*x = 2;\n#else\n{body}\n#endif"
    text = f"__global__ void k(int* x) {{\n{choice}\n}}"
    path = compiled("k.o", "-c", *gencode("sm_80", "sm_86"), source("k.cu", text))
    assert ("arch" in advice(path)) == is_advised


FP8 = """
    #include <cassert>
    __global__ void fp8(float* d, const unsigned* a, int n) {{
      for (int k = 0; k < n; ++k) {{
        d[k + 9] = a[k];
        if (a[k + 9]) {{
    #if __CUDA_ARCH__ >= 890
          {}
    #else
          {}
    #endif
        }}
      }}
    }}
"""
MMA = """asm("mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 "
  "{%0,%1,%2,%3},{%4,%4,%4,%4},{%4,%4},{%0,%1,%2,%3};"
  : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(a[k]));"""


@pytest.mark.nvcc
@pytest.mark.parametrize(
    ("newer", "older", "symptom"),
    [
        ("*d += 2;", "__trap();", "has more traps"),
        ("*d += 2;", "assert(0);", "has more assertions"),
        (MMA, "*d += 1;", "lacks matrix instructions"),
        ("*d = tgammaf(*d) + sinf(d[1]) + y0f(d[2]);", "", "is less than half as long"),
        ("*d += 2;", "*d += 1;", None),
    ],
    ids=["trap", "assert", "matrix", "empty", "working"],
)
def test_older_code_that_may_not_work_is_named_first(newer, older, symptom):
    archs = gencode("sm_80", "sm_89")
    text = source("fp8.cu", FP8.format(newer, older))
    row = advice(compiled("fp8.fatbin", "-fatbin", *archs, text))["arch"]
    assert row["cost"].endswith("may not do the same work.")
    if symptom:
        assert row["finding"].startswith("may break 1 kernel on sm_89")
        assert row["cost"].startswith("On sm_89, this may break 1 kernel: fp8.")
        assert symptom in row["cost"]
    else:
        assert row["finding"] == "sm_80 also runs on sm_89"


@pytest.mark.nvcc
def test_older_ptx_that_may_not_work_is_named_first():
    archs = gencode("sm_75", "compute_75", "sm_86", "compute_86", "compute_90")
    text = FP8.format("*d += 2;", "__trap();").replace("890", "860")
    text = source("fp8.cu", text)
    path = compiled("ptx.fatbin", "-fatbin", *archs, text)
    assert advice(path)["ptx"]["cost"].startswith("On sm_87, this may break 1 kernel: fp8.")


@pytest.mark.nvcc
def test_sources_with_other_architectures_get_no_common_list():
    objects = [
        compiled(f"{name}.o", "-c", *gencode(*archs), KERNELS / f"{name}.cu")
        for name, archs in (("first", ("sm_80", "sm_86")), ("second", ("sm_90a",)))
    ]
    change = advice(compiled("mixed.a", "-lib", *objects))["arch"]["change"]
    assert change.endswith("first.cu: from 80-real 86-real to 80-real")
    assert "90a" not in change


@pytest.mark.nvcc
def test_a_librarys_duplicates_are_mended_in_the_users_code():
    text = "namespace cub { template <class T> __global__ void k(T* x) { x[1] = *x; } }"
    texts = (f"{text} void {name}() {{ cub::k<<<1, 1>>>((int*)0); }}" for name in "ab")
    archive = compiled("cub.a", "-lib", *map(source, ("a.cu", "b.cu"), texts))
    row = advice(archive)["duplicates"]
    assert "Move the calls that instantiate it" in row["change"]
    assert "header" not in row["cost"]


@pytest.mark.download
def test_the_turing_kernels_of_bitsandbytes_are_kept():
    findings = [row["finding"] for row in records("advise", released.library("bnb118.so"))]
    assert "sm_70 also runs on sm_75" not in findings


@pytest.mark.nvcc
def test_dropping_ptx_names_every_gpu_that_loses_its_code():
    archs = gencode(*(f"{kind}_{n}" for n in (90, 100, 120) for kind in ("sm", "compute")))
    row = advice(compiled("a.fatbin", "-fatbin", *archs, KERNELS / "first.cu"))["ptx"]
    assert row["cost"].startswith("sm_101, sm_110 would lose 2 kernels: ")
    assert row["finding"].endswith("sm_101, sm_110 would")


@pytest.mark.nvcc
@pytest.mark.parametrize(
    ("scope", "arguments", "says"),
    [
        ("own", ["int", "float", "double", "char"], "each value that is dropped"),
        ("own", [f"struct Work{n}" for n in range(4)], None),
        ("cub", ["int", "float", "double", "char"], None),
    ],
)
def test_templates_are_only_changed_as_their_user_can(scope, arguments, says):
    text = "".join(f"{name} {{}};" for name in arguments if name.startswith("struct"))
    text += f"namespace {scope} {{ template <class T> __global__ void k(T* x) {{ x[1] = *x; }}"
    text += "".join(f"template __global__ void k({name}*);" for name in arguments) + "}"
    by_rule = advice(compiled("k.cubin", "-cubin", source("k.cu", text)))
    assert says in by_rule["template"]["change"] if says else "template" not in by_rule


def test_members_that_are_copies(library, tmp_path):
    with zipfile.ZipFile(wheel := tmp_path / "k.whl", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("libk.so", "libk.so.1", "libk.so.1.0"):
            archive.write(library, name)
    by_rule, size = advice(wheel), wheel.stat().st_size
    assert by_rule["copies"]["finding"] == "libk.so.1, libk.so: copies of libk.so.1.0"
    assert int(by_rule["copies"]["saving"]) == pytest.approx(size * 2 / 3, rel=0.01)
    assert int(by_rule["duplicates"]["saving"]) < size / 100
    wasted = table(wheel, by="file", show="duplicate_size")["k.whl"]
    assert wasted == pytest.approx(size * 2 / 3, rel=0.01)
    assert "copy of" in output(wheel)


def rules_of(*inputs):
    return {advice.rule: advice for advice in reversed(cudabloat.advise(*inputs))}


def wheel_of(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, file in members.items():
            wheel.write(file, name)
    return path


def shared(name, *arguments):
    return compiled(name, "-shared", "-Xcompiler=-fPIC", *arguments)


@pytest.mark.nvcc
def test_tegra_code_goes_first_from_an_x86_file_and_from_every_list():
    archs = gencode("sm_80", "sm_86", "sm_87")
    path = compiled("tegra.o", "-c", *archs, KERNELS / "first.cu")
    first, *others = cudabloat.advise(path)
    assert first.rule == "platform"
    assert first.saving == table(path, by="arch", show="file_size")["sm_87"]
    assert first.change == "set(CMAKE_CUDA_ARCHITECTURES 80-real 86-real)"
    assert [a.change for a in others if a.rule == "arch"] == [
        "set(CMAKE_CUDA_ARCHITECTURES 80-real)"
    ]


@pytest.mark.nvcc
def test_tegra_code_stays_where_the_processor_is_arm_or_unknown(tmp_path):
    archs = gencode("sm_80", "sm_86", "sm_87")
    data = bytearray(compiled("tegra.o", "-c", *archs, KERNELS / "first.cu").read_bytes())
    data[18] = 183  # e_machine is now EM_AARCH64.
    (tmp_path / "arm.o").write_bytes(data)
    assert "platform" not in rules_of(tmp_path / "arm.o")
    assert "platform" not in rules_of(compiled("t.fatbin", "-fatbin", *archs, KERNELS / "first.cu"))


@pytest.mark.nvcc
def test_strip_saves_what_strip_saves(tmp_path):
    path = shared("libg.so", "-g", KERNELS / "first.cu")
    run("strip", "-o", tmp_path / "libg.so", path)
    saving = path.stat().st_size - (tmp_path / "libg.so").stat().st_size
    assert rules_of(path)["strip"].saving == pytest.approx(saving, rel=0.03)
    assert "strip" not in rules_of(tmp_path / "libg.so")


def test_a_loose_file_gets_the_saving_of_its_wheel_too(library, tmp_path):
    zipped = rules_of(wheel_of(tmp_path / "k.whl", {"k/libk.so": library}))
    for rule, advice in rules_of(library).items():
        assert advice.zipped_saving == pytest.approx(zipped[rule].saving, rel=0.01)
        assert zipped[rule].zipped_saving is None


@pytest.mark.nvcc
@pytest.mark.parametrize(
    ("declaration", "use", "needed_for"),
    [
        ("", "1", None),
        ("__device__ int twice(int);", "twice(*x)", "twice"),
        ("extern __device__ int seed;", "seed", "seed"),
    ],
)
def test_separable_compilation_goes_only_if_nothing_uses_it(declaration, use, needed_for):
    helpers = "__device__ int seed = 3; __device__ int twice(int n) { return 2 * n; }"
    user = f"{declaration} __global__ void k(int* x) {{ *x = {use}; }}"
    sources = source("helpers.cu", helpers), source("user.cu", user)
    by_rule = rules_of(shared("librdc.so", "-rdc=true", *gencode("sm_90"), *sources))
    assert by_rule.keys() & {"separable", "prelink"} == {"prelink" if needed_for else "separable"}
    if needed_for:
        assert f"is needed for: {needed_for}." in by_rule["prelink"].change


@pytest.mark.nvcc
def test_lost_kernels_are_counted_in_one_unit():
    text = "".join(
        f"template <int N> __global__ void {name}(int* x) {{ *x = N; }}"
        f"template __global__ void {name}<1>(int*); template __global__ void {name}<2>(int*);"
        for name in "abcde"
    )
    archs = gencode("sm_90", "compute_90", "sm_100", "sm_120", "compute_120")
    path = compiled("five.fatbin", "-fatbin", *archs, source("five.cu", text))
    assert "lose 10 kernels: 2 of a, 2 of b, 2 of c and 4 more." in rules_of(path)["ptx"].cost


@pytest.mark.nvcc
def test_copies_of_a_device_table():
    values = ",".join(str(n * 2654435761 % 2**31) for n in range(2048))
    text = f"static __device__ const int lut[] = {{{values}}};"
    sources = (
        source(f"{name}.cu", f"{text} __global__ void {name}(int* x) {{ *x = lut[*x]; }}")
        for name in "abc"
    )
    advice = rules_of(compiled("tables.a", "-lib", *gencode("sm_90"), *sources))["table"]
    assert advice.finding.startswith("lut: ")
    assert advice.saving == 2 * 2048 * 4
    assert "a.cu, b.cu, c.cu" in advice.change


@pytest.mark.parametrize(
    ("member", "excluded"),
    [
        ("solver.libs/libnvjpeg.36e11081.so.13", "--exclude 'libnvjpeg.so*'"),
        ("solver/lib/libcublasLt.so.12", "--exclude 'libcublasLt.so*'"),
        ("solver.libs/libvendor-0a1b2c3d.so.1.0", "--exclude 'libvendor.so*'"),
        ("solver.libs/cublas64_12-0a1b2c3d4e5f.dll", '--exclude "cublas64_12.dll"'),
        ("solver.libs/libsolver_cuda-0a1b2c3d.so.1", None),
        ("solver/libcublas_wrappers.so", None),
    ],
)
def test_a_vendored_library_gets_only_a_packagers_advice(member, excluded, library, tmp_path):
    by_rule = rules_of(wheel_of(tmp_path / "solver-1.0-py3-none-any.whl", {member: library}))
    if excluded:
        assert list(by_rule) == ["vendored"]
        assert member in by_rule["vendored"].finding
        assert by_rule["vendored"].change.endswith(excluded)
    else:
        assert "vendored" not in by_rule
        assert "compress" in by_rule
