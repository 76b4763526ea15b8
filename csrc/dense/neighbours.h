// The k-nearest-neighbour graph of a mini-batch, from its Gram matrix, and its backward pass.
#pragma once

#include "../formulas/local_bandwidth.h"
#include "graph.h"
#include "tape.h"

namespace rcf {

// A contiguous (n, dimensions) array with a row for each sample.
template <class T>
struct Samples {
  T* data;
  int dimensions;

  RCF_INLINE T* operator[](int i) const { return data + std::size_t(i) * dimensions; }
};

template <class T>
struct Neighbours {
  // Two rows are *close* if their squared distance is below this share of their squared norms.
  // Matrix products cancel for such a pair, so its terms come from the difference of the rows.
  static constexpr T kClose = sizeof(T) == 4 ? T(1) / 32 : T(1e-4);

  int n;
  Matrix<T> distance;  // squared; infinite on the diagonal
  T* radius;           // a row chooses every row within this squared distance
  T* inverse_sigma;    // 1/σ
  T* sensitivity;      // d log σ / d distance of a chosen row
  T* norm;             // squared, of the centred rows
  T* close_count;      // the rows that are close to each

  static RCF_INLINE Neighbours take(Tape<T>& tape) {
    return {tape.n,        tape.matrix(), tape.vector(), tape.vector(),
            tape.vector(), tape.vector(), tape.vector()};
  }

  // Calls visit(j) for each row that is close to row i.
  template <class Visit>
  RCF_KERNEL void each_close(int i, Visit visit) const {
    if (close_count[i] == 0) return;
    RCF_ROLLED
    for (int j = 0; j < n; ++j) {
      if (is_close(i, At<T>{j})) visit(j);
    }
  }

  template <class Team>
  RCF_KERNEL void connect(Team& team, Samples<const T> rows, const T* gram, int k,
                          Matrix<T> weight) const {
    measure(team, rows, gram);
    team.rows(n, [&](int i, auto row) {
      const T* mine = distance[i];
      // Copies of a row fill at most half of its k places, or they would cut it off from the rest.
      const T surplus = larger(T(0), count_within(row, mine, 0) - T((k + 1) / 2));
      const T reach = with_ties(row, i, radius_holding(row, mine, T(k) + surplus));
      const T count = count_within(row, mine, reach) - surplus;
      const T total = row.sum([&](auto at) { return only(at(mine) <= reach, at(mine)); });
      const T variance = row.sum([&](auto at) { return at(norm); }) / n;
      const LocalBandwidth<T> bandwidth = local_bandwidth(total, count, variance);
      row.put(radius[i], reach);
      row.put(inverse_sigma[i], bandwidth.inverse);
      row.put(sensitivity[i], bandwidth.sensitivity);
    });
    team.rows(n, [&](int i, auto row) {
      row.each([&](auto at) {
        const auto chosen = at(distance, i) <= larger(at.all(radius[i]), at(radius));
        const auto clamped = smaller(exponent(i, at), at.all(T(kLargestExponent)));
        at.store(weight, i, only(chosen, at.exp(-clamped)));
      });
    });
  }

  // Turns the gradient of log w into the matrix that, times the centred rows, is their gradient.
  // The part of the close pairs is added to `gradient` instead. `pull` is room for n reals.
  template <class Team>
  RCF_KERNEL void backward(Team& team, Samples<const T> rows, Matrix<T> by_log_weight, T* pull,
                           Samples<T> gradient) const {
    const auto unclamped = [&](int i, auto at, auto value) {
      return only(exponent(i, at) < T(kLargestExponent), at(by_log_weight, i) * value);
    };
    team.rows(n, [&](int i, auto row) {
      const T sum = row.sum([&](auto at) { return unclamped(i, at, exponent(i, at)); });
      row.put(pull[i], sum * sensitivity[i]);
    });
    team.rows(n, [&](int i, auto row) {
      const T sum = row.sum([&](auto at) {
        const auto gap = at(distance, i);
        const auto by_bandwidth =
            only(gap <= radius[i], at.all(pull[i])) + only(gap <= at(radius), at(pull));
        const auto by_exponent = unclamped(i, at, inverse_sigma[i] * at(inverse_sigma));
        const auto spring = only(gap > 0, 2 * (by_bandwidth - by_exponent));
        at.store(by_log_weight, i, -spring);
        return spring;
      });
      row.put(by_log_weight[i][i], sum, i);
    });
    pull_close_pairs(team, rows, by_log_weight, gradient);
  }

