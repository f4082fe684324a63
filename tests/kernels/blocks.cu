// Prints the largest block that the runtime allows for kernels with ever more registers.
#include <cstdio>

template <int Values>
__device__ void keep_alive(float* x, int rounds) {
  float values[Values];
#pragma unroll
  for (int i = 0; i < Values; ++i) values[i] = x[i * rounds];
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (int i = 0; i < Values; ++i) values[i] += values[(i + 7) % Values] * x[round];
  }
#pragma unroll
  for (int i = 0; i < Values; ++i) x[i] = values[i];
}

template <int Values>
__global__ void keep(float* x, int rounds) {
  keep_alive<Values>(x, rounds);
}

__global__ void __launch_bounds__(96) bounded(float* x, int rounds) { keep_alive<8>(x, rounds); }

void print(const char* name, void (*kernel)(float*, int)) {
  cudaFuncAttributes attributes{};
  cudaFuncGetAttributes(&attributes, kernel);
  std::printf("%s %d\n", name, attributes.maxThreadsPerBlock);
}

int main() {
  print("keep<8>", keep<8>);
  print("keep<60>", keep<60>);
  print("keep<90>", keep<90>);
  print("keep<130>", keep<130>);
  print("keep<200>", keep<200>);
  print("bounded", bounded);
}
