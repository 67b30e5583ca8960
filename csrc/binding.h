// The Python face of an executor: a function for each program, taking keyword arguments. It uses
// Python's stable ABI and nothing of torch: a tensor is asked for its address and layout.
#pragma once

#include <Python.h>

#include <memory>
#include <stdexcept>

#include "programs/cross_entropy.h"
#include "programs/dcce_loss.h"
#include "programs/dcce_scores.h"
#include "programs/dropout.h"
#include "programs/gru_gates.h"
#include "programs/mscd_scores.h"
#include "programs/optimizer_update.h"
#include "programs/packed_gru.h"
#include "programs/spherical_loss.h"
#include "programs/weight_norm.h"

namespace vqafast {

// Thrown once a Python exception is set.
struct PythonError {};

inline thread_local PyObject* current_arguments;

template <class Convert>
auto convert_argument(const char* name, Convert convert) {
  PyObject* given = PyDict_GetItemString(current_arguments, name);
  if (!given) {
    PyErr_Format(PyExc_TypeError, "missing argument '%s'; is the native build out of date?", name);
    throw PythonError{};
  }
  const auto value = convert(given);
  if (PyErr_Occurred()) throw PythonError{};
  return value;
}

struct Release {
  void operator()(PyObject* object) const { Py_DECREF(object); }
};
using Owned = std::unique_ptr<PyObject, Release>;

inline Owned owned(PyObject* result) {
  if (!result) throw PythonError{};
  return Owned(result);
}

// Asking a tensor about itself from here is quicker than from Python.
struct TensorNames {
  PyObject* data_ptr = PyUnicode_InternFromString("data_ptr");
  PyObject* stride = PyUnicode_InternFromString("stride");
  PyObject* dtype = PyUnicode_InternFromString("dtype");
  PyObject* dtype_codes = PyUnicode_InternFromString("dtype_codes");
};

inline Owned call_method(PyObject* object, PyObject* name) {
  return owned(PyObject_CallMethodObjArgs(object, name, nullptr));
}

template <>
inline Tensor read_argument(const char* name) {
  return convert_argument(name, [name](PyObject* given) {
    static const TensorNames names;
    if (given == Py_None) return Tensor{};
    Owned strides = call_method(given, names.stride);
    const auto stride = [&](int axis) {
      return axis < PyTuple_Size(strides.get())
                 ? PyLong_AsLongLong(PyTuple_GetItem(strides.get(), axis))
                 : 1;
    };
    if (PyTuple_Size(strides.get()) == 2 && stride(1) != 1) {
      // The arguments keep the copy alive.
      const Owned copy = owned(PyObject_CallMethod(given, "contiguous", nullptr));
      if (PyDict_SetItemString(current_arguments, name, given = copy.get())) throw PythonError{};
      strides = call_method(given, names.stride);
    }
    const Owned codes = owned(PyObject_GetItem(current_arguments, names.dtype_codes));
    const Owned code =
        owned(PyObject_GetItem(codes.get(), owned(PyObject_GetAttr(given, names.dtype)).get()));
    const Dtype dtype = Dtype(PyLong_AsLong(code.get()));
    const int bytes = dtype == Dtype::kInt64 ? 8 : dtype == Dtype::kFloat32 ? 4 : 2;
    const auto address = (char*)PyLong_AsVoidPtr(call_method(given, names.data_ptr).get());
    return Tensor{address, stride(0) * bytes, dtype};
  });
}

template <>
inline Addresses read_argument(const char* name) {
  return convert_argument(name, [](PyObject* given) {
    Addresses addresses{};
    for (int n = 0; n < PyList_Size(given) && n < kMostAddresses; ++n) {
      addresses.at[n] = PyLong_AsLongLong(PyList_GetItem(given, n));
    }
    return addresses;
  });
}

template <>
inline int64_t read_argument(const char* name) {
  // An operator's settings reach it as one list of floats.
  return convert_argument(name, [](PyObject* given) {
    return int64_t(PyFloat_Check(given) ? (long long)PyFloat_AsDouble(given)
                                        : PyLong_AsLongLong(given));
  });
}

template <>
inline float read_argument(const char* name) {
  return float(convert_argument(name, PyFloat_AsDouble));
}

template <>
inline bool read_argument(const char* name) {
  return convert_argument(name, PyObject_IsTrue);
}

struct WithoutGil {
  PyThreadState* state = PyEval_SaveThread();
  ~WithoutGil() { PyEval_RestoreThread(state); }
};

// A Launcher reads its own arguments as a program does, and runs a program over a grid.
template <class Launcher, class Program>
PyObject* call(PyObject*, PyObject* arguments) {
  try {
    current_arguments = arguments;
    const Launcher launcher;
    const Program program;
    const Grid grid{read_argument<int64_t>("rows"), read_argument<int64_t>("groups"),
                    read_argument<int64_t>("scratch_width")};
    const WithoutGil unlocked;
    launcher(program, grid);
  } catch (const PythonError&) {
    return nullptr;
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
    return nullptr;
  }
  return Py_NewRef(Py_None);
}

inline PyObject* create_module(PyModuleDef* definition) {
  PyObject* module = PyModule_Create(definition);
  if (module) {
    PyModule_AddIntConstant(module, "SCRATCH_ROWS", kScratchRows);
    PyModule_AddIntConstant(module, "SHARED_SCRATCH_BYTES", kSharedScratchBytes);
    PyModule_AddIntConstant(module, "RECORD_FLOATS", kRecordFloats);
    PyModule_AddIntConstant(module, "MOST_ADDRESSES", kMostAddresses);
  }
  return module;
}

}  // namespace vqafast

