#pragma once

// Each source that launches this gets a copy of its own, which the report lists as a duplicate.
template <class T>
__global__ void fill(T* values, int count, T value) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) values[index] = value;
}
