// The factor of each of a batch of grounded graphs, solves with it, and its Green's function.
#pragma once

#include "../star_mesh/substitution.h"
#include "job.h"

namespace rcf {

template <class T>
using GroundedGraph = DenseGraph<GroundedFront<T>>;

template <class Team, class T>
RCF_KERNEL void load_grounded(Team& team, const GroundedGraph<T>& graph, const T* weight,
                              const T* ground) {
  copy_upper_edges(team, weight, graph.values(), graph.nodes);
  team.items(graph.nodes, [&](int i) { graph.front.ground[0][i] = ground[i]; });
}

// Each graph's `shares` are an upper triangle, padded to whole panels.
template <class T>
struct Factorise {
  const T *weight, *ground;
  T *shares, *component;
  int n;

  double work() const { return sweep_work(n) / 2; }

  template <class Team>
  RCF_INLINE GroundedGraph<T> take(Arena<T>& arena) const {
    return GroundedGraph<T>::template take<Team>(arena, n);
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t graph, const GroundedGraph<T>& room) const {
    load_grounded(team, room, nth_square(weight, graph, n), ground + graph * n);
    room.sweep_down(team, component + graph * n);
    const int size = room.front.size;
    const Matrix<T> out{nth_square(shares, graph, size), size};
    team.rows(size, [&](int i, auto row) {
      row.each([&](auto at) { at.store(out, i, only(at.index() >= T(i), at(room.values(), i))); });
    });
  }
};

// `sources` and `potentials` are (n, columns) for each graph, and may be the same.
template <class T>
struct Substitute {
  T* shares;
  const T* sources;
  T* potentials;
  int n, columns;

  double work() const { return (n + 40.0) * n * (columns + 8.0); }

  template <class Team>
  RCF_INLINE Matrix<T> take(Arena<T>& arena) const {
    return arena.matrix(round_up(n, kPanel), round_up(columns, kPanel));
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t graph, const Matrix<T> values) const {
    const int size = round_up(n, kPanel);
    const auto row_of = [&](int i) { return (graph * n + i) * columns; };
    team.rows(size, [&](int i, auto row) {
      const int given = i < n ? columns : 0;
      row.along(given).each([&](auto at) { at.store(values, i, at(sources + row_of(i))); });
      row.along(values.stride - given).each([&](auto at) {
        at.store(values[i] + given, at.all(0));
      });
    });
    const Substitution<T> solve{
        {nth_square(shares, graph, size), size}, values, size, size, values.stride};
    solve.down(team);
    solve.up(team);
    team.rows(n, [&](int i, auto row) {
      row.along(columns).each([&](auto at) { at.store(potentials + row_of(i), at(values, i)); });
    });
  }
};

// scale (x_i - x_j) · (y_i - y_j) for all pairs of nodes: the gradient of a solve in the weights.
template <class T>
struct DifferenceProducts {
  const T *x, *y;  // (n, columns) for each graph
  T* products;
  int n, columns;
  double scale;

  struct Room {
    Matrix<T> x, y;  // transposed
  };

  double work() const { return 2.0 * n * n * (columns + 2); }

  template <class Team>
  RCF_INLINE Room take(Arena<T>& arena) const {
    return {arena.matrix(columns, n), arena.matrix(columns, n)};
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t graph, const Room room) const {
    team.items(n, [&](int i) {
      const std::size_t first = (graph * n + i) * columns;
      for (int c = 0; c < columns; ++c) room.x[c][i] = x[first + c], room.y[c][i] = y[first + c];
    });
    const Matrix<T> out{nth_square(products, graph, n), n};
    team.rows(n, [&](int i, auto row) {
      row.each([&](auto at) {
        auto sum = at.all(0);
        for (int c = 0; c < columns; ++c) {
          sum += (room.x[c][i] - at(room.x, c)) * (room.y[c][i] - at(room.y, c));
        }
        at.store(out, i, T(scale) * sum);
      });
    });
  }
};

template <class T>
struct Green {
  const T *weight, *ground;
  T* green;
  int n;

  double work() const { return sweep_work(n); }

  template <class Team>
  RCF_INLINE GroundedGraph<T> take(Arena<T>& arena) const {
    return GroundedGraph<T>::template take<Team>(arena, n);
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t graph, const GroundedGraph<T>& room) const {
    load_grounded(team, room, nth_square(weight, graph, n), ground + graph * n);
    room.sweep_down_and_up(team);
    const Matrix<T> out{nth_square(green, graph, n), n};
    team.rows(n, [&](int i, auto row) {
      row.each([&](auto at) { at.store(out, i, at(room.values(), i)); });
    });
  }
};

}  // namespace rcf
