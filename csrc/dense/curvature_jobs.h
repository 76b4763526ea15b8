// The node curvatures, edge curvatures and edge resistances of each of a batch of matrices, and
// their backward pass.
#pragma once

#include "curvature.h"
#include "job.h"

namespace rcf {

template <class T>
struct CurvatureForward {
  const T* weight;
  T *node, *edge_curvature, *resistance, *tape;
  int n;

  double work() const { return sweep_work(n); }

  template <class Team>
  RCF_INLINE DenseCurvature<T> take(Arena<T>& arena) const {
    return DenseCurvature<T>::template take<Team>(arena, n);
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t graph, const DenseCurvature<T>& curvature) const {
    const auto now = record_at<CurvatureRecord>(tape, graph, n);
    copy_edges(team, nth_square(weight, graph, n), now.weight, n);
    curvature.measure_nodes(team, now);
    team.rows(n, [&](int i, auto row) {
      row.put(node[graph * n + i], now.node[i]);
      row.each([&](auto at) {
        const auto edge = now.edge(i, at);
        at.store(nth_square(edge_curvature, graph, n) + i * n, edge.curvature());
        at.store(nth_square(resistance, graph, n) + i * n,
                 only(edge.exists(), at(now.resistance, i)));
      });
    });
  }
};

// Any of the three gradients may be null.
template <class T>
struct CurvatureBackward {
  T *tape, *gradient;
  const T *by_node, *by_edge, *by_resistance;
  int n;

  struct Room {
    DenseCurvature<Dual<T>> curvature;
    Matrix<T> by_resistance;
  };

  double work() const { return 3 * sweep_work(n); }

  template <class Team>
  RCF_INLINE Room take(Arena<T>& arena) const {
    return {DenseCurvature<Dual<T>>::template take<Team>(arena, n),
            arena.matrix(by_resistance ? n : 0, n)};
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t graph, const Room& room) const {
    const Matrix<T> out{nth_square(gradient, graph, n), n};  // It holds by_edge until the end.
    if (by_edge) copy_edges(team, nth_square(by_edge, graph, n), out, n);
    if (by_resistance) copy_edges(team, nth_square(by_resistance, graph, n), room.by_resistance, n);
    room.curvature.pull_back(
        team, record_at<CurvatureRecord>(tape, graph, n),
        [&](int i, auto at, auto edge) {
          const auto twice = [&](const T* given, Matrix<T> part) {
            return given ? only(edge.exists(), 2 * at(part, i)) : at.all(0);
          };
          auto by = edge.pull_back(twice(by_edge, out), at.all(0));
          by.resistance += twice(by_resistance, room.by_resistance);
          // A node's gradient is the sum along its row, so its own can go on the diagonal.
          if (by_node) by.ends += only(at.index() == T(i), at.all(by_node[graph * n + i]));
          return by;
        },
        [&](int i, auto at, auto weight, auto by_weight) {
          at.store(out, i, only(weight != 0, by_weight / 2));
        });
  }
};

}  // namespace rcf
