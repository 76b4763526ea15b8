// What the dense and the sparse kernels compute for one edge, or for a vector of edges.
// The twin is rcf_torch/engines/curvature.py.
#pragma once

#include "../star_mesh/number.h"

namespace rcf {

template <class V>
struct EdgeGradient {
  V ends, resistance;
};

template <class V>
struct EdgeCurvature {
  V weight, conductance, ends;  // w, 1/R (0 off the edges) and p_i + p_j

  RCF_INLINE auto exists() const { return weight != 0; }
  RCF_INLINE V curvature() const { return 2 * ends * conductance; }
  // max(2/R, |κ|): the stable rule divides by the largest of these.
  RCF_INLINE V stiffness() const { return 2 * larger(V{} + 1, magnitude(ends)) * conductance; }

  // What a step of the stable rule adds to log w. `rate` is η over the largest stiffness.
  template <class T>
  RCF_INLINE V log_growth(T rate, T mean_curvature) const {
    return rate * (curvature() - mean_curvature);
  }

  // κ over the mean degree, less the target. A target of NaN stands for the component's mean.
  template <class T>
  RCF_INLINE V loss_error(T target, T mean_curvature, T mean_degree) const {
    const T goal = target == target ? target * mean_degree : mean_curvature;
    return only(exists(), (curvature() - goal) / mean_degree);
  }

  RCF_INLINE EdgeGradient<V> pull_back(V by_curvature, V by_log_stiffness) const {
    const V by_ends = by_curvature * (2 * conductance);
    return {by_ends + only(magnitude(ends) > 1, by_log_stiffness / ends),
            -(by_ends * ends + by_log_stiffness) * conductance};
  }
};

// Whether `value` is the maximum but for rounding. Tied extremes share their gradient.
template <class V, class T>
RCF_INLINE auto ties_with(V value, T maximum) {
  return value >= maximum * (1 - 128 * kEpsilon<T>);
}

}  // namespace rcf
