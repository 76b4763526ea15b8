// The local bandwidth σ of Gaussian weights w_ij = exp(-‖x_i - x_j‖² / σ_i σ_j), for the dense and
// the sparse neighbour graph. The twin is rcf_torch/engines/points/local_bandwidth.py.
#pragma once

#include "../star_mesh/number.h"

namespace rcf {

// Keeps a chosen edge from vanishing, however far an outlier lies.
inline constexpr int kLargestExponent = 30;

template <class T>
struct LocalBandwidth {
  T inverse;      // 1/σ
  T sensitivity;  // d log σ / d (the squared distance to one neighbour)
};

// σ² is the mean of a point's `count` squared distances to its neighbours, which sum to `total`.
// Copies would make it zero, so it is at least a small share of the variance of all points.
template <class Sum, class T>
RCF_INLINE LocalBandwidth<Sum> local_bandwidth(Sum total, Sum count, T variance) {
  const Sum mean = total / larger(count, Sum(1));
  const Sum least = T(1e-12) * variance + kTiny<T>;
  return {1 / std::sqrt(larger(mean, least)), mean > least ? 1 / (2 * total) : 0};
}

}  // namespace rcf
