// One step of a three-term recurrence in a sparse matrix S, on many columns at once:
//
//   result = scale · S x - previous + share · source
#pragma once

#include "../cpu/threads.h"

namespace rcf::iterative {

template <class T>
struct Recurrence {
  // S, by rows.
  const std::int64_t* starts;
  const int* neighbours;
  const T* values;
  // These are (rows, columns). `previous` may be null, or the result itself.
  const T *x, *previous, *source;
  T* result;
  int rows, columns;
  T scale, share;

  void run(int threads) const {
    [[maybe_unused]] const cpu::FlushSubnormals flush;
    const int useful = cpu::threads_for(double(starts[rows] + rows) * (columns + 8), threads);
    cpu::share_out(useful, (rows + kRowsAtOnce - 1) / kRowsAtOnce, [&](int, std::size_t part) {
      const int first = int(part) * kRowsAtOnce, end = smaller(rows, first + kRowsAtOnce);
      for (int i = first; i < end; ++i) strips<cpu::kRegisterBytes / sizeof(T), 4>(i, 0);
    });
  }

 private:
  static constexpr int kRowsAtOnce = 1024;
  // The rows of x come from all over memory, so they are asked for this many entries ahead.
  static constexpr int kLookAhead = 12, kCacheLine = 64;

  // Covers a row's columns with strips of Count vectors, then with ever narrower ones.
  template <int Width, int Count>
  RCF_INLINE void strips(int i, int column) const {
    for (; column + Width * Count <= columns; column += Width * Count)
      strip<Width, Count>(i, column);
    if constexpr (Count > 1) strips<Width, Count / 2>(i, column);
    else if constexpr (Width > 1) strips<Width / 2, 1>(i, column);
  }

  template <int Width, int Count>
  RCF_INLINE void strip(int i, int column) const {
    using V = std::conditional_t<Width == 1, T, cpu::Vector<T, Width>>;
    const auto at = [&](int piece) { return At<T, V>{column + piece * Width}; };
    const auto row = [&](auto* matrix, int j) { return matrix + std::size_t(j) * columns; };
    V sum[Count] = {};
    for (std::int64_t entry = starts[i], last = starts[rows] - 1; entry < starts[i + 1]; ++entry) {
      const T* coming = row(x, neighbours[smaller(entry + kLookAhead, last)]) + column;
      RCF_UNROLL
      for (int j = 0; j < Width * Count; j += kCacheLine / sizeof(T))
        __builtin_prefetch(coming + j);
      RCF_UNROLL
      for (int j = 0; j < Count; ++j) sum[j] += values[entry] * at(j)(row(x, neighbours[entry]));
    }
    RCF_UNROLL
    for (int j = 0; j < Count; ++j) {
      V total = scale * sum[j] + share * at(j)(row(source, i));
      if (previous) total -= at(j)(row(previous, i));
      at(j).store(row(result, i), total);
    }
  }
};

}  // namespace rcf::iterative
