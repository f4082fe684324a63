// A kernel is named `found_<rule>_...` where that rule must find it, and `silent_...` where none may.
#include <cassert>
#include <cstdio>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define KERNEL extern "C" __global__ void
#define T threadIdx.x

KERNEL found_fp64_quotient(float* x) { x[T] = 1.0 / (1.0 + __expf(x[T])); }
KERNEL found_fp64_root(float* x) { x[T] = sqrt(x[T] * 0.3); }
KERNEL found_fp64_branch(float* x) { x[T] = x[T] > 0 ? x[T] * 0.7 : x[T + 1] * 0.1 + x[T + 2]; }
KERNEL silent_doubles_in_memory(float* x, const double* d) { x[T] = x[T] * d[T] * 0.1; }
KERNEL silent_double_parameter(float* x, double scale) { x[T] = x[T] * scale + 0.1; }
KERNEL silent_double_result(double* d, const float* x) { d[T] = x[T] * 0.1; }
KERNEL silent_exact_products(float* x) { x[T] = (double)x[T] * x[T + 32] - (double)x[T + 64] * x[T + 96]; }
KERNEL found_fp64_power(float* x) { x[T] = pow(x[T], 2); }
KERNEL found_fp64_any_power(float* x, int n) { x[T] = pow(x[T], n); }
KERNEL found_fp64_sigmoid(float* x) { x[T] = 1.0 / (1.0 + exp(-1.0 * x[T])); }
KERNEL found_fp64_logarithm(float* x) { x[T] = log(1.0 + x[T]); }
KERNEL found_fp64_sine(float* x) { x[T] = sin(3.14159 * x[T]); }
KERNEL found_fp64_half(__half* x) { x[T] = tanh(0.7978 * (float)x[T]); }
KERNEL found_fp64_doubling(float* x) { x[T] = 2.0 * x[T] * x[T + 32]; }
KERNEL found_fp64_integer(int* q, const float* x) { q[T] = x[T] * 127.3; }
KERNEL found_fp64_floor(int* q, const float* x) { q[T] = floor(x[T] * 0.1 + 0.5); }
KERNEL found_fp64_comparison(float* x) { if (x[T] > 0.1) x[T] = 1; }
KERNEL found_fp64_clamp(float* x) { x[T] = max(x[T], 0.1) * x[T + 32]; }
KERNEL found_fp64_choice(float* x, const int* tag, int n) {
  float sum = 0;
#pragma unroll 1
  for (int i = T; i < n; i += 32) sum += tag[i] == 3 ? x[i] : 0.0;
  x[T] = sum;
}
KERNEL silent_function_for_a_double(double* d, const float* x) { d[T] = sin(0.1 * x[T]); }
KERNEL silent_power_for_a_double(double* d, const float* x) { d[T] = pow(x[T], 2.5); }
KERNEL silent_function_of_a_double(float* x, const double* d) { x[T] = pow(d[T], 2.5); }
KERNEL silent_finite(float* x) { x[T] = isfinite((double)x[T]); }
KERNEL silent_exact_index(int* q) { q[T] = q[T] * 0.1; }
KERNEL silent_guarded_double_sum(float* x, int n) {
  double sum = 0;
  for (int k = 0; k < 3; k++) if (k < n) sum += x[T + 32 * k];
  x[T] = sum;
}
KERNEL silent_double_sum(float* x, int n) {
  double sum = 0;
#pragma unroll 2
  for (int i = 0; i < n; i++) sum += x[i * n] * 0.1;
  x[T] = sum;
}

KERNEL found_div64_remainder(long long* x, long long m) { x[T] %= m; }
KERNEL silent_division_before_a_main_loop(float* x, long long m, unsigned a, int n) {
  float d[4] = {};
#pragma unroll 1
  for (long long i = T / m; i < n; i++)
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%4}, {%4}, {%0,%1,%2,%3};"
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(a));
  x[T] = d[0] + d[1] + d[2] + d[3];
}
KERNEL silent_constant_divisor(long long* x) { x[T] /= 1000; }

KERNEL silent_sine(float* x) { x[T] = sinf(x[T]) + tanf(x[T + 32]); }
KERNEL silent_double_sine(double* x) { x[T] = sin(x[T]); }
KERNEL silent_printf(float* x) {
  assert(x[T] > 0);
  printf("%f %d\n", x[T], T);
}
KERNEL silent_volatile(volatile int** flags) { *flags[T] = 1; }

KERNEL silent_half_atomics(__half* h, __half2* h2, __nv_bfloat16* b, __nv_bfloat162* b2) {
  atomicAdd(h + T % 7, h[T]);
  atomicAdd(h2 + T % 7, h2[T]);
  atomicAdd(b + T % 7, b[T]);
  atomicAdd(b2 + T % 7, b2[T]);
}
KERNEL silent_generic_atomics(float** x, double** d) {
  atomicAdd(x[T], 1.f);
  atomicAdd(d[T], 1.0);
}
__device__ float* anywhere(float* pointer) {
  asm("" : "+l"(pointer));
  return pointer;
}
KERNEL silent_generic_scalar(float* x) { x[T] *= *anywhere(x); }
KERNEL found_generic_access_array(float* x) { x[T] *= anywhere(x)[T + 1]; }
KERNEL found_generic_access_beside_an_atomic(__half* h, __half** rows) { atomicAdd(h, rows[0][T]); }

