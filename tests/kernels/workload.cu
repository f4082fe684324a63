// The program behind the recorded reports. With an argument, it does that one thing instead.
#include <cuda.h>
#include <nvtx3/nvToolsExt.h>

#include <cstdlib>
#include <string>
#include <thread>

constexpr int kSize = 1 << 24;

__global__ void saxpy(float a, const float* x, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = a * x[i] + y[i];
}
template <class T>
__global__ void scale(T* x) {
  if (threadIdx.x < 32) x[threadIdx.x] *= 3;
}
template __global__ void scale(double*);
__global__ void in_graph(float* x) { x[1] = 1; }
__global__ void in_child(float* x) { x[2] = 2; }
__global__ void by_driver(float* x) { x[3] = 3; }
__global__ void never(float* x) { x[4] = sinf(x[5]); }
namespace {
__global__ void hidden(float* x) { x[6] = 6; }
}

int main(int count, char** arguments) {
  const std::string mode = count > 1 ? arguments[1] : "";
  if (mode == "idle") return 0;

  static float host[256];
  float *x, *y;
  cudaStream_t stream;
  nvtxRangePushA("setup");
  if (cudaMalloc(&x, kSize * sizeof(float)) || cudaMalloc(&y, kSize * sizeof(float))) return 3;
  cudaMemcpy(x, host, sizeof host, cudaMemcpyHostToDevice);
  cudaStreamCreate(&stream);
  nvtxRangePop();
  if (mode != "") {
    in_child<<<1, 1>>>(x);
    cudaDeviceSynchronize();
    if (mode == "crash") std::abort();
    return 0;
  }

  nvtxRangePushA("solve");
  for (int step = 0; step < 3; step++) {
    nvtxRangePushA("step");
    saxpy<<<kSize / 256, 256, 0, stream>>>(2, x, y);
    nvtxRangePop();
  }
  scale<<<1, 64, 0, stream>>>(y);
  cudaMemcpyAsync(x, y, 4096, cudaMemcpyDeviceToDevice, stream);
  // Another thread's calls are not inside this thread's range.
  std::thread([] { cudaDeviceSynchronize(); }).join();
  nvtxRangePop();

  const auto domain = nvtxDomainCreateA("library");
  nvtxEventAttributes_t named = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
  named.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  named.message.registered = nvtxDomainRegisterStringA(domain, "registered");
  nvtxDomainRangePushEx(domain, &named);
  cudaGraph_t graph;
  cudaGraphExec_t runnable;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  in_graph<<<1, 1, 0, stream>>>(x);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&runnable, graph);
  cudaGraphLaunch(runnable, stream);
  cudaGraphLaunch(runnable, stream);
  nvtxDomainRangePop(domain);

  const auto everywhere = nvtxRangeStartA("any thread");
  std::thread([&] { hidden<<<1, 1, 0, stream>>>(x); }).join();
  cudaFunction_t function;
  void* parameters[] = {&x};
  cudaGetFuncBySymbol(&function, reinterpret_cast<void*>(by_driver));
  cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, parameters, nullptr);
  nvtxRangeEnd(everywhere);

  if (cudaDeviceSynchronize()) return 3;
  return std::system(("'" + std::string(arguments[0]) + "' child").c_str()) != 0;
}
