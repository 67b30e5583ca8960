// What the optimizer's programs share. The rows of every parameter are numbered end to end, so one
// launch serves a whole model.
#pragma once

#include "core/functions.h"

namespace vqafast {

// In the order of Role in vqafast/ops/optimizer/interface.py.
enum Role : int64_t { kWholeDirection, kRowDirections, kPlain, kGain };

// One parameter, as a row of the int64 table that vqafast/ops/optimizer/fused.py builds.
struct Slot {
  int64_t gradient, parameter, working, first_moment, second_moment;
  int64_t working_dtype, role, clipped, gain, size, width, first_row, rows;
};

// A row of the float32 table beside it.
struct SlotState {
  float gain_gradient, steps, square_norm, along, square_gradient;
  float gain;  // A copy, since the gain's own row is updated beside those that read it.
};

struct Totals {
  float loss_scale, steps_at_scale, gradient_factor, unclipped_factor, skipped;
};

// The rows of `row_sums`.
enum RowSum { kSquareGradient, kAlong, kSquareNorm };

// One row of one parameter. Its gradient is by the working copy, and has that copy's dtype.
struct Piece {
  Row gradient, parameter, working, first_moment, second_moment;
  int64_t width;
};

struct OptimizerState {
  VQ_ARGUMENT(Tensor, slots);
  VQ_ARGUMENT(Tensor, slot_states);
  VQ_ARGUMENT(Tensor, slot_of_row);
  VQ_ARGUMENT(Tensor, row_sums);
  VQ_ARGUMENT(Tensor, totals);

  VQ_INLINE Slot& slot_at(int64_t index) const { return *(Slot*)slots[index].data; }
  VQ_INLINE SlotState& state_at(int64_t index) const {
    return record_of<SlotState>(slot_states, index);
  }
  VQ_INLINE Totals& step_totals() const { return *(Totals*)totals.data; }

  VQ_INLINE float sum_of(const Executor& executor, const Slot& slot, RowSum which) const {
    return sum_row(executor, slot.rows, row_sums[which].from(slot.first_row));
  }

  static VQ_INLINE Piece piece_of(const Slot& slot, int64_t row) {
    const int64_t start = (row - slot.first_row) * slot.width, rest = slot.size - start;
    const auto at = [&](int64_t address, Dtype dtype) {
      return Row{(char*)address, dtype}.from(address ? start : 0);
    };
    const Dtype narrow = Dtype(slot.working_dtype), wide = Dtype::kFloat32;
    return {at(slot.gradient, narrow),    at(slot.parameter, wide),
            at(slot.working, narrow),     at(slot.first_moment, wide),
            at(slot.second_moment, wide), rest < slot.width ? rest : slot.width};
  }
};

}  // namespace vqafast
