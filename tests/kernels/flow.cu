// Every kind of control flow: loops, a jump table, calls, a trap, and divergent warps.
#include <cstdio>

__device__ float table[64];
__constant__ float factors[16];

__noinline__ __device__ float callee(float x) { return x / (x + 3.f); }

__global__ void calling(float* x, int n) {
  if (threadIdx.x >= n) return;
  for (int j = 0; j < n; j++) x[threadIdx.x] += table[j] * factors[2];
  x[1] = callee(x[2]);
  if (n == 77) printf("seventy-seven");
}

__global__ void switching(float* x, int n) {
  switch (n) {
    case 0: x[0] = 1; break;
    case 1: x[1] = sinf(x[0]); break;
    case 2: x[5] = 3, x[9] = 2; break;
    case 3: x[7] = 4; break;
    case 4: x[9] *= 2; break;
    case 5: x[11] += 1; break;
    case 6: __trap();
  }
}

__global__ void diverging(int* x) {
  int sum = 0;
  while (x[threadIdx.x] > sum) sum += __shfl_xor_sync(~0u, x[sum], 1);
  x[0] = sum;
}
