// The team on the GPU: one thread block. Every sum has a fixed order, so results are deterministic.
#pragma once

#include "../star_mesh/matrix.h"

namespace rcf::cuda {

inline constexpr int kWarp = 32;

inline constexpr unsigned kAllLanes = ~0u;

// Combines x over each aligned group of Width lanes, and gives all of them the result. `lanes` are
// those that are sure to take part; shuffles overlap only where that is the whole warp.
template <int Width, class T, class Combine>
RCF_KERNEL T across_lanes(unsigned lanes, T x, Combine combine) {
  RCF_UNROLL
  for (int step = Width / 2; step > 0; step /= 2) x = combine(x, __shfl_xor_sync(lanes, x, step));
  return x;
}

template <int Width, class T>
RCF_KERNEL T lane_sum(unsigned lanes, T x) {
  return across_lanes<Width>(lanes, x, [](T a, T b) { return a + b; });
}
template <int Width, class T>
RCF_KERNEL Dual<T> lane_sum(unsigned lanes, Dual<T> x) {
  return {lane_sum<Width>(lanes, x.value), lane_sum<Width>(lanes, x.tangent)};
}

// The lanes that work along one row. Each keeps its own columns from pass to pass.
template <class T>
struct Row {
  static constexpr int kLanes = 8, kTogether = 5;
  int n, lane;
  unsigned group;

  // The same lanes, along a row of another length.
  RCF_KERNEL Row along(int length) const { return {length, lane, group}; }

  template <class F>
  RCF_KERNEL void each(F f, int from = 0) const {
    int j = from + lane;
    // Without a branch between them, the loads of several columns are in flight together.
    RCF_ROLLED
    for (; j + (kTogether - 1) * kLanes < n; j += kTogether * kLanes) {
      RCF_UNROLL
      for (int piece = 0; piece < kTogether; ++piece) f(At<T>{j + piece * kLanes});
    }
    RCF_ROLLED
    for (; j < n; j += kLanes) f(At<T>{j});
  }

  template <int Count, class F>
  RCF_KERNEL void sums(T (&totals)[Count], F f) const {
    RCF_UNROLL
    for (int i = 0; i < Count; ++i) totals[i] = 0;
    each([&](auto at) { f(at, totals); });
    RCF_UNROLL
    for (int i = 0; i < Count; ++i) totals[i] = lane_sum<kLanes>(group, totals[i]);
  }

  template <class F>
  RCF_KERNEL T sum(F f) const {
    return single_sum<T>(*this, f);
  }

  template <class F>
  RCF_KERNEL T max(F f, int from = 0) const {
    T top = 0;
    each([&](auto at) { top = larger<T>(f(at), top); }, from);
    return across_lanes<kLanes>(group, top, [](T a, T b) { return larger(a, b); });
  }

  // Writes as the lane that owns `column`, for a target inside the row itself.
  RCF_KERNEL void put(T& target, T value, int column = 0) const {
    if (lane == column % kLanes) target = value;
  }
};

// The warp that works along one panel.
template <class T>
struct PanelLanes {
  template <class F>
  RCF_KERNEL void each(int lo, int hi, F f) const {
    RCF_ROLLED
    for (int j = lo + threadIdx.x; j < hi; j += kWarp) f(At<T>{j});
  }

  template <class Number, int Count, class F>
  RCF_KERNEL void sums(int lo, int hi, Number (&totals)[Count], F f) const {
    RCF_UNROLL
    for (int i = 0; i < Count; ++i) totals[i] = Number{};
    each(lo, hi, [&](auto at) { f(at, totals); });
    RCF_UNROLL
    for (int i = 0; i < Count; ++i) totals[i] = lane_sum<kWarp>(kAllLanes, totals[i]);
  }

  template <class F>
  RCF_KERNEL void once(F f) const {
    __syncwarp();
    if (threadIdx.x == 0) f();
  }
};

// Four consecutive numbers of a row, read with wide loads.
template <class T>
RCF_KERNEL void load_quad(Matrix<T> m, int i, int j, T (&quad)[kPanel]) {
  const Quad<T> loaded = *reinterpret_cast<const Quad<T>*>(m[i] + j);
  RCF_UNROLL
  for (int k = 0; k < kPanel; ++k) quad[k] = loaded.at[k];
}

template <class T>
RCF_KERNEL void load_quad(Matrix<Dual<T>> m, int i, int j, Dual<T> (&quad)[kPanel]) {
  T values[kPanel], tangents[kPanel];
  load_quad(m.values(), i, j, values);
  load_quad(m.tangents(), i, j, tangents);
  RCF_UNROLL
  for (int k = 0; k < kPanel; ++k) quad[k] = {values[k], tangents[k]};
}

template <class T>
RCF_KERNEL void load_quad(Transposed<T> m, int i, int j, T (&quad)[kPanel]) {
  RCF_UNROLL
  for (int k = 0; k < kPanel; ++k) quad[k] = m.stored[j + k][i];
}

template <class T>
struct Team {
  static constexpr bool kBlocksForCache = false;

