// The flow layer between its two matrix products: from a mini-batch's Gram matrix to its DGSL-RCF
// graph and the matrix that mixes its rows, (I + λW) / (1 + λ Σ W).
#pragma once

#include "graph_jobs.h"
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

template <class Number>
struct LayerRoom {
  using T = Real<Number>;
  LayerRecord<T> tape;
  Flow<Number> flow;

  template <class Team>
  static RCF_INLINE LayerRoom take(Arena<T>& arena, T* memory, int n, int slots, int steps,
                                   double eta) {
    Tape<T> tape{memory, n};
    const auto record = LayerRecord<T>::take(tape);
    const FlowOptions options{steps, eta, false, true};
    return {record, Flow<Number>::template take<Team>(arena, n, options, tape.next(), slots)};
  }

  // The flow keeps the components as they are, so any record has them.
  RCF_INLINE T* component() const { return flow.record(0).component; }
};

template <class T>
struct LayerForward {
  const T *rows, *gram;
  T *graph, *mixing, *tape;
  int n, dimensions, slots, k, steps;
  double eta, lam;

  double work() const { return (steps + 1) * sweep_work(n); }

  template <class Team>
  RCF_INLINE LayerRoom<T> take(Arena<T>& arena) const {
    return LayerRoom<T>::template take<Team>(arena, tape, n, slots, steps, eta);
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t, const LayerRoom<T>& room) const {
    const Flow<T>& flow = room.flow;
    const Matrix<T> weight{graph, n};
    T *const component = room.component(), *const by_node = flow.by_node[0];
    room.tape.neighbours.connect(team, {rows, dimensions}, gram, k, flow.weights(0, weight));
    if (steps == 0) {
      flow.network.load(team, weight);
      flow.network.reduce(team, component);
    }
    flow.forward(team, weight);

    T* const largest = flow.by_component[0];
    team.rows(n, [&](int i, auto row) {
      row.put(by_node[i], row.max([&](auto at) { return at(weight, i); }));
    });
    team.rows(n, [&](int i, auto row) {
      if (component[i] == T(i)) row.put(largest[i], component_max(row, component, i, by_node));
    });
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
      row.put(room.tape.degree[i], degree);
    });
  }
};

// `graph_gradient` and `incoming`, the gradient of the mixed rows, may be null. `springs`, times
// the centred rows, is their gradient, but for the part that is added to `gradient` here.
template <class T>
struct LayerBackward {
  const T *rows, *graph, *mixing, *graph_gradient, *incoming;
  T *mixing_gradient, *tape, *springs, *gradient;
  int n, dimensions, slots, steps;
  double eta, lam;

  double work() const { return (3 * steps + 1) * sweep_work(n); }

  template <class Team>
  RCF_INLINE LayerRoom<Dual<T>> take(Arena<T>& arena) const {
    return LayerRoom<Dual<T>>::template take<Team>(arena, tape, n, slots, steps, eta);
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t, const LayerRoom<Dual<T>>& room) const {
    const Flow<Dual<T>>& flow = room.flow;
    const Matrix<T> credit{springs, n}, one_way = flow.network.values();
    if (incoming) refine_close_pairs(team, room);
    team.rows(n, [&](int i, auto row) {
      const auto by_mixing = [&](auto at) { return at(mixing_gradient + i * n); };
      const T average = row.sum([&](auto at) { return by_mixing(at) * at(mixing + i * n); });
      const T rate = T(lam) / (1 + T(lam) * room.tape.degree[i]);
      row.each([&](auto at) {
        auto by_graph = rate * (by_mixing(at) - average);
        if (graph_gradient) by_graph += at(graph_gradient + i * n);
        at.store(one_way, i, by_graph * at(graph + i * n));
      });
    });
    team.pairs(n, [&](int i, int j) { credit[i][j] = one_way[i][j] + one_way[j][i]; });
    charge_largest(team, room, credit);
    flow.backward(team, credit);
    room.tape.neighbours.backward(team, {rows, dimensions}, credit, flow.by_node[0],
                                  {gradient, dimensions});
  }

 private:
  // Only the differences along a row of the mixing matrix's gradient count. So a row is taken
  // relative to its diagonal, which lets close pairs keep their digits.
  template <class Team>
  RCF_KERNEL void refine_close_pairs(Team& team, const LayerRoom<Dual<T>>& room) const {
    const Neighbours<T>& neighbours = room.tape.neighbours;
    const Samples<const T> x{rows, dimensions}, by_mixed{incoming, dimensions};
    const Matrix<T> by_mixing{mixing_gradient, n};
    T* const diagonal = room.flow.by_node[0];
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

  // Every weight of a component was divided by its largest, which therefore owes all their credit.
  template <class Team>
  RCF_KERNEL void charge_largest(Team& team, const LayerRoom<Dual<T>>& room,
                                 Matrix<T> credit) const {
    T *const total = room.flow.by_node[0], *const ties = room.flow.by_node[1];
    T *const owed = room.flow.by_component[0], *const component = room.component();
    const auto if_largest = [&](int i, auto at, T value) {
      return only(ties_with(at(graph + i * n), T(1)), at.all(value));
    };
    team.rows(n, [&](int i, auto row) {
      row.put(total[i], row.sum([&](auto at) { return at(credit, i); }));
      row.put(ties[i], row.sum([&](auto at) { return if_largest(i, at, 1); }));
    });
    team.rows(n, [&](int i, auto row) {
      if (component[i] != T(i)) return;
      const T debtors = larger(T(1), component_sum(row, component, i, ties));
      row.put(owed[i], component_sum(row, component, i, total) / debtors);
    });
    team.rows(n, [&](int i, auto row) {
      const T debt = owed[int(component[i])];
      row.each([&](auto at) { at.store(credit, i, at(credit, i) - if_largest(i, at, debt)); });
    });
  }
};

}  // namespace rcf
