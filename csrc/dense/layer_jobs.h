// The flow layer between its two matrix products: from a mini-batch's Gram matrix to its DGSL-RCF
// graph and the matrix that mixes its rows, (I + λW) / (1 + λ Σ W).
#pragma once

#include "graph_jobs.h"
#include "neighbours.h"

namespace rcf {

template <class T>
struct LayerTape {
  Neighbours<T> neighbours;
  T* degree;  // in the finished graph
  T* flow;

  static RCF_INLINE LayerTape take(Arena<T>& tape, int n, int slots) {
    return {Neighbours<T>::take(tape, n), tape.take(n), tape.take(slots * FlowRecord<T>::size(n))};
  }
};

template <class Number>
struct LayerRoom {
  using T = Real<Number>;
  LayerTape<T> tape;
  Flow<Number> flow;

  template <class Team>
  static RCF_INLINE LayerRoom take(Arena<T>& arena, T* memory, int n, int slots, int steps,
                                   double eta) {
    Arena<T> recorded{memory};
    const auto tape = LayerTape<T>::take(recorded, n, slots);
    const FlowOptions options{steps, eta, false, true};
    return {tape, Flow<Number>::template take<Team>(arena, n, options, tape.flow, slots)};
  }

  // The flow keeps the components as they are, so any record has them.
  RCF_INLINE T* component() const { return flow.record(0).component; }
};

template <class T>
struct LayerForward {
  const T* gram;
  T *graph, *mixing, *tape;
  int n, slots, k, steps;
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
    room.tape.neighbours.connect(team, gram, k, by_node, flow.weights(0, weight));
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

// `graph_gradient` may be null. The result, times the centred rows, is their gradient.
template <class T>
struct LayerBackward {
  const T *graph, *mixing, *graph_gradient, *mixing_gradient;
  T *tape, *result;
  int n, slots, steps;
  double eta, lam;

  double work() const { return (3 * steps + 1) * sweep_work(n); }

  template <class Team>
  RCF_INLINE LayerRoom<Dual<T>> take(Arena<T>& arena) const {
    return LayerRoom<Dual<T>>::template take<Team>(arena, tape, n, slots, steps, eta);
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t, const LayerRoom<Dual<T>>& room) const {
    const Flow<Dual<T>>& flow = room.flow;
    const Matrix<T> credit{result, n}, one_way = flow.network.values();
    team.rows(n, [&](int i, auto row) {
      const auto incoming = [&](auto at) { return at(mixing_gradient + i * n); };
      const T average = row.sum([&](auto at) { return incoming(at) * at(mixing + i * n); });
      const T rate = T(lam) / (1 + T(lam) * room.tape.degree[i]);
      row.each([&](auto at) {
        auto gradient = rate * (incoming(at) - average);
        if (graph_gradient) gradient += at(graph_gradient + i * n);
        at.store(one_way, i, gradient * at(graph + i * n));
      });
    });
    team.pairs(n, [&](int i, int j) { credit[i][j] = one_way[i][j] + one_way[j][i]; });
    charge_largest(team, room, credit);
    flow.backward(team, credit);
    room.tape.neighbours.backward(team, credit, flow.by_node[0]);
  }

 private:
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
