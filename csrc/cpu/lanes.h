// SIMD values as wide as the instruction set that this file is compiled for.
#pragma once

#include <string.h>

#include "core/scalar.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace vqafast {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX2__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

using Real = float __attribute__((vector_size(4 * kLanes)));
using Bits = uint32_t __attribute__((vector_size(4 * kLanes)));
using Signed = int32_t __attribute__((vector_size(4 * kLanes)));
using HalfBits = uint16_t __attribute__((vector_size(2 * kLanes)));

VQ_INLINE Real splat(float x) { return x - Real{}; }
VQ_INLINE float first_lane(Real x) { return x[0]; }
VQ_INLINE Real as_real(Bits x) { return (Real)x; }
VQ_INLINE Bits as_bits(Real x) { return (Bits)x; }
// For values below 2^31.
VQ_INLINE Real to_real(Bits x) { return __builtin_convertvector((Signed)x, Real); }

// A bit for each lane that is not zero.
VQ_INLINE uint32_t nonzero_lanes(Real x) {
#if defined(__AVX512F__)
  return _mm512_cmp_ps_mask(x, Real{}, _CMP_NEQ_UQ);
#elif defined(__AVX2__)
  return _mm256_movemask_ps((Real)(x != 0.0f));
#else
  const Signed bits = (x != 0.0f) & Signed{1, 2, 4, 8};
  return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}

VQ_INLINE bool any_nonzero(Real x) { return nonzero_lanes(x); }

// `count` adjacent columns. Lanes past `count` load as zero and are never stored.
struct Column {
  int64_t start;
  int count;

  static VQ_INLINE Column only(int64_t index) { return {index, 1}; }

  static VQ_INLINE Bits lane_numbers() {
    Bits lanes;
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = lane;
    return lanes;
  }

  VQ_INLINE Bits index() const { return lane_numbers() + uint32_t(start); }

  VQ_INLINE Real or_else(Real x, float outside) const {
    return count == kLanes ? x : lane_numbers() < uint32_t(count) ? x : outside;
  }

  VQ_INLINE Real load32(const char* row) const { return load<Real>(row); }
  VQ_INLINE void store32(char* row, Real x) const { store(row, x); }

  VQ_INLINE Bits load16(const char* row) const {
    const HalfBits narrow = load<HalfBits>(row);
    // GCC splits the generic widening into two halves and a shuffle.
#if defined(__AVX512F__)
    return (Bits)_mm512_maskz_cvtepu16_epi32(0xffff, (__m256i)narrow);
#elif defined(__AVX2__)
    return (Bits)_mm256_cvtepu16_epi32((__m128i)narrow);
#else
    return __builtin_convertvector(narrow, Bits);
#endif
  }

  VQ_INLINE void store16(char* row, Bits x) const {
    store(row, __builtin_convertvector(x, HalfBits));
  }

 private:
  template <class Vector>
  VQ_INLINE Vector load(const char* row) const {
    constexpr size_t size = sizeof(Vector) / kLanes;
    Vector x{};
    memcpy(&x, row + start * size, count * size);
    return x;
  }

  template <class Vector>
  VQ_INLINE void store(char* row, Vector x) const {
    constexpr size_t size = sizeof(Vector) / kLanes;
    memcpy(row + start * size, &x, count * size);
  }
};

}  // namespace vqafast
