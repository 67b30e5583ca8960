// DCCE's loss. softmax(F(u)) is (sigmoid(u) + floor) over its sum, so the fused terms need no
// max pass, and a logarithm only where the target is not zero.
#pragma once

#include "core/target.h"
#include "programs/dcce_branches.h"

namespace vqafast {

// The fields of DCCETerms after `total`.
enum DcceTerm { kVqa, kShortcut, kQuestion, kDistribution, kPenalty, kDirectKl, kDcceTerms };

struct DcceRecord {
  Softmax plain;  // Of the question head, or of the VQA logits when both branches are off.
  Softmax prior;  // Of z_t, for the softmax penalty.
  float mass, shortcut_sum, distribution_sum, prior_entropy, constant_slope;
};

struct DcceLoss : DcceBranches, Target {
  VQ_ARGUMENT(Tensor, question_head_logits);
  VQ_ARGUMENT(Tensor, penalty_weight);
  VQ_ARGUMENT(Tensor, records);
  VQ_ARGUMENT(bool, softmax_penalty);
  VQ_ARGUMENT(int64_t, batch);

  VQ_INLINE bool no_branch() const { return shortcut == kOff && distribution == kOff; }
};

struct DcceLossForward : DcceLoss {
  VQ_ARGUMENT(Tensor, row_terms);

  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    const Row target = expand(executor, row, width, 0), log_prior = scratch_row(executor, 1);
    const Row logits = vqa_logits[row];
    const DistributionBranch branch = distribution_branch(row);
    const auto distribution_logit = [&](Column column) {
      return branch.strength * log_prior[column];
    };
    float terms[kDcceTerms] = {};
    DcceRecord record{};
    record.mass = sum_row(executor, width, target);

    const auto plain_loss = [&](Row plain) {
      record.plain = softmax(executor, width, plain);
      const auto weight = [&](Column column) { return target[column]; };
      return cross_entropy(executor, width, plain, record.plain, weight).loss;
    };
    const auto fusion_loss = [&](auto branch_logit, float& normaliser) {
      const auto sums = executor.sums<2>(width, [&](Column column) {
        const Real fused = sigmoid(logits[column] + branch_logit(column)).value + kFusionFloor;
        const Real weight = target[column];
        if (!any_nonzero(weight)) return Terms<2>{fused, weight};
        return Terms<2>{fused, weight * logarithm(fused)};
      });
      normaliser = sums.at[0];
      return record.mass * logarithm(normaliser) - sums.at[1];
    };

    if (no_branch()) terms[kVqa] = plain_loss(logits);
    if (shortcut != kOff) {
      const Row question = question_logits[row];
      terms[kShortcut] =
          fusion_loss([&](Column column) { return question[column]; }, record.shortcut_sum);
      terms[kQuestion] = plain_loss(question_head_logits[row]);
    }
    if (distribution != kOff) {
      executor.for_each(width,
                        [&](Column column) { log_prior.store(column, branch.log_prior(column)); });
      terms[kDistribution] = fusion_loss(distribution_logit, record.distribution_sum);
      terms[kPenalty] = softmax_penalty ? softmax_entropy(executor, distribution_logit, record)
                                        : binary_entropy(executor, branch, log_prior);
    }
    terms[kDirectKl] = direct_effect_loss(executor, row, distribution_logit, record);

    for (int term = 0; term < kDcceTerms; ++term) row_terms[term].set(executor, row, terms[term]);
    if (executor.leads()) record_of<DcceRecord>(records, row) = record;
  }

 private:
  template <class Logit>
  VQ_INLINE float softmax_entropy(const Executor& executor, Logit logit, DcceRecord& record) const {
    record.prior = softmax(executor, width, logit);
    record.prior_entropy = -sum(executor, width, [&](Column column) {
      const Real log_probability = record.prior.log_probability(logit(column));
      return exp_nonpositive(log_probability) * log_probability;
    });
    return record.prior_entropy;
  }

