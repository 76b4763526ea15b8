// All resistances of each of a batch of matrices, and their backward pass.
#pragma once

#include "job.h"

namespace rcf {

template <class T>
struct Resistance {
  const T* weight;
  T *resistance, *component;
  int n;

  double work() const { return sweep_work(n); }

  template <class Team>
  RCF_INLINE DenseGraph<Front<T>> take(Arena<T>& arena) const {
    return DenseGraph<Front<T>>::template take<Team>(arena, n);
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t graph, const DenseGraph<Front<T>>& room) const {
    const T* w = nth_square(weight, graph, n);
    T *const out = nth_square(resistance, graph, n), *const label = component + graph * n;
    copy_upper_edges(team, w, room.values(), n);
    room.sweep_down_and_up(team, label);
    team.rows(n, [&](int i, auto row) {
      const T mine = label[i];
      row.each([&](auto at) {
        at.store(out + i * n, at(label) == mine ? at(room.values(), i) : at.all(kInfinity<T>));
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
  RCF_INLINE DenseGraph<Front<Dual<T>>> take(Arena<T>& arena) const {
    return DenseGraph<Front<Dual<T>>>::template take<Team>(arena, n);
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t graph, const DenseGraph<Front<Dual<T>>>& room) const {
    const T *w = nth_square(weight, graph, n), *g = nth_square(incoming, graph, n);
    const T* label = component + graph * n;
    T* out = nth_square(gradient, graph, n);
    team.upper_pairs(n, [&](int i, int j) {
      const T direction = only(label[i] == label[j], symmetric_part(g, n, i, j));
      room.front.matrix.set(i, j, {symmetric_part(w, n, i, j), direction});
    });
    room.sweep_down_and_up(team);
    team.rows(n, [&](int i, auto row) {
      const T mine = label[i];
      row.each([&](auto at) {
        at.store(out + i * n, only(at(label) == mine, at(room.tangents(), i)));
      });
    });
  }
};

}  // namespace rcf
