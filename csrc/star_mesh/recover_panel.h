// The way up, four nodes at a time. For a node v with later neighbours j, u:
//
//   resistances:       t_u = Σ π_vj R_ju     R_vu = t_u + c_v     c_v = 1/d_v - ½ Σ π_vj t_j
//   Green's function:  Z_vu = Σ π_vj Z_ju    Z_vv = 1/d_v + Σ π_vj Z_jv
//
// No term is much larger than the result, so each has a small relative error whatever the weights.
#pragma once

#include "front.h"

namespace rcf {

// The sums Σ X_vq π_xq, with q over the nodes after a panel, for its nodes x ≤ v.
inline constexpr int kReaches = kPanel * (kPanel + 1) / 2;
RCF_INLINE constexpr int reach(int v, int x) { return v * (v + 1) / 2 + x; }

template <class Number>
RCF_KERNEL void load_panel_shares(const Matrix<Number> shares, int lo,
                                  Number (&share)[kPanel][kPanel]) {
  RCF_UNROLL
  for (int v = 0; v < kPanel; ++v) {
    RCF_UNROLL
    for (int j = v; j < kPanel; ++j) share[v][j] = shares.get(lo + v, lo + j);
  }
}

template <class PanelLanes, class Number>
RCF_KERNEL void store_panel_block(PanelLanes lanes, const Matrix<Number> matrix, int lo,
                                  const Number (&block)[kPanel][kPanel]) {
  lanes.once([&] {
    RCF_UNROLL
    for (int v = 0; v < kPanel; ++v) {
      RCF_UNROLL
      for (int u = 0; u < kPanel; ++u) matrix.set(lo + v, lo + u, block[v][u]);
    }
  });
}

// Row v of `means` holds the part of t that comes from the nodes after the panel, for each of
// them. Writes the panel's resistances to both triangles.
template <class PanelLanes, class Number>
RCF_KERNEL void recover_panel(PanelLanes lanes, const Front<Number> front, const Matrix<Number> means,
                              int lo) {
  const int hi = lo + kPanel;
  Number share[kPanel][kPanel], resistance[kPanel][kPanel] = {}, offset[kPanel];
  load_panel_shares(front.shares, lo, share);

  // reach(v, x) starts with the means in place of R, and mass(x) is Σ π_xq.
  const auto mass = [](int x) { return kReaches + x; };
  Number sum[kReaches + kPanel - 1];
  lanes.sums(hi, front.size, sum, [&](auto at, auto* total) {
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

  lanes.each(hi, front.size, [&](auto at) {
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
  store_panel_block(lanes, front.matrix, lo, resistance);
}

// The same for Green's function. Nothing is subtracted.
template <class PanelLanes, class Number>
RCF_KERNEL void recover_panel(PanelLanes lanes, const GroundedFront<Number> front,
                              const Matrix<Number> means, int lo) {
  Number share[kPanel][kPanel], green[kPanel][kPanel], sum[kReaches];
  load_panel_shares(front.shares, lo, share);
  lanes.sums(lo + kPanel, front.size, sum, [&](auto at, auto* total) {
    decltype(at(means, 0)) row[kPanel];
    RCF_UNROLL
    for (int v = kPanel - 1; v >= 0; --v) {
      row[v] = at(means, v);
      RCF_UNROLL
      for (int j = v + 1; j < kPanel; ++j) add_product(row[v], share[v][j], row[j]);
    }
    RCF_UNROLL
    for (int x = 0; x < kPanel; ++x) {
      const auto outward = at(front.shares, lo + x);
      RCF_UNROLL
      for (int v = x; v < kPanel; ++v) add_product(total[reach(v, x)], row[v], outward);
      at.store(front.matrix, lo + x, row[x]);
    }
    at.mirror(front.matrix, lo, row);
  });

  RCF_UNROLL
  for (int v = kPanel - 1; v >= 0; --v) {
    green[v][v] = share[v][v] + sum[reach(v, v)];
    RCF_UNROLL
    for (int u = v + 1; u < kPanel; ++u) {
      Number z = sum[reach(u, v)];
      RCF_UNROLL
      for (int j = v + 1; j < kPanel; ++j) add_product(z, share[v][j], green[j][u]);
      green[v][u] = green[u][v] = z;
      add_product(green[v][v], share[v][u], z);
    }
  }
  store_panel_block(lanes, front.matrix, lo, green);
}

}  // namespace rcf
