"""Occupancy, against the toolkit's calculator and CCCL's table of the GPUs."""

import pytest

from cudabloat.analysis.occupancy import occupancy
from support.toolchain import compiled, run, source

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
        for (int threads : {32, 100, 128, 256}) {
          cudaOccFuncAttributes kernel;
          kernel.maxThreadsPerBlock = 1024, kernel.numRegs = registers;
          kernel.sharedSizeBytes = shared;
          cudaOccDeviceState state;
          cudaOccResult result;
          if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &gpu, &kernel, &state, threads, 0))
            return 1;
          std::printf("%d %d %d %d %d %d\n", sm, registers, shared, threads,
                      result.activeBlocksPerMultiprocessor, result.limitingFactors);
        }
  }
}
"""
WARPS, FACTORS = 1, {"registers": 2, "shared memory": 4, "the number of blocks": 8}


@pytest.mark.nvcc
def test_it_equals_the_toolkits_calculator():
    lines = run(compiled("oracle", source("oracle.cu", ORACLE))).splitlines()
    assert len(lines) > 3000
    for *case, blocks, factors in (map(int, line.split()) for line in lines):
        found = occupancy(*case)
        limits = [name for name, bit in FACTORS.items() if factors & bit and not factors & WARPS]
        assert (found.blocks, found.limited_by) == (blocks, limits), case


def test_a_future_gpu_is_unknown():
    assert occupancy(150, 32, 0, 256) is None
