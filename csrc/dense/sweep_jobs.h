// Single sweeps, which large graphs on the GPU run between matrix products.
#pragma once

#include "job.h"

namespace rcf {

// One sweep, in place, over fronts of whole panels stored as (planes, batch, n, n), with masses
// (planes, batch, n) on the way up.
template <class Number, bool Down>
struct Sweep {
  using T = Real<Number>;
  T *fronts, *masses;
  std::ptrdiff_t plane;
  int n, pivots;

  double work() const { return sweep_work(n); }

  template <class Team>
  RCF_INLINE DenseGraph<Front<Number>> take(Arena<T>& arena) const {
    return DenseGraph<Front<Number>>::template take<Team>(arena, n);
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t graph, const DenseGraph<Front<Number>>& room) const {
    const auto copy = [&](Matrix<Number> target, Matrix<Number> source) {
      team.rows(n, [&](int i, auto row) {
        row.each([&](auto at) { at.store(target, i, at(source, i)); });
      });
    };
    const Matrix<Number> stored{nth_square(fronts, graph, n), n, plane};
    Front<Number> front = room.front;
    front.pivots = pivots;
    copy(front.matrix, stored);
    if constexpr (Down) {
      eliminate(team, front);
    } else {
      front.masses = {masses + graph * n, n, plane / n};
      recover(team, front, room.means);
    }
    copy(stored, front.matrix);
  }
};

}  // namespace rcf
