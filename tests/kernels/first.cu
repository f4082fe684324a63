#include "shared.cuh"

namespace {
__global__ void hidden(float* x) { x[threadIdx.x] *= 3; }
}  // namespace

void first(int* values, float* x) {
  blas::advance<int, 5><<<1, 32>>>(values);
  hidden<<<1, 32>>>(x);
}