 private:
  template <class V>
  RCF_INLINE auto is_close(int i, At<T, V> at) const {
    return at(distance, i) < kClose * (norm[i] + at(norm));
  }

  template <class Team>
  RCF_KERNEL void measure(Team& team, Samples<const T> rows, const T* gram) const {
    team.items(n, [&](int i) { norm[i] = gram[i * n + i]; });
    team.pairs(n, [&](int i, int j) {
      const T gap = norm[i] + norm[j] - (gram[i * n + j] + gram[j * n + i]);
      distance[i][j] = i == j ? kInfinity<T> : gap;
    });
    team.rows(n, [&](int i, auto row) {
      row.put(close_count[i], row.sum([&](auto at) { return only(is_close(i, at), at.all(1)); }));
    });
    team.rows(n, [&](int i, auto row) {
      each_close(i, [&](int j) {
        const T exact = row.along(rows.dimensions).sum([&](auto at) {
          const auto difference = at(rows[i]) - at(rows[j]);
          return difference * difference;
        });
        row.put(distance[i][j], exact, j);
      });
    });
  }

  template <class Team>
  RCF_KERNEL void pull_close_pairs(Team& team, Samples<const T> rows, Matrix<T> springs,
                                   Samples<T> gradient) const {
    team.rows(n, [&](int i, auto row) {
      each_close(i, [&](int j) {
        const T spring = springs[i][j];
        if (spring == 0) return;
        row.along(rows.dimensions).each([&](auto at) {
          at.store(gradient[i], at(gradient[i]) + spring * (at(rows[j]) - at(rows[i])));
        });
      });
    });
    team.rows(n, [&](int i, auto row) {
      if (close_count[i] == 0) return;
      const T total = row.sum([&](auto at) {
        const auto far = only((at.index() != T(i)) & (is_close(i, at) == 0), at(springs, i));
        at.store(springs, i, far);
        return far;
      });
      row.put(springs[i][i], -total, i);
    });
  }

  // Widens a radius by the rounding of the farthest distance within it, which could part a tie.
  template <class Row>
  RCF_KERNEL T with_ties(Row row, int i, T reach) const {
    const T farthest =
        row.max([&](auto at) { return only(at(distance, i) <= reach, at(distance, i)); });
    const T cancelled = farthest < kClose * norm[i] ? 0 : 2 * norm[i];
    return farthest + 4 * kEpsilon<T> * (farthest + cancelled);
  }

  template <class V>
  RCF_INLINE V exponent(int i, At<T, V> at) const {
    return at(distance, i) * (inverse_sigma[i] * at(inverse_sigma));
  }

  template <class Row>
  static RCF_KERNEL T count_within(Row row, const T* distances, T reach) {
    return row.sum([&](auto at) { return only(at(distances) <= reach, at.all(1)); });
  }

  // A radius that holds the k nearest rows, and more only where they tie with the k-th.
  template <class Row>
  static RCF_KERNEL T radius_holding(Row row, const T* distances, T k) {
    if (count_within(row, distances, 0) >= k) return 0;
    T low = 0;
    T high = row.max([&](auto at) { return only(at(distances) < kInfinity<T>, at(distances)); });
    for (T middle = high / 2; low < middle && middle < high; middle = low + (high - low) / 2) {
      const T count = count_within(row, distances, middle);
      if (count == k) return middle;
      (count < k ? low : high) = middle;
    }
    return high;
  }
};

}  // namespace rcf
