// Runs a row program on one CPU thread, a SIMD vector of columns at a time.
#pragma once

#include "cpu/elementary.h"

namespace vqafast {

struct Executor {
  float* scratch_rows;
  int64_t scratch_stride;
  int64_t group;
  bool first_in_group;

  VQ_INLINE float* scratch(int slot) const { return scratch_rows + slot * scratch_stride; }

  // Whether this worker writes the row's scalars.
  VQ_INLINE bool leads() const { return true; }
  // Whether for_each hands this column to this worker.
  VQ_INLINE bool owns(int64_t) const { return true; }

  template <class Body>
  VQ_INLINE void for_each(int64_t width, Body body) const {
    for_each_between(0, width, body);
  }

  template <int N, class Body>
  VQ_INLINE Pack<float, N> sums(int64_t width, Body body) const {
    // Summing in two levels keeps the rounding error of a very wide row small.
    constexpr int64_t kBlock = 64 * kLanes;
    Pack<Real, N> lanes{};
    for (int64_t start = 0; start < width; start += kBlock) {
      Pack<Real, N> block{};
      for_each_between(start, start + kBlock < width ? start + kBlock : width, [&](Column column) {
        const Pack<Real, N> terms = body(column);
#pragma GCC unroll 8
        for (int n = 0; n < N; ++n) block.at[n] += column.or_else(terms.at[n], 0.0f);
      });
#pragma GCC unroll 8
      for (int n = 0; n < N; ++n) lanes.at[n] += block.at[n];
    }
    Pack<float, N> totals;
#pragma GCC unroll 8
    for (int n = 0; n < N; ++n) totals.at[n] = add_lanes(lanes.at[n]);
    return totals;
  }

  // Skips NaN, which reaches a result through the sums that follow.
  template <class Body>
  VQ_INLINE float max(int64_t width, Body body) const {
    Real lanes = splat(-INFINITY);
    for_each(width, [&](Column column) {
      const Real x = column.or_else(body(column), -INFINITY);
      lanes = x > lanes ? x : lanes;
    });
    return fold_lanes(lanes, [](float a, float b) { return a > b ? a : b; });
  }

 private:
  template <class Body>
  static VQ_INLINE void for_each_between(int64_t start, int64_t end, Body body) {
    for (; start + kLanes <= end; start += kLanes) body(Column{start, kLanes});
    if (start < end) body(Column{start, int(end - start)});
  }

  template <class Combine>
  static VQ_INLINE float fold_lanes(Real x, Combine combine) {
    float lanes[kLanes];
    memcpy(lanes, &x, sizeof x);
#pragma GCC unroll 4
    for (int half = kLanes / 2; half > 0; half /= 2) {
      for (int lane = 0; lane < half; ++lane)
        lanes[lane] = combine(lanes[lane], lanes[lane + half]);
    }
    return lanes[0];
  }

  static VQ_INLINE float add_lanes(Real x) {
    return fold_lanes(x, [](float a, float b) { return a + b; });
  }
};

}  // namespace vqafast
