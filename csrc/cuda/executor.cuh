// Runs a row program on one CUDA block. Thread t takes columns t, t + kBlockThreads, ... in every
// pass, so no thread reads scratch that another wrote, and only reductions need a barrier.
#pragma once

#include "core/scalar.h"

namespace vqafast {

// benchmarks/test_launches.py builds others.
#ifndef VQ_BLOCK_THREADS
#define VQ_BLOCK_THREADS 256
#endif

constexpr int kBlockThreads = VQ_BLOCK_THREADS;
constexpr int kWarpThreads = 32;
constexpr int kWarps = kBlockThreads / kWarpThreads;
constexpr int kMostSums = 8;
constexpr int kReductionFloats = kMostSums * kWarps;

using Real = float;
using Bits = uint32_t;

VQ_INLINE Real splat(float x) { return x; }
VQ_INLINE float first_lane(Real x) { return x; }
VQ_INLINE Real as_real(Bits x) { return __uint_as_float(x); }
VQ_INLINE Bits as_bits(Real x) { return __float_as_uint(x); }
VQ_INLINE Real to_real(Bits x) { return float(x); }
VQ_INLINE bool any_nonzero(Real x) { return x != 0.0f; }

VQ_INLINE SineCosine<Real> sine_cosine_pi(Real x) {
  SineCosine<Real> result;
  sincospif(x, &result.sine, &result.cosine);
  return result;
}

struct Column {
  int64_t start;

  static VQ_INLINE Column only(int64_t index) { return {index}; }
  VQ_INLINE Bits index() const { return Bits(start); }

  VQ_INLINE Real load32(const char* row) const { return ((const float*)row)[start]; }
  VQ_INLINE void store32(char* row, Real x) const { ((float*)row)[start] = x; }
  VQ_INLINE Bits load16(const char* row) const { return ((const uint16_t*)row)[start]; }
  VQ_INLINE void store16(char* row, Bits x) const { ((uint16_t*)row)[start] = uint16_t(x); }
};

struct Executor {
  float* scratch_rows;
  int64_t scratch_stride;
  float* warp_results;
  int64_t group;
  bool first_in_group;

  VQ_INLINE float* scratch(int slot) const { return scratch_rows + slot * scratch_stride; }
  VQ_INLINE bool leads() const { return threadIdx.x == 0; }
  VQ_INLINE bool owns(int64_t column) const { return column % kBlockThreads == threadIdx.x; }

  template <class Body>
  VQ_INLINE void for_each(int64_t width, Body body) const {
    for (int64_t start = threadIdx.x; start < width; start += kBlockThreads) body(Column{start});
  }

  template <int N, class Body>
  VQ_INLINE Pack<float, N> sums(int64_t width, Body body) const {
    Pack<float, N> totals{};
    for_each(width, [&](Column column) {
      const Pack<Real, N> terms = body(column);
      for (int n = 0; n < N; ++n) totals.at[n] += terms.at[n];
    });
    return reduce_block(totals, [](float a, float b) { return a + b; });
  }

  template <class Body>
  VQ_INLINE float max(int64_t width, Body body) const {
    Pack<float, 1> peak{-INFINITY};
    for_each(width, [&](Column column) { peak.at[0] = fmaxf(peak.at[0], body(column)); });
    return reduce_block(peak, [](float a, float b) { return fmaxf(a, b); }).at[0];
  }

 private:
  template <int N, class Combine>
  VQ_INLINE Pack<float, N> reduce_block(Pack<float, N> values, Combine combine) const {
    static_assert(N <= kMostSums);
    for (int n = 0; n < N; ++n) {
      float x = values.at[n];
      for (int apart = kWarpThreads / 2; apart > 0; apart /= 2) {
        x = combine(x, __shfl_xor_sync(0xffffffffu, x, apart));
      }
      if (threadIdx.x % kWarpThreads == 0)
        warp_results[n * kWarps + threadIdx.x / kWarpThreads] = x;
    }
    __syncthreads();
    for (int n = 0; n < N; ++n) {
      float x = warp_results[n * kWarps];
      for (int warp = 1; warp < kWarps; ++warp) x = combine(x, warp_results[n * kWarps + warp]);
      values.at[n] = x;
    }
    // The next reduction writes the same slots.
    __syncthreads();
    return values;
  }
};

// `workspace` is null where the scratch rows fit in shared memory.
template <class Program>
__global__ void __launch_bounds__(kBlockThreads, 1024 / kBlockThreads)
    run_groups(const Program program, const Grid grid, float* workspace) {
  // The reductions' slots, then the scratch rows.
  extern __shared__ float shared[];
  const int64_t group = blockIdx.x;
  float* scratch =
      workspace ? workspace + group * kScratchRows * grid.width : shared + kReductionFloats;
  const int64_t first = grid.first_row(group), end = grid.first_row(group + 1);
  for (int64_t row = first; row < end; ++row) {
    program(Executor{scratch, grid.width, shared, group, row == first}, row);
  }
}

}  // namespace vqafast
