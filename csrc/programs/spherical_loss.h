// MSCD's margin, contrastive and KL terms in one program; each single loss is this one with the
// other terms off. With margin tables the anchor M lives only in row scratch; without them the
// caller gives it. `cosine` is the contrastive term's negative, and `prior_logits` its positive.
#pragma once

#include "core/target.h"
#include "programs/margin.h"
#include "programs/symmetric_kl.h"
#include "programs/vmf_contrastive.h"

namespace vqafast {

// The fields of SphericalTerms after `total`.
enum SphericalTerm { kMargin, kContrastive, kKl, kSphericalTerms };

// In the order of PAIRS in vqafast/ops/spherical/interface.py, after "off".
enum KlPairs : int64_t { kNoPairs, kAllPairs, kMatchedPairs };

struct SphericalRecord {
  Softmax own, prior;
  Contrast contrast;
  float mass, contrast_slope;
};

struct SphericalWeights {
  VQ_ARGUMENT(float, contrastive_weight);
  VQ_ARGUMENT(float, kl_weight);
  VQ_ARGUMENT(int64_t, pairs);
  VQ_ARGUMENT(int64_t, batch);
  VQ_ARGUMENT(int64_t, width);
};

struct SphericalLoss : SphericalWeights, Margins, Target {
  VQ_ARGUMENT(Tensor, anchor);
  VQ_ARGUMENT(Tensor, cosine);
  VQ_ARGUMENT(Tensor, prior_logits);
  VQ_ARGUMENT(Tensor, records);
  VQ_ARGUMENT(float, temperature);
  VQ_ARGUMENT(bool, batch_negatives);

  enum Slot { kTarget, kAnchor, kByCosine, kByMargin };

  VQ_INLINE bool contrasts() const { return cosine && prior_logits; }

  VQ_INLINE Row anchor_row(const Executor& executor, int64_t row) const {
    return anchor ? anchor[row] : scratch_row(executor, kAnchor);
  }

  // Fills the anchor's scratch row, and for backward the two rows of its slopes.
  template <bool kSlopes>
  VQ_INLINE MarginRow fill_anchor(const Executor& executor, int64_t row) const {
    if (anchor) return {};
    const Row logits = scratch_row(executor, kAnchor);
    const MarginRow margins =
        margin_row(executor, row, width, expand(executor, row, width, kTarget));
    executor.for_each(width, [&](Column column) {
      const MarginLogit logit = margins.logit(column, cosine[row][column]);
      logits.store(column, logit.value);
      if (!kSlopes) return;
      scratch_row(executor, kByCosine).store(column, logit.by_cosine);
      scratch_row(executor, kByMargin).store(column, logit.by_margin);
    });
    return margins;
  }
};

struct SphericalLossForward : SphericalLoss {
  VQ_ARGUMENT(Tensor, row_terms);
  VQ_ARGUMENT(Tensor, group_sums);

  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    const MarginRow margins = fill_anchor<false>(executor, row);
    const Row logits = anchor_row(executor, row), prior = prior_logits[row];
    float terms[kSphericalTerms] = {};
    SphericalRecord record{};
    if (!anchor || pairs != kNoPairs) record.own = softmax(executor, width, logits);
    if (!anchor) {
      const auto weight = [&](Column column) { return margins.weight(column); };
      const CrossEntropy entropy = cross_entropy(executor, width, logits, record.own, weight);
      terms[kMargin] = entropy.loss;
      record.mass = entropy.mass;
    }
    if (contrasts()) {
      record.contrast = contrast(executor, width, logits, prior, cosine[row]);
      const float copies = batch_negatives ? logarithm(float(batch - 1)) : 0.0f;
      const float gap = record.contrast.gap() / temperature + copies;
      terms[kContrastive] = softplus(gap);
      record.contrast_slope = sigmoid(gap).value / temperature;
    }
    if (pairs != kNoPairs) {
      record.prior = softmax(executor, width, prior);
      const KlRow shares{logits, prior, record.own, record.prior};
      terms[kKl] = pairs == kAllPairs ? shares.all_pairs_part(executor, width, group_sums)
                                      : shares.matched_loss(executor, width);
    }
    for (int term = 0; term < kSphericalTerms; ++term) {
      row_terms[term].set(executor, row, terms[term]);
    }
    if (executor.leads()) record_of<SphericalRecord>(records, row) = record;
  }
};

