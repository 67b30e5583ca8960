// W = gain * V / |V|, with the norm over the whole matrix, written in the products' dtype.
#pragma once

#include "core/functions.h"

namespace vqafast {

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
    const float scale = weight_g.number() * inverse_norm();
    const Row direction = weight_v[row], out = weight[row];
    executor.for_each(width, [&](Column column) { out.store(column, scale * direction[column]); });
  }
};

struct WeightNormBackward : WeightNorm {
  VQ_ARGUMENT(Tensor, grad_weight);
  VQ_ARGUMENT(Tensor, along_v);  // The dot product of grad_weight and weight_v.
  VQ_ARGUMENT(Tensor, grad_weight_v);
  VQ_ARGUMENT(Tensor, grad_weight_g);

  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    const float along = along_v.number(), inverse = inverse_norm();
    if (row == 0 && grad_weight_g) grad_weight_g[0].set(executor, 0, along * inverse);
    if (!grad_weight_v) return;
    const float scale = weight_g.number() * inverse, share = along / square_norm.number();
    const Row direction = weight_v[row], given = grad_weight[row], out = grad_weight_v[row];
    executor.for_each(width, [&](Column column) {
      out.store(column, scale * (given[column] - share * direction[column]));
    });
  }
};

}  // namespace vqafast
