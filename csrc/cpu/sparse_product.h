// A float32 matrix product that skips the zeros of its left factor. Features and the projection's
// gradient both come from a ReLU, so about half of each is zero.
#pragma once

#include <algorithm>

#include "core/tensor.h"

namespace vqafast {

// A row is a tile of out = left @ right + bias, whose sums' order does not depend on the tiling.
// A scratch row holds a tile, and tile_width is a multiple of 128.
struct SparseProduct {
  // With AVX2, a panel of the right factor takes half of a 32 KB L1 cache.
  static constexpr int kVectors = 8, kPanel = kVectors * kLanes, kDepth = 64;

  VQ_ARGUMENT(Tensor, left);
  VQ_ARGUMENT(bool, left_is_transposed);
  VQ_ARGUMENT(Tensor, right);
  VQ_ARGUMENT(Tensor, bias);
  VQ_ARGUMENT(Tensor, out);
  VQ_ARGUMENT(int64_t, height);
  VQ_ARGUMENT(int64_t, depth);
  VQ_ARGUMENT(int64_t, width);
  VQ_ARGUMENT(int64_t, tile_height);
  VQ_ARGUMENT(int64_t, tile_width);

  struct Strip {
    Real at[kVectors];
  };

  // kDepth entries of a row of the left factor, and a bit for each that is not zero.
  struct Entries {
    float at[kDepth];
    uint64_t present;
  };

  VQ_INLINE void operator()(const Executor& executor, int64_t tile) const {
    const int64_t across = (width - 1) / tile_width + 1;
    const int64_t top = tile / across * tile_height, first = tile % across * tile_width;
    const int64_t rows = std::min(tile_height, height - top);
    const int64_t columns = std::min(tile_width, width - first),
                  panels = (columns - 1) / kPanel + 1;
    const auto bytes_of = [&](int64_t n) {
      return sizeof(float) * std::min<int64_t>(kPanel, columns - n * kPanel);
    };
    const auto place = [&](Row row, int64_t n) { return (float*)row.data + first + n * kPanel; };
    Strip* sums = (Strip*)executor.scratch(0);
    Entries* entries = (Entries*)executor.scratch(1);
    alignas(64) Strip panel[kDepth] = {};

    std::fill(sums, sums + panels * rows, Strip{});
    for (int64_t n = 0; bias && n < panels; ++n) {
      for (int64_t m = 0; m < rows; ++m)
        memcpy(&sums[n * rows + m], place(bias[0], n), bytes_of(n));
    }
    for (int64_t done = 0; done < depth; done += kDepth) {
      const int steps = std::min<int64_t>(kDepth, depth - done);
      gather(entries, top, rows, done, steps);
      for (int64_t n = 0; n < panels; ++n) {
        for (int k = 0; k < steps; ++k) memcpy(&panel[k], place(right[done + k], n), bytes_of(n));
        for (int64_t m = 0; m < rows; ++m) add_product(entries[m], panel, sums[n * rows + m]);
      }
    }
    for (int64_t m = 0; m < rows; ++m) {
      for (int64_t n = 0; n < panels; ++n) {
        memcpy(place(out[top + m], n), &sums[n * rows + m], bytes_of(n));
      }
    }
  }

 private:
  VQ_INLINE void gather(Entries* entries, int64_t top, int64_t rows, int64_t done,
                        int steps) const {
    if (left_is_transposed) {
      for (int k = 0; k < steps; ++k) {
        const float* given = (const float*)left[done + k].data + top;
        for (int64_t m = 0; m < rows; ++m) entries[m].at[k] = given[m];
      }
    }
    for (int64_t m = 0; m < rows; ++m) {
      float* at = entries[m].at;
      if (!left_is_transposed) memcpy(at, left[top + m].from(done).data, steps * sizeof(float));
      std::fill(at + steps, at + kDepth, 0.0f);
      entries[m].present = 0;
      for (int k = 0; k < kDepth; k += kLanes) {
        entries[m].present |= uint64_t(nonzero_lanes(Column{k, kLanes}.load32((char*)at))) << k;
      }
    }
  }

  static VQ_INLINE void add_product(const Entries& entries, const Strip* panel, Strip& sums) {
    // Summing in two levels keeps the rounding error small.
    Real totals[kVectors] = {};
    for (uint64_t rest = entries.present; rest; rest &= rest - 1) {
      const int k = __builtin_ctzll(rest);
      const Real factor = splat(entries.at[k]);
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) totals[v] += factor * panel[k].at[v];
    }
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) sums.at[v] += totals[v];
  }
};

}  // namespace vqafast
