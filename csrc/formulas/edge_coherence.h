// The gradient of coherence in one weight, for the dense and the sparse kernels.
#pragma once

#include "../star_mesh/number.h"

namespace rcf {

// `across` and `own` are entries of Z M Z, for a gradient M of Z = (L + leak D)⁻¹: that of the
// edge, and the sum of those of its ends.
template <class V, class T>
RCF_INLINE V coherence_by_weight(V across, V own, T leak) {
  return 2 * across - (1 + leak) * own;
}

// 1/√Z_ii, and 0 for a lone node, which has no ground.
template <class T>
RCF_INLINE T inverse_root(T root) {
  return root == 0 ? 0 : 1 / root;
}

}  // namespace rcf
