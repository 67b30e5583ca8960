// One row of the symmetric KL term. Over all pairs of a batch, a row meets the other side only
// through that side's mean probability and mean log-probability, so no B x B matrix is needed.
#pragma once

#include "core/functions.h"

namespace vqafast {

// One column of a softmax, or its mean down the batch.
struct Share {
  Real probability, log_probability;
};

struct SharePair {
  Share own, prior;
};

// The rows of `column_sums`, in SharePair's order.
enum KlColumn { kOwn, kOwnLog, kPrior, kPriorLog, kKlColumns };

struct KlRow {
  Row logits, prior_logits;
  Softmax own, prior;

  VQ_INLINE SharePair operator[](Column column) const {
    const Real own_log = own.log_probability(logits[column]);
    const Real prior_log = prior.log_probability(prior_logits[column]);
    return {{exp_nonpositive(own_log), own_log}, {exp_nonpositive(prior_log), prior_log}};
  }

  VQ_INLINE float matched_loss(const Executor& executor, int64_t width) const {
    return 0.5f * sum(executor, width, [&](Column column) {
             const SharePair x = (*this)[column];
             return (x.own.probability - x.prior.probability) *
                    (x.own.log_probability - x.prior.log_probability);
           });
  }

  // Adds this row to its group's column sums and returns its own part of the all-pairs loss.
  VQ_INLINE float all_pairs_part(const Executor& executor, int64_t width, Tensor group_sums) const {
    const auto add = [&](KlColumn which, Column column, Real x) {
      const Row sums = group_sums[executor.group * kKlColumns + which].floats();
      sums.accumulate(column, x, executor.first_in_group);
    };
    return 0.5f * sum(executor, width, [&](Column column) {
             const SharePair x = (*this)[column];
             add(kOwn, column, x.own.probability);
             add(kOwnLog, column, x.own.log_probability);
             add(kPrior, column, x.prior.probability);
             add(kPriorLog, column, x.prior.log_probability);
             return x.own.probability * x.own.log_probability +
                    x.prior.probability * x.prior.log_probability;
           });
  }
};

struct BatchShares {
  Tensor column_sums;
  float inverse_batch;

  VQ_INLINE SharePair operator[](Column column) const {
    const auto mean = [&](KlColumn which) {
      return column.load32(column_sums[which].data) * inverse_batch;
    };
    return {{mean(kOwn), mean(kOwnLog)}, {mean(kPrior), mean(kPriorLog)}};
  }

  // What the all-pairs loss has beyond the mean of the rows' own parts.
  VQ_INLINE float cross_part(const Executor& executor, int64_t width) const {
    return -0.5f * sum(executor, width, [&](Column column) {
      const SharePair x = (*this)[column];
      return x.own.probability * x.prior.log_probability +
             x.prior.probability * x.own.log_probability;
    });
  }
};

// Summed over a row, this is the `divergence` that kl_slope takes.
VQ_INLINE Real kl_part(Share side, Share other) {
  return side.probability * (side.log_probability - other.log_probability);
}

VQ_INLINE Real kl_slope(Share side, Share other, float divergence) {
  return 0.5f * (kl_part(side, other) - side.probability * divergence +
                 (side.probability - other.probability));
}

}  // namespace vqafast