  VQ_INLINE float binary_entropy(const Executor& executor, DistributionBranch branch,
                                 Row log_prior) const {
    const float total = sum(executor, width, [&](Column column) {
      const Real log_rest = logarithm(1.0f - branch.prior[column] + branch.smoothing);
      const Real odds = magnitude(branch.strength * (log_prior[column] - log_rest));
      const Real decay = exp_nonpositive(-odds);
      return logarithm(1.0f + decay) + odds * decay / (1.0f + decay);
    });
    return total / width;
  }

  // Only c gets a gradient from this term, so its slope is summed in the same pass.
  template <class Logit>
  VQ_INLINE float direct_effect_loss(const Executor& executor, int64_t row, Logit logit,
                                     DcceRecord& record) const {
    enum { kTotal, kDirect, kCross, kTotalSlope, kDirectSlope, kCrossByTotal, kCrossByDirect };
    const float c = constant.number();
    const auto sums = executor.sums<7>(width, [&](Column column) {
      const Real shift = bias(row, column, c, [&] { return logit(column); });
      const Sigmoid<Real> total = sigmoid(vqa_logits[row][column] + shift);
      const Sigmoid<Real> direct = sigmoid(c + shift);
      const Real total_mass = total.value + kFusionFloor, direct_mass = direct.value + kFusionFloor;
      const Real log_direct = logarithm(direct_mass);
      return Terms<7>{total_mass,
                      direct_mass,
                      total_mass * log_direct,
                      total.slope(),
                      direct.slope(),
                      total.slope() * log_direct,
                      total_mass * direct.slope() / direct_mass};
    });
    const float cross = sums.at[kCross] / sums.at[kTotal];
    const float by_total =
        (cross * sums.at[kTotalSlope] - sums.at[kCrossByTotal]) / sums.at[kTotal];
    const float by_direct =
        sums.at[kDirectSlope] / sums.at[kDirect] - sums.at[kCrossByDirect] / sums.at[kTotal];
    record.constant_slope = constant_branches() * (by_total + by_direct) + by_direct;
    return logarithm(sums.at[kDirect]) - cross;
  }
};

// Averages each term down the batch; one row.
struct DcceLossTotal {
  VQ_ARGUMENT(Tensor, row_terms);
  VQ_ARGUMENT(Tensor, penalty_weight);
  VQ_ARGUMENT(Tensor, total);
  VQ_ARGUMENT(Tensor, terms);
  VQ_ARGUMENT(int64_t, batch);

  VQ_INLINE void operator()(const Executor& executor, int64_t) const {
    float weighted = 0.0f;
    for (int term = 0; term < kDcceTerms; ++term) {
      const float mean = sum_row(executor, batch, row_terms[term]) / batch;
      terms[term].set(executor, 0, mean);
      weighted += term == kPenalty ? penalty_weight.number() * mean : mean;
    }
    total[0].set(executor, 0, weighted);
  }
};

enum DcceScalar { kSmoothing, kConstant };

struct DcceLossBackward : DcceLoss {
  VQ_ARGUMENT(Tensor, grad_total);
  VQ_ARGUMENT(Tensor, grad_vqa_logits);
  VQ_ARGUMENT(Tensor, grad_question_logits);
  VQ_ARGUMENT(Tensor, grad_question_head_logits);
  VQ_ARGUMENT(Tensor, grad_gate);
  VQ_ARGUMENT(Tensor, row_scalar_grads);

  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    const Row target = expand(executor, row, width, 0), by_distribution = scratch_row(executor, 1);
    const DcceRecord record = record_of<DcceRecord>(records, row);
    const float upstream = grad_total.number() / batch;
    const auto fusion_slope = [&](Column column, Real branch_logit, float normaliser) {
      const Sigmoid<Real> fused = sigmoid(vqa_logits[row][column] + branch_logit);
      const Real weight = target[column], pull = splat(record.mass / normaliser);
      if (!any_nonzero(weight)) return fused.slope() * pull;
      return fused.slope() * (pull - weight / (fused.value + kFusionFloor));
    };
    const auto plain_backward = [&](Row logits, Row grad) {
      if (!grad) return;
      cross_entropy_backward(executor, width, logits, record.plain, target, record.mass, upstream,
                             grad);
    };

