__global__ void scale_and_add(int count, float a, const float* x, float* y) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) y[index] += a * x[index];
}

extern "C" int saxpy(int count, float a, const float* x, float* y) {
  scale_and_add<<<(count + 255) / 256, 256>>>(count, a, x, y);
  return cudaGetLastError();
}
