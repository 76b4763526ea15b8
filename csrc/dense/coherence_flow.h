// The coherence rule on one dense graph: w ← w · c^η, keeping each component's geometric mean.
//
// Coherence ignores a component's scale. So the steps work on weights whose largest is 1 and whose
// smallest is at least options.floor, which keeps them in range, and the scale is restored once.
#pragma once

#include "coherence.h"
#include "flow_tape.h"
#include "largest.h"

namespace rcf {

template <class T>
struct CoherenceRecord {
  Matrix<T> weight, coherence;
  T *root, *component;

  static RCF_INLINE CoherenceRecord take(Tape<T>& tape) {
    return {tape.matrix(), tape.matrix(), tape.vector(), tape.vector()};
  }
};

template <class T, bool IsBackward>
struct CoherenceFlow {
  using Room = std::conditional_t<IsBackward, DenseCoherenceGradient<T>, DenseCoherence<T>>;
  int n;
  FlowOptions options;
  FlowTape<CoherenceRecord, T> steps;
  Room room;
  Statistics<T> scratch;
  T* first_mean;  // at each component's last node

  template <class Team>
  static RCF_INLINE CoherenceFlow take(Arena<T>& arena, int n, FlowOptions options) {
    return {n,
            options,
            {n, options.steps},
            Room::template take<Team>(arena, n),
            Statistics<T>::take(arena, n),
            arena.take(n)};
  }

  RCF_INLINE const Statistics<T>& statistics() const { return scratch; }
  RCF_INLINE Matrix<T> spare_matrix() const { return room.product; }
  RCF_INLINE T* component() const { return steps[0].component; }

  template <class Team>
  RCF_KERNEL void forward(Team& team, Matrix<T> result) const {
    const Matrix<T> start = steps.weights(0, result);
    find_components(team, start);
    if (options.steps == 0) return;
    const auto logarithm = [](Matrix<T> weight) {
      return [=](int i, auto at) { return at.log(at(weight, i)); };
    };
    mean_over_edges(team, start.data, logarithm(start), first_mean);
    normalise(team, start);
    for (int step = 0; step < options.steps; ++step) {
      advance(team, steps[step], steps.weights(step + 1, result));
    }
    T* const last_mean = scratch.of_component[1];
    mean_over_edges(team, result.data, logarithm(result), last_mean);
    team.rows(n, [&](int i, auto row) {
      const T factor = std::exp(first_mean[last_node(i)] - last_mean[last_node(i)]);
      row.each([&](auto at) { at.store(result, i, factor * at(result, i)); });
    });
  }

  template <class Team>
  RCF_KERNEL void backward(Team& team, const T* result, Matrix<T> by_log_weight) const {
    if (options.steps == 0) return;
    // The gradient is divided by weak coherences, so it is worked on at a size of 1.
    const T size = largest_magnitude(team, by_log_weight), inverse_size = 1 / size;
    mean_over_edges(team, result, [&](int i, auto at) { return at(by_log_weight, i); }, first_mean);
    on_edges(team, result, by_log_weight, [&](int i, auto gradient) {
      return (gradient - first_mean[last_node(i)]) * inverse_size;
    });
    for (int step = options.steps - 1; step >= 0; --step) {
      unnormalise(team, step + 1 < options.steps ? steps[step + 1].weight.data : result,
                  by_log_weight);
      retreat(team, steps[step], by_log_weight);
    }
    unnormalise(team, steps[0].weight.data, by_log_weight);
    on_edges(team, result, by_log_weight,
             [&](int i, auto gradient) { return gradient * size + first_mean[last_node(i)]; });
  }

 private:
  RCF_INLINE int last_node(int i) const { return int(component()[i]); }

  // Without the ground, which could let the fill between two parts underflow.
  template <class Team>
  RCF_KERNEL void find_components(Team& team, Matrix<T> weight) const {
    room.graph.load(team, weight);
    team.items(n, [&](int i) { room.graph.front.ground[0][i] = 0; });
    room.graph.sweep_down(team, component());
  }

