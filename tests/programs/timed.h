// What the programs share that also time their kernels, for a real GPU. Each compares a checksum
// with the host's.
#pragma once
#include <stdio.h>
#include <time.h>

#ifdef _OPENMP
#include <omp.h>
#else
#include "check.h"
#endif

#ifdef SIMULATED
enum { COUNT = 128, ROUNDS = 5, RUNS = 1 };
#else
enum { COUNT = 1 << 16, ROUNDS = 200, RUNS = 6 };
#endif

static inline double microseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

// The least time of some runs of `work`. The first also loads its code.
template <class Work> double fastest(Work work) {
  double least = 1e18;
  for (int run = 0; run < RUNS; run++) {
    double start = microseconds();
    work();
    double time = microseconds() - start;
    least = time < least ? time : least;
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
#define THREAD (BLOCK * 64 + TID)

// From files/mix.cpp.
__device__ unsigned mix(unsigned x);

// Has `start` fill an array on the GPU, and returns its checksum.
template <class Launch> unsigned on_gpu(Launch start, double &time) {
  static unsigned values[COUNT];
  unsigned *out;
  CHECK(Malloc((void **)&out, sizeof values));
  time = fastest([&] {
    start(out);
    finish_kernels();
  });
  CHECK(Memcpy(values, out, sizeof values, RUNTIME(MemcpyDeviceToHost)));
  return checksum([](unsigned thread) { return values[thread]; });
}

template <void (*kernel)(unsigned *)> void launch(unsigned *out) {
  kernel<<<COUNT / 64, 64>>>(out);
}
#endif
