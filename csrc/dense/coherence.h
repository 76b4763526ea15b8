// The coherence c_ij = Z_ij / √(Z_ii Z_jj) of one dense graph, with Z = (L + leak D)⁻¹.
#pragma once

#include "../formulas/edge_coherence.h"
#include "graph.h"

namespace rcf {

template <class T>
struct DenseCoherence {
  int n;
  DenseGraph<GroundedFront<T>> graph;
  T* scale;

  template <class Team>
  static RCF_INLINE DenseCoherence take(Arena<T>& arena, int n) {
    return {n, DenseGraph<GroundedFront<T>>::template take<Team>(arena, n), arena.take(n)};
  }

  // The upper triangle of graph.values() must hold the weights too. Writes √Z_ii to `root`, and
  // calls take(i, row, coherence) for each row, where coherence(at) reads it.
  template <class Team, class Take>
  RCF_KERNEL void measure(Team& team, const T* weight, T leak, T* root, Take take) const {
    team.rows(n, [&](int i, auto row) {
      const T degree =
          row.sum([&](auto at) { return only(at.index() != T(i), at(weight + i * n)); });
      row.put(graph.front.ground[0][i], leak * degree);
    });
    graph.sweep_down_and_up(team);
    team.items(n,
               [&](int i) { scale[i] = inverse_root(root[i] = std::sqrt(graph.values()[i][i])); });
    team.rows(n, [&](int i, auto row) {
      take(i, row, [&](auto at) {
        const auto coherence = at(graph.values(), i) * (scale[i] * at(scale));
        return at.index() == T(i) ? at.all(1) : smaller(at.all(1), coherence);
      });
    });
  }
};

// The backward pass. With H the gradient of c, that of Z is M = H - diag Σ_j H_ij c_ij in the units
// of c, and that of Z's inverse is -Z M Z: two matrix products.
template <class T>
struct DenseCoherenceGradient {
  int n, size;
  Matrix<T> coherence, middle, product;
  T* own;

  template <class Team>
  static RCF_INLINE DenseCoherenceGradient take(Arena<T>& arena, int n) {
    const int size = round_up(n, kPanel), stride = front_stride(size);
    return {n,
            size,
            arena.matrix(size, stride),
            arena.matrix(size, stride),
            arena.matrix(size, stride),
            arena.take(n)};
  }

  // `middle` must hold H, symmetric and with a zero diagonal. Calls take(i, at, gradient), where
  // gradient(factor) is that of an edge's weight times `factor`, which may keep it in range.
  template <class Team, class Take>
  RCF_KERNEL void pull_back(Team& team, const T* measured, const T* root, T leak, Take take) const {
    team.items(size, [&](int i) {
      for (int j = i < n ? n : 0; j < size; ++j) coherence[i][j] = middle[i][j] = 0;
    });
    team.rows(n, [&](int i, auto row) {
      const T total = row.sum([&](auto at) {
        const auto c = at(measured + i * n);
        at.store(coherence, i, c);
        return c * at(middle, i);
      });
      row.put(middle[i][i], -total, i);
    });
    team.square_product(product, coherence, middle, size);
    team.square_product(middle, product, coherence, size);
    team.items(n, [&](int i) { own[i] = middle[i][i]; });
    team.rows(n, [&](int i, auto row) {
      row.each([&](auto at) {
        take(i, at, [&](auto factor) {
          const auto near = factor * root[i], far = at(root);
          return coherence_by_weight(near * far * at(middle, i),
                                     near * root[i] * own[i] + factor * far * far * at(own), leak);
        });
      });
    });
  }
};

}  // namespace rcf
