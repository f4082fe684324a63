// A Hopper kernel that the tensor pipe bounds, written in layers of inlined helpers as CUTLASS is,
// and a kernel that memory bounds. Build it for sm_90a.
// The recorded reports hold these line numbers: after an edit, run tests/verbs/gpu/reports/record.sh.
#include <cstdint>

#define FOUR(d, i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define SIXTEEN(d, i) FOUR(d, i), FOUR(d, i + 4), FOUR(d, i + 8), FOUR(d, i + 12)

constexpr int kThreads = 128, kSums = 32, kTile = 4096;
using Sums = float[kSums];

__device__ __forceinline__ void multiply(Sums& sums, uint64_t tile) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9,"
      "%10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27,"
      "%28, %29, %30, %31}, %32, %32, 1, 1, 1, 0, 0;"
      : SIXTEEN(sums, 0), SIXTEEN(sums, 16)
      : "l"(tile));
}

__device__ __forceinline__ void step(Sums& sums, uint64_t tile) {
  asm volatile("wgmma.fence.sync.aligned;");
#pragma unroll
  for (int i = 0; i < 8; i++) multiply(sums, tile);
  asm volatile("wgmma.commit_group.sync.aligned;");
  asm volatile("wgmma.wait_group.sync.aligned 1;");  // wait
}

__device__ __forceinline__ void steps(Sums& sums, uint64_t tile, int count) {
#pragma unroll 1
  for (int k = 0; k < count; k++) step(sums, tile);  // loop
  asm volatile("wgmma.wait_group.sync.aligned 0;");
}

__device__ __forceinline__ void store(float* out, Sums& sums) {
#pragma unroll
  for (int i = 0; i < kSums; i++) {
    asm volatile("" : "+f"(sums[i])::"memory");
    out[i * kThreads + threadIdx.x] = sums[i];
  }
}

__global__ void __launch_bounds__(kThreads) tensor_bound(float* out, int count) {
  __shared__ __align__(1024) uint32_t shared[kTile];
  for (int i = threadIdx.x; i < kTile; i += kThreads) shared[i] = 0;
  __syncthreads();
  const uint64_t tile = __cvta_generic_to_shared(shared) >> 4 & 0x3fff | 8ull << 16 | 16ull << 32;
  Sums sums = {};
  steps(sums, tile, 3 * count);  // main loop
  steps(sums, tile, count);      // tail
  store(out, sums);
}

__global__ void memory_bound(float4* out, const float4* in) {
  out[blockIdx.x * blockDim.x + threadIdx.x] = in[blockIdx.x * blockDim.x + threadIdx.x];
}

int main() {
  constexpr int kVectors = 1 << 25;
  float4* vectors;
  cudaMalloc(&vectors, 2 * sizeof(float4) * kVectors);
  tensor_bound<<<132 * 3, kThreads>>>(&vectors->x, 1000);
  memory_bound<<<kVectors / 256, 256>>>(vectors, vectors + kVectors);
  memory_bound<<<1, 256>>>(vectors, vectors + kVectors);
  return cudaDeviceSynchronize();
}
