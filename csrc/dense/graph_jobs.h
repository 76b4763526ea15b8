// The dense kernels whose input is a batch of contiguous n × n weight matrices.
//
// A job holds the arguments of one call. `take` lays out the working memory of one graph, `work`
// estimates its operations, and `run` has a team process it.
#pragma once

#include <cstdint>
#include <cstring>

#include "flow.h"

namespace rcf {

template <class T>
RCF_INLINE T* nth_square(T* batch, std::size_t graph, int n) {
  return batch + graph * n * n;
}

template <class T>
RCF_INLINE T symmetric_part(const T* square, int n, int i, int j) {
  return square[i * n + j] / 2 + square[j * n + i] / 2;
}

// The symmetric part without its diagonal.
template <class Team, class T>
RCF_KERNEL void copy_edges(Team& team, const T* square, Matrix<T> edges, int n) {
  team.pairs(n, [&](int i, int j) { edges[i][j] = i == j ? 0 : symmetric_part(square, n, i, j); });
}

RCF_INLINE double sweep_work(int n) { return 0.5 * n * n * (n + 40.0); }

// Whether the processor, which is flushing subnormals, would lose this weight.
template <class T>
RCF_INLINE bool reads_as_zero(T weight) {
  std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t> bits;
  memcpy(&bits, &weight, sizeof bits);
  return bits - 1 < (decltype(bits)(1) << (std::numeric_limits<T>::digits - 1)) - 1;
}

// For each graph: whether it needs a closer look, the inverse of its smallest edge weight, and its
// largest.
template <class T>
struct Inspect {
  const T* weight;
  T* report;
  int n;
  double tolerance;

  struct Room {
    T *faulty, *longest, *largest;
  };

  double work() const { return 4.0 * n * n; }

  template <class Team>
  RCF_INLINE Room take(Arena<T>& arena) const {
    return {arena.take(n), arena.take(n), arena.take(n)};
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t graph, const Room& room) const {
    const T* w = nth_square(weight, graph, n);
    team.rows(n, [&](int i, auto row) {
      const auto mine = [&](auto at) { return at(w + i * n); };
      const auto edge = [&](auto at) { return only(at.index() != T(i), mine(at)); };
      row.put(room.faulty[i], row.max([&](auto at) {
        return (mine(at) >= 0) & (mine(at) < kInfinity<T>) ? at.all(0) : at.all(1);
      }));
      row.put(room.largest[i], row.max(edge));
      row.put(room.longest[i], row.max([&](auto at) { return only(edge(at) > 0, 1 / edge(at)); }));
    });
    team.upper_pairs(n, [&](int i, int j) {
      const T there = w[i * n + j], back = w[j * n + i];
      const bool differ = magnitude(there - back) > T(tolerance) * larger(there, back);
      if (differ | reads_as_zero(there) | reads_as_zero(back)) team.flag(room.faulty[i]);
    });
    team.rows(n, [&](int i, auto row) {
      if (i != 0) return;
      row.put(report[3 * graph], row.max([&](auto at) { return at(room.faulty); }));
      row.put(report[3 * graph + 1], row.max([&](auto at) { return at(room.longest); }));
      row.put(report[3 * graph + 2], row.max([&](auto at) { return at(room.largest); }));
    });
  }
};

template <class T>
struct Resistance {
  const T* weight;
  T *resistance, *component;
  int n;

  double work() const { return sweep_work(n); }

  template <class Team>
  RCF_INLINE Network<T> take(Arena<T>& arena) const {
    return Network<T>::template take<Team>(arena, n, n);
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t graph, const Network<T>& network) const {
    const T* w = nth_square(weight, graph, n);
    T *const out = nth_square(resistance, graph, n), *const label = component + graph * n;
    team.upper_pairs(n, [&](int i, int j) { network.values()[i][j] = symmetric_part(w, n, i, j); });
    network.solve(team, label);
    team.rows(n, [&](int i, auto row) {
      const T mine = label[i];
      row.each([&](auto at) {
        at.store(out + i * n, at(label) == mine ? at(network.values(), i) : at.all(kInfinity<T>));
      });
    });
  }
};

template <class T>
struct ResistanceBackward {
  const T *weight, *component, *incoming;
  T* gradient;
  int n;

  double work() const { return 3 * sweep_work(n); }

