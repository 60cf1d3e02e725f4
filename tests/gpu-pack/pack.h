// What the programs of the pack share. Each compiles as CUDA and as HIP, computes on the GPU, and
// compares with what the host computes. It prints its result and its kernels' time.
#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#if defined(_OPENMP)
#include <omp.h>
#elif defined(__HIP__)
// HIP's own headers are not needed for this little.
#include "gpu.h"
#define RUNTIME(name) hip##name
#define THREAD (__builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x())
enum hipMemcpyKind { hipMemcpyHostToDevice = 1, hipMemcpyDeviceToHost = 2 };
extern "C" {
int hipMalloc(void **, size_t), hipDeviceSynchronize(), hipGetLastError();
int hipMemcpy(void *, const void *, size_t, hipMemcpyKind);
int hipMemcpyToSymbol(const void *, const void *, size_t, size_t, hipMemcpyKind);
int hipMemcpyFromSymbol(void *, const void *, size_t, size_t, hipMemcpyKind);
__device__ int printf(const char *, ...);
}
#else
#define RUNTIME(name) cuda##name
#define THREAD (blockIdx.x * 64 + threadIdx.x)
#endif

enum { COUNT = 1 << 16, ROUNDS = 200 };

static inline double microseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

// The least time of some runs of `work`, after one that loads its code.
template <class Work> double fastest(Work work) {
  double least = 1e18;
  for (int run = 0; run < 6; run++) {
    double start = microseconds();
    work();
    double time = microseconds() - start;
    least = run > 0 && time < least ? time : least;
  }
  return least;
}

static inline int report(unsigned result, unsigned expected, double time) {
  printf("result %u\ntime %.0f\n", result, time);
  if (result != expected)
    printf("expected %u\n", expected);
  return result != expected;
}

#define MIX(x)                                                                                     \
  for (int round = 0; round < ROUNDS; round++)                                                     \
  x = (x ^ x >> 13) * 2654435761u + round

static inline unsigned mixed(unsigned x) {
  MIX(x);
  return x;
}

// A sum of `value` over all threads, which also depends on their order.
template <class Value> unsigned checksum(Value value) {
  unsigned sum = 0;
  for (unsigned thread = 0; thread < COUNT; thread++)
    sum = sum * 31 + value(thread);
  return sum;
}

#ifndef _OPENMP
#define CHECK(call)                                                                                \
  if (int status = RUNTIME(call))                                                                  \
  printf("error %d in %s\n", status, #call), exit(1)

// From mix.cpp.
__device__ unsigned mix(unsigned x);

// Has `launch` fill an array on the GPU, and returns its checksum.
template <class Launch> unsigned on_gpu(Launch launch, double &time) {
  static unsigned values[COUNT];
  unsigned *out;
  CHECK(Malloc((void **)&out, sizeof values));
  time = fastest([&] {
    launch(out);
    CHECK(GetLastError());
    CHECK(DeviceSynchronize());
  });
  CHECK(Memcpy(values, out, sizeof values, RUNTIME(MemcpyDeviceToHost)));
  return checksum([](unsigned thread) { return values[thread]; });
}

#define LAUNCH(kernel) [](unsigned *out) { kernel<<<COUNT / 64, 64>>>(out); }
#endif
