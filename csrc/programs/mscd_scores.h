// MSCD's read-out: the mean of the two heads' softmaxes, each over its unit-length row.
#pragma once

#include "programs/margin.h"

namespace vqafast {

struct MscdScores {
  VQ_ARGUMENT(Tensor, cosine);
  VQ_ARGUMENT(Tensor, euclid_logits);
  VQ_ARGUMENT(Tensor, scores);
  VQ_ARGUMENT(int64_t, width);

  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    const Row spherical = scratch_row(executor, 0), euclid = scratch_row(executor, 1);
    const float spherical_share = 0.5f / exponentiate(executor, cosine[row], 1.0f, spherical);
    const float euclid_share =
        0.5f / exponentiate(executor, euclid_logits[row], kEuclidSharpness, euclid);
    executor.for_each(width, [&](Column column) {
      scores[row].store(column,
                        spherical_share * spherical[column] + euclid_share * euclid[column]);
    });
  }

 private:
  // No entry of a unit vector passes 1, so `sharpness` bounds the logits without a max pass.
  VQ_INLINE float exponentiate(const Executor& executor, Row head, float sharpness, Row out) const {
    const float square =
        sum(executor, width, [&](Column column) { return head[column] * head[column]; });
    const float factor = sharpness * inverse_length(square);
    return sum(executor, width, [&](Column column) {
      const Real mass = exp_nonpositive(factor * head[column] - sharpness);
      out.store(column, mass);
      return mass;
    });
  }
};

}  // namespace vqafast
