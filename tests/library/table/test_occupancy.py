"""Occupancy equals what the toolkit's calculator gives for CCCL's table of the GPUs."""

import pytest
from msgspec import structs

from cudabloat import load
from cudabloat.base.arch import Arch
from cudabloat.binary.manifest import read_manifest, write_manifest
from cudabloat.binary.model import Contents
from cudabloat.library.occupancy import Demand, max_block_of, occupancy
from support import ROOT
from support.cli import cudabloat, records, table
from support.toolchain import compiled, gencode, run, source

ORACLE = r"""
#include <cuda/devices>
#include <cuda_occupancy.h>
#include <cstdio>

int main() {
  for (int sm : {50, 52, 60, 61, 70, 75, 80, 86, 87, 88, 89, 90, 100, 103, 107, 110, 120, 121}) {
    const auto traits = cuda::arch_traits_for(cuda::compute_capability{sm});
    cudaOccDeviceProp gpu;
    gpu.computeMajor = sm / 10, gpu.computeMinor = sm % 10, gpu.warpSize = 32, gpu.numSms = 1;
    gpu.maxThreadsPerBlock = 1024, gpu.regsPerBlock = gpu.regsPerMultiprocessor = 65536;
    gpu.maxThreadsPerMultiprocessor = traits.max_threads_per_multiprocessor;
    gpu.sharedMemPerBlock = gpu.sharedMemPerBlockOptin = 48 * 1024;
    gpu.sharedMemPerMultiprocessor = traits.max_shared_memory_per_multiprocessor;
    gpu.reservedSharedMemPerBlock = traits.reserved_shared_memory_per_block;
    for (int registers : {8, 32, 33, 41, 64, 96, 168, 255})
      for (int shared : {0, 100, 5000, 16384, 33000, 49152})
        for (int threads : {32, 100, 128, 256}) for (int barriers : {0, 1, 2, 3, 16}) {
          cudaOccFuncAttributes kernel;
          kernel.maxThreadsPerBlock = 1024, kernel.numRegs = registers;
          kernel.sharedSizeBytes = shared, kernel.numBlockBarriers = barriers;
          cudaOccDeviceState state;
          cudaOccResult result;
          if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &gpu, &kernel, &state, threads, 0))
            return 1;
          std::printf("%d %d %d %d %d %d %d\n", sm, registers, shared, threads, barriers,
                      result.activeBlocksPerMultiprocessor, result.limitingFactors);
        }
  }
}
"""
WARPS, FACTORS = 1, {"registers": 2, "shared memory": 4, "the number of blocks": 8, "barriers": 16}


@pytest.mark.nvcc
def test_it_equals_the_toolkits_calculator():
    lines = run(compiled("oracle", "-std=c++17", source("oracle.cpp", ORACLE))).splitlines()
    assert len(lines) > 3000
    for *case, blocks, factors in (map(int, line.split()) for line in lines):
        result = occupancy(Demand(*case))
        # One barrier for each block is the limit on blocks under another name.
        if case[-1] == 1:
            factors &= ~FACTORS["barriers"]
        limits = [name for name, bit in FACTORS.items() if factors & bit and not factors & WARPS]
        # The header still names the limits that the barriers have undercut.
        if result.limited_by == ("barriers",) and factors & FACTORS["barriers"]:
            limits = ["barriers"]
        assert result.blocks == blocks, case
        assert list(result.limited_by) == limits, case


KERNELS = r"""
extern "C" __global__ void __launch_bounds__(128) named(int* out) {
  out[threadIdx.x] = 7;
  asm volatile("bar.sync 15, 128;");
  out[threadIdx.x] *= out[1];
}
extern "C" __global__ void plain(int* out) { out[threadIdx.x] = 7; }
__device__ __noinline__ int helper(int* in) { return in[3] * in[5]; }
extern "C" __global__ void caller(int* out) { *out = helper(out); }
"""


@pytest.fixture
def kernels():
    archs = gencode("sm_80", "sm_90", "sm_120", "compute_120")
    return compiled("occupancy.fatbin", "-fatbin", *archs, source("occupancy.cu", KERNELS))


@pytest.fixture
def check(tmp_path):
    def check(path, budget):
        config = tmp_path / "budgets.toml"
        config.write_text(f"[[tool.cudabloat.budget]]\n{budget}\n")
        return cudabloat("check", path, f"--config={config}")

    return check


def rewritten(path, folder, change):
    """Write the manifest of a binary, with `change` applied to the contents of each cubin."""
    manifest = folder / "changed.cudabloat.json"
    cudabloat(path, f"--manifest={manifest}")
    artifact = read_manifest(manifest)
    for key, contents in artifact.contents.items():
        if contents.resources:
            artifact.contents[key] = change(contents)
    write_manifest(artifact, manifest)
    return manifest


