// Row programs are written against the names that either executor defines:
//   Real, Bits  the floats and 32-bit words at a Column: SIMD lanes on a CPU, one value on CUDA
//   Column      a position in a row
//   Executor    for_each, sum and max over a row's columns, and row scratch
// Every worker of a row sees the same reductions, so programs may branch on them.
#pragma once

#ifdef __CUDACC__
#include "cuda/executor.cuh"
#else
#include "cpu/executor.h"
#endif
