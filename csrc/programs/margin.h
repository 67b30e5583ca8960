// MSCD's angular margin: from a row of cosines to the logits M.
#pragma once

#include "core/functions.h"
#include "core/random.h"

namespace vqafast {

constexpr float kEuclidSharpness = 5.0f;  // 1 / 0.2, the Euclidean head's temperature.

// l = softmax(z / 0.2) over the answers that are frequent for the question's type.
struct LearnedMargin {
  Row logits, frequency;
  Softmax normaliser;
  float uniform;  // 1 / A where no answer is frequent, else 0.

  VQ_INLINE Real logit(Column column) const {
    return frequency[column] > 0.0f ? kEuclidSharpness * logits[column] : -INFINITY;
  }

  VQ_INLINE Real operator[](Column column) const {
    return uniform > 0.0f ? splat(uniform) : normaliser.probability(logit(column));
  }
};

struct MarginLogit {
  Real value, by_cosine, by_margin;
};

// One question's margins.
struct MarginRow {
  Row frequency, seen, target;
  LearnedMargin learned;
  RandomRow random;
  float beta, scale, noise;
  bool applied;

  VQ_INLINE bool learns() const { return beta != 1.0f; }
  VQ_INLINE Real weight(Column column) const { return target[column] * seen[column]; }

  VQ_INLINE Real margin(Column column) const {
    Real fixed = frequency[column];
    if (noise != 0.0f) fixed += noise * random.normal(column);
    if (!learns() || !any_nonzero(target[column])) return fixed;
    return target[column] != 0.0f ? beta * fixed + (1.0f - beta) * learned[column] : fixed;
  }

  VQ_INLINE MarginLogit logit(Column column, Real cosine) const {
    if (!applied) return {scale * cosine, splat(scale), splat(0.0f)};
    const Real angle = 1.0f - margin(column);
    const SineCosine<Real> turn = sine_cosine_pi(angle * 0.318309886f);
    const Real sine_square = (1.0f - cosine) * (1.0f + cosine);
    const auto inside = sine_square > 0.0f;
    const Real sine = square_root(inside ? sine_square : 0.0f);
    const Real cotangent = inside ? cosine / sine : 0.0f;
    // Past a half turn the cosine would rise again, so a straight line takes over.
    const auto curved = cosine > -turn.cosine;
    return {scale * (curved ? cosine * turn.cosine - sine * turn.sine : cosine - angle * turn.sine),
            scale * (curved ? turn.cosine + cotangent * turn.sine : 1.0f),
            scale * (curved ? cosine * turn.sine + sine * turn.cosine
                            : turn.sine + angle * turn.cosine)};
  }

  // `by_margin` holds the loss's slope by each m.
  VQ_INLINE void learned_backward(const Executor& executor, int64_t width, Row by_margin,
                                  Row grad_logits) const {
    if (!learns() || learned.uniform > 0.0f) {
      return executor.for_each(width,
                               [&](Column column) { grad_logits.store(column, splat(0.0f)); });
    }
    const auto by_learned = [&](Column column) {
      return target[column] != 0.0f ? (1.0f - beta) * by_margin[column] : 0.0f;
    };
    const float mean =
        sum(executor, width, [&](Column column) { return by_learned(column) * learned[column]; });
    executor.for_each(width, [&](Column column) {
      grad_logits.store(column, kEuclidSharpness * learned[column] * (by_learned(column) - mean));
    });
  }
};

struct Margins {
  VQ_ARGUMENT(Tensor, frequency);
  VQ_ARGUMENT(Tensor, seen);
  VQ_ARGUMENT(Tensor, question_type);
  VQ_ARGUMENT(Tensor, euclid_logits);
  VQ_ARGUMENT(Tensor, beta);
  VQ_ARGUMENT(Tensor, rng);
  VQ_ARGUMENT(float, scale);
  VQ_ARGUMENT(float, noise);
  VQ_ARGUMENT(bool, margin);
  VQ_ARGUMENT(int64_t, types);

  VQ_INLINE MarginRow margin_row(const Executor& executor, int64_t row, int64_t width,
                                 Row target) const {
    const CheckedId type = check_id(question_type[row].integer(), types);
    const Row shares = frequency[type.index];
    LearnedMargin learned{euclid_logits[row], shares, {}, 0.0f};
    const float blend = euclid_logits ? beta.number() : 1.0f;
    if (blend != 1.0f) {
      if (executor.max(width, [&](Column column) { return shares[column]; }) > 0.0f) {
        learned.normaliser =
            softmax(executor, width, [&](Column column) { return learned.logit(column); });
      } else {
        learned.uniform = 1.0f / width;
      }
    }
    return {shares, seen[type.index],    target, learned, RandomStream(rng)[row],
            blend,  scale + type.poison, noise,  margin};
  }
};

}  // namespace vqafast
