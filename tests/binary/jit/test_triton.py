"""The real Triton writes a cache, which it can do without a GPU."""

import os
import subprocess
import sys

import pytest

import cudabloat
from support.cli import output

pytestmark = [pytest.mark.corpus, pytest.mark.download, pytest.mark.nvcc]

PROGRAM = """\
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

@triton.jit
def matmul(a, b, c, K, M: tl.constexpr, N: tl.constexpr):
    rows, columns, inner = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], tl.arange(0, 32)
    total = tl.zeros((M, N), tl.float32)
    for k in range(0, K, 32):
        left = tl.load(a + rows * K + (k + inner)[None, :])
        total += tl.dot(left, tl.load(b + (k + inner)[:, None] * N + columns))
    tl.store(c + rows * N + columns, total)

signature = dict(a="*fp16", b="*fp16", c="*fp32", K="i32", M="constexpr", N="constexpr")
for rows, warps in ((64, 4), (128, 8)):
    source = ASTSource(matmul, signature, dict(M=rows, N=128))
    options = dict(num_warps=warps, num_stages=2)
    print(triton.compile(source, GPUTarget("cuda", 90, 32), options).metadata.shared)
"""


def test_a_cache_that_triton_has_written(tmp_path, nvdisasm):
    packages, cache = tmp_path / "packages", tmp_path / "cache"
    pip = (sys.executable, "-m", "pip", "install", "--quiet", f"--target={packages}")
    subprocess.run([*pip, "triton==3.9.0"], check=True)
    (tmp_path / "model.py").write_text(PROGRAM)
    environment = {**os.environ, "PYTHONPATH": str(packages), "TRITON_CACHE_DIR": str(cache)}
    printed = subprocess.check_output([sys.executable, tmp_path / "model.py"], env=environment)

    small, large = map(int, printed.split())
    assert {kernel.name: kernel.shared for kernel in cudabloat.load(cache).kernels()} == {
        "matmul@64x128x32,f16+f32,warps=4,stages=2": small,
        "matmul@128x128x32,f16+f32,warps=8,stages=2": large,
    }
    assert "tl.store(c + rows" in output("explain", cache, "-k", "matmul@64x128x32")
