// Dropout that stores no mask: backward is the same program, run on the gradient.
#pragma once

#include "core/random.h"

namespace vqafast {

struct DropoutMask {
  VQ_ARGUMENT(Tensor, rng);
  VQ_ARGUMENT(int64_t, drop_below);

  // `x`, or 0 where this column is dropped.
  VQ_INLINE Real thin(RandomRow random, Column column, Real x) const {
    if (drop_below == 0) return x;
    return random.draw24(column.index()) < uint32_t(drop_below) ? 0.0f : x;
  }
};

struct Dropout : DropoutMask {
  VQ_ARGUMENT(Tensor, given);
  VQ_ARGUMENT(Tensor, thinned);
  VQ_ARGUMENT(float, gain);
  VQ_ARGUMENT(int64_t, width);

  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    const RandomRow random = RandomStream(rng)[row];
    const Row in = given[row], out = thinned[row];
    executor.for_each(width, [&](Column column) {
      out.store(column, in[column] * thin(random, column, splat(gain)));
    });
  }
};

}  // namespace vqafast
