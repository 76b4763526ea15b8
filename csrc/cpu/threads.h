// OpenMP threads, which on Linux are the ones that torch uses.
#pragma once

#include <exception>
#include <vector>

#include "monitor.h"
#include "simd.h"

namespace rcf::cpu {

// Fewer operations than this are done sooner than a sleeping thread wakes.
inline constexpr double kWorkPerThread = 1e6;

inline int threads_for(double work, int available) {
  return int(larger(1.0, smaller(double(available), work / kWorkPerThread)));
}

// Calls body(part) for each part, on a thread each, and passes on the first part's failure.
template <class Body>
void in_parallel(int parts, Body body) {
  if (parts == 1) return body(0);
  std::vector<std::exception_ptr> failures(parts);
  // No num_threads: GCC's runtime ends the threads that a smaller team leaves out, and starts new
  // ones for the next large team.
#pragma omp parallel for schedule(static, 1)
  for (int part = 0; part < parts; ++part) {
    [[maybe_unused]] const FlushSubnormals flush;
    try {
      body(part);
    } catch (...) {
      failures[part] = std::current_exception();
    }
  }
  for (const auto& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

// Calls body(thread, item) for each item, on whichever thread is free.
template <class Body>
void share_out(int threads, std::size_t items, Body body) {
  std::atomic<std::size_t> next = 0;
  in_parallel(threads, [&](int thread) {
    for (std::size_t item; (item = next++) < items;) body(thread, item);
  });
}

}  // namespace rcf::cpu
