// SIMD lanes on the compiler's vector extensions. The module is built once per instruction set.
#pragma once

#include <cstdint>
#include <cstring>

#if defined(__SSE__)
#include <immintrin.h>
#endif

#include "../star_mesh/matrix.h"

namespace rcf::cpu {

#if defined(__AVX512F__)
inline constexpr int kRegisterBytes = 64;
#elif defined(__AVX2__)
inline constexpr int kRegisterBytes = 32;
#else
inline constexpr int kRegisterBytes = 16;
#endif

template <class T, int Count>
struct VectorOf {
  typedef T type __attribute__((vector_size(Count * sizeof(T))));
};
template <class T, int Count>
using Vector = typename VectorOf<T, Count>::type;

template <class V>
inline constexpr int kLanes = sizeof(V) / sizeof(V{}[0]);

template <class V, class Combine>
RCF_INLINE auto fold(V x, Combine combine) {
  if constexpr (kLanes<V> == 2) {
    return combine(x[0], x[1]);
  } else {
    Vector<std::remove_reference_t<decltype(x[0])>, kLanes<V> / 2> halves[2];
    std::memcpy(halves, &x, sizeof x);
    return fold(combine(halves[0], halves[1]), combine);
  }
}

template <class V>
RCF_INLINE auto lane_sum(V x) {
  return fold(x, [](auto a, auto b) { return a + b; });
}
template <class V>
RCF_INLINE auto lane_sum(Dual<V> x) {
  return Dual{lane_sum(x.value), lane_sum(x.tangent)};
}
template <class V>
RCF_INLINE auto lane_max(V x) {
  return fold(x, [](auto a, auto b) { return larger(a, b); });
}

template <class Mask>
RCF_INLINE bool any_lane(Mask mask) {
#if defined(__AVX512F__)
  if constexpr (sizeof mask == 64) return _mm512_test_epi32_mask(__m512i(mask), __m512i(mask));
#endif
#if defined(__AVX2__)
  if constexpr (sizeof mask == 32) return _mm256_movemask_ps(__m256(mask));
#endif
  return fold(mask, [](auto a, auto b) { return a | b; });
}

// A bit for each lane of a comparison.
template <class Mask>
RCF_INLINE unsigned lane_bits(Mask mask) {
#if defined(__AVX2__)
  if constexpr (sizeof mask == 32) {
    return kLanes<Mask> == 4 ? _mm256_movemask_pd(__m256d(mask)) : _mm256_movemask_ps(__m256(mask));
  }
#endif
  unsigned bits = 0;
  RCF_UNROLL
  for (int lane = 0; lane < kLanes<Mask>; ++lane) bits |= mask[lane] & 1 << lane;
  return bits;
}

// Fill weights go subnormal, which slows x86 a hundredfold; they are too small to matter.
class FlushSubnormals {
#if defined(__SSE__)
  static constexpr unsigned kFlushInputsAndResults = 0x8040;
  const unsigned saved_ = _mm_getcsr();

 public:
  FlushSubnormals() { _mm_setcsr(saved_ | kFlushInputsAndResults); }
  ~FlushSubnormals() { _mm_setcsr(saved_); }
#endif
};

}  // namespace rcf::cpu

namespace rcf {

template <class T, class V>
  requires(!std::is_same_v<T, V>)
struct Lanes<T, V> {
  using Limits = std::numeric_limits<T>;
  using Bits = cpu::Vector<std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>, cpu::kLanes<V>>;

  static RCF_INLINE V load(const T* source) {
    V x;
    std::memcpy(&x, source, sizeof x);
    return x;
  }

  static RCF_INLINE void store(T* target, V x) { std::memcpy(target, &x, sizeof x); }

  static RCF_INLINE V iota() {
    static constexpr T kIndices[] = {0, 1, 2, 3, 4, 5, 6, 7};
    static_assert(sizeof(V) <= sizeof kIndices);
    return load(kIndices);
  }

  // exp(x) = 2^k exp(x - k log 2), with Taylor's series for the small remainder.
  static RCF_INLINE V exp(V x) {
    constexpr T kLog2High = 0.693145751953125, kLog2Low = 1.42860682030941723212e-6;
    constexpr T kLimit = (Limits::max_exponent - 2) * kLog2High, kRounder = T(1.5) / kEpsilon<T>;
    constexpr int kTerms = sizeof(T) == 4 ? 7 : 13;

    x = smaller(V{} + kLimit, larger(V{} - kLimit, x));
    const V shifted = x * T(1.44269504088896340736) + kRounder, k = shifted - kRounder;
    const V rest = x - k * kLog2High - k * kLog2Low;
    V series = V{} + 1;
    RCF_UNROLL
    for (int term = kTerms; term > 0; --term) series = 1 + series * (rest * (T(1) / term));
    return series * V((Bits(shifted) + (Limits::max_exponent - 1)) << (Limits::digits - 1));
  }

  // For normal x > 0: log x = k log 2 + 2 atanh((m - 1) / (m + 1)), with m = x / 2^k near 1.
  static RCF_INLINE V log(V x) {
    constexpr int kFractionBits = Limits::digits - 1, kTerms = sizeof(T) == 4 ? 4 : 10;
    const Bits one = Bits(V{} + 1), whole = Bits(V{} + 1 / kEpsilon<T>);
    const Bits exponent = (Bits(x) + (one - Bits(V{} + T(0.70710678118654752)))) >> kFractionBits;
    // In the fraction of 2^kFractionBits, an integer reads as itself.
    const V k = V(whole | exponent) - (1 / kEpsilon<T> + (Limits::max_exponent - 1));
    const V m = V(Bits(x) - (exponent << kFractionBits) + one), ratio = (m - 1) / (m + 1);
    V series{};
    RCF_UNROLL
    for (int term = kTerms; term >= 0; --term)
      series = T(2) / (2 * term + 1) + series * ratio * ratio;
    return k * T(0.693147180559945309417) + ratio * series;
  }

  static RCF_INLINE void store_transposed(T* target, int stride, const V (&rows)[kPanel]) {
    const V upper_left = __builtin_shufflevector(rows[0], rows[1], 0, 4, 1, 5);
    const V upper_right = __builtin_shufflevector(rows[0], rows[1], 2, 6, 3, 7);
    const V lower_left = __builtin_shufflevector(rows[2], rows[3], 0, 4, 1, 5);
    const V lower_right = __builtin_shufflevector(rows[2], rows[3], 2, 6, 3, 7);
    store(target, __builtin_shufflevector(upper_left, lower_left, 0, 1, 4, 5));
    store(target + stride, __builtin_shufflevector(upper_left, lower_left, 2, 3, 6, 7));
    store(target + 2 * stride, __builtin_shufflevector(upper_right, lower_right, 0, 1, 4, 5));
    store(target + 3 * stride, __builtin_shufflevector(upper_right, lower_right, 2, 3, 6, 7));
  }
};

}  // namespace rcf
