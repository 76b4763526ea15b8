// The coherence of a planned list of edges, around the sweeps for Green's function. The twin is
// rcf_torch/engines/coherence.py. Sums are in double: a hub adds its terms one by one.
#pragma once

#include "../formulas/edge_coherence.h"
#include "multifrontal.h"

namespace rcf::sparse {

// Arrays of edges have one more entry, for self-loops.
template <class T>
class Coherence {
  const int* plan_;
  const int edges_, nodes_;
  const std::int64_t *low_, *high_;
  const T* weight_;
  const T leak_;
  std::vector<T> ground_;

 public:
  Coherence(const int* plan, const std::int64_t* ends, const T* weight, double leak)
      : plan_(plan),
        edges_(Plan(plan).edge_count),
        nodes_(Plan(plan).node_count),
        low_(ends),
        high_(ends + edges_ + 1),
        weight_(weight),
        leak_(T(leak)),
        ground_(sums_at_nodes([&](int e) { return leak * weight[e]; })) {}

  // `root` gets √Z_ii.
  void forward(T* coherence, T* root, int threads, cpu::Monitor& monitor) const {
    sweep<GroundedFront, T>(plan_, {weight_, ground_.data()}, {}, {coherence, root}, threads,
                            monitor);
    for (int v = 0; v < nodes_; ++v) root[v] = std::sqrt(root[v]);
    const std::vector<T> scale = inverse_roots(root);
    for (int e = 0; e < edges_; ++e) {
      coherence[e] = smaller(T(1), coherence[e] * (scale[low_[e]] * scale[high_[e]]));
    }
    coherence[edges_] = 1;
  }

  // For a gradient M of Z, Z M Z is the derivative of Z where its inverse moves along -M.
  void backward(const T* coherence, const T* root, const T* incoming, T* gradient, int threads,
                cpu::Monitor& monitor) const {
    const std::vector<T> scale = inverse_roots(root);
    std::vector<T> own = sums_at_nodes([&](int e) { return 0.5 * incoming[e] * coherence[e]; });
    for (int v = 0; v < nodes_; ++v) own[v] *= scale[v] * scale[v];
    for (int e = 0; e < edges_; ++e)
      gradient[e] = incoming[e] / 2 * scale[low_[e]] * scale[high_[e]];
    // The way down has read a front's entries before the way up writes them.
    sweep<GroundedFront, T>(plan_, {weight_, ground_.data()}, {gradient, own.data()},
                            {gradient, own.data()}, threads, monitor);
    for (int e = 0; e < edges_; ++e) {
      gradient[e] = coherence_by_weight(gradient[e], own[low_[e]] + own[high_[e]], leak_);
    }
    gradient[edges_] = 0;
  }

 private:
  template <class Term>
  std::vector<T> sums_at_nodes(Term term) const {
    std::vector<double> sums(nodes_);
    for (int e = 0; e < edges_; ++e) {
      const double own = term(e);
      sums[low_[e]] += own, sums[high_[e]] += own;
    }
    return {sums.begin(), sums.end()};
  }

  std::vector<T> inverse_roots(const T* root) const {
    std::vector<T> scale(nodes_);
    for (size_t i = 0; i < scale.size(); ++i) scale[i] = inverse_root(root[i]);
    return scale;
  }
};

}  // namespace rcf::sparse
