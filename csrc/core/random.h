// The counter-based generator that vqafast/ops/random.py defines.
#pragma once

#include "core/tensor.h"

namespace vqafast {

constexpr uint32_t kCounterStep = 0x9e3779b9u;

template <class Word>
VQ_INLINE Word scramble(Word x) {
  x = (x ^ (x >> 16)) * 0x85ebca6bu;
  x = (x ^ (x >> 13)) * 0xc2b2ae35u;
  return x ^ (x >> 16);
}

struct RandomRow {
  uint32_t key;

  VQ_INLINE Bits draw24(Bits counter) const {
    return scramble(key ^ (counter * kCounterStep)) >> 8;
  }

  VQ_INLINE Real normal(Column column) const {
    const Bits counter = column.index() * 2u;
    const Real uniform = to_real(draw24(counter) + 1u) * 0x1p-24f;
    const Real half_turns = to_real(draw24(counter + 1u)) * 0x1p-23f;
    return square_root(-2.0f * logarithm(uniform)) * sine_cosine_pi(half_turns).cosine;
  }
};

struct RandomStream {
  uint32_t key = 0;

  VQ_INLINE explicit RandomStream(Tensor rng) {
    if (!rng) return;
    for (int word = 0; word < 2; ++word) {
      const uint64_t value = rng[word].integer();
      key = scramble((key + kCounterStep) ^ uint32_t(value));
      key = scramble((key + kCounterStep) ^ uint32_t(value >> 32));
    }
  }

  VQ_INLINE RandomRow operator[](int64_t row) const {
    return {scramble(key + uint32_t(row) * kCounterStep)};
  }
};

}  // namespace vqafast
