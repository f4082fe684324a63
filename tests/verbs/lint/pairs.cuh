// For each rule of `cudabloat lint`, a kernel with the performance cliff (`slow`) and without it.
// The tests lint these, and benchmarks/lint_costs.cu times them.
#include <cstdint>
#include <cstdio>
#include <type_traits>

__device__ inline unsigned thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

template <bool slow> __global__ void fp64(float* x, int n) {
  constexpr std::conditional_t<slow, double, float> decay = 0.9, step = 0.3;
  float v = x[thread()];
  for (int i = 0; i < n; i++) v = v * decay + step;  // fp64
  x[thread()] = v;
}

template <bool slow> __global__ void div64(unsigned* x, unsigned width, int n) {
  using Index = std::conditional_t<slow, size_t, unsigned>;
  Index index = Index(x[thread()]) + thread(), sum = 0;
#pragma unroll 1
  for (int i = 0; i < n; i++, index += 977) sum += index / width;  // div64
  x[thread()] = sum;
}

template <bool slow> __global__ void local_array(float* x, int n) {
  float bins[16] = {}, v = x[thread()];
#pragma unroll 1
  for (int i = 0; i < n; i++) {
    int bin = (threadIdx.x * 5 + i) & 15;
    if constexpr (slow) {
      bins[bin] += v;  // local-array
    } else {
#pragma unroll
      for (int k = 0; k < 16; k++) bins[k] += k == bin ? v : 0;
    }
  }
#pragma unroll
  for (int k = 0; k < 16; k++) v = v * .5f + bins[k];
  x[thread()] = v;
}

template <bool slow> __global__ void generic_access(float* x, bool staged, int n) {
  __shared__ float tile[256];
  float sum = tile[threadIdx.x] = x[thread()];
  __syncthreads();
  const float* from = slow && !staged ? x : tile;
#pragma unroll 4
  for (int i = 0; i < n; i++) sum += from[(threadIdx.x + i) & 255];  // generic-access
  x[thread()] = sum;
}

template <int count> __device__ inline void stir(float* x, int n) {
  float v[count], sum = 0;
#pragma unroll
  for (int k = 0; k < count; k++) v[k] = x[threadIdx.x + 256 * k];
#pragma unroll 1
  for (int i = 0; i < n; i++) {
#pragma unroll
    for (int k = 0; k < count; k++) v[k] = v[k] * v[(k + 5) % count] + .25f;  // spill-in-loop
  }
#pragma unroll
  for (int k = 0; k < count; k++) sum += v[k];
  x[thread()] = sum;
}

template <bool slow> __global__ void __maxnreg__(slow ? 32 : 64) spill_in_loop(float* x, int n) {
  stir<40>(x, n);
}

// Two of these blocks fit on a multiprocessor if a thread has at most 128 registers.
template <bool slow> __global__ void __launch_bounds__(256, slow ? 1 : 2) occupancy(float* x, int n) {
  stir<122>(x, n);
}

template <bool slow> struct alignas(slow ? 4 : 16) Pixel { float r, g, b, a; };

template <bool slow> __global__ void narrow_access(Pixel<slow>* to, const Pixel<slow>* from) {
  to[thread()] = from[thread()];  // narrow-access
}

template <bool slow> __global__ void cas_loop(unsigned* sums, unsigned step) {
  unsigned *sum = sums + blockIdx.x, seen = 0, expected;
  if constexpr (slow) {
    do {
      expected = seen;
      seen = atomicCAS(sum, expected, expected + step);  // cas-loop
    } while (seen != expected);
  } else {
    atomicAdd(sum, step);
  }
}

#define SUMS "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])

template <bool slow> __global__ void serialized_wgmma(float* x, uint64_t a, uint64_t b, int n) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  float d[4] = {};
#pragma unroll 1
  for (int i = 0; i < n; i++) {
    asm volatile("wgmma.fence.sync.aligned;" : SUMS : : "memory");
#pragma unroll
    for (int k = 0; k < 6; k++) {
      asm volatile(
          "wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {%0,%1,%2,%3}, %4, %5, 1, 1, 1, 0, 0;"
          : SUMS : "l"(a + 2 * k), "l"(b + 2 * k));
    }
    asm volatile("wgmma.commit_group.sync.aligned;" : SUMS : : "memory");
    asm volatile("wgmma.wait_group.sync.aligned 0;" : SUMS : : "memory");
  }
  if (slow && n < 0) printf("a negative count\n");  // serialized-wgmma
  x[thread()] = d[0] + d[1] + d[2] + d[3];
#endif
}
