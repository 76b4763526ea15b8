// What the fused flow rules share. A rule is a class template <T, IsBackward> with:
//
//   steps                               a FlowTape of what its backward pass needs
//   take<Team>(arena, n, options)       its working memory, and in it `statistics()` and
//                                       a `spare_matrix()` of n × n
//   forward(team, result)               from steps.weights(0, result), symmetric and with a zero
//                                       diagonal; it also fills in component(), without any step
//                                       too
//   backward(team, result, gradient)    in place, from the gradient of the result's logarithm to
//                                       that of the first weights'. Both triangles hold all of it.
#pragma once

#include "tape.h"

namespace rcf {

struct FlowOptions {
  int steps;
  double eta;
  bool center;
  double leak, floor;  // of the coherence rule
};

template <template <class> class Record, class T>
struct FlowTape {
  int n, count;
  T* start = nullptr;
  int slots = 1;  // records on the tape; with one, each step overwrites the last

  RCF_INLINE std::size_t size() const { return slots * record_size<Record>(n); }

  RCF_INLINE Record<T> operator[](int step) const {
    return record_at<Record>(start, step % slots, n);
  }

  // Where the weights before `step` belong, given where those after the last step do.
  RCF_INLINE Matrix<T> weights(int step, Matrix<T> last) const {
    return step < count ? (*this)[step].weight : last;
  }
};

}  // namespace rcf
