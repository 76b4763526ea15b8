// The curvature loss of each of a batch of matrices, and its backward pass.
#pragma once

#include "curvature.h"
#include "job.h"

namespace rcf {

// The loss keeps a component's mean degree where a flow keeps its scale.
template <class T, class V>
RCF_INLINE V loss_error(const CurvatureRecord<T>& now, int i, EdgeCurvature<V> edge, T target) {
  const int root = int(now.component[i]);
  return edge.loss_error(target, now.mean[root], now.scale[root]);
}

template <class T>
struct LossForward {
  const T* weight;
  T *loss, *entries, *tape;  // `entries` counts each edge of a graph twice.
  int n;
  double target;

  double work() const { return sweep_work(n); }

  template <class Team>
  RCF_INLINE DenseCurvature<T> take(Arena<T>& arena) const {
    return DenseCurvature<T>::template take<Team>(arena, n);
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t graph, const DenseCurvature<T>& curvature) const {
    const auto now = record_at<CurvatureRecord>(tape, graph, n);
    copy_edges(team, nth_square(weight, graph, n), now.weight, n);
    curvature.measure(team, now, true);

    T *const count = curvature.statistics.of_node[0], *const degree = curvature.statistics.of_node[1],
             *const error = curvature.statistics.of_node[2];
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
        const auto own = loss_error(now, i, now.edge(i, at), T(target));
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
  RCF_INLINE DenseCurvature<Dual<T>> take(Arena<T>& arena) const {
    return DenseCurvature<Dual<T>>::template take<Team>(arena, n);
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t graph, const DenseCurvature<Dual<T>>& curvature) const {
    const auto now = record_at<CurvatureRecord>(tape, graph, n);
    const T factor = 4 * incoming[graph] / entries[graph];
    const auto by_curvature = [&](int i, auto edge) {
      const auto error = loss_error(now, i, edge, T(target));
      return only(edge.exists(), factor * error / now.scale[int(now.component[i])]);
    };

    T *const by_log_scale = curvature.statistics.of_node[1], *const degree = curvature.statistics.of_node[2];
    team.rows(n, [&](int i, auto row) {
      T sums[2];
      row.sums(sums, [&](auto at, auto* sum) {
        const auto edge = now.edge(i, at);
        sum[0] += by_curvature(i, edge) * edge.curvature(), sum[1] += edge.weight;
      });
      row.put(by_log_scale[i], sums[0]);
      row.put(degree[i], sums[1]);
    });
    T* const through_degree = curvature.statistics.of_component[0];
    team.rows(n, [&](int i, auto row) {
      if (now.component[i] != T(i)) return;
      const T total = component_sum(row, now.component, i, degree);
      row.put(through_degree[i], -component_sum(row, now.component, i, by_log_scale) / total);
    });

    T* const out = nth_square(gradient, graph, n);
    curvature.pull_back(
        team, now,
        [&](int i, auto at, auto edge) {
          return edge.pull_back(by_curvature(i, edge), at.all(0));
        },
        [&](int i, auto at, auto weight, auto by_weight) {
          const auto both = by_weight + through_degree[int(now.component[i])];
          at.store(out + i * n, only(weight != 0, both / 2));
        });
  }
};

}  // namespace rcf
