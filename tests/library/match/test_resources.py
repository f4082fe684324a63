"""The kernels that got worse between two links."""

import pytest

from cudabloat import load
from cudabloat.library.match.resources import worse_kernels
from support.spilling import HEADER
from support.toolchain import compiled, source

pytestmark = pytest.mark.nvcc

KERNELS = f"""{HEADER}
template <int Tile> __global__ void __launch_bounds__(512, BLOCKS) filter(float* x, int rounds) {{
  x[Tile] = mix(x + threadIdx.x, rounds);
}}
template __global__ void filter<TILE>(float*, int);
__global__ void scale(float* x) {{ x[0] *= FACTOR; }}
__global__ void untouched(float* x) {{ x[0] = 1; }}
"""


def artifact(blocks=1, tile=64, factor="0.1f"):
    macros = f"-DBLOCKS={blocks}", f"-DTILE={tile}", f"-DFACTOR={factor}"
    path = compiled("edit.cubin", "-cubin", "-arch=sm_90", *macros, source("edit.cu", KERNELS))
    return load(path).artifact


def losses(old, new):
    return {
        kernel.label: [change.figure.name for change in kernel.changes if change.loss > 0]
        for kernel in worse_kernels(old, new)
    }


def test_the_kernel_that_spills_comes_first_even_under_a_new_tile_size():
    worse = losses(artifact(), artifact(blocks=4, tile=128, factor="0.1"))
    assert list(worse) == ["filter<128>", "scale"]
    assert worse["filter<128>"] == ["spills"]
    assert "FP64 instructions" in worse["scale"]


def test_the_same_figures_are_no_change():
    assert losses(artifact(), artifact(tile=128)) == {}


def test_a_kernel_that_spills_less_is_not_worse_for_its_registers():
    assert losses(artifact(blocks=4, tile=128, factor="0.1"), artifact()) == {}
