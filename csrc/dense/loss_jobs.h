// The curvature loss of each of a batch of matrices, and its backward pass.
#pragma once

#include "graph_jobs.h"

namespace rcf {

// κ over the mean weighted degree, less the target; a target of NaN stands for the mean.
// The loss keeps a component's mean degree where a flow keeps its scale.
template <class T, class V>
RCF_INLINE V loss_error(const FlowRecord<T>& now, int i, Edges<V> edges, T target) {
  const int root = int(now.component[i]);
  const T goal = target == target ? target * now.scale[root] : now.mean[root];
  return only(edges.exist(), (edges.curvature() - goal) / now.scale[root]);
}

template <class T>
struct LossForward {
  const T* weight;
  T *loss, *entries, *tape;  // `entries` counts each edge of a graph twice.
  int n;
  double target;

  double work() const { return sweep_work(n); }

  template <class Team>
  RCF_INLINE Flow<T> take(Arena<T>& arena) const {
    return Flow<T>::template take<Team>(arena, n, tape);
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t graph, Flow<T> flow) const {
    flow.tape += graph * record_size<FlowRecord>(n);
    const FlowRecord<T> now = flow.record(0);
    copy_edges(team, nth_square(weight, graph, n), now.weight, n);
    flow.measure(team, now);

    T *const count = flow.by_node[0], *const degree = flow.by_node[1],
             *const error = flow.by_node[2];
    team.rows(n, [&](int i, auto row) {
      row.put(degree[i], row.sum([&](auto at) { return at(now.weight, i); }));
    });
    team.rows(n, [&](int i, auto row) {
      if (now.component[i] != T(i)) return;
      const T nodes = row.sum([&](auto at) { return only(at(now.component) == T(i), at.all(1)); });
      row.put(now.scale[i], component_sum(row, now.component, i, degree) / nodes);
    });
    team.rows(n, [&](int i, auto row) {
      row.put(error[i], row.sum([&](auto at) {
        const auto own = loss_error(now, i, edges_at(now, i, at), T(target));
        return own * own;
      }));
    });
    team.rows(n, [&](int i, auto row) {
      if (i != 0) return;
      const T total = larger(T(1), row.sum([&](auto at) { return at(count); }));
      row.put(entries[graph], total);
      row.put(loss[graph], row.sum([&](auto at) { return at(error); }) / total);
    });
  }
};

template <class T>
struct LossBackward {
  const T *incoming, *entries;
  T *tape, *gradient;
  int n;
  double target;

  double work() const { return 3 * sweep_work(n); }

  template <class Team>
  RCF_INLINE Flow<Dual<T>> take(Arena<T>& arena) const {
    return Flow<Dual<T>>::template take<Team>(arena, n, tape);
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t graph, Flow<Dual<T>> flow) const {
    flow.tape += graph * record_size<FlowRecord>(n);
    const FlowRecord<T> now = flow.record(0);
    const T factor = 4 * incoming[graph] / entries[graph];
    const auto by_curvature = [&](int i, auto edges) {
      const auto error = loss_error(now, i, edges, T(target));
      return only(edges.exist(), factor * error / now.scale[int(now.component[i])]);
    };

    T *const moment = flow.by_node[1], *const degree = flow.by_node[2];
    team.rows(n, [&](int i, auto row) {
      T sums[2];
      row.sums(sums, [&](auto at, auto* sum) {
        const auto edges = edges_at(now, i, at);
        sum[0] += by_curvature(i, edges) * edges.curvature(), sum[1] += edges.weight;
      });
      row.put(moment[i], sums[0]);
      row.put(degree[i], sums[1]);
    });
    T* const through_degree = flow.by_component[0];
    team.rows(n, [&](int i, auto row) {
      if (now.component[i] != T(i)) return;
      const T total = component_sum(row, now.component, i, degree);
      row.put(through_degree[i], -component_sum(row, now.component, i, moment) / total);
    });

    T* const out = nth_square(gradient, graph, n);
    flow.pull_back(
        team, now,
        [&](int i, auto at, auto edges) {
          return edges.through(by_curvature(i, edges), at.all(0));
        },
        [&](int i, auto at, auto weight, auto by_weight) {
          const auto both = by_weight + through_degree[int(now.component[i])];
          at.store(out + i * n, only(weight != 0, both / 2));
        });
  }
};

}  // namespace rcf
