// The k-nearest-neighbour graph of a mini-batch, from its Gram matrix, and its backward pass.
#pragma once

#include "network.h"

namespace rcf {

template <class T>
struct Neighbours {
  // Keeps a chosen edge from vanishing, however far an outlier lies.
  static constexpr T kLargestExponent = 30;
  // The least σ², relative to the mean squared norm. Duplicates would make it zero.
  static constexpr T kLeastBandwidth = T(1e-12);

  int n;
  Matrix<T> distance;  // squared; infinite on the diagonal
  T* radius;           // a row chooses every row within this squared distance
  T* sharpness;        // 1/σ
  T* sensitivity;      // d log σ / d distance of a chosen row

  static RCF_INLINE Neighbours take(Arena<T>& tape, int n) {
    return {n, tape.matrix(n, n), tape.take(n), tape.take(n), tape.take(n)};
  }

  // `norm` is room for n reals.
  template <class Team>
  RCF_KERNEL void connect(Team& team, const T* gram, int k, T* norm, Matrix<T> weight) const {
    team.items(n, [&](int i) { norm[i] = gram[i * n + i]; });
    team.pairs(n, [&](int i, int j) {
      const T norms = norm[i] + norm[j], gap = norms - (gram[i * n + j] + gram[j * n + i]);
      // Below this, the Gram matrix holds only rounding.
      distance[i][j] = i == j ? kInfinity<T> : gap <= 8 * kEpsilon<T> * norms ? 0 : gap;
    });
    team.rows(n, [&](int i, auto row) {
      const T* mine = distance[i];
      const T reach = radius_holding(row, mine, T(k));
      const T count = larger(T(1), count_within(row, mine, reach));
      const T mean = row.sum([&](auto at) { return only(at(mine) <= reach, at(mine)); }) / count;
      const T least = kLeastBandwidth * row.sum([&](auto at) { return at(norm); }) / n + kTiny<T>;
      row.put(radius[i], reach);
      row.put(sharpness[i], 1 / std::sqrt(larger(mean, least)));
      row.put(sensitivity[i], mean > least ? 1 / (2 * mean * count) : 0);
    });
    team.rows(n, [&](int i, auto row) {
      row.each([&](auto at) {
        const auto chosen = at(distance, i) <= larger(at.all(radius[i]), at(radius));
        const auto clamped = smaller(exponent(i, at), at.all(kLargestExponent));
        at.store(weight, i, only(chosen, at.exp(-clamped)));
      });
    });
  }

  // Turns the credit of the edges into the matrix that, times the centred rows, is their gradient.
  // `pull` is room for n reals.
  template <class Team>
  RCF_KERNEL void backward(Team& team, Matrix<T> credit, T* pull) const {
    const auto unclamped = [&](int i, auto at, auto value) {
      return only(exponent(i, at) < kLargestExponent, at(credit, i) * value);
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
        const auto by_exponent = unclamped(i, at, sharpness[i] * at(sharpness));
        const auto spring = only(gap > 0, 2 * (by_bandwidth - by_exponent));
        at.store(credit, i, -spring);
        return spring;
      });
      row.put(credit[i][i], sum, i);
    });
  }

 private:
  template <class V>
  RCF_INLINE V exponent(int i, At<T, V> at) const {
    return at(distance, i) * (sharpness[i] * at(sharpness));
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
