// What the dense kernels share. Their input is a batch of contiguous n × n weight matrices.
//
// A *job* holds the arguments of one call. `take` lays out the working memory of one graph, `work`
// estimates its operations, and `run` has a team process it.
#pragma once

#include "graph.h"

namespace rcf {

template <class T>
RCF_INLINE T* nth_square(T* batch, std::size_t graph, int n) {
  return batch + graph * n * n;
}

template <class T>
RCF_INLINE T symmetric_part(const T* square, int n, int i, int j) {
  return square[i * n + j] / 2 + square[j * n + i] / 2;
}

// The symmetric part without its diagonal.
template <class Team, class T>
RCF_KERNEL void copy_edges(Team& team, const T* square, Matrix<T> edges, int n) {
  team.pairs(n, [&](int i, int j) { edges[i][j] = i == j ? 0 : symmetric_part(square, n, i, j); });
}

// The same in the upper triangle alone, which is all that the way down reads.
template <class Team, class T>
RCF_KERNEL void copy_upper_edges(Team& team, const T* square, Matrix<T> edges, int n) {
  team.upper_pairs(n, [&](int i, int j) { edges[i][j] = symmetric_part(square, n, i, j); });
}

RCF_INLINE double sweep_work(int n) { return 0.5 * n * n * (n + 40.0); }

}  // namespace rcf
