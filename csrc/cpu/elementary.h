// Elementary functions of SIMD lanes: a range reduction, then a polynomial (minimax for exp and
// log) whose relative error is under 1e-7. NaN passes through all of them.
#pragma once

#include "cpu/lanes.h"

namespace vqafast {

// Adding this rounds a float below 2^22 to an integer, left in the sum's low bits.
constexpr float kRounder = 12582912.0f;

// Coefficients from the constant up. Taking them in pairs halves the chain of dependent
// multiplications, whose latency is what bounds these loops.
template <class... Rest>
VQ_INLINE Real polynomial(Real x, float constant, float linear, Rest... rest) {
  const Real pair = constant + x * linear;
  if constexpr (sizeof...(rest) == 0) {
    return pair;
  } else if constexpr (sizeof...(rest) == 1) {
    return pair + x * x * (rest, ...);
  } else {
    return pair + x * x * polynomial(x, rest...);
  }
}

VQ_INLINE Real magnitude(Real x) { return as_real(as_bits(x) & 0x7fffffffu); }

VQ_INLINE Real square_root(Real x) {
#if defined(__AVX512F__)
  return _mm512_maskz_sqrt_ps(0xffff, x);
#elif defined(__AVX2__)
  return _mm256_sqrt_ps(x);
#else
  return Real{sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
#endif
}

VQ_INLINE Real exp_nonpositive(Real x) {
  const Real shifted = x * 1.44269504f + kRounder;
  const Real power = shifted - kRounder;
#ifdef __FMA__
  // The product is exact, and ln 2's own rounding is a twentieth of x's.
  const Real rest = x - power * 0.693147181f;
#else
  // ln 2 in two parts: the first has so few bits that its product is exact.
  const Real rest = (x - power * 0.693145752f) - power * 1.42860677e-6f;
#endif
  const Real series = polynomial(rest, 1.0f, 0.999999705f, 0.499991461f, 0.166676401f,
                                 0.0418983924f, 0.00829023067f);
  return x < -87.0f ? 0.0f : series * as_real((as_bits(shifted) + 127u) << 23);
}

// Subnormal arguments count as zero.
VQ_INLINE Real logarithm(Real x) {
  constexpr uint32_t kRootHalf = 0x3f3504f3u;
  const Signed power = (Signed)(as_bits(x) - kRootHalf) >> 23;
  const Real mantissa = as_real(as_bits(x) - ((Bits)power << 23));
  const Real ratio = (mantissa - 1.0f) / (mantissa + 1.0f);
  const Real series = polynomial(ratio * ratio, 2.0f, 0.666667762f, 0.399775593f, 0.298713694f);
  const Real result = __builtin_convertvector(power, Real) * 0.693147181f + ratio * series;
  const auto unusual = as_bits(x) - 0x00800000u >= 0x7f000000u;
  if (__builtin_expect(!any_nonzero((Real)unusual), true)) return result;
  const Real special = x < 0.0f ? splat(NAN) : x < 1.0f ? splat(-INFINITY) : x;
  return unusual ? special : result;
}

// The sine and cosine of pi * x.
VQ_INLINE SineCosine<Real> sine_cosine_pi(Real x) {
  const Real shifted = x + kRounder;
  const Real angle = (x - (shifted - kRounder)) * 3.14159265f;
  const Real square = angle * angle;
  const Real sine = angle * polynomial(square, 1.0f, -1.0f / 6, 1.0f / 120, -1.0f / 5040,
                                       1.0f / 362880, -1.0f / 39916800);
  const Real cosine = polynomial(square, 1.0f, -1.0f / 2, 1.0f / 24, -1.0f / 720, 1.0f / 40320,
                                 -1.0f / 3628800, 1.0f / 479001600);
  const Bits odd_half_turn = as_bits(shifted) << 31;
  return {as_real(as_bits(sine) ^ odd_half_turn), as_real(as_bits(cosine) ^ odd_half_turn)};
}

}  // namespace vqafast
