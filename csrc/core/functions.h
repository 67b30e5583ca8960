// The functions that several programs share, for either executor.
#pragma once

#include "core/tensor.h"

namespace vqafast {

template <int N>
using Terms = Pack<Real, N>;

template <class Body>
VQ_INLINE float sum(const Executor& executor, int64_t width, Body body) {
  return executor.sums<1>(width, [&](Column column) { return Terms<1>{body(column)}; }).at[0];
}

VQ_INLINE float sum_row(const Executor& executor, int64_t width, Row row) {
  return sum(executor, width, [&](Column column) { return row[column]; });
}

template <class T>
struct Sigmoid {
  T value, complement;

  VQ_INLINE T slope() const { return value * complement; }
};

// Both tails keep their relative precision, which 1 - value would lose.
template <class T>
VQ_INLINE Sigmoid<T> sigmoid(T x) {
  const T decay = exp_nonpositive(-magnitude(x));
  const T large = 1.0f / (1.0f + decay);
  const T small = decay * large;
  return {x < 0.0f ? small : large, x < 0.0f ? large : small};
}

// log(1 + x) for x >= 0; the second term restores what rounding 1 + x dropped.
template <class T>
VQ_INLINE T log_one_plus(T x) {
  const T rounded = 1.0f + x;
  return logarithm(rounded) + (x - (rounded - 1.0f)) / rounded;
}

// 1 - exp(-x) for x >= 0, without cancellation near 0.
VQ_INLINE Real one_minus_decay(Real x) {
  Real series = splat(1.0f);
  for (int order = 7; order > 1; --order) series = 1.0f - x * (1.0f / order) * series;
  return x < 0.35f ? x * series : 1.0f - exp_nonpositive(-x);
}

VQ_INLINE float softplus(float x) {
  return (x < 0.0f ? 0.0f : x) + log_one_plus(exp_nonpositive(-magnitude(x)));
}

// The peak stays apart from the sum so that logits of 1e4 lose no precision.
struct Softmax {
  float peak, log_sum;

  VQ_INLINE Real log_probability(Real logit) const { return (logit - peak) - log_sum; }
  VQ_INLINE Real probability(Real logit) const { return exp_nonpositive(log_probability(logit)); }
};

template <class Logit>
VQ_INLINE Softmax softmax(const Executor& executor, int64_t width, Logit logit) {
  const float peak = executor.max(width, logit);
  const float total =
      sum(executor, width, [&](Column column) { return exp_nonpositive(logit(column) - peak); });
  return {peak, logarithm(total)};
}

VQ_INLINE Softmax softmax(const Executor& executor, int64_t width, Row logits) {
  return softmax(executor, width, [&](Column column) { return logits[column]; });
}

// -sum weight * log softmax(logits). Its gradient is mass * softmax - weight.
struct CrossEntropy {
  float loss, mass;
};

template <class Weight>
VQ_INLINE CrossEntropy cross_entropy(const Executor& executor, int64_t width, Row logits,
                                     Softmax normaliser, Weight weight) {
  const auto sums = executor.sums<2>(width, [&](Column column) {
    const Real share = weight(column);
    const Real term = -share * normaliser.log_probability(logits[column]);
    return Terms<2>{share != 0.0f ? term : 0.0f, share};
  });
  // The product brings out a NaN logit even in a row without targets.
  return {sums.at[0] + 0.0f * normaliser.log_sum, sums.at[1]};
}

VQ_INLINE void cross_entropy_backward(const Executor& executor, int64_t width, Row logits,
                                      Softmax normaliser, Row target, float mass, float upstream,
                                      Row grad) {
  executor.for_each(width, [&](Column column) {
    grad.store(column, upstream * (mass * normaliser.probability(logits[column]) - target[column]));
  });
}

// Vectors shorter than this count as this long, so a zero vector has cosine 0 with any other.
constexpr float kShortestLength = 1e-8f;

VQ_INLINE float inverse_length(float square) {
  const float length = square_root(square);
  return 1.0f / (length < kShortestLength ? kShortestLength : length);
}

// A length held at its floor does not vary with its vector.
VQ_INLINE bool length_varies(float inverse) { return inverse < 1.0f / kShortestLength; }

}  // namespace vqafast