template <class Word, class Update> __device__ void retry(Word* word, Update update) {
  Word seen = *word, expected;
  do {
    expected = seen;
    seen = atomicCAS(word, expected, update(expected));
  } while (seen != expected);
}
#define ON_FLOAT(result) [=](int old) { float v = __int_as_float(old); return __float_as_int(result); }
KERNEL found_cas_loop_float(int* sum, float x) { retry(sum, ON_FLOAT(v + x)); }
KERNEL found_cas_loop_maximum(int* top, float x) { retry(top, ON_FLOAT(fmaxf(v, x))); }
KERNEL found_cas_loop_bits(int* mask) { retry(mask, [](int old) { return old | (int)T; }); }
KERNEL found_cas_loop_double(unsigned long long* sum, double x) {
  retry(sum, [=](long long old) { return __double_as_longlong(x + __longlong_as_double(old)); });
}
KERNEL found_cas_loop_reloading(int* count) {
  int old;
  do old = *(volatile int*)count; while (atomicCAS(count, old, old + T) != old);
}
KERNEL silent_atomic_product(int* product, float x) { retry(product, ON_FLOAT(v * x)); }
KERNEL silent_lock(int* lock) { while (atomicCAS(lock, 0, 1)) {} }
KERNEL silent_hash_table(int* keys) {
  for (int slot = T; atomicCAS(keys + slot, -1, T) != -1;) slot = (slot + 1) & 1023;
}
KERNEL silent_bounded_counter(int* count, int limit) {
  for (int old = *count, seen; old < limit; old = seen)
    if ((seen = atomicCAS(count, old, old + 1)) == old) break;
}
KERNEL silent_shared_atomics(float* x) {
  __shared__ float sum;
  __shared__ unsigned long long top;
  atomicAdd(&sum, x[T]);
  atomicMax(&top, T);
  __syncthreads();
  x[T] = sum + top;
}

struct Plan { float weights[40]; };
__noinline__ __device__ float pick(const Plan& plan, int i) { return plan.weights[i]; }
#define VALUES {1, 5, 2, 7, 3, 9, 4, 1.5, 8, 2.5, 6, 3.5, 11, 12, 17, 13, 19, 23, 29, 31, 37, 41}
KERNEL found_local_array_parameter(Plan plan, float* x) {
  plan.weights[T] = x[0];
  x[T] = pick(plan, T + 1);
}
KERNEL found_local_array_table(float* x) {
  const float table[40] = VALUES;
  x[T] = table[T];
}
KERNEL found_local_array_counters(float* x, int i) {
  float counters[40] = VALUES;
  counters[i] += x[T];
  x[T] = counters[T];
}
KERNEL silent_grid_constant(const __grid_constant__ Plan plan, float* x) { x[T] = plan.weights[T]; }
KERNEL silent_static_table(float* x) {
  static const float table[40] = VALUES;
  x[T] = table[T];
}

#define COPY_FOUR(name, index) \
  KERNEL name(float* __restrict__ y, const float* __restrict__ x, int pitch, size_t wide) { \
    for (int k = 0; k < 4; k++) y[index + k] = x[index + k]; \
  }
COPY_FOUR(found_narrow_access_rows, int(blockIdx.x * pitch + 4 * T))
COPY_FOUR(found_narrow_access_unsigned, blockIdx.x * pitch + 4 * T)
COPY_FOUR(found_narrow_access_wide_pitch, blockIdx.x * wide + 4 * T)
COPY_FOUR(found_narrow_access_tile, T / 8 * pitch + T % 8 * 4)
COPY_FOUR(silent_stencil_in_rows, int(blockIdx.x * pitch + T))
COPY_FOUR(silent_odd_start, blockIdx.x * pitch + 4 * T + 1 + 2 * k)
COPY_FOUR(silent_rows_of_any_length, int(T * pitch))
KERNEL found_narrow_access_bytes(unsigned char* x) {
  for (int k = 0; k < 4; k++) x[4 * T + k] = T + k;
}
struct Quad { int a, b, c, d; };
KERNEL found_narrow_access_struct(Quad* y, const Quad* x) { y[T] = x[T]; }
KERNEL silent_stencil(float* __restrict__ y, const float* __restrict__ x) {
  y[T] = x[T] + x[T + 1] + x[T + 2] + x[T + 3];
}
KERNEL silent_settings(float* y, const float* x) { y[T] = x[0] * x[1] + x[2] * x[3]; }
KERNEL silent_triples(float3* y, const float3* x) { y[T] = x[T]; }
KERNEL silent_aliases(float* y, const float* x) {
  for (int k = 0; k < 4; k++) y[4 * T + k] = x[4 * T + k];
}

__noinline__ __device__ float damp(float x) { return x * 0.95; }
KERNEL found_fp64_callee(float* x) { x[T] = damp(x[T]); }

__noinline__ __device__ float churn(const float* x, int n) {
  float v[36], sum = 0;
#pragma unroll
  for (int k = 0; k < 36; k++) v[k] = __ldg(x + T + 32 * k);
#pragma unroll 1
  for (int i = 0; i < n; i++) {
#pragma unroll
    for (int k = 0; k < 36; k++) v[k] = v[k] * v[(k + 5) % 36] + 1;
  }
#pragma unroll
  for (int k = 0; k < 36; k++) sum += v[k];
  return sum;
}
KERNEL found_spill_in_loop_callee(float* x, int n) { x[T] = churn(x, n); }

// Far more values than registers, which all wait outside the loop.
KERNEL silent_spills_around_a_loop(float* x, int n) {
  float v[36], sum = 0;
#pragma unroll
  for (int k = 0; k < 36; k++) v[k] = __sinf(x[T + 32 * k]);
#pragma unroll 1
  for (int i = 0; i < n; i++) x[i] = i;
#pragma unroll
  for (int k = 0; k < 36; k++) sum = sum * x[0] + v[k];
  x[T] = sum;
}
