"""A suggested pattern matches when it is pasted, and is like the one that was written."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cudabloat.base.patterns import Pattern
from cudabloat.library.table.suggestions import suggested_pattern

KERNELS = [
    f"lib::gemm<float>({'std::conditional<true, float2, void>::type*, ' * 9}int)",
    "lib::gemm<double>(double2*)",
    "(anonymous namespace)::reduce_rows_in_place(float*)",
]
SOURCES = ["src/block.cu", "src/k.cu", "src/[old]/solver.cu"]


@pytest.mark.parametrize(
    ("text", "labels", "expected"),
    [
        ("gemm*", KERNELS, "*gemm*"),
        ("lib::gemm", KERNELS, "lib::gemm*"),
        ("*gemn*", KERNELS, "lib::gemm*"),
        ("re:^gemm", KERNELS, "lib::gemm*"),
        ("*gemm<half>*", KERNELS, "lib::gemm*"),
        ("*redcue_rows*", KERNELS, "(anonymous namespace)::reduce_rows_in_place*"),
        ("softmax*", KERNELS, None),
        ("float", KERNELS, None),
        ("k.cu", SOURCES, "*/k.cu"),
        ("solvr.cu", SOURCES, "src/[old]/solver.cu"),
        ("src/fft.cu", SOURCES, None),
        (".rodta", [".text", ".rodata"], ".rodata"),
    ],
)
def test_a_suggestion(text, labels, expected):
    assert suggested_pattern(text, labels) == expected


NAMES = st.text("ab:/.<([]*' ", min_size=1, max_size=8)


@given(NAMES, st.lists(NAMES, max_size=4))
def test_any_suggestion_matches(text, labels):
    suggestion = suggested_pattern(text, labels)
    assert suggestion is None or Pattern(suggestion).matches_any(labels)
