// The inputs that DCCE's loss and read-out share: the two bias branches and their sum Q + T.
#pragma once

#include "core/functions.h"

namespace vqafast {

// F(u) = log(sigmoid(u) + kFusionFloor).
constexpr float kFusionFloor = 1e-12f;

// In the order of EFFECTS in vqafast/ops/dcce/interface.py.
enum Effect : int64_t { kOff, kTotalIndirect, kNaturalIndirect };

// One question's distribution branch: z_t = strength * log(prior + smoothing).
struct DistributionBranch {
  int64_t type;
  Row prior;
  float smoothing, strength;

  VQ_INLINE Real likely(Column column) const { return prior[column] + smoothing; }
  VQ_INLINE Real unlikely(Column column) const { return 1.0f - prior[column] + smoothing; }
  VQ_INLINE Real log_prior(Column column) const { return logarithm(likely(column)); }
};

struct DcceBranches {
  VQ_ARGUMENT(Tensor, vqa_logits);
  VQ_ARGUMENT(Tensor, question_logits);
  VQ_ARGUMENT(Tensor, prior);
  VQ_ARGUMENT(Tensor, question_type);
  VQ_ARGUMENT(Tensor, gate);
  VQ_ARGUMENT(Tensor, smoothing);
  VQ_ARGUMENT(Tensor, constant);
  VQ_ARGUMENT(int64_t, shortcut);
  VQ_ARGUMENT(int64_t, distribution);
  VQ_ARGUMENT(int64_t, types);
  VQ_ARGUMENT(int64_t, width);

  VQ_INLINE DistributionBranch type_branch(int64_t type, float strength = 1.0f) const {
    return {type, prior[type], sigmoid(smoothing.number()).value, strength};
  }

  VQ_INLINE DistributionBranch distribution_branch(int64_t row) const {
    if (distribution == kOff) return {};
    const CheckedId type = check_id(question_type[row].integer(), types);
    return type_branch(type.index, softplus(gate[row].number()) + type.poison);
  }

  // How many of Q and T are the constant c.
  VQ_INLINE float constant_branches() const {
    return float(shortcut == kNaturalIndirect) + float(distribution == kNaturalIndirect);
  }

  template <class DistributionLogit>
  VQ_INLINE Real bias(int64_t row, Column column, float c,
                      DistributionLogit distribution_logit) const {
    Real total = splat(constant_branches() * c);
    if (shortcut == kTotalIndirect) total += question_logits[row][column];
    if (distribution == kTotalIndirect) total += distribution_logit();
    return total;
  }
};

}  // namespace vqafast
