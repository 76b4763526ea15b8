// The way down of star-mesh elimination, four nodes at a time. For a node v with later neighbours
// j, l and a conductance g_v to the ground:
//
//   d_v = g_v + Σ w_vj      π_vj = w_vj / d_v      w_jl += π_vj w_vl      g_j += π_vj g_v
//
// It never subtracts. A panel needs only a few sums over the nodes outside it to settle its own
// 4 × 4 block; after that its columns are independent.
#pragma once

#include "front.h"

namespace rcf {

// d_v, from the sum of its weights and its entry of GroundedFront::ground.
template <class T>
RCF_INLINE T with_ground(T weights, T ground) {
  return weights + ground;
}
template <class T>
RCF_INLINE Dual<T> with_ground(Dual<T> weights, Dual<T> ground) {
  return {weights.value + ground.value, ground.tangent};
}

// What a node j takes from an eliminated one, which has this ground, and this weight to j.
template <class V, class T>
RCF_INLINE void inherit_ground(V& ground_of_j, V share, V, T ground) {
  ground_of_j += share * ground;
}
template <class V, class T>
RCF_INLINE void inherit_ground(Dual<V>& ground_of_j, Dual<V> share, Dual<V> weight,
                               Dual<T> ground) {
  ground_of_j.value += share.value * ground.value;
  ground_of_j.tangent -= (share * weight).tangent;
}

// Rows lo..lo+3 have the fill of all earlier nodes. Leaves their shares, and their final weights
// in the lower triangle for the fill of later rows.
template <class PanelLanes, class AnyFront>
RCF_KERNEL void eliminate_panel(PanelLanes lanes, const AnyFront front, int lo) {
  using Number = typename AnyFront::Number;
  const int hi = lo + kPanel;
  Number outside[kPanel], weight[kPanel][kPanel], share[kPanel][kPanel];
  [[maybe_unused]] Number ground[kPanel];
  Divisor<Number> degree[kPanel];

  RCF_UNROLL
  for (int v = 0; v < kPanel; ++v) {
    RCF_UNROLL
    for (int j = v + 1; j < kPanel; ++j) weight[v][j] = front.matrix.get(lo + v, lo + j);
    if constexpr (AnyFront::kIsGrounded) ground[v] = front.ground.get(0, lo + v);
  }
  lanes.sums(hi, front.size, outside, [&](auto at, auto* total) {
    RCF_UNROLL
    for (int v = 0; v < kPanel; ++v) total[v] += at(front.matrix, lo + v);
  });

  RCF_UNROLL
  for (int v = 0; v < kPanel; ++v) {
    Number d = outside[v];
    RCF_UNROLL
    for (int j = v + 1; j < kPanel; ++j) d += weight[v][j];
    if constexpr (AnyFront::kIsGrounded) d = with_ground(d, ground[v]);
    degree[v] = Divisor<Number>(d);
    share[v][v] = degree[v].divide(constant<Number>(1));
    RCF_UNROLL
    for (int j = v + 1; j < kPanel; ++j) {
      share[v][j] = degree[v].divide(weight[v][j]);
      add_product(outside[j], share[v][j], outside[v]);
      if constexpr (AnyFront::kIsGrounded) {
        inherit_ground(ground[j], share[v][j], weight[v][j], ground[v]);
      }
      RCF_UNROLL
      for (int l = j + 1; l < kPanel; ++l) add_product(weight[j][l], share[v][j], weight[v][l]);
    }
  }

  lanes.each(hi, front.size, [&](auto at) {
    decltype(at(front.matrix, 0)) row[kPanel], outward[kPanel];
    RCF_UNROLL
    for (int v = 0; v < kPanel; ++v) {
      row[v] = at(front.matrix, lo + v);
      RCF_UNROLL
      for (int u = 0; u < v; ++u) add_product(row[v], share[u][v], row[u]);
    }
    RCF_UNROLL
    for (int v = 0; v < kPanel; ++v) {
      at.store(front.shares, lo + v, outward[v] = degree[v].divide(row[v]));
    }
    if constexpr (AnyFront::kIsGrounded) {
      auto later = at(front.ground, 0);
      RCF_UNROLL
      for (int v = 0; v < kPanel; ++v) inherit_ground(later, outward[v], row[v], ground[v]);
      at.store(front.ground, 0, later);
    }
    at.mirror(front.matrix, lo, row);
  });
  lanes.once([&] {
    RCF_UNROLL
    for (int v = 0; v < kPanel; ++v) {
      RCF_UNROLL
      for (int j = v; j < kPanel; ++j) front.shares.set(lo + v, lo + j, share[v][j]);
    }
  });
}

}  // namespace rcf
