// C = A B or C += A B on one thread, for sizes in whole panels: BLAS for large products, and a
// register tile for those so small or thin that BLAS's packing would cost more than the product.
#pragma once

#include <concepts>

#include "simd.h"

namespace rcf::cpu {

// Equal terms, as a hub's fill has, all round the same way, so long sums are taken in pieces.
inline constexpr int kLongestSum = 256;

// Fortran's GEMM. Python lends SciPy's before the first large graph.
template <class T>
using Gemm = void(const char*, const char*, const int*, const int*, const int*, const T*, const T*,
                  const int*, const T*, const int*, const T*, T*, const int*);
template <class T>
inline Gemm<T>* gemm = nullptr;

template <int Width, int Count, class T, class Left>
RCF_INLINE void product_strip(Matrix<T> c, Left a, Matrix<T> b, Shape shape, Store store,
                              int column) {
  using V = Vector<T, Width>;
  const auto at = [&](int piece) { return At<T, V>{column + piece * Width}; };
  for (int top = 0; top < shape.rows; top += kPanel) {
    V sum[kPanel][Count] = {};
    const T *left = a[top], *right = b[0];
    for (int k = 0; k < shape.depth; ++k, left += a.column_step(), right += b.stride) {
      RCF_UNROLL
      for (int i = 0; i < kPanel; ++i) {
        const T factor = left[i * a.row_step()];
        RCF_UNROLL
        for (int j = 0; j < Count; ++j) sum[i][j] += factor * at(j)(right);
      }
    }
    RCF_UNROLL
    for (int i = 0; i < kPanel; ++i) {
      RCF_UNROLL
      for (int j = 0; j < Count; ++j) {
        if (store == Store::kAdd) sum[i][j] += at(j)(c, top + i);
        at(j).store(c, top + i, sum[i][j]);
      }
    }
  }
}

// Covers the columns with strips of Count vectors, then with ever narrower ones.
template <int Width, int Count, class T, class Left>
RCF_INLINE void product_strips(Matrix<T> c, Left a, Matrix<T> b, Shape shape, Store store,
                               int column) {
  for (; column + Width * Count <= shape.columns; column += Width * Count) {
    product_strip<Width, Count>(c, a, b, shape, store, column);
  }
  if constexpr (Count > 1) product_strips<Width, Count - 1>(c, a, b, shape, store, column);
  else if constexpr (Width > kPanel) product_strips<Width / 2, 1>(c, a, b, shape, store, column);
}

template <std::floating_point T, class Left>
__attribute__((noinline)) void product(Matrix<T> c, Left a, Matrix<T> b, Shape shape,
                                       Store store) {
  if (gemm<T> && shape.rows > 32 && shape.columns >= 32 && shape.depth >= 32) {
    const T one = 1, kept = store == Store::kAdd;
    const int a_stride = int(a.row_step() * a.column_step());
    gemm<T>("N", std::is_same_v<Left, Transposed<T>> ? "T" : "N", &shape.columns, &shape.rows, &shape.depth, &one, b.data, &b.stride, a[0],
            &a_stride, &kept, c.data, &c.stride);
    return;
  }
  for (int k = 0; k < shape.depth; k += kLongestSum, store = Store::kAdd) {
    const Shape piece{shape.rows, shape.columns, smaller(kLongestSum, shape.depth - k)};
    product_strips<kRegisterBytes / sizeof(T), 3>(c, a.from(0, k), b.from(k, 0), piece, store, 0);
  }
}

template <class T>
void product(Matrix<Dual<T>> c, Matrix<Dual<T>> a, Matrix<Dual<T>> b, Shape shape, Store store) {
  product(c.values(), a.values(), b.values(), shape, store);
  product(c.tangents(), a.values(), b.tangents(), shape, store);
  product(c.tangents(), a.tangents(), b.values(), shape, Store::kAdd);
}

}  // namespace rcf::cpu
