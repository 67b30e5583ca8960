// DCCE's loss. softmax(F(u)) is (sigmoid(u) + floor) over its sum, so the fused terms need no
// max pass, and a logarithm only where the target is not zero. Forward also sums the slopes of the
// gate and the two scalars, from values that backward would have to compute again.
#pragma once

#include "core/target.h"
#include "programs/dcce_branches.h"

namespace vqafast {

// What is averaged down the batch: the fields of DCCETerms after `total`, then two slopes.
enum DcceMean {
  kVqa,
  kShortcut,
  kQuestion,
  kDistribution,
  kPenalty,
  kDirectKl,
  kDcceTerms,
  kBySmoothing = kDcceTerms,
  kByConstant,
  kDcceMeans
};

struct DcceRecord {
  Softmax plain;  // Of the question head, or of the VQA logits when both branches are off.
  float mass, shortcut_sum, distribution_sum, by_gate;
};

// The prior's logarithms have a row for each type or, if those are fewer, for each question.
struct DcceLoss : DcceBranches, Target {
  VQ_ARGUMENT(Tensor, question_head_logits);
  VQ_ARGUMENT(Tensor, log_priors);
  VQ_ARGUMENT(int64_t, batch);

  VQ_INLINE bool no_branch() const { return shortcut == kOff && distribution == kOff; }
  VQ_INLINE int64_t table_row(int64_t row, DistributionBranch branch) const {
    return batch < types ? row : branch.type;
  }
};

struct DccePriorLogarithms : DcceLoss {
  VQ_ARGUMENT(Tensor, log_odds);

  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    const int64_t type = batch < types ? check_id(question_type[row].integer(), types).index : row;
    const DistributionBranch branch = type_branch(type);
    const Row log_prior = log_priors[row].floats(), odds = log_odds[row].floats();
    executor.for_each(width,
                      [&](Column column) { log_prior.store(column, branch.log_prior(column)); });
    if (!log_odds) return;
    executor.for_each(width, [&](Column column) {
      odds.store(column, log_prior[column] - logarithm(branch.unlikely(column)));
    });
  }
};

// A term of z_t = strength * log(prior + smoothing), and its slopes by those two.
struct PriorTerm {
  float value, by_strength, by_smoothing;
};

// Passes are kept short and hand values on in scratch: a CPU overlaps only short ones.
struct DcceLossForward : DcceLoss {
  VQ_ARGUMENT(Tensor, log_odds);
  VQ_ARGUMENT(Tensor, penalty_weight);
  VQ_ARGUMENT(bool, softmax_penalty);
  VQ_ARGUMENT(Tensor, records);
  VQ_ARGUMENT(Tensor, row_values);

  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    const Row target = expand(executor, row, width, 0);
    const DistributionBranch branch = distribution_branch(row);
    const Row log_prior = log_priors[table_row(row, branch)].floats();
    float values[kDcceMeans] = {};
    DcceRecord record{};

    if (no_branch() || shortcut != kOff) {
      const Row plain = no_branch() ? vqa_logits[row] : question_head_logits[row];
      record.plain = softmax(executor, width, plain);
      const CrossEntropy entropy = cross_entropy(executor, width, plain, record.plain,
                                                 [&](Column column) { return target[column]; });
      values[kVqa] = no_branch() ? entropy.loss : 0.0f;
      values[kQuestion] = no_branch() ? 0.0f : entropy.loss;
      record.mass = entropy.mass;
    } else {
      record.mass = sum_row(executor, width, target);
    }
    if (shortcut != kOff) values[kShortcut] = shortcut_loss(executor, row, target, record);
    if (distribution != kOff) {
      const PriorTerm fused = distribution_loss(executor, row, target, branch, log_prior, record);
      const PriorTerm penalty =
          softmax_penalty
              ? softmax_entropy(executor, branch, log_prior)
              : binary_entropy(executor, branch, log_odds[table_row(row, branch)].floats());
      const float weight = penalty_weight.number();
      values[kDistribution] = fused.value;
      values[kPenalty] = penalty.value;
      values[kBySmoothing] = (fused.by_smoothing + weight * penalty.by_smoothing) *
                             sigmoid(smoothing.number()).slope();
      record.by_gate =
          (fused.by_strength + weight * penalty.by_strength) * sigmoid(gate[row].number()).value;
    }
    values[kDirectKl] = direct_effect_loss(executor, row, branch, log_prior, values[kByConstant]);

