// The GRU's gates over one level of a prefix tree. A row is a node of the level; the tensors that
// are indexed by parent hold the whole tree.
#pragma once

#include "core/functions.h"

namespace vqafast {

// The thirds of a row of gates, in nn.GRU's order.
enum Gate { kReset, kUpdate, kCandidate };

struct GruNode {
  Row input_gates, hidden_gates, previous;
  int64_t gate_stride;

  struct Gates {
    Sigmoid<Real> reset, update;
    Real recalled, candidate, candidate_slope;
  };

  VQ_INLINE Gates operator[](Column column) const {
    const auto input = [&](Gate gate) { return input_gates.from(gate * gate_stride)[column]; };
    const auto hidden = [&](Gate gate) { return hidden_gates.from(gate * gate_stride)[column]; };
    const Sigmoid<Real> reset = sigmoid(input(kReset) + hidden(kReset));
    const Real recalled = hidden(kCandidate);
    // tanh(x) = sigmoid(2x) - sigmoid(-2x).
    const Sigmoid<Real> doubled = sigmoid(2.0f * (input(kCandidate) + reset.value * recalled));
    return {reset, sigmoid(input(kUpdate) + hidden(kUpdate)), recalled,
            doubled.value - doubled.complement, 4.0f * doubled.slope()};
  }

  VQ_INLINE Real state(Column column) const {
    const Gates gates = (*this)[column];
    return gates.update.complement * gates.candidate + gates.update.value * previous[column];
  }

  // By each gate's sum, by the candidate's hidden-side part, and straight by the previous state.
  struct Slopes {
    Real reset, update, candidate, recalled, previous;
  };

  VQ_INLINE Slopes slopes(Column column, Real by_state) const {
    const Gates gates = (*this)[column];
    const Real by_candidate = by_state * gates.update.complement * gates.candidate_slope;
    const Real by_update = by_state * (previous[column] - gates.candidate);
    return {by_candidate * gates.recalled * gates.reset.slope(), by_update * gates.update.slope(),
            by_candidate, by_candidate * gates.reset.value, by_state * gates.update.value};
  }
};

struct GruLevel {
  VQ_ARGUMENT(Tensor, input_gates);
  VQ_ARGUMENT(Tensor, hidden_gates);
  VQ_ARGUMENT(Tensor, states);
  VQ_ARGUMENT(Tensor, words);
  VQ_ARGUMENT(Tensor, parents);
  VQ_ARGUMENT(int64_t, first_node);
  VQ_ARGUMENT(int64_t, width);

  VQ_INLINE GruNode node_at(int64_t node) const {
    const int64_t parent = parents[node].integer();
    return {input_gates[words[node].integer()], hidden_gates[parent], states[parent], width};
  }
};

struct GruForward : GruLevel {
  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    const GruNode node = node_at(first_node + row);
    const Row state = states[first_node + row];
    executor.for_each(width, [&](Column column) { state.store(column, node.state(column)); });
  }
};

// What a node passes to its parent, beside the slopes of its reset and update gates.
enum Passed { kRecalled, kCarried };

// A state's gradient is what its children carried, plus what came through its hidden gates.
struct GruBackward : GruLevel {
  VQ_ARGUMENT(Tensor, carried);
  VQ_ARGUMENT(Tensor, through_gates);
  VQ_ARGUMENT(Tensor, grad_node_gates);
  VQ_ARGUMENT(Tensor, passed);

  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    const GruNode node = node_at(first_node + row);
    const Row grad = grad_node_gates[first_node + row], up = passed[row];
    executor.for_each(width, [&](Column column) {
      Real by_state = carried[row][column];
      if (through_gates) by_state += through_gates[row][column];
      const GruNode::Slopes by = node.slopes(column, by_state);
      grad.from(kReset * width).store(column, by.reset);
      grad.from(kUpdate * width).store(column, by.update);
      grad.from(kCandidate * width).store(column, by.candidate);
      up.from(kRecalled * width).store(column, by.recalled);
      up.from(kCarried * width).store(column, by.previous);
    });
  }
};

// Sums over each parent's children, which are adjacent, in a fixed order.
struct GruSumChildren {
  VQ_ARGUMENT(Tensor, first_child);
  VQ_ARGUMENT(Tensor, end_child);
  VQ_ARGUMENT(Tensor, grad_node_gates);
  VQ_ARGUMENT(Tensor, passed);
  VQ_ARGUMENT(Tensor, grad_hidden_gates);
  VQ_ARGUMENT(Tensor, carried);
  VQ_ARGUMENT(int64_t, first_parent);
  VQ_ARGUMENT(int64_t, first_node);
  VQ_ARGUMENT(int64_t, width);

  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    const int64_t parent = first_parent + row;
    const int64_t first = first_child[parent].integer(), end = end_child[parent].integer();
    const Row grad = grad_hidden_gates[parent];
    executor.for_each(width, [&](Column column) {
      Real reset{}, update{}, recalled{}, carry{};
      for (int64_t child = first; child < end; ++child) {
        reset += grad_node_gates[child].from(kReset * width)[column];
        update += grad_node_gates[child].from(kUpdate * width)[column];
        recalled += passed[child - first_node].from(kRecalled * width)[column];
        carry += passed[child - first_node].from(kCarried * width)[column];
      }
      grad.from(kReset * width).store(column, reset);
      grad.from(kUpdate * width).store(column, update);
      grad.from(kCandidate * width).store(column, recalled);
      carried[row].store(column, carry);
    });
  }
};

// Sums over each word's nodes, in a fixed order. A row is one strip of one word's columns.
struct GruSumWords {
  VQ_ARGUMENT(Tensor, by_word);
  VQ_ARGUMENT(Tensor, first_place);
  VQ_ARGUMENT(Tensor, end_place);
  VQ_ARGUMENT(Tensor, grad_node_gates);
  VQ_ARGUMENT(Tensor, grad_input_gates);
  VQ_ARGUMENT(int64_t, strips);
  VQ_ARGUMENT(int64_t, strip_columns);
  VQ_ARGUMENT(int64_t, gates);

  VQ_INLINE void operator()(const Executor& executor, int64_t row) const {
    const int64_t word = row / strips, start = row % strips * strip_columns;
    const int64_t first = first_place[word].integer(), end = end_place[word].integer();
    const int64_t width = gates - start < strip_columns ? gates - start : strip_columns;
    const Row total = scratch_row(executor, 0), out = grad_input_gates[word].from(start);
    executor.for_each(width, [&](Column column) { total.store(column, splat(0.0f)); });
    for (int64_t place = first; place < end; ++place) {
      const Row node = grad_node_gates[by_word[place].integer()].from(start);
      executor.for_each(width,
                        [&](Column column) { total.accumulate(column, node[column], false); });
    }
    executor.for_each(width, [&](Column column) { out.store(column, total[column]); });
  }
};

}  // namespace vqafast