    float smoothing_slope = 0.0f;
    if (distribution != kOff) {
      const auto slopes =
          distribution_backward(executor, row, record, fusion_slope, by_distribution);
      const float gate_slope = slopes.at[0] * sigmoid(gate[row].number()).value;
      if (grad_gate) grad_gate[row].set(executor, 0, upstream * gate_slope);
      smoothing_slope = slopes.at[1] * sigmoid(smoothing.number()).slope();
    }
    row_scalar_grads[kSmoothing].set(executor, row, upstream * smoothing_slope);
    row_scalar_grads[kConstant].set(executor, row, upstream * record.constant_slope);

    if (no_branch()) return plain_backward(vqa_logits[row], grad_vqa_logits[row]);
    if (shortcut != kOff) plain_backward(question_head_logits[row], grad_question_head_logits[row]);
    executor.for_each(width, [&](Column column) {
      Real slope = splat(0.0f);
      if (shortcut != kOff) {
        slope = fusion_slope(column, question_logits[row][column], record.shortcut_sum);
        if (grad_question_logits) grad_question_logits[row].store(column, upstream * slope);
      }
      if (distribution != kOff) slope += by_distribution[column];
      if (grad_vqa_logits) grad_vqa_logits[row].store(column, upstream * slope);
    });
  }

 private:
  // Leaves the fused term's slope in `by_logit`; returns the slopes by strength and by smoothing.
  template <class FusionSlope>
  VQ_INLINE Pack<float, 2> distribution_backward(const Executor& executor, int64_t row,
                                                 const DcceRecord& record, FusionSlope fusion_slope,
                                                 Row by_logit) const {
    const DistributionBranch branch = distribution_branch(row);
    const float weight = penalty_weight.number(), weight_per_answer = weight / width;
    return executor.sums<2>(width, [&](Column column) {
      const Real likely = branch.prior[column] + branch.smoothing;
      const Real log_prior = logarithm(likely), logit = branch.strength * log_prior;
      Real slope = fusion_slope(column, logit, record.distribution_sum);
      by_logit.store(column, slope);
      if (softmax_penalty) {
        const Real log_probability = record.prior.log_probability(logit);
        slope -=
            weight * exp_nonpositive(log_probability) * (log_probability + record.prior_entropy);
        return Terms<2>{slope * log_prior, branch.strength * slope / likely};
      }
      const Real rest = 1.0f - branch.prior[column] + branch.smoothing;
      const Real log_odds = log_prior - logarithm(rest), odds = branch.strength * log_odds;
      const Real by_odds = -weight_per_answer * odds * sigmoid(odds).slope();
      return Terms<2>{slope * log_prior + by_odds * log_odds,
                      branch.strength * ((slope + by_odds) / likely - by_odds / rest)};
    });
  }
};

// Sums the two scalars' gradients down the batch; a row for each.
struct DcceScalarGradients {
  VQ_ARGUMENT(Tensor, row_scalar_grads);
  VQ_ARGUMENT(Tensor, grad_smoothing);
  VQ_ARGUMENT(Tensor, grad_constant);
  VQ_ARGUMENT(int64_t, batch);

  VQ_INLINE void operator()(const Executor& executor, int64_t scalar) const {
    const Row grad = scalar == kSmoothing ? grad_smoothing[0] : grad_constant[0];
    if (grad) grad.set(executor, 0, sum_row(executor, batch, row_scalar_grads[scalar]));
  }
};

}  // namespace vqafast
