// Three ways to the tensor cores. Each block multiplies its own pair of 64 x 64 matrices of halves
// into floats. A is stored by rows and B by columns, so K runs fastest in both.
#include <cuda_fp16.h>
#include <mma.h>

#include "common.cuh"

constexpr int kSide = 64, kElements = kSide * kSide, kThreads = 128, kPairs = 4096;

// Each of the four warps makes 16 rows of the result.
__device__ int first_row() { return threadIdx.x / 32 * 16; }

// The four results that a thread holds of 16 rows and 8 columns, in mma.sync and in wgmma.
__device__ void store_tile(float* c, int column, const float* d) {
  const int lane = threadIdx.x % 32;
  float* at = c + blockIdx.x * kElements + (first_row() + lane / 4) * kSide + column + lane % 4 * 2;
  *reinterpret_cast<float2*>(at) = {d[0], d[1]};
  *reinterpret_cast<float2*>(at + 8 * kSide) = {d[2], d[3]};
}

__global__ void multiply_wmma(float* c, const __half* a, const __half* b) {
  using namespace nvcuda::wmma;
  const int start = blockIdx.x * kElements;
  for (int column = 0; column < kSide; column += 16) {
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, 0.f);
    for (int k = 0; k < kSide; k += 16) {
      fragment<matrix_a, 16, 16, 16, __half, row_major> left;
      fragment<matrix_b, 16, 16, 16, __half, col_major> right;
      load_matrix_sync(left, a + start + first_row() * kSide + k, kSide);
      load_matrix_sync(right, b + start + column * kSide + k, kSide);
      mma_sync(sum, left, right, sum);
    }
    store_matrix_sync(c + start + first_row() * kSide + column, sum, kSide, mem_row_major);
  }
}

__global__ void multiply_mma_sync(float* c, const __half* a, const __half* b) {
  const int lane = threadIdx.x % 32;
  // Two neighbouring halves, where this lane's part of a fragment lies.
  auto pair = [&](const __half* matrix, int line, int k) {
    return *reinterpret_cast<const unsigned*>(matrix + blockIdx.x * kElements +
                                              (line + lane / 4) * kSide + k + lane % 4 * 2);
  };
  const int row = first_row();
  for (int column = 0; column < kSide; column += 8) {
    float d[4] = {};
    for (int k = 0; k < kSide; k += 16)
      asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
          "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
          : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
          : "r"(pair(a, row, k)), "r"(pair(a, row + 8, k)), "r"(pair(a, row, k + 8)),
            "r"(pair(a, row + 8, k + 8)), "r"(pair(b, column, k)), "r"(pair(b, column, k + 8)));
    store_tile(c, column, d);
  }
}

// wgmma reads its operands from shared memory, as "core matrices" of 8 lines of 16 bytes. Here
// they lie 128 bytes apart along K, and 1,024 bytes apart across the lines.
__device__ unsigned long long descriptor(const int4* operand, int line, int k) {
  const unsigned long long start = shared_address(operand + line * 8 + k);
  return start >> 4 | (128ull >> 4) << 16 | (1024ull >> 4) << 32;
}

// Naming the results keeps the compiler from moving their uses across a fence or a wait.
#define RESULTS(d) \
  "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]), "+f"(d[7])

__global__ void multiply_wgmma(float* c, const __half* a, const __half* b) {
  constexpr int kVectors = kElements / 8;
  __shared__ __align__(128) int4 left[kVectors], right[kVectors];
  for (int n = threadIdx.x; n < kVectors; n += kThreads) {
    const int source = blockIdx.x * kVectors + (n / 64 * 8 + n % 8) * 8 + n / 8 % 8;
    left[n] = reinterpret_cast<const int4*>(a)[source];
    right[n] = reinterpret_cast<const int4*>(b)[source];
  }
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();

  for (int column = 0; column < kSide; column += 16) {
    float d[8] = {};
    asm volatile("wgmma.fence.sync.aligned;" : RESULTS(d)::"memory");
#pragma unroll
    for (int k = 0; k < kSide; k += 16)
      asm volatile("wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 "
                   "{%0, %1, %2, %3, %4, %5, %6, %7}, %8, %9, 1, 1, 1, 0, 0;"
                   : RESULTS(d)
                   : "l"(descriptor(left, 0, k)), "l"(descriptor(right, column, k)));
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
                 : RESULTS(d)::"memory");
    store_tile(c, column, d);
    store_tile(c, column + 8, d + 4);
  }
}

int run_multiplies(int repeats) {
  // Small whole numbers, so that every order of summing gives the same floats. The pairs repeat,
  // which keeps the reference quick.
  constexpr int kDistinct = 7 * kElements;
  auto value = [](int n, unsigned seed) { return int(n % kDistinct * seed >> 13) % 7 - 3.f; };
  constexpr unsigned kSeedA = 2654435761, kSeedB = 2246822519;
  std::vector<__half> a(kPairs * kElements), b(a.size());
  std::vector<float> expected(a.size());
  for (int n = 0; n < kPairs * kElements; n++) {
    a[n] = value(n, kSeedA), b[n] = value(n, kSeedB);
    const int row = n / kSide * kSide, column = n / kElements * kElements + n % kSide * kSide;
    if (n >= kDistinct) expected[n] = expected[n - kDistinct];
    for (int k = 0; k < kSide && n < kDistinct; k++)
      expected[n] += value(row + k, kSeedA) * value(column + k, kSeedB);
  }
  DeviceArray<__half> left(a), right(b);
  DeviceArray<float> result(expected);

  auto is_wrong = [&](const char* name, auto kernel) {
    return !result.comes_out_as(expected, name, repeats, [&] {
      kernel<<<kPairs, kThreads>>>(result.data, left.data, right.data);
    });
  };
  return is_wrong("multiply_wmma", multiply_wmma) +
         is_wrong("multiply_mma_sync", multiply_mma_sync) +
         is_wrong("multiply_wgmma", multiply_wgmma);
}
