// W = gain * V / |V|, with the norm over the whole matrix, written in the products' dtype.
#pragma once

#include "core/functions.h"

namespace vqafast {

// Turns a gradient by gain * V / |V| into one by V. `along` is its dot product with V.
struct NormSlope {
  float scale, share;

  VQ_INLINE Real operator()(Real given, Real direction) const {
    return scale * (given - share * direction);
  }

  // The result's square length, from the given gradient's.
  VQ_INLINE float square(float given, float along) const {
    const float across = given - share * along;
    return across < 0.0f ? 0.0f : scale * scale * across;
  }
};

VQ_INLINE NormSlope whole_slope(float gain, float square_norm, float along) {
  return {gain / square_root(square_norm), along / square_norm};
}

VQ_INLINE void store_scaled(const Executor& executor, int64_t width, Row x, float scale, Row out) {
  executor.for_each(width, [&](Column column) { out.store(column, scale * x[column]); });
}

// The dot product of each row of one matrix with the same row of another.
struct RowDots {
  VQ_ARGUMENT(Tensor, left);
  VQ_ARGUMENT(Tensor, right);
  VQ_ARGUMENT(Tensor, dots);
  VQ_ARGUMENT(int64_t, width);

  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    const Row a = left[row], b = right[row];
    dots[row].set(executor, 0,
                  sum(executor, width, [&](Column column) { return a[column] * b[column]; }));
  }
};

struct WeightNorm {
  VQ_ARGUMENT(Tensor, weight_v);
  VQ_ARGUMENT(Tensor, weight_g);
  VQ_ARGUMENT(Tensor, square_norm);
  VQ_ARGUMENT(int64_t, width);

  VQ_INLINE float inverse_norm() const { return 1.0f / square_root(square_norm.number()); }
};

struct WeightNormForward : WeightNorm {
  VQ_ARGUMENT(Tensor, weight);

  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    store_scaled(executor, width, weight_v[row], weight_g.number() * inverse_norm(), weight[row]);
  }
};

struct WeightNormBackward : WeightNorm {
  VQ_ARGUMENT(Tensor, grad_weight);
  VQ_ARGUMENT(Tensor, along_v);  // The dot product of grad_weight and weight_v.
  VQ_ARGUMENT(Tensor, grad_weight_v);
  VQ_ARGUMENT(Tensor, grad_weight_g);

  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    const float along = along_v.number();
    if (row == 0 && grad_weight_g) grad_weight_g[0].set(executor, 0, along * inverse_norm());
    if (!grad_weight_v) return;
    const NormSlope slope = whole_slope(weight_g.number(), square_norm.number(), along);
    const Row direction = weight_v[row], given = grad_weight[row], out = grad_weight_v[row];
    executor.for_each(
        width, [&](Column column) { out.store(column, slope(given[column], direction[column])); });
  }
};

}  // namespace vqafast
