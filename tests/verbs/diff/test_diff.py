"""`cudabloat diff`."""

import json
import shutil

import pytest

import cudabloat as api
from cudabloat.binary.manifest import read_manifest, write_manifest
from cudabloat.library.table.code import Code
from cudabloat.output.formats import FORMATS
from cudabloat.output.view import Style
from cudabloat.verbs.diff.view.builds import DiffOverviewView
from cudabloat.verbs.diff.view.instructions import InstructionDiffView
from support import forge, pages, released, samples
from support.cli import cudabloat, output, records, refusal
from support.repositories import manifest
from support.toolchain import KERNELS, compiled, gencode, nvcc, source

SCALE = "__global__ void scale(float* x) { *x = *x * FACTOR + 1; }\n"
PRINTS = '__global__ void {0}(int* x) {{ if (*x) printf("{0}"); for (; *x; ++x) *x *= 3; }}\n'


def scale(factor, *options):
    return compiled("s.cubin", "-cubin", f"-DFACTOR={factor}", *options, source("s.cu", SCALE))


def statuses(old, new, by, *options):
    rows = records("diff", old, new, f"--by={by}", *options)
    return {" ".join(row[name] for name in by.split(",")): row["status"] for row in rows}


@pytest.mark.nvcc
def test_other_code_of_the_same_size_is_a_change():
    old, new = scale(2), scale(3)
    assert old.stat().st_size == new.stat().st_size
    assert statuses(old, new, "kernel") == {"scale(float*)": "changed"}
    assert statuses(old, new, "kernel", "--show=registers") == {"scale(float*)": "changed"}
    assert "other instructions, at the same size" in output("diff", old, new)
    assert statuses(old, old, "kernel") == {}
    assert "No kernel has changed" in output("diff", old, old)


@pytest.mark.nvcc
def test_other_control_bits_are_a_rescheduling(tmp_path):
    data = bytearray(scale(2).read_bytes())
    exit_instruction = data.index(bytes.fromhex("4d79000000000000"))
    data[exit_instruction + 13] ^= 0x02
    (tmp_path / "s.cubin").write_bytes(data)
    assert statuses(scale(2), tmp_path / "s.cubin", "kernel") == {"scale(float*)": "rescheduled"}


@pytest.mark.nvcc
def test_files_in_which_nothing_was_found_are_never_the_same(tmp_path):
    for name in ("a", "b"):
        (tmp_path / f"{name}.a").write_bytes(forge.archive({"data": name.encode()}))
    for options in ((), ("--format=csv",)):
        assert "could not tell" in refusal("diff", tmp_path / "a.a", tmp_path / "b.a", *options)
    assert "the selection" in refusal("diff", scale(2), scale(3), "--where=kernel=misspelt")


@pytest.mark.nvcc
@pytest.mark.parametrize("options", [(), ("-lineinfo",), ("-rdc=true",)])
def test_another_build_folder_is_no_change(options, tmp_path):
    text = """
        namespace { __device__ int count; __global__ void hidden() { ++count; } }
        __global__ void visible() { --count; }
        void run() { hidden<<<1, 1>>>(); }
    """
    for folder in (tmp_path / "a", tmp_path / "a much longer name"):
        folder.mkdir()
        (folder / "k.cu").write_text(text)
        nvcc("-fatbin", *gencode(*samples.ARCHS), *options, folder / "k.cu", cwd=folder)
    old, new = tmp_path.glob("*/k.fatbin")
    assert old.read_bytes() != new.read_bytes()
    assert statuses(old, new, "source,kernel,arch") == {}


@pytest.mark.nvcc
def test_another_order_of_kernels_is_no_change():
    kernels = [
        SCALE,
        "__global__ void loop(int* x) { int y[9]; for (; *x; ++x) y[*x] = y[x[1]]++; *x = *y; }\n",
    ]
    old, new = (
        compiled(
            "k.fatbin",
            "-fatbin",
            "-DFACTOR=2",
            *gencode(*samples.ARCHS),
            source("k.cu", "".join(order)),
        )
        for order in (kernels, kernels[::-1])
    )
    assert statuses(old, new, "kernel,arch") == {}


