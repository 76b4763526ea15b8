// The memory that a forward pass leaves for its backward pass.
#pragma once

#include "../star_mesh/matrix.h"

namespace rcf {

// Hands out n × n matrices and vectors of n reals, one after another. Python allocates a tape from
// the counts alone, so a record's fields are listed in one place.
template <class T>
struct Tape {
  T* start;
  int n;
  int matrices = 0, vectors = 0;

  RCF_INLINE T* next() const { return start + (std::size_t(matrices) * n + vectors) * n; }

  RCF_INLINE Matrix<T> matrix() {
    T* const data = next();
    ++matrices;
    return {data, n};
  }

  RCF_INLINE T* vector() {
    T* const data = next();
    ++vectors;
    return data;
  }
};

// An empty tape, after a record has taken its fields from it.
template <template <class> class Record>
RCF_INLINE Tape<float> counted() {
  Tape<float> tape{nullptr, 0};
  Record<float>::take(tape);
  return tape;
}

// The reals in one record of a graph with n nodes.
template <template <class> class Record>
RCF_INLINE std::size_t record_size(int n) {
  const Tape<float> tape = counted<Record>();
  return (std::size_t(tape.matrices) * n + tape.vectors) * n;
}

// One of the records that fill a tape.
template <template <class> class Record, class T>
RCF_INLINE Record<T> record_at(T* start, std::size_t index, int n) {
  Tape<T> tape{start + index * record_size<Record>(n), n};
  return Record<T>::take(tape);
}

}  // namespace rcf
