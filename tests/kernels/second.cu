#include "shared.cuh"

// The name of a kernel in first.cu, with other code.
namespace {
__global__ void hidden(float* x) { x[threadIdx.x] += x[0]; }
}  // namespace

void second(int* values, float* x) {
  blas::advance<int, 5><<<1, 32>>>(values);
  blas::advance<unsigned, 5><<<1, 32>>>(reinterpret_cast<unsigned*>(values));
  hidden<<<1, 32>>>(x);
}
