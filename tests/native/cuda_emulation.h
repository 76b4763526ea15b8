// Runs CUDA kernel source on the CPU, with a thread for each CUDA thread, so that ThreadSanitizer
// sees a missing barrier and AddressSanitizer a stray access.
#pragma once

#include <atomic>
#include <barrier>
#include <bit>
#include <map>
#include <thread>
#include <vector>

struct Dim {
  unsigned x;
};
inline thread_local Dim threadIdx;
inline Dim blockIdx, blockDim, gridDim;

namespace emulation {

inline constexpr unsigned kWarp = 32;

// One barrier for the block, and one for each aligned group of lanes, by (first thread, width).
inline std::map<std::pair<unsigned, unsigned>, std::barrier<>> barriers;
inline std::vector<double> mailbox;

inline void meet(unsigned width) {
  barriers.at({threadIdx.x / width * width, width}).arrive_and_wait();
}

template <class Kernel>
void launch(unsigned blocks, unsigned threads, Kernel kernel) {
  gridDim = {blocks}, blockDim = {threads};
  mailbox.resize(threads);
  barriers.clear();
  barriers.try_emplace({0, threads}, threads);
  for (unsigned width = 1; width <= kWarp; width *= 2) {
    for (unsigned first = 0; first < threads; first += width) {
      barriers.try_emplace({first, width}, width);
    }
  }
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    std::vector<std::jthread> block;
    for (unsigned i = 0; i < threads; ++i) block.emplace_back([=] { threadIdx = {i}, kernel(); });
  }
}

}  // namespace emulation

inline void __syncthreads() { emulation::meet(blockDim.x); }
inline void __syncwarp() { emulation::meet(emulation::kWarp); }

template <class T>
T __shfl_xor_sync(unsigned group, T value, int lanes) {
  emulation::mailbox[threadIdx.x] = value;
  emulation::meet(std::popcount(group));
  const T received = T(emulation::mailbox[threadIdx.x ^ lanes]);
  emulation::meet(std::popcount(group));
  return received;
}

template <class T>
void atomicAdd(T* target, T value) {
  std::atomic_ref<T>(*target).fetch_add(value);
}
