// The optimizer's second half: Adam's update, and the working copies for the next step's products.
#pragma once

#include "programs/optimizer_clip.h"

namespace vqafast {

// In the order of RULES in vqafast/ops/optimizer/interface.py.
enum Rule : int64_t { kAdam, kAdamW, kAdamax };

// torch's defaults: betas of 0.9 and 0.999, and eps.
constexpr float kFirstRate = 0.1f, kSecondRate = 0.001f, kEpsilon = 1e-8f;

// An idle moment would decay into the subnormals and stay there, and they are slow on many CPUs.
VQ_INLINE Real flushed(Real x) { return magnitude(x) < 1e-30f ? 0.0f : x; }

struct Stepping : OptimizerState {
  // If not, only the working copies are made.
  VQ_ARGUMENT(bool, stepping);

  VQ_INLINE bool moves(const Slot& slot) const {
    return stepping && slot.gradient && !step_totals().skipped;
  }
};

struct UpdateRows : Stepping {
  VQ_ARGUMENT(int64_t, rule);
  VQ_ARGUMENT(float, learning_rate);
  VQ_ARGUMENT(float, weight_decay);

  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    const int64_t index = slot_of_row[row].integer();
    const Slot slot = slot_at(index);
    const Piece piece = piece_of(slot, row);
    if (moves(slot)) {
      NormSlope slope = slope_of(slot, index, row);
      slope.scale *= slot.clipped ? step_totals().gradient_factor : step_totals().unclipped_factor;
      update(executor, piece, slope, state_at(index).steps);
    }
    float scale = 1.0f;
    if (slot.role == kWholeDirection || slot.role == kRowDirections) {
      const float square = sum(executor, piece.width, [&](Column column) {
        return piece.parameter[column] * piece.parameter[column];
      });
      row_sums[kSquareNorm].set(executor, row, square);
      scale = inverse_length(square);
    }
    if (piece.working && slot.role != kWholeDirection) {
      store_scaled(executor, piece.width, piece.parameter, scale, piece.working);
    }
  }

 private:
  VQ_INLINE NormSlope slope_of(const Slot& slot, int64_t index, int64_t row) const {
    if (slot.role == kWholeDirection) {
      const SlotState& state = state_at(index);
      return whole_slope(state.gain, state.square_norm, state.along);
    }
    if (slot.role != kRowDirections) return {1.0f, 0.0f};
    return row_slope(row_sums[kSquareNorm].number(row), row_sums[kAlong].number(row));
  }

  VQ_INLINE void update(const Executor& executor, Piece piece, NormSlope slope, float steps) const {
    const auto correction = [&](float rate) { return -expm1f((steps + 1.0f) * log1pf(-rate)); };
    const float stride = learning_rate / correction(kFirstRate);
    const float spread_gain = 1.0f / square_root(correction(kSecondRate));
    const float pull = rule == kAdamW ? 0.0f : weight_decay;
    const float kept = rule == kAdamW ? 1.0f - learning_rate * weight_decay : 1.0f;
    executor.for_each(piece.width, [&](Column column) {
      const Real value = piece.parameter[column];
      const Real gradient = slope(piece.gradient[column], value) + pull * value;
      Real first = piece.first_moment[column], second = piece.second_moment[column], spread;
      first += kFirstRate * (gradient - first);
      if (rule == kAdamax) {
        const Real decayed = second - kSecondRate * second, size = magnitude(gradient) + kEpsilon;
        spread = second = decayed > size ? decayed : size;
      } else {
        second += kSecondRate * (gradient * gradient - second);
        spread = square_root(second) * spread_gain + kEpsilon;
      }
      piece.first_moment.store(column, flushed(first));
      piece.second_moment.store(column, flushed(second));
      piece.parameter.store(column, kept * value - stride * first / spread);
    });
  }
};

// A row is a parameter.
struct FinishSlots : Stepping {
  VQ_INLINE void operator()(const Executor& executor, int64_t index) const {
    const Slot slot = slot_at(index);
    SlotState& state = state_at(index);
    if (executor.leads() && moves(slot)) state.steps += 1.0f;
    if (slot.role != kWholeDirection) return;
    const float square = sum_of(executor, slot, kSquareNorm);
    if (executor.leads()) state.square_norm = square, state.gain = *(const float*)slot.gain;
  }
};

// Over the first rows, which are those of the matrices that are normalised as a whole.
struct NormaliseWholes : OptimizerState {
  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    const int64_t index = slot_of_row[row].integer();
    const Piece piece = piece_of(slot_at(index), row);
    const SlotState& state = state_at(index);
    const float scale = state.gain / square_root(state.square_norm);
    store_scaled(executor, piece.width, piece.parameter, scale, piece.working);
  }
};

}  // namespace vqafast
