// Conversions between float32 and the two 16-bit formats, rounding to nearest even. They use
// integer arithmetic alone so that both executors share them.
#pragma once

#include "core/executor.h"

namespace vqafast {

VQ_INLINE Real from_bfloat16(Bits x) { return as_real(x << 16); }

VQ_INLINE Bits to_bfloat16(Real x) {
  const Bits bits = as_bits(x);
  return x != x ? 0x7fc0u : (bits + 0x7fffu + ((bits >> 16) & 1u)) >> 16;
}

// The exponent biases of float32 and float16 differ by 112.
constexpr uint32_t kHalfRebias = 112u << 23;

VQ_INLINE Real from_float16(Bits x) {
  const Bits size = x & 0x7fffu;
  const Bits normal = (size << 13) + kHalfRebias;
  const Bits subnormal = as_bits(to_real(size) * 0x1p-24f);
  const Bits wide = size < 0x0400u ? subnormal : size < 0x7c00u ? normal : normal + kHalfRebias;
  return as_real(wide | ((x & 0x8000u) << 16));
}

VQ_INLINE Bits to_float16(Real x) {
  const Real size = magnitude(x);
  const Bits bits = as_bits(size);
  const Bits normal = (bits - kHalfRebias + 0x0fffu + ((bits >> 13) & 1u)) >> 13;
  // Floats next to one half are 2^-24 apart, as float16's subnormals are.
  const Bits subnormal = as_bits(size + 0.5f) - 0x3f000000u;
  const Bits finite = size < 0x1p-14f ? subnormal : normal;
  const Bits narrow = size < 65536.0f ? finite : 0x7c00u;
  return (x != x ? 0x7e00u : narrow) | ((as_bits(x) >> 16) & 0x8000u);
}

}  // namespace vqafast
