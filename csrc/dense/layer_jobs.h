// The flow layer between its two matrix products: from a mini-batch's Gram matrix to its DGSL-RCF
// graph and the matrix that mixes its rows, (I + λW) / (1 + λ Σ W).
#pragma once

#include "flow_tape.h"
#include "job.h"
#include "largest.h"
#include "neighbours.h"

namespace rcf {

// The layer's tape holds this, and then the records of the flow.
template <class T>
struct LayerRecord {
  Neighbours<T> neighbours;
  T* degree;  // in the finished graph

  static RCF_INLINE LayerRecord take(Tape<T>& tape) {
    return {Neighbours<T>::take(tape), tape.vector()};
  }
};

template <class Flow, class T>
struct LayerRoom {
  LayerRecord<T> record;
  Flow flow;

  template <class Team>
  static RCF_INLINE LayerRoom take(Arena<T>& arena, T* memory, int n, int slots,
                                   FlowOptions options) {
    Tape<T> tape{memory, n};
    LayerRoom room{LayerRecord<T>::take(tape), Flow::template take<Team>(arena, n, options)};
    room.flow.steps.start = tape.next(), room.flow.steps.slots = slots;
    return room;
  }
};

template <template <class, bool> class Rule, class T>
struct LayerForward {
  using Room = LayerRoom<Rule<T, false>, T>;
  const T *rows, *gram;
  T *graph, *mixing, *tape;
  int n, dimensions, slots, k;
  double lam;
  FlowOptions options;

  double work() const { return (options.steps + 1) * sweep_work(n); }

  template <class Team>
  RCF_INLINE Room take(Arena<T>& arena) const {
    return Room::template take<Team>(arena, tape, n, slots, options);
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t, const Room& room) const {
    const auto& flow = room.flow;
    const Matrix<T> weight{graph, n};
    room.record.neighbours.connect(team, {rows, dimensions}, gram, k,
                                   flow.steps.weights(0, weight));
    flow.forward(team, weight);

    const T *const component = flow.component(), *const largest = flow.statistics().of_component[0];
    find_largest(team, n, weight.data, component, flow.statistics());
    team.rows(n, [&](int i, auto row) {
      const Divisor<T> top(largest[int(component[i])]);
      const T degree = row.sum([&](auto at) {
        const auto scaled = top.divide(at(weight, i));
        at.store(weight, i, scaled);
        return scaled;
      });
      const T own = 1 / (1 + T(lam) * degree);
      row.each([&](auto at) {
        at.store(mixing + i * n, at.index() == T(i) ? at.all(own) : own * T(lam) * at(weight, i));
      });
      row.put(room.record.degree[i], degree);
    });
  }
};

// `graph_gradient` and `incoming`, the gradient of the mixed rows, may be null. `springs`, times
// the centred rows, is their gradient, but for the part that is added to `gradient` here.
template <template <class, bool> class Rule, class T>
struct LayerBackward {
  using Room = LayerRoom<Rule<T, true>, T>;
  const T *rows, *graph, *mixing, *graph_gradient, *incoming;
  T *mixing_gradient, *tape, *springs, *gradient;
  int n, dimensions, slots;
  double lam;
  FlowOptions options;

  double work() const { return (3 * options.steps + 1) * sweep_work(n); }

  template <class Team>
  RCF_INLINE Room take(Arena<T>& arena) const {
    return Room::template take<Team>(arena, tape, n, slots, options);
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t, const Room& room) const {
    const auto& flow = room.flow;
    const Matrix<T> by_log_weight{springs, n}, one_way = flow.spare_matrix();
    if (incoming) refine_close_pairs(team, room);
    team.rows(n, [&](int i, auto row) {
      const auto by_mixing = [&](auto at) { return at(mixing_gradient + i * n); };
      const T average = row.sum([&](auto at) { return by_mixing(at) * at(mixing + i * n); });
      const T rate = T(lam) / (1 + T(lam) * room.record.degree[i]);
      row.each([&](auto at) {
        auto by_graph = rate * (by_mixing(at) - average);
        if (graph_gradient) by_graph += at(graph_gradient + i * n);
        at.store(one_way, i, by_graph * at(graph + i * n));
      });
    });
    team.pairs(n, [&](int i, int j) { by_log_weight[i][j] = one_way[i][j] + one_way[j][i]; });
    charge_largest<Team, T>(team, n, graph, nullptr, flow.component(), flow.statistics(),
                            by_log_weight);
    flow.backward(team, graph, by_log_weight);
    room.record.neighbours.backward(team, {rows, dimensions}, by_log_weight,
                                    flow.statistics().of_node[0], {gradient, dimensions});
  }

 private:
  // Only the differences along a row of the mixing matrix's gradient count. So a row is taken
  // relative to its diagonal, which lets close pairs keep their digits.
  template <class Team>
  RCF_KERNEL void refine_close_pairs(Team& team, const Room& room) const {
    const Neighbours<T>& neighbours = room.record.neighbours;
    const Samples<const T> x{rows, dimensions}, by_mixed{incoming, dimensions};
    const Matrix<T> by_mixing{mixing_gradient, n};
    T* const diagonal = room.flow.statistics().of_node[0];
    team.items(n, [&](int i) { diagonal[i] = by_mixing[i][i]; });
    team.rows(n, [&](int i, auto row) {
      if (neighbours.close_count[i] == 0) return;
      row.each([&](auto at) { at.store(by_mixing, i, at(by_mixing, i) - diagonal[i]); });
      neighbours.each_close(i, [&](int j) {
        if (graph[i * n + j] == 0) return;
        const T exact = row.along(dimensions).sum([&](auto at) {
          return at(by_mixed[i]) * (at(x[j]) - at(x[i]));
        });
        row.put(by_mixing[i][j], exact, j);
      });
    });
  }
};

}  // namespace rcf
