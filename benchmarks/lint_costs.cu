// Times each pair of tests/verbs/lint/pairs.cuh, for the table in docs/reference/lint.md.
//
//   nvcc -O2 -gencode=arch=compute_90a,code=sm_90a benchmarks/lint_costs.cu -o lint_costs
#include <algorithm>
#include <cstdlib>
#include <vector>

#include "../tests/verbs/lint/pairs.cuh"

constexpr int THREADS = 256, BLOCKS = 8192, ROUNDS = 256, SAMPLES = 21;
constexpr size_t BYTES = 1 << 30;

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  fprintf(stderr, "%s\n", cudaGetErrorString(status));
  exit(2);
}

template <class Launch> float microseconds(Launch launch) {
  cudaEvent_t start, stop;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&stop));
  launch();  // The first one loads the kernel, and keeps the GPU busy while the second is queued.
  check(cudaEventRecord(start));
  launch();
  check(cudaEventRecord(stop));
  check(cudaEventSynchronize(stop));
  check(cudaGetLastError());
  float milliseconds;
  check(cudaEventElapsedTime(&milliseconds, start, stop));
  check(cudaEventDestroy(start));
  check(cudaEventDestroy(stop));
  return 1000 * milliseconds;
}

// The two forms take turns, so that a change of the clock touches both.
template <class Launch> void compare(const char* name, void* memory, Launch launch) {
  std::vector<float> good, slow;
  check(cudaMemset(memory, 0, BYTES));
  for (int sample = 0; sample < SAMPLES; sample++) {
    good.push_back(microseconds([&] { launch(std::false_type()); }));
    slow.push_back(microseconds([&] { launch(std::true_type()); }));
  }
  std::sort(good.begin(), good.end());
  std::sort(slow.begin(), slow.end());
  printf("%-34s %8.1f us (%.1f-%.1f) %8.1f us (%.1f-%.1f) %5.2fx\n", name, good[SAMPLES / 2],
         good.front(), good.back(), slow[SAMPLES / 2], slow.front(), slow.back(),
         slow[SAMPLES / 2] / good[SAMPLES / 2]);
}

#define COMPARE(name, ...) \
  compare(name, x, [&](auto form) { constexpr bool slow = decltype(form)::value; __VA_ARGS__; })

int main() {
  cudaDeviceProp device;
  check(cudaGetDeviceProperties(&device, 0));
  printf("%s: the median and the range of the good form, and of the slow one\n", device.name);
  float* x;
  check(cudaMalloc(&x, BYTES));

  COMPARE("fp64", fp64<slow><<<BLOCKS, THREADS>>>(x, ROUNDS));
  COMPARE("fp64, once", fp64<slow><<<BYTES / 4 / THREADS, THREADS>>>(x, 1));
  COMPARE("div64", div64<slow><<<BLOCKS, THREADS>>>((unsigned*)x, 1000, ROUNDS));
  COMPARE("local-array", local_array<slow><<<BLOCKS, THREADS>>>(x, ROUNDS));
  COMPARE("generic-access", generic_access<slow><<<BLOCKS, THREADS>>>(x, true, ROUNDS));
  COMPARE("spill-in-loop", spill_in_loop<slow><<<BLOCKS, THREADS>>>(x, ROUNDS));
  COMPARE("cas-loop", cas_loop<slow><<<BLOCKS, THREADS>>>((unsigned*)x, 1));
  COMPARE("occupancy", occupancy<slow><<<BLOCKS, THREADS>>>(x, ROUNDS));
  COMPARE("occupancy, mostly loads", occupancy<slow><<<BLOCKS, THREADS>>>(x, 1));
  for (size_t bytes : {BYTES / 2, BYTES / 128}) {
    COMPARE(bytes == BYTES / 2 ? "narrow-access, 512 MiB" : "narrow-access, 8 MiB",
            narrow_access<slow><<<bytes / 16 / THREADS, THREADS>>>((Pixel<slow>*)x + bytes / 16,
                                                                   (Pixel<slow>*)x));
  }
  if (device.major == 9) {
    // Both matrices lie at the start of the block's shared memory, whose content does not matter.
    uint64_t matrix = 1024 / 16 | 8ull << 16 | 16ull << 32;
    for (int blocks : {1, 8}) {
      COMPARE(blocks == 1 ? "serialized-wgmma, 1 block an SM" : "serialized-wgmma, 8 blocks an SM",
              serialized_wgmma<slow><<<blocks * device.multiProcessorCount, 128, 16384>>>(
                  x, matrix, matrix, 4 * ROUNDS));
    }
  }
}
