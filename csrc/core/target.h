// A loss's target in any of its three forms, seen as one dense row.
#pragma once

#include "core/tensor.h"

namespace vqafast {

// Class ids have no scores, and dense scores have no ids.
struct Target {
  VQ_ARGUMENT(Tensor, target_ids);
  VQ_ARGUMENT(Tensor, target_scores);
  VQ_ARGUMENT(int64_t, target_slots);

  VQ_INLINE Row expand(const Executor& executor, int64_t row, int64_t width, int slot) const {
    const Row dense = scratch_row(executor, slot), scores = target_scores[row];
    if (scores && !target_ids) {
      executor.for_each(width, [&](Column column) { dense.store(column, scores[column]); });
      return dense;
    }
    executor.for_each(width, [&](Column column) { dense.store(column, splat(0.0f)); });
    for (int64_t n = 0; n < target_slots; ++n) {
      const float score = scores ? scores.number(n) : 1.0f;
      if (score == 0.0f) continue;
      const CheckedId id = check_id(target_ids[row].integer(n), width);
      if (executor.owns(id.index)) executor.scratch(slot)[id.index] += score + id.poison;
    }
    return dense;
  }
};

}  // namespace vqafast