@pytest.mark.nvcc
@pytest.mark.parametrize("output_kind", ["ptx", "fatbin"])
def test_the_numbers_of_calls_and_strings_in_ptx_are_no_change(output_kind):
    kernels = ["#include <cstdio>\n", PRINTS.format("one"), PRINTS.format("two")]
    old, new = (
        compiled(
            f"k.{output_kind}",
            f"-{output_kind}",
            "-arch=compute_90",
            source("k.cu", "".join(kernels[i] for i in order)),
        )
        for order in ((0, 1, 2), (0, 2, 1))
    )
    assert statuses(old, new, "kernel") == {}


@pytest.mark.nvcc
@pytest.mark.matrix
def test_another_architecture_leaves_a_cub_kernel_unchanged():
    text = """
        #include <cub/device/device_reduce.cuh>
        void run(size_t size, int* x) { cub::DeviceReduce::Sum(x, size, x, x, 9); }
    """
    old, new = (
        compiled("cub.fatbin", "-fatbin", "-std=c++17", *gencode(*archs), source("cub.cu", text))
        for archs in (["sm_90", "compute_90"], ["sm_80", "sm_90", "compute_90"])
    )
    assert statuses(old, new, "arch") == {"sm_80": "added"}
    rows = statuses(old, new, "arch,kernel", "--show=code_size,registers")
    assert set(rows.values()) == {"added"}
    assert "No kernel has changed" in output("diff", old, new)


@pytest.fixture
def grown():
    """The library of the example, before and after its tiles grow."""
    gemm = KERNELS.parents[1] / "examples/cmake/gemm.cu"
    text = gemm.read_text().replace("int Tile>", ">").replace("class T, >", "class T>")
    text = text.replace("gemm<T, GEMM_TILE>", "gemm<T>").replace("Tile", "GEMM_TILE")
    options = ("-c", f"-I{gemm.parent}", *gencode("sm_90"), source("gemm.cu", text))
    return [compiled("gemm.o", f"-DGEMM_TILE={tile}", *options) for tile in (4, 12)]


@pytest.mark.nvcc
def test_the_total_and_what_got_worse_lead(grown):
    old, new = grown
    lines = output("diff", old, new).splitlines()
    assert lines[0].startswith("gemm.o: ")
    assert f"{new.stat().st_size / old.stat().st_size - 1:+.1%}" in lines[0]
    starts = [line.split("  ")[0] for before, line in zip(["", *lines], lines) if not before][1:]
    assert starts[0] == "What got worse"
    assert " spills " in lines[6]
    assert "template" not in starts

    document = json.loads(output("diff", old, new, "--format=json"))
    total = document["total"]
    assert (
        total["file_size_new"] - total["file_size_old"] == new.stat().st_size - old.stat().st_size
    )
    assert [row["template"] for row in document["template"]] == ["gemm"]
    worst = document["resources"][0]
    assert worst["spills_old"] == 0 < worst["spills_new"]
    assert worst["registers_old"] < worst["registers_new"]
    assert {row["mnemonic"]: row["old"] for row in document["opcodes"]}["STL"] == 0


@pytest.mark.nvcc
def test_a_change_to_one_kernel_fits_on_a_screen(grown):
    assert len(output("diff", *grown, "-k", "gemm<float>").splitlines()) <= 25


@pytest.mark.nvcc
def test_markdown_folds_all_but_what_got_worse(grown):
    shown, folded = output("diff", *grown, "--format=markdown").split("<details>")
    assert "**What got worse**" in shown
    assert "| opcode |" in folded
    assert folded.endswith("</details>\n")


