// The coherence of all pairs of each of a batch of matrices, and its backward pass.
#pragma once

#include "coherence.h"
#include "job.h"

namespace rcf {

template <class T>
struct CoherenceForward {
  const T* weight;
  T *coherence, *root;
  int n;
  double leak;

  double work() const { return sweep_work(n); }

  template <class Team>
  RCF_INLINE DenseCoherence<T> take(Arena<T>& arena) const {
    return DenseCoherence<T>::template take<Team>(arena, n);
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t graph, const DenseCoherence<T>& room) const {
    const T* w = nth_square(weight, graph, n);
    const Matrix<T> out{nth_square(coherence, graph, n), n};
    copy_upper_edges(team, w, room.graph.values(), n);
    room.measure(team, w, T(leak), root + graph * n, [&](int i, auto row, auto measured) {
      row.each([&](auto at) { at.store(out, i, measured(at)); });
    });
  }
};

template <class T>
struct CoherenceBackward {
  const T *coherence, *root, *incoming;
  T* gradient;
  int n;
  double leak;

  double work() const { return 3 * sweep_work(n); }

  template <class Team>
  RCF_INLINE DenseCoherenceGradient<T> take(Arena<T>& arena) const {
    return DenseCoherenceGradient<T>::template take<Team>(arena, n);
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t graph, const DenseCoherenceGradient<T>& room) const {
    const Matrix<T> out{nth_square(gradient, graph, n), n};
    copy_edges(team, nth_square(incoming, graph, n), room.middle, n);
    room.pull_back(team, nth_square(coherence, graph, n), root + graph * n, T(leak),
                   [&](int i, auto at, auto by_weight) {  // Each direction gets half.
                     at.store(out, i, only(at.index() != T(i), by_weight(at.all(0.5))));
                   });
  }
};

}  // namespace rcf
