// The team on the CPU: SIMD lanes, and OpenMP threads where one graph has enough work for them.
#pragma once

#include "product.h"
#include "threads.h"

namespace rcf::cpu {

// The lanes that work along one row.
template <class T>
struct Row {
  using V = Vector<T, smaller(32, kRegisterBytes) / sizeof(T)>;
  int n;

  // The same lanes, along a row of another length.
  RCF_INLINE Row along(int length) const { return {length}; }

  template <class F>
  RCF_INLINE void each(F f) const {
    int j = 0;
    for (; j + kLanes<V> <= n; j += kLanes<V>) f(At<T, V>{j});
    for (; j < n; ++j) f(At<T>{j});
  }

  template <int Count, class F>
  RCF_INLINE void sums(T (&totals)[Count], F f) const {
    V lanes[Count] = {};
    int j = 0;
    for (; j + kLanes<V> <= n; j += kLanes<V>) f(At<T, V>{j}, lanes);
    RCF_UNROLL
    for (int i = 0; i < Count; ++i) totals[i] = lane_sum(lanes[i]);
    for (; j < n; ++j) f(At<T>{j}, totals);
  }

  template <class F>
  RCF_INLINE T sum(F f) const {
    return single_sum<T>(*this, f);
  }

  // At least 0.
  template <class F>
  RCF_INLINE T max(F f, int j = 0) const {
    V lanes{};
    for (; j + kLanes<V> <= n; j += kLanes<V>) lanes = larger(f(At<T, V>{j}), lanes);
    T top = lane_max(lanes);
    for (; j < n; ++j) top = larger<T>(f(At<T>{j}), top);
    return top;
  }

  RCF_INLINE void put(T& target, T value, int = 0) const { target = value; }
};

// The lanes that work along one panel, a 4 × 4 tile at a time.
template <class T>
struct PanelLanes {
  using V = Vector<T, kPanel>;

  template <class F>
  RCF_INLINE void each(int lo, int hi, F f) const {
    for (int j = lo; j < hi; j += kPanel) f(At<T, V>{j});
  }

  template <class Number, int Count, class F>
  RCF_INLINE void sums(int lo, int hi, Number (&totals)[Count], F f) const {
    RCF_UNROLL
    for (int i = 0; i < Count; ++i) totals[i] = Number{};
    for (; lo < hi; lo += kLongestSum) {
      std::conditional_t<kPlanes<Number> == 1, V, Dual<V>> partial[Count] = {};
      each(lo, smaller(hi, lo + kLongestSum), [&](auto at) { f(at, partial); });
      RCF_UNROLL
      for (int i = 0; i < Count; ++i) totals[i] += lane_sum(partial[i]);
    }
  }

  template <class F>
  RCF_INLINE void once(F f) const {
    f();
  }
};

template <class T>
struct Team {
  static constexpr bool kBlocksForCache = true;
  int threads;
  Monitor* monitor;

  template <class F>
  void items(int n, F f) const {
    for (int i = 0; i < n; ++i) f(i);
  }

  template <class F>
  void rows(int n, F f) const {
    bands(n, [&](int lo, int hi) __attribute__((flatten)) {
      for (int i = lo; i < hi; ++i) f(i, Row<T>{n});
    });
  }

  // For bodies that read both (i, j) and (j, i).
  template <class F>
  void pairs(int n, F f) const {
    tiles<false>(n, f);
  }

  // The same for at least the pairs with i < j.
  template <class F>
  void upper_pairs(int n, F f) const {
    tiles<true>(n, f);
  }

  // Sets a per-row flag from inside pairs().
  void flag(T& target) const { target = 1; }

  template <class F>
  __attribute__((flatten, noinline)) void panel(F f) const {
    f(PanelLanes<T>{});
  }

  template <class Number, class Left>
  void product(Matrix<Number> c, Left a, Matrix<Number> b, Shape shape, Store store) const {
    if (shape.depth == 0 || shape.columns == 0) return;
    const double work = double(shape.rows) * shape.columns * shape.depth;
    if (work > kWorkPerThread) monitor->poll();
    // In a large front the threads are awake and hold a part of it each, so they cost less to use.
    // A small one would only travel between their caches.
    const int eagerness = c.stride < kLargeFront ? 1 : 4 * (2 * kPlanes<Number> - 1);
    const int parts = threads_for(eagerness * work, threads);
    if (parts == 1) return cpu::product(c, a, b, shape, store);
    const int width = round_up((shape.columns + parts - 1) / parts, 8);
    in_parallel(parts, [&](int part) {
      const int lo = part * width, columns = smaller(width, shape.columns - lo);
      if (columns <= 0) return;
      cpu::product(c.from(0, lo), a, b.from(0, lo), {shape.rows, columns, shape.depth}, store);
    });
  }

  // c = a b for size × size matrices. Each thread takes whole rows.
  void square_product(Matrix<T> c, Matrix<T> a, Matrix<T> b, int size) const {
    const int block = size <= kLargestWithoutBlas ? 32 : 256;
    const int parts = threads_for(double(size) * size * size, threads);
    share_out(parts, (size + block - 1) / block, [&](int, std::size_t index) {
      const int lo = int(index) * block;
      cpu::product(c.from(lo, 0), a.from(lo, 0), b, {smaller(block, size - lo), size, size},
                   Store::kAssign);
      if (size > kLargestWithoutBlas) monitor->poll();
    });
  }

 private:
  static constexpr int kBand = 32, kLargeFront = 384;

  template <class F>
  void bands(int n, F f) const {
    const int parts = threads_for(16.0 * n * n, threads);
    in_parallel(parts, [&](int part) {
      for (int lo = part * kBand; lo < n; lo += parts * kBand) f(lo, smaller(n, lo + kBand));
    });
  }

  template <bool Upper, class F>
  void tiles(int n, F f) const {
    bands(n, [&](int lo, int hi) __attribute__((flatten)) {
      const int width = n <= 128 ? n : 8;
      for (int left = Upper ? lo : 0; left < n; left += width) {
        const int right = smaller(n, left + width);
        for (int i = lo; i < hi; ++i) {
          for (int j = Upper ? larger(left, i) : left; j < right; ++j) f(i, j);
        }
      }
    });
  }
};

}  // namespace rcf::cpu
