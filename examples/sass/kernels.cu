#include <cuda_fp16.h>

// The same 16 bytes. Only the alignment tells the compiler that one wide access is safe.
struct alignas(16) Aligned { float x, y, z, w; };
struct Unaligned { float x, y, z, w; };

__global__ void copy_aligned(Aligned* __restrict__ to, const Aligned* __restrict__ from) {
  to[threadIdx.x] = from[threadIdx.x];
}

__global__ void copy_unaligned(Unaligned* __restrict__ to, const Unaligned* __restrict__ from) {
  to[threadIdx.x] = from[threadIdx.x];
}

__global__ void reverse(float* x) {
  __shared__ float tile[256];
  tile[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = tile[255 - threadIdx.x];
}

__global__ void axpy_half2(__half2 a, const __half2* x, __half2* y) {
  y[threadIdx.x] = __hfma2(a, x[threadIdx.x], y[threadIdx.x]);
}

// It stores halves, but computes in single precision.
__global__ void scale_half(float a, __half* x) {
  x[threadIdx.x] = __float2half(a * __half2float(x[threadIdx.x]));
}

__global__ void histogram(const int* values, int* bins) {
  atomicAdd(bins + values[threadIdx.x], 1);
}

__global__ void take_tickets(int* counters, int* tickets) {
  tickets[threadIdx.x] = atomicAdd_system(counters + threadIdx.x, 1);
}
