// The CPU extension, built once for each instruction set.
#include <omp.h>

#include <memory>

#include "binding.h"
#include "cpu/attention_tail.h"
#include "cpu/sparse_product.h"

namespace vqafast {

// Below this many columns in all, waking a second thread costs more than it saves.
constexpr int64_t kColumnsPerThread = 2048;

// The program comes by value so that the compiler knows that no store changes its fields.
template <class Program>
__attribute__((flatten)) void run_group(const Program program, Grid grid, int64_t group,
                                        float* scratch, int64_t stride) {
  const int64_t first = grid.first_row(group), end = grid.first_row(group + 1);
  for (int64_t row = first; row < end; ++row) {
    program(Executor{scratch, stride, group, row == first}, row);
  }
}

struct Launcher {
  VQ_ARGUMENT(int64_t, threads);

  template <class Program>
  void operator()(const Program& program, Grid grid) const {
    const int workers = grid.groups > 1 && grid.rows * grid.width > kColumnsPerThread ? threads : 1;
    // Whole cache lines, and one more so that scratch rows do not alias in the cache.
    const int64_t stride = (grid.width / 16 + 1) * 16;
    const std::unique_ptr<Real[]> scratch(new Real[workers * kScratchRows * stride / kLanes]);
#pragma omp parallel for num_threads(workers) schedule(guided)
    for (int64_t group = 0; group < grid.groups; ++group) {
      float* own = (float*)scratch.get() + omp_get_thread_num() * kScratchRows * stride;
      run_group(program, grid, group, own, stride);
    }
  }
};

PyMethodDef functions[] = {VQ_SHARED_PROGRAMS,
                           VQ_PROGRAM(AttentionForward),
                           VQ_PROGRAM(AttentionScoreGradients),
                           VQ_PROGRAM(AttentionProjectionGradients),
                           VQ_PROGRAM(SparseProduct),
                           {}};

}  // namespace vqafast

VQ_MODULE(vqafast::functions)
