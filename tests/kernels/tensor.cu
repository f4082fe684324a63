// The matrix instructions of each generation. These kernels are compiled and never run.
#include <cuda_fp16.h>
#include <mma.h>

#include <cstdint>

namespace wmma = nvcuda::wmma;

template <class Input, class Sum>
__global__ void warp_mma(const Input* a, const Input* b, Sum* c) {
  wmma::fragment<wmma::matrix_a, 16, 16, 16, Input, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, Input, wmma::col_major> right;
  wmma::fragment<wmma::accumulator, 16, 16, 16, Sum> sum;
  wmma::fill_fragment(sum, 0);
  wmma::load_matrix_sync(left, a, 16);
  wmma::load_matrix_sync(right, b, 16);
  wmma::mma_sync(sum, left, right, sum);
  wmma::store_matrix_sync(c, sum, 16, wmma::mem_row_major);
}
template __global__ void warp_mma(const half*, const half*, float*);
#if __CUDA_ARCH__ >= 750
template __global__ void warp_mma(const signed char*, const signed char*, int*);
#endif

#if __CUDA_ARCH__ >= 800
__global__ void double_mma(double* d) {
  asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
               : "+d"(d[0]), "+d"(d[1])
               : "d"(d[2]), "d"(d[3]));
}
#endif

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define WARPGROUP_MMA(name, shape_and_types, scales, Sum, constraint)                          \
  __global__ void name(Sum* d, uint64_t a, uint64_t b) {                                       \
    Sum s[4] = {};                                                                             \
    asm volatile("wgmma.fence.sync.aligned;\n"                                                 \
                 "wgmma.mma_async.sync.aligned." shape_and_types " {%0, %1, %2, %3}, %4, %5, " \
                 scales ";\n"                                                                  \
                 "wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;"          \
                 : constraint(s[0]), constraint(s[1]), constraint(s[2]), constraint(s[3])      \
                 : "l"(a), "l"(b));                                                            \
    d[threadIdx.x] = s[0] + s[1] + s[2] + s[3];                                                \
  }
WARPGROUP_MMA(warpgroup_half, "m64n8k16.f32.f16.f16", "1, 1, 1, 0, 0", float, "+f")
WARPGROUP_MMA(warpgroup_fp8, "m64n8k32.f32.e4m3.e4m3", "1, 1, 1", float, "+f")
WARPGROUP_MMA(warpgroup_int, "m64n8k32.s32.s8.s8", "1", int, "+r")
#endif

#if __CUDA_ARCH__ >= 1000
// These share their low 12 bits with FADD and FFMA.
__global__ void mixed_precision(float* d, const unsigned short* h) {
  float sum = d[threadIdx.x];
  asm volatile("add.rn.f32.f16 %0, %1, %0;" : "+f"(sum) : "h"(h[threadIdx.x]));
  asm volatile("fma.rn.f32.f16 %0, %1, %1, %0;" : "+f"(sum) : "h"(h[threadIdx.x + 32]));
  d[threadIdx.x] = sum * sum + 3;
}
#endif

#ifdef __CUDA_ARCH_FEAT_SM100_ALL
// The UTC*MMA instructions all share their low 12 bits.
#define TENSOR_MEMORY_MMA(name, kind, scales)                                                 \
  __global__ void name(uint32_t d, uint64_t a, uint64_t b, uint32_t descriptor) {             \
    asm volatile("tcgen05.mma.cta_group::1.kind::" kind " [%0], %1, %2, %3, " scales "1;" ::  \
                     "r"(d), "l"(a), "l"(b), "r"(descriptor));                                \
  }
TENSOR_MEMORY_MMA(tensor_memory_half, "f16", "")
TENSOR_MEMORY_MMA(tensor_memory_fp8, "f8f6f4", "")
TENSOR_MEMORY_MMA(tensor_memory_int, "i8", "")
TENSOR_MEMORY_MMA(tensor_memory_fp4, "mxf4.block_scale", "[%0], [%0], ")
#endif
