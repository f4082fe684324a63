"""How the functions and files of a line table are named."""

import pytest

from cudabloat.base.names import function_name
from cudabloat.binary.cubin.line_table import Frame, LineMap
from cudabloat.library.table.checkouts import in_this_checkout
from cudabloat.library.table.lines import is_system_header


@pytest.mark.parametrize(
    ("signature", "name"),
    [
        ("A<int>::apply(float) const", "A::apply"),
        ("A<int>::apply const &", "A::apply"),
        ("float const& A<B<1>>::operator()<int>(int) const volatile &&", "A::operator()"),
        ("float A::operator+<int>(int) const", "A::operator+"),
        ("bool operator<<int>(A<int>, A<int>)", "operator<"),
        ("A operator<<<1>(A, C<1>)", "operator<<"),
        ("A::operator->() const", "A::operator->"),
        ("A::operator unsigned int() const", "A::operator unsigned int"),
        ("enable_if<(N > 1), void>::type cute::copy<2>(int)", "cute::copy"),
        ("enable_if<N < 3, void>::type f<2>(int) #2", "f"),
        ("A::f(int) const::'lambda'(int)::operator()(int) const", "A::f::'lambda'::operator()"),
        ("(anonymous namespace)::f(int (*)[2])", "(anonymous namespace)::f"),
        ("plain", "plain"),
    ],
)
def test_the_name_of_a_function(signature, name):
    assert function_name(signature) == name


@pytest.mark.parametrize(
    ("file", "is_system"),
    [
        ("/usr/local/cuda-12.4/bin/../targets/x86_64-linux/include/cuda_fp16.h", True),
        ("/any/toolkit/bin/..//include/cuda_fp16.h", True),
        ("/venv/lib/python3.11/site-packages/nvidia/cu13/include/cuda_fp16.h", True),
        ("/opt/nvidia/hpc_sdk/Linux_x86_64/24.5/cuda/12.4/include/cuda_fp16.h", True),
        ("/usr/bin/../lib/gcc/x86_64-linux-gnu/12/../../../../include/c++/12/cmath", True),
        ("/usr/lib/llvm-19/lib/clang/19/include/__clang_cuda_math.h", True),
        ("/home/nvidia/proj/include/shade.cuh", False),
        ("/home/nvidia/cuda_demo/include/shade.cuh", False),
        ("/opt/cuda-samples/include/shade.cuh", False),
        ("/proj/bin/../src/shade.cuh", False),
        ("/proj/include/c++/shade.cuh", False),
        ("/proj/lib/gcc/shade.cuh", False),
    ],
)
def test_which_headers_are_the_systems(file, is_system):
    assert is_system_header(file) == is_system


def files_here(files, inputs):
    line_map = LineMap([0], [tuple(Frame(file, 1, "k") for file in files)])
    return [frame.file for frame in in_this_checkout(line_map, lambda: inputs).chains[0]]


def test_the_files_of_another_checkout_become_this_ones():
    there = ["/a/out/../inc/f.cuh", "/a/out/generated.cuh", "/opt/lib/k.cu", "/a/out/../k.cu"]
    here = ["/b/inc/f.cuh", "/b/out/generated.cuh", "/opt/lib/k.cu", "/b/k.cu"]
    assert files_here(there, set(here)) == here


def test_the_files_of_a_prebuilt_library_stay():
    files = ["/vendor/src/../util.cuh", "/vendor/src/../theirs.cuh"]
    assert files_here(files, {"/b/util.cuh"}) == files
