#include <cuda_fp16.h>

#include "fill.cuh"

// c += a * b for square matrices. A thread keeps a Tile x Tile block of c in its registers.
template <class T, int Tile>
__global__ void __launch_bounds__(256, 2) gemm(const T* a, const T* b, float* c, int n) {
  const int row = (blockIdx.y * blockDim.y + threadIdx.y) * Tile;
  const int column = (blockIdx.x * blockDim.x + threadIdx.x) * Tile;
  float sum[Tile][Tile] = {};
  for (int k = 0; k < n; ++k) {
#pragma unroll
    for (int i = 0; i < Tile * Tile; ++i) {
      const float left = a[(row + i / Tile) * n + k];
      const float right = b[k * n + column + i % Tile];
      sum[i / Tile][i % Tile] += left * right;
    }
  }
#pragma unroll
  for (int i = 0; i < Tile * Tile; ++i) {
    c[(row + i / Tile) * n + column + i % Tile] += sum[i / Tile][i % Tile];
  }
}

// n is a multiple of 16 * GEMM_TILE.
template <class T>
void multiply(const T* a, const T* b, float* c, int n) {
  const int blocks = n / (16 * GEMM_TILE);
  fill<<<n * n / 256, 256>>>(c, n * n, 0.0f);
  gemm<T, GEMM_TILE><<<dim3(blocks, blocks), dim3(16, 16)>>>(a, b, c, n);
}

template void multiply(const float*, const float*, float*, int);
template void multiply(const half*, const half*, float*, int);
