#pragma once

#include <cstdio>
#include <cstdlib>
#include <vector>

// Each runs its variants `repeats` times, and returns how many gave a wrong result.
int run_copies(int repeats);
int run_multiplies(int repeats);

inline void check(cudaError_t status) {
  if (status != cudaSuccess) {
    std::fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(status));
    std::exit(1);
  }
}

template <class T>
class DeviceArray {
 public:
  explicit DeviceArray(const std::vector<T>& values) : size_(values.size()) {
    check(cudaMalloc(&data, size_ * sizeof(T)));
    check(cudaMemcpy(data, values.data(), size_ * sizeof(T), cudaMemcpyHostToDevice));
  }
  DeviceArray(const DeviceArray&) = delete;
  ~DeviceArray() { cudaFree(data); }

  // Clears the array, calls `launch`, and compares what that wrote with `expected`.
  template <class Launch>
  bool comes_out_as(const std::vector<T>& expected, const char* name, int repeats, Launch launch) {
    check(cudaMemset(data, 0, size_ * sizeof(T)));
    for (int n = 0; n < repeats; n++) launch();
    check(cudaGetLastError());
    std::vector<T> found(size_);
    check(cudaMemcpy(found.data(), data, size_ * sizeof(T), cudaMemcpyDeviceToHost));
    std::printf("%-20s %s\n", name, found == expected ? "right" : "WRONG");
    return found == expected;
  }

  T* data = nullptr;

 private:
  size_t size_;
};

__device__ inline unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}