    for (int n = 0; n < kDcceMeans; ++n) row_values[n].set(executor, row, values[n]);
    if (executor.leads()) record_of<DcceRecord>(records, row) = record;
  }

 private:
  VQ_INLINE float shortcut_loss(const Executor& executor, int64_t row, Row target,
                                DcceRecord& record) const {
    const Row logits = vqa_logits[row], question = question_logits[row];
    const auto sums = executor.sums<2>(width, [&](Column column) {
      const Real fused = sigmoid(logits[column] + question[column]).value + kFusionFloor;
      const Real weight = target[column];
      return Terms<2>{fused, any_nonzero(weight) ? weight * logarithm(fused) : weight};
    });
    record.shortcut_sum = sums.at[0];
    return record.mass * logarithm(sums.at[0]) - sums.at[1];
  }

  VQ_INLINE PriorTerm distribution_loss(const Executor& executor, int64_t row, Row target,
                                        DistributionBranch branch, Row log_prior,
                                        DcceRecord& record) const {
    const Row logits = vqa_logits[row];
    const Row masses = scratch_row(executor, 1), slopes = scratch_row(executor, 2);
    record.distribution_sum = sum(executor, width, [&](Column column) {
      const Sigmoid<Real> fused = sigmoid(logits[column] + branch.strength * log_prior[column]);
      masses.store(column, fused.value + kFusionFloor);
      slopes.store(column, fused.slope());
      return fused.value + kFusionFloor;
    });
    const float pull = record.mass / record.distribution_sum;
    const auto sums = executor.sums<3>(width, [&](Column column) {
      const Real weight = target[column];
      Real picked = weight, slope = slopes[column] * pull;
      if (any_nonzero(weight)) {
        picked = weight * logarithm(masses[column]);
        slope = slopes[column] * (pull - weight / masses[column]);
      }
      return Terms<3>{picked, slope * log_prior[column], slope / branch.likely(column)};
    });
    return {record.mass * logarithm(record.distribution_sum) - sums.at[0], sums.at[1],
            branch.strength * sums.at[2]};
  }

  VQ_INLINE PriorTerm softmax_entropy(const Executor& executor, DistributionBranch branch,
                                      Row log_prior) const {
    const auto logit = [&](Column column) { return branch.strength * log_prior[column]; };
    const Softmax normaliser = softmax(executor, width, logit);
    const Row shares = scratch_row(executor, 1);
    const float entropy = -sum(executor, width, [&](Column column) {
      const Real share = normaliser.probability(logit(column));
      shares.store(column, share);
      return share * normaliser.log_probability(logit(column));
    });
    const auto sums = executor.sums<2>(width, [&](Column column) {
      const Real slope = -shares[column] * (normaliser.log_probability(logit(column)) + entropy);
      return Terms<2>{slope * log_prior[column], slope / branch.likely(column)};
    });
    return {entropy, sums.at[0], branch.strength * sums.at[1]};
  }

  VQ_INLINE PriorTerm binary_entropy(const Executor& executor, DistributionBranch branch,
                                     Row log_ratio) const {
    const Row decays = scratch_row(executor, 1);
    executor.for_each(width, [&](Column column) {
      decays.store(column, exp_nonpositive(-magnitude(branch.strength * log_ratio[column])));
    });
    const float entropy =
        sum(executor, width, [&](Column column) { return logarithm(1.0f + decays[column]); });
    const auto sums = executor.sums<3>(width, [&](Column column) {
      const Real large = 1.0f / (1.0f + decays[column]), small = decays[column] * large;
      const Real odds = branch.strength * log_ratio[column], slope = -odds * small * large;
      const Real likely = branch.likely(column), unlikely = branch.unlikely(column);
      return Terms<3>{magnitude(odds) * small, slope * log_ratio[column],
                      slope * (unlikely - likely) / (likely * unlikely)};
    });
    return {(entropy + sums.at[0]) / width, sums.at[1] / width,
            branch.strength * sums.at[2] / width};
  }

  // Only c gets a gradient from this term.
  VQ_INLINE float direct_effect_loss(const Executor& executor, int64_t row,
                                     DistributionBranch branch, Row log_prior,
                                     float& by_constant) const {
    enum { kMass, kSlope, kCross, kCrossByTotal, kCrossByDirect };
    const float c = constant.number();
    const Row shifts = scratch_row(executor, 1), logits = vqa_logits[row];
    const Row masses = scratch_row(executor, 2), rates = scratch_row(executor, 3);
    executor.for_each(width, [&](Column column) {
      shifts.store(column,
                   bias(row, column, c, [&] { return branch.strength * log_prior[column]; }));
    });
    const auto direct = executor.sums<2>(width, [&](Column column) {
      const Sigmoid<Real> effect = sigmoid(c + shifts[column]);
      masses.store(column, effect.value + kFusionFloor);
      rates.store(column, effect.slope());
      return Terms<2>{effect.value + kFusionFloor, effect.slope()};
    });
    const Row log_masses = masses;
    executor.for_each(width, [&](Column column) {
      const Real mass = masses[column];
      rates.store(column, rates[column] / mass);
      log_masses.store(column, logarithm(mass));
    });
    const auto total = executor.sums<5>(width, [&](Column column) {
      const Sigmoid<Real> effect = sigmoid(logits[column] + shifts[column]);
      const Real mass = effect.value + kFusionFloor, log_direct = log_masses[column];
      return Terms<5>{mass, effect.slope(), mass * log_direct, effect.slope() * log_direct,
                      mass * rates[column]};
    });
    const float cross = total.at[kCross] / total.at[kMass];
    const float by_total = (cross * total.at[kSlope] - total.at[kCrossByTotal]) / total.at[kMass];
    const float by_direct =
        direct.at[kSlope] / direct.at[kMass] - total.at[kCrossByDirect] / total.at[kMass];
    by_constant = constant_branches() * (by_total + by_direct) + by_direct;
    return logarithm(direct.at[kMass]) - cross;
  }
};

