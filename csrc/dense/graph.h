// One dense graph as a single front, and its connected components.
#pragma once

#include "../star_mesh/sweeps.h"

namespace rcf {

// `AnyFront` is a Front or a GroundedFront.
template <class AnyFront>
struct DenseGraph {
  using Number = typename AnyFront::Number;
  using T = Real<Number>;
  int nodes;
  AnyFront front;
  Matrix<Number> means;
  T* parent;

  template <class Team>
  static RCF_INLINE DenseGraph take(Arena<T>& arena, int nodes) {
    const int size = round_up(nodes, kPanel), stride = front_stride(size);
    AnyFront front{};
    front.matrix = front.shares = arena.template matrix<Number>(size, stride);
    front.pivots = front.size = size;
    if constexpr (AnyFront::kIsGrounded) front.ground = arena.template matrix<Number>(1, stride);
    const auto means = arena.template matrix<Number>(top_block<Team>(size), stride);
    return {nodes, front, means, arena.take(nodes)};
  }

  RCF_INLINE Matrix<T> values() const { return front.matrix.values(); }
  RCF_INLINE Matrix<T> tangents() const { return front.matrix.tangents(); }

  template <class Team>
  RCF_KERNEL void load(Team& team, Matrix<T> weight) const {
    team.rows(nodes, [&](int i, auto row) {
      row.each([&](auto at) { at.store(values(), i, at(weight, i)); });
    });
  }

  // From the weights in the upper triangle to the shares. If `component` is given, it gets for each
  // node the last node of its component.
  template <class Team>
  RCF_KERNEL void sweep_down(Team& team, T* component) const {
    if (nodes < front.size) {  // The padding is isolated nodes.
      team.items(front.size, [&](int i) {
        for (int j = nodes; j < front.size; ++j) front.matrix.set(i, j, Number{});
        if constexpr (AnyFront::kIsGrounded) {
          if (i >= nodes) front.ground.set(0, i, Number{});
        }
      });
    }
    eliminate(team, front);
    if (component) label(team, component);
  }

  // From the weights to all resistances, or to Green's function.
  template <class Team>
  RCF_KERNEL void sweep_down_and_up(Team& team, T* component = nullptr) const {
    sweep_down(team, component);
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

// Room for the statistics of a step. Those of a component are stored at its last node.
template <class T>
struct Statistics {
  T* of_node[3];
  T* of_component[2];

  static RCF_INLINE Statistics take(Arena<T>& arena, int n) {
    return {{arena.take(n), arena.take(n), arena.take(n)}, {arena.take(n), arena.take(n)}};
  }
};

// The sum of per-node values over the component whose last node is `root`.
template <class Row, class T>
RCF_KERNEL T component_sum(Row row, const T* component, int root, const T* values) {
  return row.sum([&](auto at) { return only(at(component) == T(root), at(values)); });
}

// The same for the largest, which is at least 0.
template <class Row, class T>
RCF_KERNEL T component_max(Row row, const T* component, int root, const T* values) {
  return row.max([&](auto at) { return only(at(component) == T(root), at(values)); });
}

}  // namespace rcf
