// DCCE's read-out, TE - DE, in the cancellation-free form that its reference derives.
#pragma once

#include "programs/dcce_branches.h"

namespace vqafast {

struct DcceScores : DcceBranches {
  VQ_ARGUMENT(Tensor, scores);

  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    const DistributionBranch branch = distribution_branch(row);
    const float c = constant.number();
    const Row logits = vqa_logits[row];
    const Row shifts = scratch_row(executor, 0), ratios = scratch_row(executor, 1);
    // Several short passes, since a CPU overlaps the columns of only those.
    executor.for_each(width, [&](Column column) {
      shifts.store(
          column, bias(row, column, c, [&] { return branch.strength * branch.log_prior(column); }));
    });
    executor.for_each(width, [&](Column column) {
      ratios.store(column, one_minus_decay(magnitude(logits[column] - c)));
    });
    executor.for_each(width, [&](Column column) {
      const Real logit = logits[column];
      const Sigmoid<Real> high = sigmoid((logit < c ? c : logit) + shifts[column]);
      ratios.store(column, ratios[column] * high.value);
    });
    executor.for_each(width, [&](Column column) {
      const Real logit = logits[column];
      const Sigmoid<Real> low = sigmoid((logit < c ? logit : c) + shifts[column]);
      ratios.store(column, ratios[column] * low.complement / (low.value + kFusionFloor));
    });
    executor.for_each(width, [&](Column column) {
      const Real effect = log_one_plus(ratios[column]);
      scores[row].store(column, logits[column] < c ? -effect : effect);
    });
  }
};

}  // namespace vqafast
