// The CUDA extension: a block for each group of rows, on the caller's stream.
#include <cuda_runtime.h>

#include "binding.h"

namespace vqafast {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

struct Launcher {
  VQ_ARGUMENT(int64_t, device);
  VQ_ARGUMENT(int64_t, stream);
  VQ_ARGUMENT(Tensor, workspace);

  template <class Program>
  void operator()(const Program& program, Grid grid) const {
    const int64_t scratch_floats = workspace.data ? 0 : kScratchRows * grid.width;
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(unsigned(grid.groups));
    config.blockDim = dim3(kBlockThreads);
    config.dynamicSmemBytes = (kReductionFloats + scratch_floats) * sizeof(float);
    config.stream = (cudaStream_t)stream;
    // This module has its own copy of the CUDA runtime, which torch's device guard does not reach.
    check(cudaSetDevice(int(device)));
    check(cudaFuncSetAttribute(run_groups<Program>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               kReductionFloats * sizeof(float) + kSharedScratchBytes));
    check(cudaLaunchKernelEx(&config, run_groups<Program>, program, grid, (float*)workspace.data));
  }
};

// Why these kernels cannot run on the current card and driver, or None.
PyObject* obstacle(PyObject*, PyObject*) {
  cudaFuncAttributes attributes;
  const cudaError_t status = cudaFuncGetAttributes(&attributes, run_groups<MscdScores>);
  cudaGetLastError();
  return status == cudaSuccess ? Py_NewRef(Py_None)
                               : PyUnicode_FromString(cudaGetErrorString(status));
}

PyMethodDef functions[] = {VQ_SHARED_PROGRAMS, {"obstacle", obstacle, METH_NOARGS, nullptr}, {}};

}  // namespace vqafast

VQ_MODULE(vqafast::functions)
