// Solving with the shares of a front. For a node v with later neighbours j:
//
//   down:  b_j += π_vj b_v          up:  x_v = b_v / d_v + Σ π_vj x_j
//
// Sources of one sign are never subtracted. The last node of a component without ground gets 0.
#pragma once

#include "sweeps.h"

namespace rcf {

// `values` has a row for each node of the front, which holds its sources and then its potentials.
template <class T>
struct Substitution {
  Matrix<T> shares, values;
  int pivots, size, columns;  // all in whole panels

  template <class Team>
  RCF_KERNEL void down(Team& team) const {
    with_top_block<Team>(size, [&](auto block) { down_rows<decltype(block)::value>(team, 0, size); });
  }

  // The rows after the pivots must hold their potentials.
  template <class Team>
  RCF_KERNEL void up(Team& team) const {
    team.rows(pivots, [&](int v, auto row) {
      const T inverse_degree = shares[v][v];
      row.along(columns).each([&](auto at) { at.store(values, v, inverse_degree * at(values, v)); });
    });
    with_top_block<Team>(
        size, [&](auto block) { up_rows<decltype(block)::value>(team, 0, pivots, size); });
  }

 private:
  // Rows lo..hi-1 have the sources of the nodes before lo.
  template <int Block, class Team>
  RCF_KERNEL void down_rows(Team& team, int lo, int hi) const {
    for (int a = lo, b; a < hi; a = b) {
      const bool pivoting = a < pivots;
      b = smaller(a + Block, pivoting ? smaller(hi, pivots) : hi);
      team.product(values.from(a, 0), Transposed<T>{shares.from(lo, a)}, values.from(lo, 0),
                   {b - a, columns, smaller(a, pivots) - lo}, Store::kAdd);
      if (!pivoting) continue;
      if constexpr (Block == kPanel) inside_panel<true>(team, a);
      else down_rows<kNextBlock<Block>>(team, a, b);
    }
  }

  // Rows lo..hi-1 have the potentials of the nodes from `end` on.
  template <int Block, class Team>
  RCF_KERNEL void up_rows(Team& team, int lo, int hi, int end) const {
    for (int b = hi, a; b > lo; b = a) {
      a = larger(lo, b - Block);
      team.product(values.from(a, 0), shares.from(a, b), values.from(b, 0),
                   {b - a, columns, end - b}, Store::kAdd);
      if constexpr (Block == kPanel) inside_panel<false>(team, a);
      else up_rows<kNextBlock<Block>>(team, a, b, b);
    }
  }

  template <bool Down, class Team>
  RCF_KERNEL void inside_panel(Team& team, int lo) const {
    team.panel([&](auto lanes) {
      T share[kPanel][kPanel];
      load_panel_shares(shares, lo, share);
      lanes.each(0, columns, [&](auto at) {
        decltype(at(values, 0)) row[kPanel];
        RCF_UNROLL
        for (int step = 0; step < kPanel; ++step) {
          const int v = Down ? step : kPanel - 1 - step;
          row[v] = at(values, lo + v);
          RCF_UNROLL
          for (int u = 0; u < kPanel; ++u) {
            if (Down ? u < v : u > v) row[v] += share[smaller(u, v)][larger(u, v)] * row[u];
          }
          at.store(values, lo + v, row[v]);
        }
      });
    });
  }
};

}  // namespace rcf
