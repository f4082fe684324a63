"""A long name gets a short label, which still tells it from the other names of its input."""

import json
import random
import re

import pytest

import cudabloat
from cudabloat.base.short_names import ShortLabels
from cudabloat.output.markdown import escape
from cudabloat.output.truncation import differences, fit_column
from support import released
from support.cli import cudabloat as run
from support.cli import output, records
from support.toolchain import compiled, source

POLICY = "cub::detail::merge_sort::policy_hub<thrust::device_ptr<long>>::Policy900"


def labels(*names):
    short = ShortLabels(names)
    return [short[name] for name in names]


def test_a_short_name_stays_whole():
    assert labels("gemm<half, 64>(half*)", "gemm<half, 128>(half*)") == [
        "gemm<half, 64>",
        "gemm<half, 128>",
    ]


def test_what_is_shared_is_elided():
    def sort(key, number):
        order = f"rank(int)::'lambda{number}'(long, long)"
        return f"cub::BlockSortKernel<{POLICY}, {key}, unsigned long, {POLICY}, {order}>({key})"

    assert labels(sort("int*", 0), sort("float*", 0), sort("float*", 1)) == [
        "cub::BlockSortKernel<…, int*, …, rank lambda0>",
        "cub::BlockSortKernel<…, float*, …, rank lambda0>",
        "cub::BlockSortKernel<…, float*, …, rank lambda1>",
    ]


def test_a_launcher_keeps_the_functor_even_alone():
    policy = "Kokkos::RangePolicy<Kokkos::Cuda, Kokkos::IndexType<unsigned long>>"
    work = f"Kokkos::Impl::ParallelFor<app::Stencil<double>, {policy}, Kokkos::Cuda>"
    assert labels(f"Kokkos::Impl::cuda_parallel_launch_local_memory<{work}>({work})") == [
        "Kokkos::Impl::cuda_parallel_launch_local_memory<Stencil>"
    ]


def test_overloads_keep_their_parameters():
    assert labels("scale(float*)", "scale(double*)") == ["scale(float*)", "scale(double*)"]
    first, second = labels(*(f"scale({POLICY}, {POLICY}, {last})" for last in ("int", "long")))
    assert (first, second) == ("scale(…, int)", "scale(…, long)")


def test_any_names_stay_apart_at_any_width():
    rng = random.Random(16)
    words = [
        *"<<>>(),,[] ",
        "::",
        "a",
        "int",
        POLICY,
        "'lambda'",
        " -> ",
        "operator()",
        "operator<",
    ]
    for _ in range(400):
        start = "".join(rng.choices(words, k=rng.randint(1, 6)))
        names = {start + "".join(rng.choices(words, k=rng.randint(0, 9))) for _ in range(12)}
        short = labels(*names)
        width = rng.randint(12, 80)
        cut = fit_column(short, width)
        assert max(map(len, cut)) <= width
        assert len(set(short)) == len(set(cut)) == len(names), (names, width)


def test_a_large_group_is_labelled_alike_in_any_order():
    names = [
        f"cub::ForEachKernel<{POLICY}, {n % 7}, app::Step{n // 7}<float>, {POLICY}>(int)"
        for n in range(700)
    ]
    assert labels(*names) == labels(*names[::-1])[::-1]
    assert len(set(labels(*names))) == len(names)
    assert labels(*names)[8] == "cub::ForEachKernel<…, 1, Step1, …>"


def test_flat_names_keep_the_words_that_differ():
    shared = "_et128x64_m256x256x32_c2x1x1_transOut"
    cells = [f"bmm_{a}{shared}_{b}{shared}" for a in ("s1", "s2") for b in ("relu", "swiGlu")]
    assert fit_column(cells, 24) == [
        "bmm_s1_et128x64_m2…relu…",
        "bmm_s1_et128x64_…swiGlu…",
        "bmm_s2_et128x64_m2…relu…",
        "bmm_s2_et128x64_…swiGlu…",
    ]


