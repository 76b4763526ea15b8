// The two sweeps over a front, blocked so that nearly all their work is matrix products.
//
// Everything here is written against a *team*: the threads that share one graph. cpu/team.h and
// cuda/team.cuh provide one each. Every call on a team ends with all its members in step.
#pragma once

#include "eliminate_panel.h"
#include "recover_panel.h"

namespace rcf {

inline constexpr int kOuterBlock = 192;
inline constexpr int kInnerBlock = 24;

template <int Block>
inline constexpr int kNextBlock = Block == kOuterBlock ? kInnerBlock : kPanel;

// The rows in each block of a front's outermost loop: a front that fits the cache needs only
// panels.
template <class Team>
RCF_INLINE int top_block(int size) {
  if (!Team::kBlocksForCache || size <= 128) return kPanel;
  return size <= kLargestWithoutBlas ? kInnerBlock : kOuterBlock;
}

// Rows 4 mod 8 reals apart fall into different cache sets and different shared-memory banks.
RCF_INLINE int front_stride(int size) { return size | kPanel; }

// Rows lo..hi-1 have the fill of the nodes before lo. Gives them the rest, and eliminates the
// pivots among them.
template <int Block, class Team, class AnyFront>
RCF_KERNEL void eliminate_rows(Team& team, const AnyFront& front, int lo, int hi) {
  for (int a = lo, b; a < hi; a = b) {
    const bool pivoting = a < front.pivots;
    b = smaller(a + Block, pivoting ? smaller(hi, front.pivots) : hi);
    team.product(front.matrix.from(a, a), front.matrix.from(a, lo), front.shares.from(lo, a),
                 {b - a, front.size - a, smaller(a, front.pivots) - lo}, Store::kAdd);
    if (!pivoting) continue;
    if constexpr (Block == kPanel)
      team.panel([&](auto lanes) { eliminate_panel(lanes, front, a); });
    else eliminate_rows<kNextBlock<Block>>(team, front, a, b);
  }
}

// Recovers rows a..b-1 of a block that ends at hi. `means` comes in with the part of their t that
// involves only the nodes from hi on.
template <int Block, class Team, class AnyFront, class Number>
RCF_KERNEL void recover_rows(Team& team, const AnyFront& front, Matrix<Number> means, int a, int b,
                             int hi) {
  const auto shares = front.shares.from(a, b);
  const int rows = b - a, size = front.size;
  if (hi < size) {
    team.product(means.from(0, hi), shares, front.matrix.from(b, hi), {rows, size - hi, hi - b},
                 Store::kAdd);
  }
  team.product(means.from(0, b), shares, front.matrix.from(b, b), {rows, hi - b, size - b},
               Store::kAssign);
  if constexpr (Block == kPanel) {
    team.panel([&](auto lanes) { recover_panel(lanes, front, means, a); });
  } else {
    constexpr int kStep = kNextBlock<Block>;
    for (int end = b; end > a; end -= kStep) {
      const int start = larger(a, end - kStep);
      recover_rows<kStep>(team, front, means.from(start - a, 0), start, end, b);
    }
  }
}

template <class Team, class Sweep>
RCF_KERNEL void with_top_block(int size, Sweep sweep) {
  if constexpr (Team::kBlocksForCache) {
    const int block = top_block<Team>(size);
    if (block == kOuterBlock) return sweep(std::integral_constant<int, kOuterBlock>{});
    if (block == kInnerBlock) return sweep(std::integral_constant<int, kInnerBlock>{});
  }
  sweep(std::integral_constant<int, kPanel>{});
}

// The way down. Leaves the shares, and the weights among the remaining nodes in the upper triangle.
template <class Team, class AnyFront>
RCF_KERNEL void eliminate(Team& team, const AnyFront& front) {
  with_top_block<Team>(front.size, [&](auto block) {
    eliminate_rows<decltype(block)::value>(team, front, 0, front.size);
  });
}

// The way up, from the results among the remaining nodes. `means` is room for top_block rows.
// Resistances between different components are left finite but meaningless.
template <class Team, class AnyFront, class Number>
RCF_KERNEL void recover(Team& team, const AnyFront& front, Matrix<Number> means) {
  with_top_block<Team>(front.size, [&](auto block) {
    constexpr int kStep = decltype(block)::value;
    for (int end = front.pivots; end > 0; end -= kStep) {
      recover_rows<kStep>(team, front, means, larger(0, end - kStep), end, front.size);
    }
  });
}

}  // namespace rcf