  // Writes the mean of value(i, at) over each component's edges to its last node.
  template <class Team, class Value>
  RCF_KERNEL void mean_over_edges(Team& team, const T* weight, Value value, T* mean) const {
    T *const total = scratch.of_node[0], *const count = scratch.of_node[1];
    team.rows(n, [&](int i, auto row) {
      T sums[2];
      row.sums(sums, [&](auto at, auto* sum) {
        const auto is_edge = (at(weight + i * n) != 0) & (at.index() != T(i));
        sum[0] += only(is_edge, value(i, at)), sum[1] += only(is_edge, at.all(1));
      });
      row.put(total[i], sums[0]);
      row.put(count[i], sums[1]);
    });
    team.rows(n, [&](int i, auto row) {
      if (last_node(i) != i) return;
      const T edges = larger(T(1), component_sum(row, component(), i, count));
      row.put(mean[i], component_sum(row, component(), i, total) / edges);
    });
  }

  template <class Team, class Change>
  RCF_KERNEL void on_edges(Team& team, const T* weight, Matrix<T> values, Change change) const {
    team.rows(n, [&](int i, auto row) {
      row.each([&](auto at) {
        const auto is_edge = (at(weight + i * n) != 0) & (at.index() != T(i));
        at.store(values, i, only(is_edge, change(i, at(values, i))));
      });
    });
  }

  template <class Team>
  RCF_KERNEL T largest_magnitude(Team& team, Matrix<T> values) const {
    T *const of_node = scratch.of_node[0], *const largest = scratch.of_node[2];
    team.rows(n, [&](int i, auto row) {
      row.put(of_node[i], row.max([&](auto at) { return magnitude(at(values, i)); }));
    });
    team.rows(n, [&](int i, auto row) {
      if (i == 0) row.put(*largest, row.max([&](auto at) { return at(of_node); }));
    });
    return larger(*largest, kTiny<T>);
  }

  template <class Team>
  RCF_KERNEL void normalise(Team& team, Matrix<T> weight) const {
    find_largest(team, n, weight.data, component(), scratch);
    team.rows(n, [&](int i, auto row) {
      const Divisor<T> top(scratch.of_component[0][last_node(i)]);
      row.each([&](auto at) {
        const auto w = at(weight, i);
        at.store(weight, i, only(w != 0, larger(at.all(T(options.floor)), top.divide(w))));
      });
    });
  }

  // The backward pass of normalise(), given its result at any scale.
  template <class Team>
  RCF_KERNEL void unnormalise(Team& team, const T* weight, Matrix<T> by_log_weight) const {
    find_largest(team, n, weight, component(), scratch);
    const T* largest = scratch.of_component[0];
    team.rows(n, [&](int i, auto row) {
      const T floor = T(options.floor) * largest[last_node(i)] * (1 + 8 * kEpsilon<T>);
      row.each([&](auto at) {
        at.store(by_log_weight, i, only(at(weight + i * n) > floor, at(by_log_weight, i)));
      });
    });
    charge_largest(team, n, weight, largest, component(), scratch, by_log_weight);
  }

  template <class Team>
  RCF_KERNEL void advance(Team& team, const CoherenceRecord<T> now, Matrix<T> next) const {
    const T eta = T(options.eta);
    room.graph.load(team, now.weight);
    room.measure(team, now.weight.data, T(options.leak), now.root,
                 [&](int i, auto row, auto measured) {
                   row.each([&](auto at) {
                     const auto w = at(now.weight, i), c = measured(at);
                     const auto factor = eta == 1 ? c : at.exp(eta * at.log(c));
                     at.store(now.coherence, i, c);
                     at.store(next, i, only(w != 0, larger(at.all(kTiny<T>), w * factor)));
                   });
                 });
    normalise(team, next);
  }

  template <class Team>
  RCF_KERNEL void retreat(Team& team, const CoherenceRecord<T> now, Matrix<T> by_log_weight) const {
    team.rows(n, [&](int i, auto row) {
      row.each([&](auto at) {
        const auto by_coherence = T(options.eta / 2) * at(by_log_weight, i) / at(now.coherence, i);
        at.store(room.middle, i, only(at(now.weight, i) != 0, by_coherence));
      });
    });
    room.pull_back(team, now.coherence.data, now.root, T(options.leak),
                   [&](int i, auto at, auto by_weight) {
                     const auto w = at(now.weight, i);
                     at.store(by_log_weight, i, at(by_log_weight, i) + only(w != 0, by_weight(w)));
                   });
  }
};

}  // namespace rcf
