// Dividing the weights of each component by their largest, and the backward pass of that.
#pragma once

#include "../formulas/edge_curvature.h"
#include "graph.h"

namespace rcf {

// Leaves each component's largest weight in statistics.of_component[0]. Self-loops do not count.
template <class Team, class T>
RCF_KERNEL void find_largest(Team& team, int n, const T* weight, const T* component,
                             const Statistics<T>& statistics) {
  T *const of_node = statistics.of_node[0], *const largest = statistics.of_component[0];
  team.rows(n, [&](int i, auto row) {
    row.put(of_node[i],
            row.max([&](auto at) { return only(at.index() != T(i), at(weight + i * n)); }));
  });
  team.rows(n, [&](int i, auto row) {
    if (component[i] == T(i)) row.put(largest[i], component_max(row, component, i, of_node));
  });
}

// The largest weight divided all others, so it takes the gradient of all their logarithms, negated.
// `largest` is that of each component in `divided`, or null if it is 1.
template <class Team, class T>
RCF_KERNEL void charge_largest(Team& team, int n, const T* divided, const T* largest,
                               const T* component, const Statistics<T>& statistics,
                               Matrix<T> by_log_weight) {
  T *const total = statistics.of_node[0], *const ties = statistics.of_node[1];
  T* const by_tie = statistics.of_component[1];
  const auto if_largest = [&](int i, auto at, T value) {
    const T top = largest ? larger(kTiny<T>, largest[int(component[i])]) : 1;
    return only(ties_with(at(divided + i * n), top) & (at.index() != T(i)), at.all(value));
  };
  team.rows(n, [&](int i, auto row) {
    row.put(total[i], row.sum([&](auto at) { return at(by_log_weight, i); }));
    row.put(ties[i], row.sum([&](auto at) { return if_largest(i, at, 1); }));
  });
  team.rows(n, [&](int i, auto row) {
    if (component[i] != T(i)) return;
    const T tied = larger(T(1), component_sum(row, component, i, ties));
    row.put(by_tie[i], component_sum(row, component, i, total) / tied);
  });
  team.rows(n, [&](int i, auto row) {
    const T own = by_tie[int(component[i])];
    row.each([&](auto at) {
      at.store(by_log_weight, i, at(by_log_weight, i) - if_largest(i, at, own));
    });
  });
}

}  // namespace rcf
