// Gaussian weights with a local bandwidth, from the squared lengths of a nearest-neighbour graph's
// edges. The twin is in rcf_torch/engines/points/affinity.py.
#pragma once

#include "../cpu/team.h"
#include "../formulas/local_bandwidth.h"
#include "../sparse/simple_graph.h"

namespace rcf::points {

template <class T>
class LocalWeights {
  struct Point {
    double total, count;  // over the edges that it chose
    LocalBandwidth<double> bandwidth;
    double by_log_weight;
  };

  const T *distance_, *votes_;
  const std::int64_t* ends_;
  const int edges_;
  std::vector<Point> points_;

 public:
  // `ends` and `votes` are (2, edges); a vote is 1 if that end chose the other.
  LocalWeights(const T* distance, const std::int64_t* ends, const T* votes, const T* variance,
               int edges, int points)
      : distance_(distance), votes_(votes), ends_(ends), edges_(edges), points_(points) {
    for (int e = 0; e < edges; ++e) {
      for (const int side : {0, 1}) {
        sparse::checked_node(ends[place(e, side)], points);
        end(e, side).total += vote(e, side) * distance[e], end(e, side).count += vote(e, side);
      }
    }
    for (Point& point : points_) {
      point.bandwidth = local_bandwidth(point.total, point.count, *variance++);
    }
  }

  void forward(T* weight) {
    for (int e = 0; e < edges_; ++e) {
      weight[e] = T(smaller<double>(kLargestExponent, distance_[e] * sharpness(e)));
    }
    cpu::Row<T>{edges_}.each([&](auto at) { at.store(weight, at.exp(-at(weight))); });
  }

  void backward(const T* weight, const T* incoming, T* by_distance) {
    const auto through_exponent = [&](int e) {
      const bool is_free = distance_[e] > 0 && distance_[e] * sharpness(e) < kLargestExponent;
      return is_free ? -sharpness(e) * incoming[e] * weight[e] : 0;
    };
    for (int e = 0; e < edges_; ++e) {
      const double by_log_weight = through_exponent(e) * distance_[e];
      end(e, 0).by_log_weight += by_log_weight, end(e, 1).by_log_weight += by_log_weight;
    }
    for (int e = 0; e < edges_; ++e) {
      const auto through_bandwidth = [&](int side) {
        return vote(e, side) * end(e, side).by_log_weight * end(e, side).bandwidth.sensitivity;
      };
      by_distance[e] = T(through_exponent(e) - through_bandwidth(0) - through_bandwidth(1));
    }
  }

 private:
  std::size_t place(int e, int side) const { return std::size_t(side) * edges_ + e; }
  Point& end(int e, int side) { return points_[ends_[place(e, side)]]; }
  double vote(int e, int side) const { return votes_[place(e, side)]; }
  // 1 / σ_i σ_j
  double sharpness(int e) { return end(e, 0).bandwidth.inverse * end(e, 1).bandwidth.inverse; }
};

}  // namespace rcf::points
