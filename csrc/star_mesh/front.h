// A front: the dense block of a graph that one pair of sweeps works on.
#pragma once

#include "matrix.h"

namespace rcf {

// Its first `pivots` nodes are eliminated. Sizes are whole panels.
template <class N>
struct Front {
  using Number = N;
  static constexpr bool kIsGrounded = false;

  // Weights in the upper triangle on the way down; all resistances after the way up.
  Matrix<Number> matrix;
  // Row v holds 1/d_v on the diagonal and π_v after it. This may be `matrix` itself.
  Matrix<Number> shares;
  int pivots, size;
  // On the way up, a remaining node may stand for a weighted sum of nodes. This row, if there is
  // one, holds the total weight of each; a real node has 1.
  Matrix<Number> masses = {};

  template <class Position, class X>
  RCF_INLINE auto weighed(Position at, X x) const {
    return masses.data ? x * at(masses, 0) : decltype(at(masses, 0)){} + x;
  }
};

// With a conductance g from each node to the ground. The way up then leaves Green's function
// Z = (L + diag g)⁻¹ in place of the resistances.
template <class Number>
struct GroundedFront : Front<Number> {
  static constexpr bool kIsGrounded = true;

  // One row. Its tangents are not those of g, but of the whole diagonal of L + diag g: a direction
  // that changes one entry of that matrix alone would cancel in a sum of weights and ground.
  Matrix<Number> ground;
};

}  // namespace rcf
