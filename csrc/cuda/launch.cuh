// Runs a dense job on the GPU, one thread block a graph, on the caller's stream and without
// waiting.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <string>

#include "team.cuh"

namespace rcf::cuda {

inline constexpr int kMostThreads = 512;

struct Launch {
  std::size_t graphs;
  int device;
  std::uintptr_t stream, scratch;
};

template <class T, class Job, bool Shared>
__global__ void __launch_bounds__(kMostThreads, 1)
    kernel(const Job job, std::size_t graphs, T* scratch, std::size_t each) {
  extern __shared__ __align__(16) unsigned char shared[];
  run_block(job, graphs, Shared ? reinterpret_cast<T*>(shared) : scratch + each * blockIdx.x);
}

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears the error, or the next launch, on any GPU, would report it again.
  throw std::runtime_error(std::string("rcf_torch CUDA kernel: ") + cudaGetErrorString(status));
}

inline int attribute(cudaDeviceAttr which, int device) {
  int value;
  check(cudaDeviceGetAttribute(&value, which, device));
  return value;
}

// Returns 0 once the kernel is queued. A graph too large for shared memory needs scratch memory:
// without any, this returns the bytes to call again with, so that they come from torch's allocator.
//
// The caller restores the current device, with torch's guard. Since CUDA 12, cudaSetDevice makes a
// context, so going back from here would take memory on a GPU that the program never uses.
template <class T, class Job>
std::size_t launch(const Job& job, Launch where) {
  check(cudaSetDevice(where.device));
  Arena<T> measure{nullptr};
  job.template take<Team<T>>(measure);
  const std::size_t bytes = measure.used * sizeof(T);
  const int capacity = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, where.device);
  const std::size_t processors = attribute(cudaDevAttrMultiProcessorCount, where.device);
  const auto stream = reinterpret_cast<cudaStream_t>(where.stream);

  // With graphs to spare, narrow blocks let several share a processor and hide each other's waits.
  const int per_node = where.graphs <= processors ? Row<T>::kLanes : job.n <= kWarp ? 1 : 2;
  const int threads = std::min(kMostThreads, round_up(per_node * job.n, kWarp));

  if (bytes <= std::size_t(capacity)) {
    const auto entry = kernel<T, Job, true>;
    check(cudaFuncSetAttribute(entry, cudaFuncAttributeMaxDynamicSharedMemorySize, capacity));
    const unsigned blocks = std::min<std::size_t>(where.graphs, 1 << 30);
    entry<<<blocks, threads, bytes, stream>>>(job, where.graphs, nullptr, 0);
  } else {
    const unsigned blocks = std::min(where.graphs, 2 * processors);
    if (!where.scratch) return bytes * blocks;
    kernel<T, Job, false><<<blocks, threads, 0, stream>>>(
        job, where.graphs, reinterpret_cast<T*>(where.scratch), measure.used);
  }
  check(cudaGetLastError());
  return 0;
}

}  // namespace rcf::cuda
