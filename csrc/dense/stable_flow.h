// The stable rule on one dense graph: w ← w · exp(η (κ - mean κ) / the largest stiffness).
#pragma once

#include "curvature.h"
#include "flow_tape.h"

namespace rcf {

template <class T, bool IsBackward>
struct StableFlow {
  using Curvature = DenseCurvature<std::conditional_t<IsBackward, Dual<T>, T>>;
  int n;
  FlowOptions options;
  FlowTape<CurvatureRecord, T> steps;
  Curvature curvature;

  template <class Team>
  static RCF_INLINE StableFlow take(Arena<T>& arena, int n, FlowOptions options) {
    return {n, options, {n, options.steps}, Curvature::template take<Team>(arena, n)};
  }

  RCF_INLINE const Statistics<T>& statistics() const { return curvature.statistics; }
  RCF_INLINE Matrix<T> spare_matrix() const { return curvature.graph.values(); }
  // A flow keeps the components as they are, so any record has them.
  RCF_INLINE T* component() const { return steps[0].component; }

  template <class Team>
  RCF_KERNEL void forward(Team& team, Matrix<T> result) const {
    if (options.steps == 0) {
      curvature.graph.load(team, result);
      curvature.graph.sweep_down(team, component());
    }
    for (int step = 0; step < options.steps; ++step) {
      curvature.measure(team, steps[step], options.center);
      advance(team, steps[step], steps.weights(step + 1, result));
    }
  }

  // A step adds to log w, so it adds to the gradient of log w.
  template <class Team>
  RCF_KERNEL void backward(Team& team, const T*, Matrix<T> by_log_weight) const {
    for (int step = options.steps - 1; step >= 0; --step) retreat(team, steps[step], by_log_weight);
  }

 private:
  RCF_INLINE T rate(const CurvatureRecord<T>& now, int root) const {
    return T(options.eta) / now.scale[root];
  }

  template <class Team>
  RCF_KERNEL void advance(Team& team, const CurvatureRecord<T> now, Matrix<T> next) const {
    team.rows(n, [&](int i, auto row) {
      const int root = int(now.component[i]);
      const T own_rate = rate(now, root), mean = now.mean[root];
      row.each([&](auto at) {
        const auto edge = now.edge(i, at);
        const auto factor = at.exp(edge.log_growth(own_rate, mean));
        at.store(next, i, only(edge.exists(), edge.weight * factor));
      });
    });
  }

  template <class Team>
  RCF_KERNEL void retreat(Team& team, const CurvatureRecord<T> now, Matrix<T> by_log_weight) const {
    T *const total = statistics().of_node[0], *const by_log_rate = statistics().of_node[1];
    T* const ties = statistics().of_node[2];
    team.rows(n, [&](int i, auto row) {
      const int root = int(now.component[i]);
      const T own_rate = rate(now, root), mean = now.mean[root], scale = now.scale[root];
      T sums[3];
      row.sums(sums, [&](auto at, auto* sum) {
        const auto edge = now.edge(i, at);
        sum[0] += at(by_log_weight, i);
        sum[1] += at(by_log_weight, i) * edge.log_growth(own_rate, mean);
        sum[2] += only(ties_with(edge.stiffness(), scale), at.all(1));
      });
      row.put(total[i], sums[0]);
      row.put(by_log_rate[i], sums[1]);
      row.put(ties[i], sums[2]);
    });

    T *const by_mean = statistics().of_component[0], *const by_tie = statistics().of_component[1];
    team.rows(n, [&](int i, auto row) {
      if (now.component[i] != T(i)) return;
      const auto sum = [&](const T* values) {
        return component_sum(row, now.component, i, values);
      };
      row.put(by_mean[i], options.center ? sum(total) / now.edges[i] : 0);
      row.put(by_tie[i], -sum(by_log_rate) / larger(T(1), sum(ties)));
    });

    curvature.pull_back(
        team, now,
        [&](int i, auto at, auto edge) {
          const int root = int(now.component[i]);
          return edge.pull_back(
              (at(by_log_weight, i) - by_mean[root]) * rate(now, root),
              only(ties_with(edge.stiffness(), now.scale[root]), at.all(by_tie[root])));
        },
        [&](int i, auto at, auto weight, auto by_weight) {
          at.store(by_log_weight, i, at(by_log_weight, i) + only(weight != 0, weight * by_weight));
        });
  }
};

}  // namespace rcf
