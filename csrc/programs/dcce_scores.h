// DCCE's read-out, TE - DE, in the cancellation-free form that its reference derives.
#pragma once

#include "programs/dcce_branches.h"

namespace vqafast {

struct DcceScores : DcceBranches {
  VQ_ARGUMENT(Tensor, scores);

  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    const DistributionBranch branch = distribution_branch(row);
    const float c = constant.number();
    executor.for_each(width, [&](Column column) {
      const Real shift =
          bias(row, column, c, [&] { return branch.strength * branch.log_prior(column); });
      const Real logit = vqa_logits[row][column];
      const auto falls = logit < c;
      const Sigmoid<Real> high = sigmoid((falls ? c : logit) + shift);
      const Sigmoid<Real> low = sigmoid((falls ? logit : c) + shift);
      const Real rise = high.value * low.complement * one_minus_decay(magnitude(logit - c));
      const Real effect = log_one_plus(rise / (low.value + kFusionFloor));
      scores[row].store(column, falls ? -effect : effect);
    });
  }
};

}  // namespace vqafast
