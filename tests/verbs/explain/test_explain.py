"""`cudabloat explain` on files that have line info, and the notes of `check`."""

import json
import os
import subprocess
import sys

import pytest

import cudabloat as api
from cudabloat.library.table.metrics import METRICS, metric
from cudabloat.verbs.explain import quick_lines
from support import samples
from support.cli import cudabloat, output, records, refusal, table
from support.pages import measured as measured_build
from support.scenarios import BUDGET
from support.spilling import FILES, HEADER, HOT_LINE, KERNEL
from support.toolchain import nvcc

pytestmark = pytest.mark.nvcc

HOT = f"mix.cuh:{HOT_LINE}"
CAPPED = """\
#include "mix.cuh"
#define BOUNDS __launch_bounds__(512, 4)
__device__ __noinline__ float apart(float* x, int n) { return mix(x + threadIdx.x, n); }
__global__ void __launch_bounds__(1024, 2) calling(float* x, int n) { x[0] = apart(x, n); }
__global__ void by_option(float* x, int n) { x[0] = mix(x + threadIdx.x, n); }
__global__ void __maxnreg__(32) by_attribute(float* x, int n) { x[0] = mix(x + threadIdx.x, n); }
__global__ void BOUNDS by_macro(float* x, int n) { x[0] = mix(x + threadIdx.x, n); }
"""


def build(folder, files, *options, name="filter.cubin"):
    folder.mkdir(exist_ok=True)
    for file, text in files.items():
        (folder / file).write_text(text)
    nvcc("-cubin", "-lineinfo", "-arch=sm_90", *options, folder / "filter.cu", "-o", folder / name)
    return folder / name


@pytest.fixture(scope="module")
def spilling(tmp_path_factory):
    return build(tmp_path_factory.mktemp("spilling"), FILES)


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    files = {**FILES, "filter.cu": CAPPED}
    return build(tmp_path_factory.mktemp("capped"), files, "-maxrregcount=40")


def test_a_relocatable_callee_reaches_the_cap_for_its_kernel(tmp_path):
    path = build(tmp_path, {**FILES, "filter.cu": CAPPED}, "-rdc=true", "-maxrregcount=32")
    kernels = api.explain(path, kernel=["calling", "by_macro"]).kernels
    assert {kernel.name.partition("(")[0]: kernel.cap.is_reached for kernel in kernels} == {
        "calling": True,
        "by_macro": True,
    }


def test_the_lines_and_calls_of_a_kernel(spilling, nvdisasm):
    (kernel,) = api.explain(spilling).kernels
    measured, worst = api.load(spilling).kernel("filter"), kernel.lines[0]
    assert (kernel.code_size, kernel.spills) == (measured.code_size, measured.spills)
    assert (worst.label, worst.function) == (HOT, "mix")
    assert worst.inlined_at == (str(spilling.with_name("filter.cu")), 5)
    assert worst.text == HEADER.splitlines()[HOT_LINE - 1]
    assert worst.spills >= worst.spills_in_loops > kernel.spills / 3
    by_line = table(spilling, by="line", show="code_size,spills", line="*")
    assert {line.label: (line.code_size, line.spills) for line in kernel.lines} == by_line

    (root,) = kernel.calls
    assert (root.code_size, root.spills) == (kernel.code_size, kernel.spills)
    assert (root.calls[0].function, root.calls[0].site) == ("mix", "filter.cu:5")
    # The unrolled copies of a line, whose calls nvcc drops, count for the function too.
    assert root.calls[0].spills == sum(line.spills for line in kernel.lines if "mix" in line.label)


def test_the_loops_of_a_kernel(spilling, nvdisasm):
    (kernel,) = api.explain(spilling, loops=True).kernels
    listing = api.load(spilling).kernel("filter").sass
    (main,) = (loop for loop in kernel.loops if loop.is_main)
    assert (main.line, main.inlined_at) == ("mix.cuh:9", ["filter.cu:5"])
    assert main.offset == listing.main_loop.header.offset
    assert main.mix["FFMA"] == listing.main_loop.count("FFMA")
    assert max(main.lines, key=lambda line: line.instructions).label == HOT
    assert kernel.registers / 2 < main.live_registers <= kernel.registers
    outermost = (loop.spills for loop in kernel.loops if loop.depth == 1)
    assert sum(outermost) == sum(line.spills_in_loops for line in kernel.lines)