def tree_of_manifests(folder, growth):
    """The library `whole` is made of the OBJECT library `objects`."""
    folder.mkdir()
    for target, parts in (("whole", ["objects"]), ("objects", [])):
        path = manifest(folder / f"{target}.cudabloat.json", growth, target)
        artifact = read_manifest(path)
        artifact.file, artifact.build.parts = target, parts
        write_manifest(artifact, path)
    return folder


@pytest.mark.parametrize("by", [(), ("--by=target",)])
def test_a_part_is_marked_so_that_the_other_targets_add_up(by, tmp_path):
    sides = tree_of_manifests(tmp_path / "old", 0), tree_of_manifests(tmp_path / "new", 128)
    diff = api.diff(*sides, by="target")
    marks = [(row.labels["target"], list(row.part_of)) for row in diff.rows]
    assert marks == [("whole", []), ("objects", ["whole"])]
    assert diff.rows[0].new["file_size"] == diff.total.new["file_size"]
    assert "| objects | whole | changed |" in output("diff", *sides, *by, "--format=markdown")


@pytest.mark.nvcc
def test_a_named_kernel_brings_what_it_calls():
    text = """
        __device__ __noinline__ float helper(float x) { return x * FACTOR + 1; }
        __global__ void caller(float* x) { *x = helper(*x); }
        __global__ void other(float* x) { *x *= FACTOR; }
    """
    old, new = (
        compiled("r.cubin", "-cubin", "-rdc=true", f"-DFACTOR={factor}", source("r.cu", text))
        for factor in (3, 5)
    )
    assert statuses(old, new, "kernel", "-k", "caller") == {"helper(float)": "changed"}
    assert statuses(old, new, "kernel", "-k", "other") == {"other(float*)": "changed"}


@pytest.mark.parametrize("verb", ["report", "diff", "lint", "explain", "dump"])
def test_an_architecture_that_no_input_has_is_refused(verb, tmp_path):
    inputs = [manifest(tmp_path / "m.json")] * (2 if verb == "diff" else 1)
    assert "there is no code for 'sm_75'" in refusal(verb, *inputs, "-a", "sm_75")


def test_an_architecture_selects_as_where_does(tmp_path):
    sides = manifest(tmp_path / "old.json"), manifest(tmp_path / "new.json", 128)
    assert statuses(*sides, "arch", "-a", "sm_90") == {"sm_90": "changed"}
    assert statuses(*sides, "arch", "-a", "sm_80") == {}


@pytest.mark.nvcc
def test_only_the_lists_that_need_instructions_disassemble(grown, monkeypatch):
    monkeypatch.delattr(Code, "listings")
    diff = api.diff(*grown)
    assert diff.rows
    assert diff.opcodes
    assert diff.occupancy_steps
    assert diff.new_opcodes
    assert records("diff", *grown)
    assert output("diff", *grown, "--by=template")


@pytest.mark.nvcc
def test_a_view_disassembles_nothing(nvdisasm, monkeypatch):
    diff = api.diff(scale(2), scale("0.3"))
    overview, instructions = diff.overview(), diff.instructions(top=None, jobs=1)
    assert [finding.rule for finding in overview.new_findings] == ["fp64"]
    assert [change.kernel for change in instructions.changes] == ["scale(float*)"]
    monkeypatch.delattr(Code, "listings")
    for view in (DiffOverviewView(overview), InstructionDiffView(instructions)):
        for form in ("table", "json"):
            assert "scale" in FORMATS[form].render(view, Style())


@pytest.mark.nvcc
def test_csv_from_manifests_alone(tmp_path):
    manifests = [tmp_path / "old.json", tmp_path / "new.json"]
    for stem, path in zip(("first", "second"), manifests):
        output(samples.object_file(stem), "--manifest", path)
    query = (
        "--by=template",
        "--show=kernels,registers",
        "--where=arch=sm_90",
        "--where=template=*",
    )
    assert output("diff", *manifests, *query, "--format=csv").splitlines() == [
        "template,status,kernels_old,kernels_new,registers_old,registers_new",
        "blas::advance,changed,1,2,8,8",
        "(anonymous namespace)::hidden,changed,1,1,8,10",
    ]


