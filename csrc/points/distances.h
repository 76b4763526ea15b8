// Squared distances between chosen rows, and their gradient.
#pragma once

#include <numeric>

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

// Summed in float64 and in one fixed order, so that it depends on nothing but the two rows.
template <class T>
double precise_squared_distance(const T* a, const T* b, int dimensions) {
  constexpr int kSums = 16;  // Independent sums fill the vector registers.
  double sums[kSums] = {};
  const auto add = [&](int first, int count) {
    for (int j = 0; j < count; ++j) {
      const double difference = double(a[first + j]) - double(b[first + j]);
      sums[j] += difference * difference;
    }
  };
  const int whole = dimensions - dimensions % kSums;
  for (int first = 0; first < whole; first += kSums) add(first, kSums);
  add(whole, dimensions - whole);
  return std::accumulate(sums, sums + kSums, 0.0);
}

// From each query to the keys that its row of `listed` (query_count, length) names.
template <class T>
void distances_to_keys(const T* queries, const T* keys, const std::int64_t* listed,
                       double* distance, std::size_t query_count, int key_count, int dimensions,
                       std::size_t length, int threads) {
  const int parts = cpu::threads_for(double(query_count * length) * (dimensions + 30), threads);
  cpu::in_parallel(parts, [&](int part) {
    for (auto i = query_count * part / parts; i < query_count * (part + 1) / parts; ++i) {
      for (std::size_t entry = i * length; entry < (i + 1) * length; ++entry) {
        const std::size_t key = sparse::checked_node(listed[entry], key_count);
        distance[entry] =
            precise_squared_distance(queries + i * dimensions, keys + key * dimensions, dimensions);
      }
    }
  });
}

}  // namespace rcf::points