WAITING = """\
__device__ float blend(float v) {
  return __sinf(v) * __cosf(v) + __expf(v) * __logf(v);
}
__global__ void filter(float* x, volatile int* flag, int rounds) {
  while (!*flag);
  float v = x[0];
#pragma unroll 1
  for (int i = 0; i < rounds; ++i)
    v = blend(v);
  x[0] = v;
}
__global__ void adding(float* x) {
  __shared__ float sums[128];
#pragma unroll
  for (int i = 0; i < 4; ++i) atomicAdd(&sums[32 * i + threadIdx.x], x[i]);
  x[0] = sums[0];
}
"""


@pytest.fixture(scope="module")
def waiting(tmp_path_factory):
    return build(tmp_path_factory.mktemp("waiting"), {"filter.cu": WAITING})


def test_a_loop_has_the_line_that_calls_a_helper(waiting, nvdisasm):
    spin, main = records("explain", waiting, "--loops", "--kernel=filter")
    assert (spin["is_spin"], spin["line"]) == ("1", "filter.cu:5")
    assert (main["is_main"], main["lines"]) == ("1", "filter.cu:8 filter.cu:9")


@pytest.mark.parametrize("form", ["table", "markdown"])
def test_spin_loops_are_folded(form, waiting, nvdisasm):
    text = output("explain", waiting, "--loops", f"--format={form}")
    assert "1 spin loop not shown" in text
    assert "filter.cu:5" not in text


def test_the_copies_of_a_loop_share_a_row(waiting, nvdisasm):
    assert " copies)" in output("explain", waiting, "--loops", "--kernel=adding")


def test_loops_are_compared_without_line_info(spilling, tmp_path, nvdisasm):
    old = tmp_path / "old.cubin"
    nvcc("-cubin", "-arch=sm_90", "-DTAPS=8", spilling.with_name("filter.cu"), "-o", old)
    document = json.loads(output("explain", spilling, "--loops", "--against", old, "-f", "json"))
    pair = document["kernels"][0]["change"]["loops"][0]
    assert (pair["old"]["is_main"], pair["old"]["spills"], pair["old"]["line"]) == (True, 0, None)
    assert pair["new"]["spills"] > 0
    text = output("explain", old, "--loops", "--against", spilling)
    assert f"{pair['new']['spills']:,} B -> 0 B" in text


def test_loops_need_nvdisasm(spilling):
    assert "nvdisasm" in refusal("explain", spilling, "--loops")


def test_long_names_are_shortened_and_source_text_is_only_cut(tmp_path):
    sum_ = " + ".join(f"x[{n}]" for n in range(1, 30))
    text = f"""
        template <class...> struct Tuple {{}};
        template <class... T> using Four = Tuple<T..., T..., T..., T...>;
        template <class T> __global__ void filter(volatile float* x) {{
          x[0] = {sum_} + 1;
          x[0] = {sum_} + 2;
        }}
        void* instance = (void*)filter<Four<Four<Four<float>>>>;
    """
    title, *rest = output("explain", build(tmp_path, {"filter.cu": text})).splitlines()
    assert len(title) < 100
    cells = [line.split("  ")[1] for line in rest if "x[0] =" in line]
    assert [cell[-1] for cell in cells] == ["…", "…"]
    assert all(cell[:-1] in text for cell in cells)


def test_without_nvdisasm_loops_are_unknown(spilling):
    assert {line.spills_in_loops for line in api.explain(spilling).kernels[0].lines} == {None}


@pytest.mark.parametrize(
    ("name", "cause", "registers"),
    [
        ("calling", "__launch_bounds__(1024, 2)", 32),
        ("by_option", "-maxrregcount=40", 40),
        ("by_attribute", "__maxnreg__(32)", 32),
        ("by_macro", "__launch_bounds__(512, ...)", 32),
    ],
)
def test_the_register_cap(name, cause, registers, capped):
    cap = api.explain(capped, kernel=name).kernels[0].cap
    assert (cap.cause, cap.registers, cap.is_reached) == (cause, registers, True)
    assert name in CAPPED.splitlines()[cap.declared_at[1] - 1]