  template <class F>
  RCF_KERNEL void items(int n, F f) const {
    for (int i = threadIdx.x; i < n; i += blockDim.x) f(i);
    __syncthreads();
  }

  template <class F>
  RCF_KERNEL void rows(int n, F f) const {
    constexpr int kLanes = Row<T>::kLanes;
    const int lane = threadIdx.x % kLanes;
    const Row<T> row{n, lane, kAllLanes >> (kWarp - kLanes) << (threadIdx.x % kWarp - lane)};
    RCF_ROLLED
    for (int i = threadIdx.x / kLanes; i < n; i += blockDim.x / kLanes) f(i, row);
    __syncthreads();
  }

  template <class F>
  RCF_KERNEL void pairs(int n, F f) const {
    rows(n, [&](int i, auto row) { row.each([&](auto at) { f(i, at.column); }); });
  }

  template <class F>
  RCF_KERNEL void upper_pairs(int n, F f) const {
    rows(n, [&](int i, auto row) { row.each([&](auto at) { f(i, at.column); }, i); });
  }

  RCF_KERNEL void flag(T& target) const { atomicAdd(&target, T(1)); }

  template <class F>
  RCF_KERNEL void panel(F f) const {
    if (threadIdx.x < kWarp) f(PanelLanes<T>{});
    __syncthreads();
  }

  // For one panel of rows. Neighbouring lanes share a column and split its depth between them.
  template <class Number, class Left>
  RCF_KERNEL void product(Matrix<Number> c, Left a, Matrix<Number> b, Shape shape,
                          Store store) const {
    if (shape.depth == 0 || shape.columns == 0) return;
    constexpr int kSlices = 2;
    const int slice = threadIdx.x % kSlices, lanes = round_up(shape.columns * kSlices, kWarp);
    RCF_ROLLED
    for (int lane = threadIdx.x; lane < lanes; lane += blockDim.x) {
      const int j = smaller(lane / kSlices, shape.columns - 1);
      Number sum[kPanel] = {};
      RCF_ROLLED
      for (int k = slice * kPanel; k < shape.depth; k += kSlices * kPanel) {
        Number left[kPanel], right[kPanel];
        RCF_UNROLL
        for (int l = 0; l < kPanel; ++l) right[l] = b.get(k + l, j);
        RCF_UNROLL
        for (int i = 0; i < kPanel; ++i) {
          load_quad(a, i, k, left);
          RCF_UNROLL
          for (int l = 0; l < kPanel; ++l) add_product(sum[i], left[l], right[l]);
        }
      }
      RCF_UNROLL
      for (int i = 0; i < kPanel; ++i) sum[i] = lane_sum<kSlices>(kAllLanes, sum[i]);
      if (slice != 0 || lane / kSlices != j) continue;
      RCF_UNROLL
      for (int i = 0; i < kPanel; ++i) {
        if (store == Store::kAdd) sum[i] += c.get(i, j);
      }
      RCF_UNROLL
      for (int i = 0; i < kPanel; ++i) c.set(i, j, sum[i]);
    }
    __syncthreads();
  }

  // c = a b for size × size matrices. Each thread takes a panel of one column.
  RCF_KERNEL void square_product(Matrix<T> c, Matrix<T> a, Matrix<T> b, int size) const {
    RCF_ROLLED
    for (int item = threadIdx.x; item < size / kPanel * size; item += blockDim.x) {
      const int top = item / size * kPanel, j = item % size;
      T sum[kPanel] = {}, left[kPanel];
      RCF_ROLLED
      for (int k = 0; k < size; k += kPanel) {
        RCF_UNROLL
        for (int i = 0; i < kPanel; ++i) {
          load_quad(a, top + i, k, left);
          RCF_UNROLL
          for (int l = 0; l < kPanel; ++l) sum[i] += left[l] * b[k + l][j];
        }
      }
      RCF_UNROLL
      for (int i = 0; i < kPanel; ++i) c[top + i][j] = sum[i];
    }
    __syncthreads();
  }
};

// The body of every kernel: this block's graphs, one after another, in `memory`.
template <class T, class Job>
RCF_KERNEL void run_block(const Job& job, std::size_t graphs, T* memory) {
  Team<T> team;
  Arena<T> arena{memory};
  const auto room = job.template take<Team<T>>(arena);
  for (std::size_t graph = blockIdx.x; graph < graphs; graph += gridDim.x) {
    job.run(team, graph, room);
  }
}

}  // namespace rcf::cuda
