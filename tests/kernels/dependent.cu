// Two kernels that take turns, launched in several ways, each in an NVTX range of its name.
// For each way it prints the microseconds of one turn of both, as CUDA events measure them.
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <initializer_list>

constexpr int kTurns = 20, kBlocks = 132, kThreads = 128, kRounds = 20000;

__device__ __forceinline__ void work(float* values, int rounds, bool triggers_first) {
  if (triggers_first) cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
  float value = values[blockIdx.x * blockDim.x + threadIdx.x];
  for (int round = 0; round < rounds; round++) value = value * 1.0001f + 0.5f;
  values[blockIdx.x * blockDim.x + threadIdx.x] = value;
}

__global__ void produce(float* values, bool first) { work(values, 2 * kRounds, first); }
__global__ void consume(float* values, bool first) { work(values, kRounds, first); }

float* values;
cudaStream_t stream, side;
cudaEvent_t start, stop, fence;

void take_turns(bool is_dependent, bool triggers_first) {
  cudaLaunchAttribute attribute{cudaLaunchAttributeProgrammaticStreamSerialization};
  attribute.val.programmaticStreamSerializationAllowed = is_dependent;
  const cudaLaunchConfig_t config{kBlocks, kThreads, 0, stream, &attribute, 1};
  for (int turn = 0; turn < kTurns; turn++) {
    cudaLaunchKernelEx(&config, produce, values, triggers_first);
    cudaLaunchKernelEx(&config, consume, values, triggers_first);
  }
}

void run_side_by_side() {
  for (int turn = 0; turn < kTurns; turn++) {
    cudaEventRecord(fence, stream);
    cudaStreamWaitEvent(side, fence);
    produce<<<kBlocks, kThreads, 0, stream>>>(values, false);
    consume<<<kBlocks, kThreads, 0, side>>>(values + kBlocks * kThreads, false);
    cudaEventRecord(fence, side);
    cudaStreamWaitEvent(stream, fence);
  }
}

template <class Launch>
void measure(const char* name, Launch launch) {
  launch();  // The first run loads the code or the graph.
  nvtxRangePush(name);
  cudaEventRecord(start, stream);
  launch();
  cudaEventRecord(stop, stream);
  cudaEventSynchronize(stop);
  nvtxRangePop();
  float milliseconds;
  cudaEventElapsedTime(&milliseconds, start, stop);
  std::printf("%s %.1f\n", name, 1000 * milliseconds / kTurns);
}

template <class Launch>
void measure_as_graph(const char* name, Launch launch) {
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  launch();
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph);
  measure(name, [&] { cudaGraphLaunch(executable, stream); });
}

int main() {
  cudaMalloc(&values, 2 * sizeof(float) * kBlocks * kThreads);
  for (cudaStream_t* created : {&stream, &side}) cudaStreamCreate(created);
  for (cudaEvent_t* created : {&start, &stop, &fence}) cudaEventCreate(created);
  measure("serial", [] { take_turns(false, false); });
  measure("dependent", [] { take_turns(true, false); });
  measure("early", [] { take_turns(true, true); });
  measure_as_graph("graph", [] { take_turns(true, true); });
  measure_as_graph("branches", run_side_by_side);
  return cudaDeviceSynchronize();
}