def test_the_cap_of_the_hardware(tmp_path):
    files = {**FILES, "filter.cu": KERNEL.replace("__launch_bounds__(512, 4)", "")}
    (kernel,) = api.explain(build(tmp_path, files, "-DTAPS=280")).kernels
    assert (kernel.cap.cause, kernel.cap.registers) == ("the hardware", 255)


def test_a_callee_counts_for_its_kernel(capped):
    (kernel,) = api.explain(capped, kernel="calling").kernels
    caller, callee = kernel.calls
    assert (callee.function, callee.site, callee.calls[0].function) == ("apart", None, "mix")
    assert callee.spills > 0
    assert caller.spills + callee.spills == kernel.spills
    assert caller.code_size + callee.code_size == kernel.code_size


def test_selecting(capped):
    def names(*options):
        return {row["kernel"].partition("(")[0] for row in records("explain", capped, *options)}

    assert names("--filter=BY_(opt|mac)", "--arch=sm_90") == {"by_option", "by_macro"}
    assert names("--where=template=call*") == {"calling"}
    assert "3 more kernels are selected" in output("explain", capped, "--top=1")
    assert "did you mean" in refusal("explain", capped, "--kernel=caling")
    assert "the architectures are sm_90" in refusal("explain", capped, "--arch=sm_80")
    assert "no SASS to explain" in refusal("explain", capped, "--where=source=none.cu")
    assert "exclude each other" in refusal("explain", capped, "-k=a", "-r=b")


def test_the_formats(spilling):
    assert "&lt;b&gt;hot" in output("explain", spilling, "--format=markdown")
    document = json.loads(output("explain", spilling, "--format=json", "--lines=1"))
    (line,) = document["kernels"][0]["lines"]
    assert line["label"] == HOT
    assert "mix" not in line
    assert document["kernels"][0]["cap"]["cause"] == "__launch_bounds__(512, 4)"
    assert records("explain", spilling)[0]["line"] == HOT


def test_sources_that_are_not_those_of_the_build(tmp_path):
    path = build(tmp_path, {**FILES, "mix.cuh": HEADER.replace("<b>", "\x1b[31m")})
    text = output("explain", path, "--full-names")
    assert "\\x1b[31mhot" in text
    assert "\x1b" not in text
    later = path.stat().st_mtime + 5
    os.utime(tmp_path / "mix.cuh", (later, later))
    (tmp_path / "filter.cu").unlink()
    (kernel,) = api.explain(path).kernels
    assert {line.text for line in kernel.lines} == {None}
    assert sorted(kernel.notes) == [
        f"{tmp_path}/filter.cu is missing, so its text is not shown",
        f"{tmp_path}/mix.cuh has changed since the build, so its text is not shown",
    ]


def test_only_sources_are_quoted(tmp_path):
    text = f'#line 1 "{tmp_path}/notes.txt"\n__global__ void k(int* x) {{ *x = 1; }}\n'
    (kernel,) = api.explain(build(tmp_path, {"filter.cu": text, "notes.txt": "private"})).kernels
    assert [(line.label, line.text) for line in kernel.lines] == [("notes.txt:1", None)]


def test_without_line_info():
    assert "compile it with -lineinfo" in refusal("explain", samples.cubin())


@pytest.mark.parametrize("checkout", [".", "other"])
def test_which_lines_grew_though_they_moved(checkout, tmp_path):
    old = build(tmp_path, FILES, "-DTAPS=6", name="old.cubin")
    edited = {
        "mix.cuh": "// A remark.\n\n" + HEADER.replace("  return", "  sum /= rounds;\n  return"),
        "filter.cu": "\n" + KERNEL.replace("filter", "smooth"),
    }
    new = build(tmp_path / checkout, edited, "-DTAPS=6")
    (kernel,) = api.explain(new, against=old).kernels
    grown = kernel.change.lines[0]
    assert kernel.change.old_name.startswith("filter(")
    assert kernel.name.startswith("smooth(")
    assert (grown.old_label, grown.label, grown.text) == (None, "mix.cuh:19", "  sum /= rounds;")
    assert any("div" in call.function for call in kernel.calls[1:])
    assert all(line.label for line in kernel.change.lines)
    assert "the same in" in output("explain", new, "--against", new)


