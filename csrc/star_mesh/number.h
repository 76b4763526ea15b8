// The numbers that the kernels compute with: reals, SIMD lanes of reals, and (value, tangent)
// pairs of either. Running a sweep on pairs is its backward pass.
#pragma once

#include <cmath>
#include <cstddef>
#include <limits>
#include <type_traits>

#ifdef __CUDACC__
#define RCF_INLINE __host__ __device__ __forceinline__
#define RCF_KERNEL __device__ __forceinline__
#define RCF_UNROLL _Pragma("unroll")
#define RCF_ROLLED _Pragma("unroll 1")
#else
#define RCF_INLINE inline __attribute__((always_inline))
#define RCF_KERNEL inline
#define RCF_UNROLL _Pragma("GCC unroll 16")
#define RCF_ROLLED
#endif

namespace rcf {

template <class T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();
template <class T>
inline constexpr T kNaN = std::numeric_limits<T>::quiet_NaN();
template <class T>
inline constexpr T kEpsilon = std::numeric_limits<T>::epsilon();
template <class T>
inline constexpr T kTiny = std::numeric_limits<T>::min();

RCF_INLINE constexpr int round_up(int count, int step) { return (count + step - 1) / step * step; }

template <class V>
RCF_INLINE constexpr V larger(V a, V b) {
  return a > b ? a : b;
}
template <class V>
RCF_INLINE constexpr V smaller(V a, V b) {
  return a < b ? a : b;
}
template <class V>
RCF_INLINE V magnitude(V a) {
  return larger(a, -a);
}

// `value` in the lanes where `mask` holds, and 0 in the others, whatever `value` is there.
template <class Mask, class V>
RCF_INLINE V only(Mask mask, V value) {
  return mask ? value : V{};
}

template <class V>
struct Dual {
  V value, tangent;

  template <class U>
  RCF_INLINE Dual& operator+=(Dual<U> other) {
    return *this = *this + other;
  }
};

template <class V>
Dual(V, V) -> Dual<V>;

template <class A, class B>
RCF_INLINE auto operator+(Dual<A> a, Dual<B> b) {
  return Dual{a.value + b.value, a.tangent + b.tangent};
}

template <class A, class B>
RCF_INLINE auto operator*(Dual<A> a, Dual<B> b) {
  return Dual{a.value * b.value, a.value * b.tangent + a.tangent * b.value};
}

// sum += a b. For pairs this is three fused multiply-adds, where the operators would take four
// steps.
template <class Sum, class A, class B>
RCF_INLINE void add_product(Sum& sum, A a, B b) {
  sum += a * b;
}

template <class Sum, class A, class B>
RCF_INLINE void add_product(Dual<Sum>& sum, Dual<A> a, Dual<B> b) {
  sum.value += a.value * b.value;
  sum.tangent += a.value * b.tangent;
  sum.tangent += a.tangent * b.value;
}

template <class T>
struct RealOf {
  using type = T;
};
template <class T>
struct RealOf<Dual<T>> {
  using type = T;
};
template <class Number>
using Real = typename RealOf<Number>::type;

template <class Number>
inline constexpr int kPlanes = std::is_same_v<Number, Real<Number>> ? 1 : 2;

template <class Number>
RCF_INLINE Number constant(Real<Number> value) {
  if constexpr (kPlanes<Number> == 1) return value;
  else return {value, 0};
}

// Division by a node's degree. The last node of a component has degree 0, and gives 0.
template <class T>
struct Divisor {
  T degree, inverse;

  Divisor() = default;
  RCF_INLINE explicit Divisor(T d) : degree(d), inverse(d == 0 ? 0 : 1 / d) {}

  // The Newton step makes d / d exactly 1; without it, a chain's error grows with each link.
  template <class V>
  RCF_INLINE V divide(V x) const {
    const V quotient = x * inverse;
    return quotient + (x - quotient * degree) * inverse;
  }
};

template <class T>
struct Divisor<Dual<T>> {
  Divisor<T> real;
  T tangent;

  Divisor() = default;
  RCF_INLINE explicit Divisor(Dual<T> d) : real(d.value), tangent(d.tangent) {}

  template <class V>
  RCF_INLINE Dual<V> divide(Dual<V> x) const {
    const V quotient = real.divide(x.value);
    return {quotient, (x.tangent - quotient * tangent) * real.inverse};
  }
};

}  // namespace rcf
