"""Each variant compiled to the instruction that it claims. These tests need no GPU."""

import pytest

from cudabloat.sass import keeping, load, store, tensor_core

ROUTES = {
    "copy_scalar": (load("global", width=32), 16),
    "copy_vectorised": (load("global", width=128), 4),
    "copy_async": ("LDGSTS.128", 4),
    "copy_tma": ("UBLKCP", 1),
}


@pytest.fixture
def kernel(cuda_target, cuda_arch):
    return lambda name: cuda_target("microbench").kernel(name, arch=cuda_arch)


@pytest.mark.parametrize("name", ROUTES)
def test_a_copy_takes_its_own_route_alone(kernel, name):
    counts = {other: kernel(name).sass.count(pattern) for other, (pattern, _) in ROUTES.items()}
    assert counts == dict.fromkeys(ROUTES, 0) | {name: ROUTES[name][1]}


def test_vectors_pass_through_registers(kernel):
    read, write = load("global", operands="$v, *"), store("shared", width=128, operands="*, $v")
    assert kernel("copy_vectorised").sass.count(read, keeping("$v"), write) == 4


@pytest.mark.parametrize(
    "name, ptx, sass",
    [
        # These two differ only in PTX.
        ("multiply_wmma", "wmma.mma.sync", "HMMA.16816.F32"),
        ("multiply_mma_sync", "mma.sync.aligned.m16n8k16", "HMMA.16816.F32"),
        ("multiply_wgmma", "wgmma.mma_async", "HGMMA.64x16x16.F32"),
    ],
)
def test_a_multiply_uses_its_tensor_core_instruction(kernel, name, ptx, sass):
    found = kernel(name)
    assert ptx in found.ptx
    assert found.sass.count(sass) == found.sass.count(tensor_core()) > 0
    assert found.opcodes["FFMA"] == 0