@pytest.mark.nvcc
def test_added_and_removed_rows():
    rows = records("diff", scale(2), samples.cubin(), "--by=template", "--show=code_size,stack")
    by_name = {row.pop("template"): list(row.values()) for row in rows}
    assert by_name["scale"][::2] == ["removed", "0", ""]
    assert by_name["plain"][:2] == ["added", "0"]


@pytest.mark.nvcc
@pytest.mark.download
def test_other_settings_are_named():
    def notes(old, new):
        return " ".join(json.loads(output("diff", old, new, "--format=json"))["notes"])

    nvjpeg = [released.library(name) for name in ("nvjpeg12.so", "nvjpeg13.so")]
    assert "the toolkit differs: CUDA 12.9 before, CUDA 13.4 now" in notes(*nvjpeg)
    plain, speed, size = (
        samples.object_file("first", f"--compress-mode={m}") for m in ("none", "speed", "size")
    )
    assert "the compression of SASS differs: none before, zstd now" in notes(plain, size)
    assert "compression" in notes(speed, size)
    assert "debug info differs" in notes(scale(2), scale(2, "-lineinfo"))
    assert notes(plain, plain) == ""
    assert statuses(plain, size, "arch", "--where=kind=sass") == {
        "sm_80": "changed",
        "sm_90": "changed",
    }


@pytest.mark.nvcc
@pytest.mark.download
def test_wheels_and_folders(tmp_path):
    old, new = (released.wheel(name) for name in ("nvjpeg12.so", "nvjpeg13.so"))
    members = statuses(old, new, "member")
    assert members[released.CORPUS["nvjpeg13.so"]["member"]] == "added"
    for name, cubin in (("old", scale(2)), ("new", scale(3))):
        (tmp_path / name).mkdir()
        shutil.copy(cubin, tmp_path / name)
        shutil.copy(samples.cubin(), tmp_path / name)
    assert statuses(tmp_path / "old", tmp_path / "new", "target") == {"s.cubin": "changed"}


@pytest.mark.download
@pytest.mark.parametrize("options", [(), ("--by=symbol,arch",)])
def test_a_comment_stays_within_githubs_limit(options):
    old, new = (released.library(name) for name in ("nvjpeg12.so", "bnb132.so"))
    text = output("diff", old, new, "-f", "markdown", "--top=9999", "--full-names", *options)
    assert 20_000 < len(text) < 65_536
    assert text.startswith("**nvjpeg12.so -&gt; bnb132.so: 8.9 MiB -&gt; 3.8 MiB")
    assert text.endswith("Shortened to fit in a comment.\n")


@pytest.mark.nvcc
def test_a_damaged_side_is_refused(tmp_path):
    (tmp_path / "cut.cubin").write_bytes(scale(2).read_bytes()[:-100])
    status, out, err = cudabloat("diff", scale(2), tmp_path / "cut.cubin")
    assert status == 2
    assert not out
    assert "cut.cubin" in err


@pytest.mark.download
def test_the_lists_account_for_unknown_sources_and_figures():
    old, new = map(released.library, ("nvjpeg11.so", "nvjpeg12.so"))
    text = output("diff", old, new, "--where=arch=sm_86")
    assert "(no known source)" in text
    assert "unknown old spills: it uses local memory, and CUDA before 12.6" in text
    lists = json.loads(output("diff", old, new, "--where=arch=sm_86", "--format=json"))
    assert None in (row["source"] for row in lists["source"])


@pytest.mark.nvcc
def test_rows_say_when_they_count_an_architecture_of_one_side(library):
    sides = library, pages.next_release()
    assert "add --where arch=sm_90 --where arch=compute_90" in output("diff", *sides, "--by=source")
    assert "count all architectures" in cudabloat("diff", *sides, "--by=source", "-fcsv").err
    for options in (["--by=arch"], ["--by=source", "--where=arch=sm_90"]):
        assert "count all architectures" not in output("diff", *sides, *options)
