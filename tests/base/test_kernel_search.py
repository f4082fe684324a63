"""What a name given to `-k` stands for."""

import pytest

from cudabloat.base.errors import QueryError
from cudabloat.base.kernel_search import KernelSearch

HALF, FLOAT = "blas::gemm<half, 256>(half*)", "blas::gemm<float, 64>(float*)"
SECOND, PLAIN, SCOPED = "gemm_v2(float*)", "copy(int*)", "a::b::copy(int*)"
SMALL, LARGE = "matmul@64x64x32,warps=4", "matmul@128x128x32,warps=8"
KERNELS = [
    (label, f"_Z{number}") for number, label in enumerate((HALF, FLOAT, SECOND, PLAIN, SCOPED))
]
KERNELS += [(SMALL, "matmul"), (LARGE, "matmul")]


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("blas::gemm", {HALF, FLOAT}),
        ("gemm", {HALF, FLOAT}),
        ("gemm<half,256>", {HALF}),
        (HALF, {HALF}),
        ("void blas::gemm<half, (int)256>(half *)", {HALF}),
        ("blas::gemm<256 half>", {HALF}),
        ("_Z1", {FLOAT}),
        ("copy", {PLAIN}),
        ("b::copy", {SCOPED}),
        ("*gemm*", {HALF, FLOAT, SECOND}),
        ("re:gemm", {HALF, FLOAT, SECOND}),
        ("v2|half", {HALF, SECOND}),
        ("emm.*64", {FLOAT}),
        ("emm*64", {FLOAT}),
        ("blas::gemm<…, 64>", {FLOAT}),
        ("matmul", {SMALL, LARGE}),
        ("matmul@64x64x32", {SMALL}),
    ],
)
def test_the_strictest_reading_that_finds_a_kernel_counts(name, labels):
    assert KernelSearch(name, KERNELS).labels == labels


@pytest.mark.parametrize("name", ["x*", "x|", "warps", "(", ""])
def test_a_name_that_finds_nothing_or_would_find_all_is_refused(name):
    with pytest.raises(QueryError, match="no kernel matches"):
        KernelSearch(name, KERNELS)


def test_a_misspelt_name_gets_one_that_can_be_pasted():
    with pytest.raises(QueryError, match="did you mean 'blas::gemm'"):
        KernelSearch("gmem<half>", KERNELS)


def test_it_matches_the_callees_and_the_other_instances_of_its_kernels():
    search = KernelSearch("gemm", KERNELS)
    assert search.matches(f"{HALF} -> helper()")
    assert search.matches("blas::gemm<double, 8>(double*)")
    assert not search.matches(SECOND)
