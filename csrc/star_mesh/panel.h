// Star-mesh elimination of four nodes at a time. For a node v with later neighbours j, l, u:
//
//   down:  d_v = Σ w_vj         π_vj = w_vj / d_v       w_jl += π_vj w_vl
//   up:    t_u = Σ π_vj R_ju    R_vu = t_u + c_v        c_v = 1/d_v - ½ Σ π_vj t_j
//
// The way down never subtracts, and no term on the way up is much larger than the result, so each
// resistance has a small relative error whatever the weights. A panel needs only a few sums over
// the nodes outside it to settle its own 4 × 4 block; after that its columns are independent.
#pragma once

#include "matrix.h"

namespace rcf {

// A dense block of a graph whose first `pivots` nodes are eliminated. Sizes are whole panels.
template <class Number>
struct Front {
  // Weights in the upper triangle on the way down; all resistances after the way up.
  Matrix<Number> matrix;
  // Row v holds 1/d_v on the diagonal and π_v after it. This may be `matrix` itself.
  Matrix<Number> shares;
  int pivots, size;
  // On the way up, a remaining node may stand for a weighted sum of nodes. This row, if there is
  // one, holds the total weight of each; a real node has 1.
  Matrix<Number> masses = {};

  template <class Position, class X>
  RCF_INLINE auto weighed(Position at, X x) const {
    return masses.data ? x * at(masses, 0) : decltype(at(masses, 0)){} + x;
  }
};

// Rows lo..lo+3 have the fill of all earlier nodes. Leaves their shares, and their final weights
// in the lower triangle for the fill of later rows.
template <class Crew, class Number>
RCF_KERNEL void eliminate_panel(Crew crew, const Front<Number> front, int lo) {
  const int hi = lo + kPanel;
  Number outside[kPanel], weight[kPanel][kPanel], share[kPanel][kPanel];
  Divisor<Number> degree[kPanel];

  RCF_UNROLL
  for (int v = 0; v < kPanel; ++v) {
    RCF_UNROLL
    for (int j = v + 1; j < kPanel; ++j) weight[v][j] = front.matrix.get(lo + v, lo + j);
  }
  crew.sums(hi, front.size, outside, [&](auto at, auto* total) {
    RCF_UNROLL
    for (int v = 0; v < kPanel; ++v) total[v] += at(front.matrix, lo + v);
  });

  RCF_UNROLL
  for (int v = 0; v < kPanel; ++v) {
    Number d = outside[v];
    RCF_UNROLL
    for (int j = v + 1; j < kPanel; ++j) d += weight[v][j];
    degree[v] = Divisor<Number>(d);
    share[v][v] = degree[v].divide(constant<Number>(1));
    RCF_UNROLL
    for (int j = v + 1; j < kPanel; ++j) {
      share[v][j] = degree[v].divide(weight[v][j]);
      add_product(outside[j], share[v][j], outside[v]);
      RCF_UNROLL
      for (int l = j + 1; l < kPanel; ++l) add_product(weight[j][l], share[v][j], weight[v][l]);
    }
  }

  crew.each(hi, front.size, [&](auto at) {
    decltype(at(front.matrix, 0)) row[kPanel];
    RCF_UNROLL
    for (int v = 0; v < kPanel; ++v) {
      row[v] = at(front.matrix, lo + v);
      RCF_UNROLL
      for (int u = 0; u < v; ++u) add_product(row[v], share[u][v], row[u]);
    }
    RCF_UNROLL
    for (int v = 0; v < kPanel; ++v) at.store(front.shares, lo + v, degree[v].divide(row[v]));
    at.mirror(front.matrix, lo, row);
  });
  crew.once([&] {
    RCF_UNROLL
    for (int v = 0; v < kPanel; ++v) {
      RCF_UNROLL
      for (int j = v; j < kPanel; ++j) front.shares.set(lo + v, lo + j, share[v][j]);
    }
  });
}

// Row v of `means` holds the part of t that comes from the nodes after the panel, for each of
// them. Writes the panel's resistances to both triangles.
template <class Crew, class Number>
RCF_KERNEL void recover_panel(Crew crew, const Front<Number> front, const Matrix<Number> means,
                              int lo) {
  const int hi = lo + kPanel;
  Number share[kPanel][kPanel], resistance[kPanel][kPanel] = {}, offset[kPanel];
  RCF_UNROLL
  for (int v = 0; v < kPanel; ++v) {
    RCF_UNROLL
    for (int j = v; j < kPanel; ++j) share[v][j] = front.shares.get(lo + v, lo + j);
  }

  // With q over the nodes after the panel and x ≤ v: reach(v, x) becomes Σ R_vq π_xq, and
  // mass(x) is Σ π_xq.
  constexpr int kReaches = kPanel * (kPanel + 1) / 2;
  const auto reach = [](int v, int x) { return v * (v + 1) / 2 + x; };
  const auto mass = [](int x) { return kReaches + x; };
  Number sum[kReaches + kPanel - 1];
  crew.sums(hi, front.size, sum, [&](auto at, auto* total) {
    RCF_UNROLL
    for (int x = 0; x < kPanel; ++x) {
      const auto outward = at(front.shares, lo + x);
      if (x + 1 < kPanel) total[mass(x)] += front.weighed(at, outward);
      RCF_UNROLL
      for (int v = x; v < kPanel; ++v) add_product(total[reach(v, x)], at(means, v), outward);
    }
  });

  RCF_UNROLL
  for (int v = kPanel - 1; v >= 0; --v) {
    RCF_UNROLL
    for (int j = v + 1; j < kPanel; ++j) {
      RCF_UNROLL
      for (int x = 0; x <= v; ++x) add_product(sum[reach(v, x)], share[v][j], sum[reach(j, x)]);
    }
    Number t[kPanel], spread = sum[reach(v, v)];
    RCF_UNROLL
    for (int u = v + 1; u < kPanel; ++u) {
      t[u] = sum[reach(u, v)];
      RCF_UNROLL
      for (int j = v + 1; j < kPanel; ++j) {
        if (j != u) add_product(t[u], share[v][j], resistance[j][u]);
      }
      add_product(spread, share[v][u], t[u]);
    }
    offset[v] = share[v][v] + constant<Number>(-0.5) * spread;
    RCF_UNROLL
    for (int u = v + 1; u < kPanel; ++u) resistance[v][u] = resistance[u][v] = t[u] + offset[v];
    RCF_UNROLL
    for (int x = 0; x < v; ++x) add_product(sum[reach(v, x)], offset[v], sum[mass(x)]);
  }

  crew.each(hi, front.size, [&](auto at) {
    decltype(at(means, 0)) row[kPanel];
    RCF_UNROLL
    for (int v = kPanel - 1; v >= 0; --v) {
      row[v] = at(means, v) + front.weighed(at, offset[v]);
      RCF_UNROLL
      for (int j = v + 1; j < kPanel; ++j) add_product(row[v], share[v][j], row[j]);
    }
    RCF_UNROLL
    for (int v = 0; v < kPanel; ++v) at.store(front.matrix, lo + v, row[v]);
    at.mirror(front.matrix, lo, row);
  });
  crew.once([&] {
    RCF_UNROLL
    for (int v = 0; v < kPanel; ++v) {
      RCF_UNROLL
      for (int u = 0; u < kPanel; ++u) front.matrix.set(lo + v, lo + u, resistance[v][u]);
    }
  });
}

}  // namespace rcf
