"""Short names that can be told apart."""

import random
import re

import pytest

import cudabloat
from cudabloat.labels import ShortLabels
from cudabloat.render.cutting import fitted
from cudabloat.render.markdown import escape
from support import released
from support.cli import output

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
        cut = fitted(short, width)
        assert max(map(len, cut)) <= width
        assert len(set(short)) == len(set(cut)) == len(names), (names, width)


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