def test_new_spills_lead_a_comparison(spilling, tmp_path):
    old = build(tmp_path, {**FILES, "mix.cuh": "\n" + HEADER}, "-DTAPS=6")
    row = records("explain", spilling, "--against", old)[0]
    assert (row["line"], row["old_line"], row["old_spills"]) == (
        HOT,
        f"mix.cuh:{HOT_LINE + 1}",
        "0",
    )
    assert f"{HOT} (was {HOT_LINE + 1})" in output("explain", spilling, "--against", old)


@pytest.mark.parametrize(
    ("tallied", "failed"),
    [
        ("spills", "spills spill_stores spill_loads stack"),
        ("code_size", "file_size installed_size device_size unpacked_size code_size instructions"),
        ("op.LDG", "op.LDG"),
        ("op.LDG.E", "op.LDG.E"),
    ],
)
def test_by_which_metric_the_lines_of_a_failure_are_ranked(tallied, failed):
    names = {*METRICS, "compile_time", "lint.fp64", "op.LDG", "op.LDG.E"}
    by_name = {name: quick_lines.tallied_metric(metric(name)) for name in names}
    assert {name for name, by in by_name.items() if by and by.name == tallied} == {*failed.split()}


def test_a_failure_has_its_ranked_kernels_and_lines(capped, tmp_path):
    (tmp_path / "budget.toml").write_text(BUDGET + "max.spills = 0")
    (verdict,) = api.check(capped, config=tmp_path / "budget.toml").verdicts
    failure = quick_lines.explain_failure(api.load(capped), verdict)
    templates = {kernel.template for kernel in failure.kernels}
    assert templates == {"calling", "by_option", "by_attribute", "by_macro"}
    worst = failure.worst_lines
    assert worst.kernel.name == failure.kernels[0].name
    assert (worst.quantity, worst.total) == ("spills", worst.kernel.spills)
    line, amount = worst.lines[0]
    assert (line.label, amount) == (HOT, line.spills)


def notes_of(path, budget, folder):
    (folder / "budget.toml").write_text(BUDGET + budget)
    result = cudabloat("check", path, "--config", folder / "budget.toml")
    assert result.status == 1
    return [line for line in result.err.splitlines() if ": note: " in line]


def test_the_notes_of_a_failure(spilling, nvdisasm, tmp_path, monkeypatch):
    spills = api.explain(spilling).kernels[0].lines[0].spills
    assert notes_of(spilling, "max.op.MUFU = 0", tmp_path) == [
        f"{spilling.parent}/filter.cu:4: note: 1 of them here"
    ]
    monkeypatch.chdir(spilling.parent)
    first, *_, last = notes_of(spilling, "max.spills = 0", tmp_path)
    inlined = "mix() is inlined at filter.cu:5"
    assert first == f"{HOT}: note: {spills:,} B of it here, in a loop; {inlined}"
    assert last.startswith("filter.cu:2: note: __launch_bounds__(512, 4) leaves 32 registers")
    assert "B of code for sm_90" in notes_of(spilling, "max.file_size = 1", tmp_path)[0]
    assert notes_of(spilling, "max.registers = 1", tmp_path) == []


@pytest.mark.parametrize(("bound", "count"), [("registers = 8", 1), ("spills = 0", 0)])
def test_a_failure_on_registers_leads_to_the_loops(bound, count, spilling, tmp_path):
    manifest = measured_build(
        spilling, tmp_path / "build", "filter", budgets=f"{BUDGET}max.{bound}"
    )
    text = cudabloat("explain", manifest).out
    assert text.count("filter uses 32 registers on sm_90, and its budget allows 8") == count
    assert text.count("add --loops") == count


def test_the_notes_cannot_change_a_verdict(spilling, tmp_path, monkeypatch):
    monkeypatch.setattr(quick_lines, "describe", None)
    (note,) = notes_of(spilling, "max.spills = 0", tmp_path)
    assert "could not tell the source lines" in note


def test_a_pass_does_not_import_the_notes():
    code = "import sys, cudabloat.hook.step.analyzer.judging; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in modules if name.startswith("cudabloat.verbs.explain")] == []
