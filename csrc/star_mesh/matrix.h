// Row-major matrix views, and the cursor with which a lane reads and writes its columns.
#pragma once

#include "number.h"

namespace rcf {

// Nodes are eliminated in panels of four, and every front is padded to whole panels.
inline constexpr int kPanel = 4;

// Python lends its BLAS for larger fronts only.
inline constexpr int kLargestWithoutBlas = 512;

// A matrix of pairs keeps its tangents `plane` reals after its values.
template <class Number>
struct Matrix {
  using T = Real<Number>;
  T* data;
  int stride;
  std::ptrdiff_t plane = 0;

  RCF_INLINE T* operator[](int i) const { return data + i * stride; }
  RCF_INLINE Matrix from(int i, int j) const { return {(*this)[i] + j, stride, plane}; }
  RCF_INLINE std::ptrdiff_t row_step() const { return stride; }
  RCF_INLINE std::ptrdiff_t column_step() const { return 1; }
  RCF_INLINE Matrix<T> values() const { return {data, stride}; }
  RCF_INLINE Matrix<T> tangents() const { return {data + plane, stride}; }

  RCF_INLINE Number get(int i, int j) const {
    if constexpr (kPlanes<Number> == 1) return (*this)[i][j];
    else return {values()[i][j], tangents()[i][j]};
  }

  RCF_INLINE void set(int i, int j, Number x) const {
    if constexpr (kPlanes<Number> == 1) {
      (*this)[i][j] = x;
    } else {
      values()[i][j] = x.value;
      tangents()[i][j] = x.tangent;
    }
  }
};

// The left factor of a product may be read across its storage.
template <class T>
struct Transposed {
  Matrix<T> stored;

  RCF_INLINE T* operator[](int i) const { return stored.data + i; }
  RCF_INLINE Transposed from(int i, int j) const { return {stored.from(j, i)}; }
  RCF_INLINE std::ptrdiff_t row_step() const { return 1; }
  RCF_INLINE std::ptrdiff_t column_step() const { return stored.stride; }
};

// Four reals of a front's row, starting at a whole panel. A GPU moves them with one instruction.
template <class T>
struct alignas(16) Quad {
  T at[kPanel];
};

// How lanes of type V meet memory. This is the one-lane case; cpu/simd.h adds the others.
template <class T, class V>
struct Lanes {
  static RCF_INLINE V load(const T* source) { return *source; }
  static RCF_INLINE void store(T* target, V x) { *target = x; }
  static RCF_INLINE V iota() { return 0; }
  static RCF_INLINE V exp(V x) { return std::exp(x); }
  static RCF_INLINE V log(V x) { return std::log(x); }

  static RCF_INLINE void store_transposed(T* target, int, const V (&rows)[kPanel]) {
    *reinterpret_cast<Quad<T>*>(target) = {{rows[0], rows[1], rows[2], rows[3]}};
  }
};

// A position along a row: one column, or as many as V has lanes.
template <class T, class V = T>
struct At {
  using Access = Lanes<T, V>;
  int column;

  RCF_INLINE V operator()(const T* row) const { return Access::load(row + column); }
  RCF_INLINE void store(T* row, V x) const { Access::store(row + column, x); }
  RCF_INLINE V all(T x) const { return x - V{}; }
  RCF_INLINE V index() const { return Access::iota() + T(column); }
  RCF_INLINE V exp(V x) const { return Access::exp(x); }
  RCF_INLINE V log(V x) const { return Access::log(x); }

  RCF_INLINE V operator()(Matrix<T> m, int i) const { return (*this)(m[i]); }
  RCF_INLINE Dual<V> operator()(Matrix<Dual<T>> m, int i) const {
    return {(*this)(m.values(), i), (*this)(m.tangents(), i)};
  }

  RCF_INLINE void store(Matrix<T> m, int i, V x) const { store(m[i], x); }
  RCF_INLINE void store(Matrix<Dual<T>> m, int i, Dual<V> x) const {
    store(m.values(), i, x.value);
    store(m.tangents(), i, x.tangent);
  }

  // Writes a panel's rows, which start at row `first`, to their mirror image.
  RCF_INLINE void mirror(Matrix<T> m, int first, const V (&rows)[kPanel]) const {
    Access::store_transposed(m[column] + first, m.stride, rows);
  }
  RCF_INLINE void mirror(Matrix<Dual<T>> m, int first, const Dual<V> (&rows)[kPanel]) const {
    const V values[] = {rows[0].value, rows[1].value, rows[2].value, rows[3].value};
    const V tangents[] = {rows[0].tangent, rows[1].tangent, rows[2].tangent, rows[3].tangent};
    mirror(m.values(), first, values);
    mirror(m.tangents(), first, tangents);
  }
};

template <class T, class Row, class F>
RCF_KERNEL T single_sum(Row row, F term) {
  T total[1];
  row.sums(total, [&](auto at, auto* sum) { *sum += term(at); });
  return total[0];
}

struct Shape {
  int rows, columns, depth;
};

enum class Store { kAssign, kAdd };

// Hands out consecutive pieces of one buffer. With a null buffer it only measures.
template <class T>
struct Arena {
  T* base;
  std::size_t used = 0;

  RCF_INLINE T* take(std::size_t count) {
#ifdef __CUDA_ARCH__
    T* piece = base + used;  // A pointer that may be null is not known to be in shared memory.
#else
    T* piece = base ? base + used : nullptr;
#endif
    used += (count + kPanel - 1) / kPanel * kPanel;
    return piece;
  }

  template <class Number = T>
  RCF_INLINE Matrix<Number> matrix(int rows, int stride) {
    const std::ptrdiff_t plane = std::ptrdiff_t(rows) * stride;
    return {take(plane * kPlanes<Number>), stride, plane};
  }
};

}  // namespace rcf
