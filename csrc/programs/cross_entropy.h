// Each row's cross-entropy against a target in any of its forms.
#pragma once

#include "core/functions.h"
#include "core/target.h"

namespace vqafast {

struct CrossEntropyRecord {
  Softmax normaliser;
  float mass;
};

struct RowCrossEntropy : Target {
  VQ_ARGUMENT(Tensor, logits);
  VQ_ARGUMENT(Tensor, records);
  VQ_ARGUMENT(int64_t, width);
};

struct CrossEntropyForward : RowCrossEntropy {
  VQ_ARGUMENT(Tensor, losses);

  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    const Row target = expand(executor, row, width, 0);
    const Softmax normaliser = softmax(executor, width, logits[row]);
    const CrossEntropy entropy = cross_entropy(executor, width, logits[row], normaliser,
                                               [&](Column column) { return target[column]; });
    losses[row].set(executor, 0, entropy.loss);
    if (executor.leads()) record_of<CrossEntropyRecord>(records, row) = {normaliser, entropy.mass};
  }
};

struct CrossEntropyBackward : RowCrossEntropy {
  VQ_ARGUMENT(Tensor, grad_losses);
  VQ_ARGUMENT(Tensor, grad_logits);

  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    const Row target = expand(executor, row, width, 0);
    const CrossEntropyRecord record = record_of<CrossEntropyRecord>(records, row);
    cross_entropy_backward(executor, width, logits[row], record.normaliser, target, record.mass,
                           grad_losses[row].number(), grad_logits[row]);
  }
};

}  // namespace vqafast
