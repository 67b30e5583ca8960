// Elementary functions of one float. A CUDA thread uses them on its column; both executors use
// them on a row's scalars.
#pragma once

#include <math.h>
#include <stdint.h>

#ifdef __CUDACC__
#define VQ_INLINE __device__ __forceinline__
#else
// The CPU launcher's `flatten` inlines everything. GCC would not take it past an always_inline
// function, which left the lambdas as calls.
#define VQ_INLINE inline
#endif

namespace vqafast {

VQ_INLINE float exp_nonpositive(float x) { return expf(x); }
VQ_INLINE float logarithm(float x) { return logf(x); }
VQ_INLINE float square_root(float x) { return sqrtf(x); }
VQ_INLINE float magnitude(float x) { return fabsf(x); }

template <class T>
struct SineCosine {
  T sine, cosine;
};

// Several sums that share one pass over a row.
template <class T, int N>
struct Pack {
  T at[N];
};

// How many float32 rows of scratch an executor lends a program.
constexpr int kScratchRows = 4;

// CUDA keeps scratch up to this size in shared memory, and wider rows in a workspace. With the
// reductions' slots it stays within the 64 KB that every card from Volta on allows a block.
constexpr int kSharedScratchBytes = 60 * 1024;

// Rows are dealt to workers in contiguous groups that do not depend on the thread count, so
// sums down the batch come out the same on every run.
struct Grid {
  int64_t rows, groups, width;

  VQ_INLINE int64_t first_row(int64_t group) const { return group * rows / groups; }
};

}  // namespace vqafast
