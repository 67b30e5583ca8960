// Views of memory that Python owns, and the way a program names them.
#pragma once

#include "core/half.h"

namespace vqafast {

// In the order of DTYPE_CODES in vqafast/ops/native.py.
enum class Dtype : int { kFloat32, kBFloat16, kFloat16, kInt64 };

// Adjacent numbers, read and written as float32. The branch on dtype is the same for a whole
// pass, so it costs little, and one compiled program serves every mix of dtypes.
struct Row {
  char* data;
  Dtype dtype;

  VQ_INLINE explicit operator bool() const { return data != nullptr; }

  // For a row that Python makes in float32, so that the compiler can drop the branch.
  VQ_INLINE Row floats() const { return {data, Dtype::kFloat32}; }

  VQ_INLINE Row from(int64_t column) const {
    return {data + column * (dtype == Dtype::kFloat32 ? 4 : 2), dtype};
  }

  VQ_INLINE Real operator[](Column column) const {
    if (dtype == Dtype::kFloat32) return column.load32(data);
    const Bits bits = column.load16(data);
    if (dtype == Dtype::kBFloat16) return from_bfloat16(bits);
    return from_float16(bits);
  }

  VQ_INLINE void store(Column column, Real x) const {
    if (dtype == Dtype::kFloat32) return column.store32(data, x);
    if (dtype == Dtype::kBFloat16) return column.store16(data, to_bfloat16(x));
    column.store16(data, to_float16(x));
  }

  // Adds to a running sum, which starts afresh where `first` is set.
  VQ_INLINE void accumulate(Column column, Real x, bool first) const {
    if (!first) x += (*this)[column];
    store(column, x);
  }

  VQ_INLINE float number(int64_t index = 0) const {
    return first_lane((*this)[Column::only(index)]);
  }

  VQ_INLINE void set(const Executor& executor, int64_t index, float x) const {
    if (executor.leads()) store(Column::only(index), splat(x));
  }

  VQ_INLINE int64_t integer(int64_t index = 0) const { return ((const int64_t*)data)[index]; }
};

// A matrix, a vector (one number a row) or a scalar (row 0). An absent tensor has absent rows.
struct Tensor {
  char* data;
  int64_t row_bytes;
  Dtype dtype;

  VQ_INLINE explicit operator bool() const { return data != nullptr; }
  VQ_INLINE Row operator[](int64_t row) const { return {data + row * row_bytes, dtype}; }
  VQ_INLINE float number() const { return (*this)[0].number(); }
};

VQ_INLINE Row scratch_row(const Executor& executor, int slot) {
  return {(char*)executor.scratch(slot), Dtype::kFloat32};
}

// What forward keeps of each row for backward, in a float32 [B, kRecordFloats] tensor.
constexpr int kRecordFloats = 16;

template <class Record>
VQ_INLINE Record& record_of(Tensor records, int64_t row) {
  static_assert(sizeof(Record) <= kRecordFloats * sizeof(float));
  return *(Record*)records[row].data;
}

// An id that came from the caller. A GPU cannot raise an error without stalling, so an id out of
// range is replaced by 0, and `poison`, which the program adds to its results, is NaN.
struct CheckedId {
  int64_t index;
  float poison;
};

VQ_INLINE CheckedId check_id(int64_t id, int64_t count) {
  if (id < 0 || id >= count) return {0, NAN};
  return {id, 0.0f};
}

// As many as fit easily in a CUDA kernel's arguments.
constexpr int kMostAddresses = 256;
using Addresses = Pack<int64_t, kMostAddresses>;

// A field that the binding fills from the Python keyword argument of the same name.
template <class T>
T read_argument(const char* name);

#define VQ_ARGUMENT(type, name) type name = read_argument<type>(#name)

template <>
Tensor read_argument(const char* name);
template <>
Addresses read_argument(const char* name);
template <>
int64_t read_argument(const char* name);
template <>
float read_argument(const char* name);
template <>
bool read_argument(const char* name);

}  // namespace vqafast
