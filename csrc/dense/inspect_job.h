// One look at a batch of matrices, for what Python would check in many passes.
#pragma once

#include <cstdint>
#include <cstring>

#include "job.h"

namespace rcf {

// Whether the processor, which is flushing subnormals, would lose this weight.
template <class T>
RCF_INLINE bool reads_as_zero(T weight) {
  std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t> bits;
  memcpy(&bits, &weight, sizeof bits);
  return bits - 1 < (decltype(bits)(1) << (std::numeric_limits<T>::digits - 1)) - 1;
}

// For each graph: whether it needs a closer look, the inverse of its smallest edge weight, and its
// largest.
template <class T>
struct Inspect {
  const T* weight;
  T* report;
  int n;
  double tolerance;

  struct Room {
    T *faulty, *longest, *largest;
  };

  double work() const { return 4.0 * n * n; }

  template <class Team>
  RCF_INLINE Room take(Arena<T>& arena) const {
    return {arena.take(n), arena.take(n), arena.take(n)};
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t graph, const Room& room) const {
    const T* w = nth_square(weight, graph, n);
    team.rows(n, [&](int i, auto row) {
      const auto mine = [&](auto at) { return at(w + i * n); };
      const auto edge = [&](auto at) { return only(at.index() != T(i), mine(at)); };
      row.put(room.faulty[i], row.max([&](auto at) {
        return (mine(at) >= 0) & (mine(at) < kInfinity<T>) ? at.all(0) : at.all(1);
      }));
      row.put(room.largest[i], row.max(edge));
      row.put(room.longest[i], row.max([&](auto at) { return only(edge(at) > 0, 1 / edge(at)); }));
    });
    team.upper_pairs(n, [&](int i, int j) {
      const T there = w[i * n + j], back = w[j * n + i];
      const bool differ = magnitude(there - back) > T(tolerance) * larger(there, back);
      if (differ | reads_as_zero(there) | reads_as_zero(back)) team.flag(room.faulty[i]);
    });
    team.rows(n, [&](int i, auto row) {
      if (i != 0) return;
      row.put(report[3 * graph], row.max([&](auto at) { return at(room.faulty); }));
      row.put(report[3 * graph + 1], row.max([&](auto at) { return at(room.longest); }));
      row.put(report[3 * graph + 2], row.max([&](auto at) { return at(room.largest); }));
    });
  }
};

}  // namespace rcf
