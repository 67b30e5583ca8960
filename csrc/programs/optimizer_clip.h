// The optimizer's first half: the gradient's norm, in one pass, and the factor that clips it.
#pragma once

#include "programs/optimizer_state.h"
#include "programs/weight_norm.h"

namespace vqafast {

// Autograd moves the gradients at every step. Their addresses travel as launch arguments, which a
// CUDA graph records, where a copy from the host would be read again at each replay.
struct NoteGradients : OptimizerState {
  VQ_ARGUMENT(Addresses, gradients);
  VQ_ARGUMENT(int64_t, first_slot);

  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    if (executor.leads()) slot_at(first_slot + row).gradient = gradients.at[row];
  }
};

VQ_INLINE NormSlope row_slope(float square_norm, float along) {
  const float inverse = inverse_length(square_norm);
  return {inverse, length_varies(inverse) ? along / square_norm : 0.0f};
}

struct RowGradientSums : OptimizerState {
  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    const Slot slot = slot_at(slot_of_row[row].integer());
    if (!slot.gradient || slot.role == kGain) return;
    const Piece piece = piece_of(slot, row);
    const auto sums = executor.sums<2>(piece.width, [&](Column column) {
      const Real given = piece.gradient[column];
      if (slot.role == kPlain) return Terms<2>{given * given, Real{}};
      return Terms<2>{given * given, given * piece.parameter[column]};
    });
    float square = sums.at[0];
    const float along = sums.at[1];
    if (slot.role == kRowDirections) {
      square = row_slope(row_sums[kSquareNorm].number(row), along).square(square, along);
    }
    row_sums[kSquareGradient].set(executor, row, square);
    row_sums[kAlong].set(executor, row, along);
  }
};

// A row is a parameter. A gain's gradient comes from its direction's.
struct SlotGradientSums : OptimizerState {
  VQ_INLINE void operator()(const Executor& executor, int64_t index) const {
    const Slot slot = slot_at(index);
    SlotState& state = state_at(index);
    float square = 0.0f;
    if (slot.gradient && slot.role != kGain) square = sum_of(executor, slot, kSquareGradient);
    if (slot.gradient && slot.role == kWholeDirection) {
      const float along = sum_of(executor, slot, kAlong);
      const float by_gain = along / square_root(state.square_norm);
      square = whole_slope(state.gain, state.square_norm, along).square(square, along) +
               by_gain * by_gain;
      if (executor.leads()) state.along = along, state.gain_gradient = by_gain;
    }
    if (executor.leads()) state.square_gradient = square;
  }
};

// One row. Loss scaling follows torch's GradScaler: a step that overflowed is skipped.
struct ClipFactor : OptimizerState {
  VQ_ARGUMENT(int64_t, parameters);
  VQ_ARGUMENT(float, gradient_clip);
  VQ_ARGUMENT(bool, scales_loss);
  VQ_ARGUMENT(float, growth_interval);

  VQ_INLINE void operator()(const Executor& executor, int64_t) const {
    if (!executor.leads()) return;
    float square = 0.0f, unclipped = 0.0f;
    for (int64_t index = 0; index < parameters; ++index) {
      (slot_at(index).clipped ? square : unclipped) += state_at(index).square_gradient;
    }
    Totals& step = step_totals();
    const float factor = gradient_clip / (square_root(square) / step.loss_scale + 1e-6f);
    step.gradient_factor = (factor > 1.0f ? 1.0f : factor) / step.loss_scale;
    step.unclipped_factor = 1.0f / step.loss_scale;
    step.skipped = scales_loss && !(square + unclipped < INFINITY);
    if (!scales_loss) return;
    step.steps_at_scale += 1.0f;
    if (step.skipped || step.steps_at_scale >= growth_interval) {
      step.loss_scale *= step.skipped ? 0.5f : 2.0f;
      step.steps_at_scale = 0.0f;
    }
  }
};

}  // namespace vqafast
