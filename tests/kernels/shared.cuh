#pragma once

namespace blas {
template <class T, int Step>
__global__ void advance(T* values) {
  values[threadIdx.x] += Step;
}
}  // namespace blas
