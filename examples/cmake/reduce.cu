#include "fill.cuh"

__global__ void add_up(const float* values, int count, float* total) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  float value = index < count ? values[index] : 0;
  for (int step = warpSize / 2; step > 0; step /= 2) value += __shfl_down_sync(~0u, value, step);
  if (threadIdx.x % warpSize == 0) atomicAdd(total, value);
}

void sum(const float* values, int count, float* total) {
  fill<<<1, 1>>>(total, 1, 0.0f);
  add_up<<<(count + 255) / 256, 256>>>(values, count, total);
}
