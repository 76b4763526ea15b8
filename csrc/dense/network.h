// One dense graph as an electrical network: its resistances and its components.
#pragma once

#include "../star_mesh/sweeps.h"

namespace rcf {

template <class Number>
struct Network {
  using T = Real<Number>;
  int nodes;
  Front<Number> front;
  Matrix<Number> means;
  T* parent;

  template <class Team>
  static RCF_INLINE Network take(Arena<T>& arena, int nodes, int pivots) {
    const int size = round_up(nodes, kPanel), stride = front_stride(size);
    const auto matrix = arena.template matrix<Number>(size, stride);
    const auto means = arena.template matrix<Number>(top_block<Team>(size), stride);
    return {nodes, {matrix, matrix, round_up(pivots, kPanel), size}, means, arena.take(nodes)};
  }

  RCF_INLINE Matrix<T> values() const { return front.matrix.values(); }
  RCF_INLINE Matrix<T> tangents() const { return front.matrix.tangents(); }

  template <class Team>
  RCF_KERNEL void load(Team& team, Matrix<T> weight) const {
    team.rows(nodes, [&](int i, auto row) {
      row.each([&](auto at) { at.store(values(), i, at(weight, i)); });
    });
  }

  // The way down from the weights in the upper triangle. If `component` is given, it gets for each
  // node the last node of its component.
  template <class Team>
  RCF_KERNEL void reduce(Team& team, T* component) const {
    if (nodes < front.size) {  // The padding is isolated nodes.
      team.items(front.size, [&](int i) {
        for (int j = nodes; j < front.size; ++j) front.matrix.set(i, j, Number{});
      });
    }
    eliminate(team, front);
    if (component) label(team, component);
  }

  // Turns the weights into resistances.
  template <class Team>
  RCF_KERNEL void solve(Team& team, T* component = nullptr) const {
    reduce(team, component);
    recover(team, front, means);
  }

 private:
  // Each node but the last of its component passes a share to a later one.
  template <class Team>
  RCF_KERNEL void label(Team& team, T* component) const {
    team.rows(nodes, [&](int i, auto row) {
      const T* share = values()[i];
      const T last = share[nodes - 1] != 0
                         ? T(nodes - 1)
                         : row.max([&](auto at) { return only(at(share) != 0, at.index()); }, i);
      row.put(parent[i], larger(last, T(i)));
    });
    team.items(nodes, [&](int i) {
      int root = i;
      while (int(parent[root]) != root) root = int(parent[root]);
      component[i] = T(root);
    });
  }
};

// The sum of per-node values over the component whose last node is `root`.
template <class Row, class T>
RCF_KERNEL T component_sum(Row row, const T* component, int root, const T* values) {
  return row.sum([&](auto at) { return only(at(component) == T(root), at(values)); });
}

template <class Row, class T>
RCF_KERNEL T component_max(Row row, const T* component, int root, const T* values) {
  return row.max([&](auto at) { return only(at(component) == T(root), at(values)); });
}

// Whether `value` is the maximum but for rounding. Tied extremes share their gradient.
template <class V, class T>
RCF_INLINE auto ties_with(V value, T maximum) {
  return value >= maximum * (1 - 128 * kEpsilon<T>);
}

}  // namespace rcf
