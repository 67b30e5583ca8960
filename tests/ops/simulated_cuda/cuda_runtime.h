// Just enough of CUDA for a host compiler to build csrc/cuda/module.cu unchanged, and to run it.
//
// A block's threads are cooperative host threads. Each runs as far ahead as CUDA would let it: to
// its next shuffle or barrier. A missing barrier therefore gives a wrong result on every run, and
// threads that wait at different places fail the launch.
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

#include <algorithm>
#include <functional>
#include <vector>

#define __CUDACC__
#define __device__
#define __global__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(threads, blocks)

struct dim3 {
  unsigned x;
  dim3(unsigned x = 1) : x(x) {}
};

using cudaStream_t = void*;
using cudaError_t = const char*;
constexpr cudaError_t cudaSuccess = nullptr;
constexpr int cudaFuncAttributeMaxDynamicSharedMemorySize = 0;
struct cudaFuncAttributes {};

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

inline dim3 threadIdx, blockIdx;

namespace vqafast {
// The most that a T4 gives a block.
float shared[64 * 1024 / sizeof(float)];
}  // namespace vqafast

namespace simulator {

enum Wait { kShuffle, kBarrier, kDone };

struct Thread {
  ucontext_t context;
  std::vector<char> stack = std::vector<char>(64 * 1024);
  Wait wait;
  float offered[2];
  int shuffles;
};

inline std::vector<Thread> threads;
inline ucontext_t scheduler;
inline std::function<void()> kernel;
inline size_t allowed_shared_bytes;

inline void wait_at(Wait wait) {
  threads[threadIdx.x].wait = wait;
  swapcontext(&threads[threadIdx.x].context, &scheduler);
}

inline void thread_main() {
  kernel();
  wait_at(kDone);
}

inline bool wait_alike(unsigned first, unsigned count) {
  return std::all_of(&threads[first], &threads[first] + count,
                     [&](const Thread& thread) { return thread.wait == threads[first].wait; });
}

inline cudaError_t run_block() {
  for (Thread& thread : threads) {
    getcontext(&thread.context);
    thread.context.uc_stack = {thread.stack.data(), 0, thread.stack.size()};
    thread.shuffles = 0;
    makecontext(&thread.context, thread_main, 0);
  }
  do {
    for (unsigned first = 0; first < threads.size(); first += 32) {
      do {
        for (threadIdx.x = first; threadIdx.x < first + 32; ++threadIdx.x) {
          swapcontext(&scheduler, &threads[threadIdx.x].context);
        }
        if (!wait_alike(first, 32)) return "a warp's threads wait at different places";
      } while (threads[first].wait == kShuffle);
    }
    if (!wait_alike(0, threads.size())) return "only some warps reached a barrier";
  } while (threads[0].wait != kDone);
  return cudaSuccess;
}

}  // namespace simulator

inline void __syncthreads() { simulator::wait_at(simulator::kBarrier); }

inline float __shfl_xor_sync(unsigned, float x, int apart) {
  simulator::Thread& self = simulator::threads[threadIdx.x];
  const int slot = self.shuffles++ % 2;
  self.offered[slot] = x;
  simulator::wait_at(simulator::kShuffle);
  return simulator::threads[threadIdx.x ^ apart].offered[slot];
}

inline float __uint_as_float(uint32_t x) { return __builtin_bit_cast(float, x); }
inline uint32_t __float_as_uint(float x) { return __builtin_bit_cast(uint32_t, x); }

inline void sincospif(float x, float* sine, float* cosine) {
  *sine = float(sin(M_PI * x));
  *cosine = float(cos(M_PI * x));
}

inline const char* cudaGetErrorString(cudaError_t error) { return error; }
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline cudaError_t cudaSetDevice(int) { return cudaSuccess; }

template <class... Parameters>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes*, void (*)(Parameters...)) {
  return cudaSuccess;
}

template <class... Parameters>
cudaError_t cudaFuncSetAttribute(void (*)(Parameters...), int, size_t bytes) {
  simulator::allowed_shared_bytes = bytes;
  return bytes <= sizeof vqafast::shared ? cudaSuccess : "more shared memory than a T4 has";
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments... arguments) {
  if (config->gridDim.x == 0) return "an empty grid";
  if (config->dynamicSmemBytes > simulator::allowed_shared_bytes) return "too much shared memory";
  simulator::threads.resize(config->blockDim.x);
  simulator::kernel = [&] { kernel(arguments...); };
  char* const begin = (char*)vqafast::shared;
  char* const end = begin + sizeof vqafast::shared;
  for (blockIdx.x = 0; blockIdx.x < config->gridDim.x; ++blockIdx.x) {
    // All ones is a NaN, which spoils any result that reads what it did not write.
    std::fill(begin, end, char(0xff));
    if (const cudaError_t error = simulator::run_block()) return error;
    const auto untouched = [](char byte) { return byte == char(0xff); };
    if (!std::all_of(begin + config->dynamicSmemBytes, end, untouched)) {
      return "a write past the block's shared memory";
    }
  }
  return cudaSuccess;
}
