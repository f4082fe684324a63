// Four ways to bring a tile from global into shared memory. All write it back the same way, in
// reverse, so that the compiler cannot leave the shared memory out.
#include <cuda_pipeline.h>

#include <numeric>

#include "common.cuh"

constexpr int kThreads = 256, kVectors = 1024, kWords = 4 * kVectors, kTiles = 16384;

__device__ void write_reversed(int4* to, const int4* tile) {
#pragma unroll
  for (int n = 0; n < kVectors; n += kThreads)
    to[blockIdx.x * kVectors + n + threadIdx.x] = tile[kVectors - 1 - n - threadIdx.x];
}

__global__ void copy_scalar(int4* to, const int* from) {
  __shared__ __align__(16) int tile[kWords];
#pragma unroll
  for (int n = 0; n < kWords; n += kThreads)
    tile[n + threadIdx.x] = from[blockIdx.x * kWords + n + threadIdx.x];
  __syncthreads();
  write_reversed(to, reinterpret_cast<int4*>(tile));
}

__global__ void copy_vectorised(int4* to, const int4* from) {
  __shared__ int4 tile[kVectors];
#pragma unroll
  for (int n = 0; n < kVectors; n += kThreads)
    tile[n + threadIdx.x] = from[blockIdx.x * kVectors + n + threadIdx.x];
  __syncthreads();
  write_reversed(to, tile);
}

// cp.async does not pass through the registers.
__global__ void copy_async(int4* to, const int4* from) {
  __shared__ int4 tile[kVectors];
#pragma unroll
  for (int n = 0; n < kVectors; n += kThreads)
    __pipeline_memcpy_async(tile + n + threadIdx.x, from + blockIdx.x * kVectors + n + threadIdx.x,
                            sizeof(int4));
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
  write_reversed(to, tile);
}

// One thread asks the Tensor Memory Accelerator for the whole tile, and all wait on a barrier
// that counts its bytes.
__global__ void copy_tma(int4* to, const int4* from) {
  __shared__ __align__(128) int4 tile[kVectors];
  __shared__ __align__(8) unsigned long long barrier;
  const unsigned at = shared_address(&barrier), bytes = sizeof(tile);
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(at) : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(at), "r"(bytes)
                 : "memory");
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
        ::"r"(shared_address(tile)), "l"(from + blockIdx.x * kVectors), "r"(bytes), "r"(at)
        : "memory");
  }
  __syncthreads();
  for (unsigned arrived = 0; !arrived;)
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0;"
                 "selp.u32 %0, 1, 0, p; }" : "=r"(arrived) : "r"(at) : "memory");
  write_reversed(to, tile);
}

int run_copies(int repeats) {
  std::vector<int> input(size_t{kTiles} * kWords), expected(input.size());
  std::iota(input.begin(), input.end(), 1);
  for (size_t n = 0; n < input.size(); n++)
    expected[n] = input[n / kWords * kWords + (kVectors - 1 - n % kWords / 4) * 4 + n % 4];
  DeviceArray<int> from(input), to(input);

  auto is_wrong = [&](const char* name, auto kernel, auto* source) {
    return !to.comes_out_as(expected, name, repeats, [&] {
      kernel<<<kTiles, kThreads>>>(reinterpret_cast<int4*>(to.data), source);
    });
  };
  const auto* vectors = reinterpret_cast<const int4*>(from.data);
  return is_wrong("copy_scalar", copy_scalar, from.data) +
         is_wrong("copy_vectorised", copy_vectorised, vectors) +
         is_wrong("copy_async", copy_async, vectors) + is_wrong("copy_tma", copy_tma, vectors);
}
