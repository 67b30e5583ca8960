// The skip-thoughts GRU over one step of packed sequences. A row is a sequence that reaches the
// step; it has the same row at every step.
#pragma once

#include "programs/dropout.h"
#include "programs/gru_gates.h"

namespace vqafast {

constexpr int kGates = 3;

// A tensor that is "by gate" is contiguous, and holds `gate_rows` rows for each gate in turn.
struct PackedStep {
  VQ_ARGUMENT(Tensor, by_gate);
  VQ_ARGUMENT(int64_t, gate_rows);
  VQ_ARGUMENT(int64_t, first_row);
  VQ_ARGUMENT(int64_t, width);

  VQ_INLINE Row gate_row(Tensor tensor, int gate, int64_t row) const {
    return tensor[gate * gate_rows + first_row + row];
  }
};

struct GateDropout : PackedStep, DropoutMask {
  VQ_ARGUMENT(Tensor, whole);
  VQ_ARGUMENT(int64_t, side);
  VQ_ARGUMENT(float, gain);

  VQ_INLINE Pack<RandomRow, kGates> masks_of(int64_t row) const {
    const RandomStream stream(rng);
    const int64_t first = (2 * row + side) * kGates;
    return {stream[first], stream[first + 1], stream[first + 2]};
  }
};

// A copy of `whole` under each gate's mask.
struct ThinForGates : GateDropout {
  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    const auto masks = masks_of(row);
    executor.for_each(width, [&](Column column) {
      const Real given = whole[row][column];
      for (int gate = 0; gate < kGates; ++gate) {
        gate_row(by_gate, gate, row)
            .store(column, given * thin(masks.at[gate], column, splat(gain)));
      }
    });
  }
};

// Its backward, which sets `whole` or adds to it.
struct SumOverGates : GateDropout {
  VQ_ARGUMENT(bool, adds);

  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    const auto masks = masks_of(row);
    executor.for_each(width, [&](Column column) {
      Real total{};
      for (int gate = 0; gate < kGates; ++gate) {
        total += gate_row(by_gate, gate, row)[column] * thin(masks.at[gate], column, splat(gain));
      }
      whole[row].accumulate(column, total, !adds);
    });
  }
};

// `by_gate` holds the input-side products, with the bias.
struct PackedGru : PackedStep {
  VQ_ARGUMENT(Tensor, hidden_gates);
  VQ_ARGUMENT(Tensor, previous);

  VQ_INLINE GruNode node_at(int64_t row) const {
    const int64_t word = first_row + row;
    return {by_gate[word], hidden_gates[word], previous[row], gate_rows * width};
  }
};

struct PackedGruForward : PackedGru {
  VQ_ARGUMENT(Tensor, states);

  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    const GruNode node = node_at(row);
    const Row state = states[first_row + row];
    executor.for_each(width, [&](Column column) { state.store(column, node.state(column)); });
  }
};

// `carried` comes in from the step after, and leaves for the step before.
struct PackedGruBackward : PackedGru {
  VQ_ARGUMENT(Tensor, grad_states);
  VQ_ARGUMENT(Tensor, carried);
  VQ_ARGUMENT(Tensor, grad_input_gates);
  VQ_ARGUMENT(Tensor, grad_hidden_gates);

  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    const GruNode node = node_at(row);
    executor.for_each(width, [&](Column column) {
      const GruNode::Slopes by =
          node.slopes(column, grad_states[first_row + row][column] + carried[row][column]);
      const auto store = [&](Tensor grad, Real candidate) {
        gate_row(grad, kReset, row).store(column, by.reset);
        gate_row(grad, kUpdate, row).store(column, by.update);
        gate_row(grad, kCandidate, row).store(column, candidate);
      };
      store(grad_input_gates, by.candidate);
      store(grad_hidden_gates, by.recalled);
      carried[row].store(column, by.previous);
    });
  }
};

}  // namespace vqafast