def test_a_cut_keeps_the_arguments_before_the_namespaces():
    assert fit_column(["jpeg::batched::decode<2, 2>"], 20) == ["…decode<2, 2>"]
    assert fit_column(["decode_the_huffman_tables<2, 2>"], 20) == ["decode_the_hu…<2, 2>"]


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ("k(long, int, char)", "k(long, int, bool, char)", ["…int, …", "…int, bool, …"]),
        ("a::k<int>(int)", "b::k<int>(int)", ["a::…", "b::…"]),
        ("k<f::'lambda'>(int)", "k<f::'lambda0'>(int)", ["…f::'lambda'>", "…f::'lambda0'>"]),
    ],
)
def test_a_rename_shows_what_differs(old, new, shown):
    assert differences(old, new) == shown


def launches(*steps):
    text = """namespace cub {
        template <class, class F> __global__ void each(F f, float* x) { f(x); } }
        struct a_policy_with_a_name_that_takes_far_more_room_than_a_label_has;
        void scale(float* x) {"""
    policy = "a_policy_with_a_name_that_takes_far_more_room_than_a_label_has"
    for step in steps:
        text += f"cub::each<{policy}><<<1, 1>>>([] __device__ (float* x) {{ {step}; }}, x);"
    options = "--extended-lambda", "-lineinfo"
    return compiled("each.cubin", "-cubin", *options, source("each.cu", text + "}"))


@pytest.mark.nvcc
def test_a_label_stands_for_one_kernel_of_the_input(tmp_path):
    old, new = launches("*x += 1"), launches("*x += 1", "*x = __sinf(*x)")
    (tmp_path / "b.toml").write_text('[[tool.cudabloat.budget]]\nforbid = ["MUFU"]\n')
    failure = run("check", new, "--config", tmp_path / "b.toml")
    label = "cub::each<…, scale lambda0>"
    for text in (output(new, "--by=kernel", "--top=2"), output("diff", old, new), failure.err):
        assert label in text


@pytest.mark.nvcc
def test_a_label_finds_its_kernel():
    cubin = launches("*x += 1", "*x = __sinf(*x)")
    library = cudabloat.load(cubin)
    first, second = sorted((kernel.name for kernel in library.kernels()), key=len)
    assert library.kernel("cub::each<…, scale lambda>").name == first
    assert library.kernel("…each<…, scale lambda0>").name == second
    for text in ("scale lambda0", "cub::each<…, scale lambda0>"):
        assert [row["kernel"] for row in records(cubin, "--by=kernel", "-r", text)] == [second]
    for option in ("--kernel=cub::each<…, scale lambda0>", "--filter=scale lambda0"):
        explained = json.loads(output("explain", cubin, option, "--format=json"))
        assert [kernel["name"] for kernel in explained["kernels"]] == [second]


@pytest.mark.nvcc
def test_a_failure_counts_what_it_does_not_list(tmp_path):
    cubin = launches(*(f"*x += {n}" for n in range(12)))
    for budget, rest in (("", 7), ('each = ["kernel"]', 2)):
        (tmp_path / "b.toml").write_text(
            f"[[tool.cudabloat.budget]]\nmax.registers = 1\n{budget}\n"
        )
        assert f"and {rest} more" in run("check", cubin, "--config", tmp_path / "b.toml").err


@pytest.mark.download
def test_no_two_rows_of_a_real_report_look_alike():
    path = released.library("nvjpeg13.so")
    names = {kernel.name for kernel in cudabloat.load(path).kernels()}
    assert len(set(labels(*names))) == len(names)
    rows = output(path, "--by=kernel", "--show=registers,spills,stack,shared", "--top=200")
    shown = [re.split(r"\s{2,}", row)[0] for row in rows.splitlines()]
    assert len(set(shown)) == len(shown) > 200


def test_github_links_nothing_in_a_name():
    assert escape("helper #2 of @someone") == "helper `#2` of `@someone`"