#define VQ_PROGRAM(Program) {#Program, call<Launcher, Program>, METH_O, nullptr}

#define VQ_SHARED_PROGRAMS                                                                       \
  VQ_PROGRAM(DcceLossForward), VQ_PROGRAM(DcceLossTotal), VQ_PROGRAM(DcceLossBackward),          \
      VQ_PROGRAM(DccePriorLogarithms), VQ_PROGRAM(DcceScores), VQ_PROGRAM(SphericalLossForward), \
      VQ_PROGRAM(SphericalLossTotal), VQ_PROGRAM(SphericalLossBackward), VQ_PROGRAM(MscdScores), \
      VQ_PROGRAM(CrossEntropyForward), VQ_PROGRAM(CrossEntropyBackward), VQ_PROGRAM(Dropout),    \
      VQ_PROGRAM(RowDots), VQ_PROGRAM(WeightNormForward), VQ_PROGRAM(WeightNormBackward),        \
      VQ_PROGRAM(GruForward), VQ_PROGRAM(GruBackward), VQ_PROGRAM(GruSumChildren),               \
      VQ_PROGRAM(GruSumWords), VQ_PROGRAM(NoteGradients), VQ_PROGRAM(RowGradientSums),           \
      VQ_PROGRAM(SlotGradientSums), VQ_PROGRAM(ClipFactor), VQ_PROGRAM(UpdateRows),              \
      VQ_PROGRAM(FinishSlots), VQ_PROGRAM(NormaliseWholes), VQ_PROGRAM(ThinForGates),            \
      VQ_PROGRAM(SumOverGates), VQ_PROGRAM(PackedGruForward), VQ_PROGRAM(PackedGruBackward)

// The build names each module through VQ_MODULE_NAME and VQ_MODULE_INIT.
#define VQ_MODULE(functions)                                                                      \
  PyMODINIT_FUNC VQ_MODULE_INIT() {                                                               \
    static PyModuleDef definition{PyModuleDef_HEAD_INIT, VQ_MODULE_NAME, nullptr, -1, functions}; \
    return vqafast::create_module(&definition);                                                   \
  }
