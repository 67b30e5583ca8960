// One row of the vMF contrastive term: softplus of the gap between two cosines.
#pragma once

#include "core/functions.h"

namespace vqafast {

struct Triple {
  Real anchor, positive, negative;
};

struct Contrast {
  // Inverse lengths.
  float anchor, positive, negative;
  float positive_cosine, negative_cosine;

  VQ_INLINE float gap() const { return negative_cosine - positive_cosine; }

  // The gradient of gap() at one column of the three vectors.
  VQ_INLINE Triple gap_slopes(Triple x) const {
    const Real a = x.anchor * anchor, p = x.positive * positive, n = x.negative * negative;
    return {anchor * (n - p - along(anchor, gap()) * a),
            positive * (along(positive, positive_cosine) * p - a),
            negative * (a - along(negative, negative_cosine) * n)};
  }

 private:
  static VQ_INLINE float along(float inverse, float cosine) {
    return length_varies(inverse) ? cosine : 0.0f;
  }
};

VQ_INLINE Contrast contrast(const Executor& executor, int64_t width, Row anchor, Row positive,
                            Row negative) {
  const auto dots = executor.sums<5>(width, [&](Column column) {
    const Real a = anchor[column], p = positive[column], n = negative[column];
    return Terms<5>{a * a, p * p, n * n, a * p, a * n};
  });
  const float a = inverse_length(dots.at[0]), p = inverse_length(dots.at[1]),
              n = inverse_length(dots.at[2]);
  return {a, p, n, dots.at[3] * a * p, dots.at[4] * a * n};
}

}  // namespace vqafast