// Averages each value down the batch; one row.
struct DcceLossTotal {
  VQ_ARGUMENT(Tensor, row_values);
  VQ_ARGUMENT(Tensor, penalty_weight);
  VQ_ARGUMENT(Tensor, total);
  VQ_ARGUMENT(Tensor, terms);
  VQ_ARGUMENT(Tensor, scalar_slopes);
  VQ_ARGUMENT(int64_t, batch);

  VQ_INLINE void operator()(const Executor& executor, int64_t) const {
    float weighted = 0.0f;
    for (int n = 0; n < kDcceMeans; ++n) {
      const float mean = sum_row(executor, batch, row_values[n]) / batch;
      (n < kDcceTerms ? terms[n] : scalar_slopes[n - kDcceTerms]).set(executor, 0, mean);
      if (n < kDcceTerms) weighted += n == kPenalty ? penalty_weight.number() * mean : mean;
    }
    total[0].set(executor, 0, weighted);
  }
};

struct DcceLossBackward : DcceLoss {
  VQ_ARGUMENT(Tensor, records);
  VQ_ARGUMENT(Tensor, scalar_slopes);
  VQ_ARGUMENT(Tensor, grad_total);
  VQ_ARGUMENT(Tensor, grad_vqa_logits);
  VQ_ARGUMENT(Tensor, grad_question_logits);
  VQ_ARGUMENT(Tensor, grad_question_head_logits);
  VQ_ARGUMENT(Tensor, grad_gate);
  VQ_ARGUMENT(Tensor, grad_smoothing);
  VQ_ARGUMENT(Tensor, grad_constant);

  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    const Row target = expand(executor, row, width, 0), logits = vqa_logits[row];
    const DcceRecord record = record_of<DcceRecord>(records, row);
    const float upstream = grad_total.number() / batch;
    if (grad_gate) grad_gate[row].set(executor, 0, upstream * record.by_gate);
    if (row == 0) {
      const float whole = grad_total.number();
      if (grad_smoothing) grad_smoothing[0].set(executor, 0, whole * scalar_slopes[0].number());
      if (grad_constant) grad_constant[0].set(executor, 0, whole * scalar_slopes[1].number());
    }

    const Row plain = no_branch() ? logits : question_head_logits[row];
    const Tensor grad_plain = no_branch() ? grad_vqa_logits : grad_question_head_logits;
    if (grad_plain) {
      cross_entropy_backward(executor, width, plain, record.plain, target, record.mass, upstream,
                             grad_plain[row]);
    }
    if (no_branch()) return;

    const auto fusion_slopes = [&](int slot, float normaliser, auto branch_logit) {
      const Row slopes = scratch_row(executor, slot);
      const float pull = record.mass / normaliser;
      executor.for_each(width, [&](Column column) {
        const Sigmoid<Real> fused = sigmoid(logits[column] + branch_logit(column));
        const Real weight = target[column];
        Real by_mass = splat(pull);
        if (any_nonzero(weight)) by_mass -= weight / (fused.value + kFusionFloor);
        slopes.store(column, upstream * by_mass * fused.slope());
      });
    };
    if (shortcut != kOff) {
      const Row question = question_logits[row];
      fusion_slopes(1, record.shortcut_sum, [&](Column column) { return question[column]; });
    }
    if (distribution != kOff) {
      const DistributionBranch branch = distribution_branch(row);
      const Row log_prior = log_priors[table_row(row, branch)].floats();
      fusion_slopes(2, record.distribution_sum,
                    [&](Column column) { return branch.strength * log_prior[column]; });
    }
    const Row by_shortcut = scratch_row(executor, 1), by_distribution = scratch_row(executor, 2);
    const Row grad_question = grad_question_logits[row], grad_logits = grad_vqa_logits[row];
    executor.for_each(width, [&](Column column) {
      Real slope = splat(0.0f);
      if (shortcut != kOff) slope = by_shortcut[column];
      if (grad_question) grad_question.store(column, slope);
      if (distribution != kOff) slope += by_distribution[column];
      if (grad_logits) grad_logits.store(column, slope);
    });
  }
};

}  // namespace vqafast
