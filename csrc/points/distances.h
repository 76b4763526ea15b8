// Squared distances between chosen rows, and their gradient.
#pragma once

#include "../cpu/team.h"
#include "../sparse/simple_graph.h"

namespace rcf::points {

template <class T>
struct Pairs {
  const T* x;
  int rows, dimensions;
  const std::int64_t* ends;  // (2, count)
  std::size_t count;

  // With other rows `y` it gives Σ (x_a - x_b)(y_a - y_b).
  void measure(const T* y, T* distance, int threads) const {
    in_parts(count, threads, [&](std::size_t lo, std::size_t hi) {
      for (std::size_t p = lo; p < hi; ++p) {
        const T *a = x + end(p, 0) * dimensions, *b = x + end(p, 1) * dimensions;
        const T *c = y + (a - x), *d = y + (b - x);
        distance[p] = along().sum([&](auto at) { return (at(a) - at(b)) * (at(c) - at(d)); });
      }
    });
  }

  // Adds to `gradient`. Each thread owns some of its rows, so the sums keep their order.
  void pull_back(const T* incoming, T* gradient, int threads) const {
    in_parts(rows, threads, [&](std::size_t lo, std::size_t hi) {
      for (std::size_t p = 0; p < count; ++p) {
        for (const int side : {0, 1}) {
          const std::size_t own = end(p, side);
          if (own < lo || own >= hi) continue;
          const T *a = x + own * dimensions, *b = x + end(p, !side) * dimensions;
          T *sum = gradient + own * dimensions, factor = 2 * incoming[p];
          along().each([&](auto at) { at.store(sum, at(sum) + factor * (at(a) - at(b))); });
        }
      }
    });
  }

 private:
  cpu::Row<T> along() const { return {dimensions}; }
  std::size_t end(std::size_t p, int side) const {
    return sparse::checked_node(ends[side * count + p], rows);
  }

  template <class Body>
  void in_parts(std::size_t items, int threads, Body body) const {
    const int parts = cpu::threads_for(double(count) * (dimensions + 30), threads);
    cpu::in_parallel(parts,
                     [&](int part) { body(items * part / parts, items * (part + 1) / parts); });
  }
};

}  // namespace rcf::points
