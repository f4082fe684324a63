// One kernel for each way of using registers and memory.
#include <cstdio>

extern "C" __global__ void plain(float* x) { x[threadIdx.x] *= 2; }

extern "C" __global__ void local_array(float* x, int index) {
  float values[64];
  for (int i = 0; i < 64; ++i) values[(i * index) % 64] = x[i];
  x[0] = values[index % 64];
}

template <class T, int Count>
__device__ __forceinline__ void keep_alive(T* x, int rounds) {
  T values[Count];
#pragma unroll
  for (int i = 0; i < Count; ++i) values[i] = x[i * blockDim.x + threadIdx.x];
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (int i = 0; i < Count; ++i) values[i] = values[i] * values[(i + 7) % Count] + x[round];
  }
#pragma unroll
  for (int i = 0; i < Count; ++i) x[i * blockDim.x + threadIdx.x] = values[i];
}

extern "C" __global__ void __launch_bounds__(1024, 1) spilling(float* x, int rounds) {
  keep_alive<float, 80>(x, rounds);
}

extern "C" __global__ void __launch_bounds__(1024, 1) spilling_doubles(double* x, int rounds) {
  keep_alive<double, 40>(x, rounds);
}

__device__ __noinline__ void crowded(float* x, int rounds) { keep_alive<float, 72>(x, rounds); }

extern "C" __global__ void __launch_bounds__(1024, 1) calls_spilling(float* x, int rounds) {
  crowded(x, rounds);
}

extern "C" __global__ void tiled(float* x) {
  __shared__ float tile[1000];
  tile[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = tile[999 - threadIdx.x];
}

extern "C" __global__ void dynamic_tile(float* x) {
  extern __shared__ float buffer[];
  buffer[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = buffer[threadIdx.x ^ 1];
}

extern "C" __global__ void prints(int value) { printf("%d\n", value); }

extern "C" __global__ void divides(double* x) { x[0] = sin(x[1]) / x[2]; }
