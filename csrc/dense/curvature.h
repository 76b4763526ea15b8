// The resistance curvatures of one dense graph, and their backward pass.
#pragma once

#include "../formulas/edge_curvature.h"
#include "graph.h"
#include "tape.h"

namespace rcf {

// What the backward pass needs. `edges`, `mean` and `scale` describe a component, and are stored at
// its last node: its number of entries, its mean curvature and its largest stiffness.
template <class T>
struct CurvatureRecord {
  Matrix<T> weight, resistance;
  T *component, *node, *edges, *mean, *scale;

  static RCF_INLINE CurvatureRecord take(Tape<T>& tape) {
    return {tape.matrix(), tape.matrix(), tape.vector(), tape.vector(),
            tape.vector(), tape.vector(), tape.vector()};
  }

  template <class V>
  RCF_INLINE EdgeCurvature<V> edge(int i, At<T, V> at) const {
    const V w = at(weight, i);
    return {w, only(w != 0, 1 / at(resistance, i)), node[i] + at(node)};
  }
};

// Number is real for the forward pass and dual for the backward pass.
template <class Number>
struct DenseCurvature {
  using T = Real<Number>;
  using Record = CurvatureRecord<T>;
  int n;
  DenseGraph<Front<Number>> graph;
  Statistics<T> statistics;

  template <class Team>
  static RCF_INLINE DenseCurvature take(Arena<T>& arena, int n) {
    return {n, DenseGraph<Front<Number>>::template take<Team>(arena, n),
            Statistics<T>::take(arena, n)};
  }

  // Fills in a record's resistances, components and node curvatures from its weights.
  template <class Team>
  RCF_KERNEL void measure_nodes(Team& team, const Record now) const {
    graph.load(team, now.weight);
    graph.sweep_down_and_up(team, now.component);
    team.rows(n, [&](int i, auto row) {
      const T load = row.sum([&](auto at) {
        const auto weight = at(now.weight, i), resistance = at(graph.values(), i);
        at.store(now.resistance, i, resistance);
        return only(weight != 0, weight * resistance);
      });
      row.put(now.node[i], 1 - load / 2);
    });
  }

  // Fills in all of it, and leaves each node's number of edges in statistics.of_node[0].
  // Unless it is to `center`, the mean is 0.
  template <class Team>
  RCF_KERNEL void measure(Team& team, const Record now, bool center) const {
    measure_nodes(team, now);
    T *const count = statistics.of_node[0], *const total = statistics.of_node[1];
    T* const stiffest = statistics.of_node[2];
    team.rows(n, [&](int i, auto row) {
      T sums[2];
      row.sums(sums, [&](auto at, auto* sum) {
        const auto edge = now.edge(i, at);
        sum[0] += only(edge.exists(), at.all(1));
        sum[1] += edge.curvature();
      });
      row.put(stiffest[i], row.max([&](auto at) { return now.edge(i, at).stiffness(); }));
      row.put(count[i], sums[0]);
      row.put(total[i], sums[1]);
    });
    team.rows(n, [&](int i, auto row) {
      if (now.component[i] != T(i)) return;
      const T edges = larger(T(1), component_sum(row, now.component, i, count));
      const T sum = component_sum(row, now.component, i, total);
      row.put(now.edges[i], edges);
      row.put(now.mean[i], center ? sum / edges : 0);
      row.put(now.scale[i], larger(kTiny<T>, component_max(row, now.component, i, stiffest)));
    });
  }

  // From the EdgeGradient that `of_edge` gives, through the node curvatures and the resistances,
  // to the gradient of each weight, which `take` gets. Overwrites statistics.of_node[0].
  template <class Team, class OfEdge, class Take>
  RCF_KERNEL void pull_back(Team& team, const Record now, OfEdge of_edge, Take take) const {
    T* const by_node = statistics.of_node[0];
    team.rows(n, [&](int i, auto row) {
      row.put(by_node[i], row.sum([&](auto at) {
        const auto edge = now.edge(i, at);
        const auto by = of_edge(i, at, edge);
        at.store(graph.values(), i, edge.weight);
        at.store(graph.tangents(), i, by.resistance);
        return by.ends;
      }));
    });

    // R is the gradient of log(spanning-tree sum), so its Jacobian is symmetric, and the
    // vector-Jacobian product is the derivative along the incoming gradient.
    const auto by_load = [&](int i, auto at) { return T(-0.5) * (by_node[i] + at(by_node)); };
    team.rows(n, [&](int i, auto row) {
      row.each([&](auto at) {
        const auto through_load = at(graph.values(), i) * by_load(i, at);
        at.store(graph.tangents(), i, at(graph.tangents(), i) + through_load);
      });
    });
    graph.sweep_down_and_up(team);
    team.rows(n, [&](int i, auto row) {
      row.each([&](auto at) {
        const auto resistance = at(graph.front.matrix, i);
        take(i, at, at(now.weight, i), resistance.tangent + resistance.value * by_load(i, at));
      });
    });
  }
};

}  // namespace rcf