  template <class Team>
  RCF_INLINE Network<Dual<T>> take(Arena<T>& arena) const {
    return Network<Dual<T>>::template take<Team>(arena, n, n);
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t graph, const Network<Dual<T>>& network) const {
    const T *w = nth_square(weight, graph, n), *g = nth_square(incoming, graph, n);
    const T* label = component + graph * n;
    T* out = nth_square(gradient, graph, n);
    team.upper_pairs(n, [&](int i, int j) {
      const T direction = only(label[i] == label[j], symmetric_part(g, n, i, j));
      network.front.matrix.set(i, j, {symmetric_part(w, n, i, j), direction});
    });
    network.solve(team);
    team.rows(n, [&](int i, auto row) {
      const T mine = label[i];
      row.each([&](auto at) {
        at.store(out + i * n, only(at(label) == mine, at(network.tangents(), i)));
      });
    });
  }
};

template <class T>
struct FlowForward {
  const T* weight;
  T *result, *tape;
  int n, slots, steps;
  double eta;
  bool paper, center;

  double work() const { return steps * sweep_work(n); }

  template <class Team>
  RCF_INLINE Flow<T> take(Arena<T>& arena) const {
    return Flow<T>::template take<Team>(arena, n, {steps, eta, paper, center}, tape, slots);
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t graph, Flow<T> flow) const {
    flow.tape += graph * slots * record_size<FlowRecord>(n);
    const T* w = nth_square(weight, graph, n);
    const Matrix<T> out{nth_square(result, graph, n), n};
    copy_edges(team, w, flow.weights(0, out), n);
    flow.forward(team, out);
    team.items(n, [&](int i) { out[i][i] = w[i * n + i]; });
  }
};

template <class T>
struct FlowBackward {
  const T *result, *incoming;
  T *tape, *gradient;
  int n, steps;
  double eta;
  bool paper, center;

  double work() const { return 3 * steps * sweep_work(n); }

  template <class Team>
  RCF_INLINE Flow<Dual<T>> take(Arena<T>& arena) const {
    return Flow<Dual<T>>::template take<Team>(arena, n, {steps, eta, paper, center}, tape, steps);
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t graph, Flow<Dual<T>> flow) const {
    flow.tape += graph * steps * record_size<FlowRecord>(n);
    const T *last = nth_square(result, graph, n), *g = nth_square(incoming, graph, n);
    const Matrix<T> credit{nth_square(gradient, graph, n), n}, start = flow.record(0).weight;
    team.pairs(n, [&](int i, int j) {
      credit[i][j] = only(start[i][j] != 0, (g[i * n + j] + g[j * n + i]) * last[i * n + j]);
    });
    flow.backward(team, credit);
    team.rows(n, [&](int i, auto row) {
      row.each([&](auto at) {
        const auto weight = at(start, i);
        at.store(credit, i, only(weight != 0, at(credit, i) / (2 * weight)));
      });
    });
    team.items(n, [&](int i) { credit[i][i] = g[i * n + i]; });
  }
};

// One sweep, in place, over fronts of whole panels stored as (planes, batch, n, n), with masses
// (planes, batch, n) on the way up. Large graphs on the GPU run these between matrix products.
template <class Number, bool Down>
struct Sweep {
  using T = Real<Number>;
  T *fronts, *masses;
  std::ptrdiff_t plane;
  int n, pivots;

  double work() const { return sweep_work(n); }

  template <class Team>
  RCF_INLINE Network<Number> take(Arena<T>& arena) const {
    return Network<Number>::template take<Team>(arena, n, pivots);
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t graph, const Network<Number>& network) const {
    const auto copy = [&](Matrix<Number> target, Matrix<Number> source) {
      team.rows(n, [&](int i, auto row) {
        row.each([&](auto at) { at.store(target, i, at(source, i)); });
      });
    };
    const Matrix<Number> stored{nth_square(fronts, graph, n), n, plane};
    Front<Number> front = network.front;
    copy(front.matrix, stored);
    if constexpr (Down) {
      eliminate(team, front);
    } else {
      front.masses = {masses + graph * n, n, plane / n};
      recover(team, front, network.means);
    }
    copy(stored, front.matrix);
  }
};

template <class T>
using Eliminate = Sweep<T, true>;
template <class T>
using EliminateDual = Sweep<Dual<T>, true>;
template <class T>
using Recover = Sweep<T, false>;
template <class T>
using RecoverDual = Sweep<Dual<T>, false>;

}  // namespace rcf