// Averages each term down the batch; one row.
struct SphericalLossTotal : SphericalWeights {
  VQ_ARGUMENT(Tensor, row_terms);
  VQ_ARGUMENT(Tensor, column_sums);
  VQ_ARGUMENT(Tensor, total);
  VQ_ARGUMENT(Tensor, terms);

  VQ_INLINE void operator()(const Executor& executor, int64_t) const {
    float means[kSphericalTerms];
    for (int term = 0; term < kSphericalTerms; ++term) {
      means[term] = sum_row(executor, batch, row_terms[term]) / batch;
    }
    if (pairs == kAllPairs) {
      means[kKl] += BatchShares{column_sums, 1.0f / batch}.cross_part(executor, width);
    }
    for (int term = 0; term < kSphericalTerms; ++term) terms[term].set(executor, 0, means[term]);
    total[0].set(
        executor, 0,
        means[kMargin] + contrastive_weight * means[kContrastive] + kl_weight * means[kKl]);
  }
};

struct SphericalLossBackward : SphericalLoss {
  VQ_ARGUMENT(Tensor, column_sums);
  VQ_ARGUMENT(Tensor, grad_total);
  VQ_ARGUMENT(Tensor, grad_anchor);
  VQ_ARGUMENT(Tensor, grad_cosine);
  VQ_ARGUMENT(Tensor, grad_prior_logits);
  VQ_ARGUMENT(Tensor, grad_euclid_logits);

  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    const MarginRow margins = fill_anchor<true>(executor, row);
    const SphericalRecord record = record_of<SphericalRecord>(records, row);
    const Row logits = anchor_row(executor, row), prior = prior_logits[row];
    const Row by_cosine = scratch_row(executor, kByCosine);
    const Row by_margin = scratch_row(executor, kByMargin);
    const float upstream = grad_total.number() / batch;
    const float contrast_weight = contrastive_weight * record.contrast_slope;

    const KlRow shares{logits, prior, record.own, record.prior};
    const BatchShares means{column_sums, 1.0f / batch};
    const auto partners = [&](Column column, SharePair own) {
      return pairs == kAllPairs ? means[column] : own;
    };
    Pack<float, 2> divergences{};
    if (pairs != kNoPairs) {
      divergences = executor.sums<2>(width, [&](Column column) {
        const SharePair x = shares[column], other = partners(column, x);
        return Terms<2>{kl_part(x.own, other.prior), kl_part(x.prior, other.own)};
      });
    }

    executor.for_each(width, [&](Column column) {
      Triple slope{};
      Real probability{};
      if (contrasts()) {
        const Triple gap =
            record.contrast.gap_slopes({logits[column], prior[column], cosine[row][column]});
        slope = {contrast_weight * gap.anchor, contrast_weight * gap.positive,
                 contrast_weight * gap.negative};
      }
      if (pairs != kNoPairs) {
        const SharePair x = shares[column], other = partners(column, x);
        slope.anchor += kl_weight * kl_slope(x.own, other.prior, divergences.at[0]);
        slope.positive += kl_weight * kl_slope(x.prior, other.own, divergences.at[1]);
        probability = x.own.probability;
      }
      if (!anchor) {
        if (pairs == kNoPairs) probability = record.own.probability(logits[column]);
        slope.anchor += record.mass * probability - margins.weight(column);
        slope.negative += slope.anchor * by_cosine[column];
        by_margin.store(column, upstream * slope.anchor * by_margin[column]);
      }
      if (grad_anchor) grad_anchor[row].store(column, upstream * slope.anchor);
      if (grad_prior_logits) grad_prior_logits[row].store(column, upstream * slope.positive);
      if (grad_cosine) grad_cosine[row].store(column, upstream * slope.negative);
    });
    if (grad_euclid_logits) {
      margins.learned_backward(executor, width, by_margin, grad_euclid_logits[row]);
    }
  }
};

}  // namespace vqafast