@pytest.mark.nvcc
def test_barriers_limit_the_blocks_from_sm_90(kernels):
    by_arch = {kernel.arch: kernel.occupancy for kernel in load(kernels).kernels("named")}
    # These are 16, 4 and 1 blocks of four warps.
    assert by_arch == {"sm_80": 100, "sm_90": 25, "sm_120": 8}


@pytest.mark.nvcc
def test_a_group_has_its_lowest_kernel_and_comes_first(kernels):
    by_arch = table(kernels, by="arch", show="occupancy")
    assert list(by_arch.items())[:3] == [("sm_120", 8), ("sm_90", 25), ("sm_80", 100)]
    assert by_arch["compute_120"] is None
    assert "25%" in cudabloat(kernels, "--by=arch", "--show=occupancy").out


@pytest.mark.nvcc
@pytest.mark.parametrize("each", ["", 'each = ["kernel", "arch"]', 'each = "arch"'])
def test_a_minimum_names_the_kernels_below_it(kernels, check, each):
    status, _, err = check(kernels, f'{each}\nmin.occupancy = "50%"')
    assert status == 1
    assert "occupancy 8% is under the minimum of 50%" in err
    assert "named" in err
    assert "plain" not in err
    assert "sm_80" not in err
    assert check(kernels, f"{each}\nmin.occupancy = 8").status == 0


@pytest.mark.parametrize(
    ("bound", "words"),
    [
        ("growth.occupancy = 0", "bound it with min"),
        ("growth.max_block = 0", "bound it with min"),
        ("min.occupancy = 101", "up to 100"),
        ("min.occupancy = 0.5", "whole percentage"),
    ],
)
def test_a_senseless_bound_is_refused(check, bound, words):
    status, _, err = check(ROOT / "tests/release/0.1.0/library.cudabloat.json", bound)
    assert status == 2
    assert words in err


@pytest.mark.nvcc
def test_a_manifest_without_barriers_is_unknown_where_they_could_matter(kernels, check, tmp_path):
    old = rewritten(kernels, tmp_path, lambda contents: structs.replace(contents, barriers=None))
    percents = table(old, by="kernel,arch", show="occupancy")
    assert percents["named", "sm_80"] == 100
    assert percents["named", "sm_90"] is None
    assert percents["plain", "sm_90"] == 100
    status, _, err = check(old, "min.occupancy = 1")
    assert status == 2
    assert "does not record barriers" in err
    assert records("diff", old, kernels) == []


@pytest.mark.nvcc
def test_a_future_gpu_is_unknown_and_hides_no_failure(kernels, check, tmp_path):
    def change(contents):
        return structs.replace(contents, arch=contents.arch.replace("120", "150"))

    future = rewritten(kernels, tmp_path, change)
    assert "limits of sm_150" in load(future).query(metrics="occupancy").unknown["occupancy"].cause
    assert check(future, "min.occupancy = 25").status == 2
    assert check(future, "min.occupancy = 26").status == 1
    assert check(future, "max.occupancy = 20").status == 2


@pytest.mark.nvcc
def test_a_relocatable_caller_waits_for_its_link():
    path = compiled("occupancy.o", "-dc", "-arch=sm_90", source("occupancy.cu", KERNELS))
    by_name = {kernel.name: kernel for kernel in load(path).kernels()}
    assert by_name["plain"].occupancy == 100
    assert by_name["caller"].occupancy is None
    assert "device link" in by_name["caller"].unknown["occupancy"]


@pytest.mark.parametrize("registers", [8, 64, 65, 72, 73, 128, 129, 168, 169, 255])
def test_max_block_is_the_largest_block_of_which_one_fits(registers):
    contents = Contents("sm_90", {}, [0], ["kernel"], [False], [""], {}, [None])
    contents.resources["registers"] = [registers]
    fitting = (n for n in range(1, 1025) if occupancy(Demand(90, registers, 0, n, 1)).blocks)
    assert max_block_of(Arch.parse("sm_90"), contents, 0) == max(fitting)


@pytest.mark.nvcc
def test_max_block_is_at_most_the_launch_bounds(kernels, check):
    by_name = {kernel.name: kernel.max_block for kernel in load(kernels).kernels(arch="sm_90")}
    assert by_name == {"named": 128, "plain": 1024, "caller": 1024}
    assert check(kernels, "min.max_block = 128").status == 0
    assert check(kernels, "min.max_block = 129").status == 1
