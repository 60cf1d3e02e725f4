// What the HIP and CUDA programs share. They need no vendor's headers, but can live with CUDA's.
#pragma once
#include <stdio.h>
#include <stdlib.h>

#ifdef __HIP__
#define RUNTIME(name) hip##name
#define TID __builtin_amdgcn_workitem_id_x()
#define BLOCK __builtin_amdgcn_workgroup_id_x()
#define SYNC()                                                                                     \
  (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(),            \
   __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))
#elif defined(CUDART_VERSION)
#define RUNTIME(name) cuda##name
#define TID threadIdx.x
#define BLOCK blockIdx.x
#define SYNC() __syncthreads()
#else
#define RUNTIME(name) cuda##name
#define TID __nvvm_read_ptx_sreg_tid_x()
#define BLOCK __nvvm_read_ptx_sreg_ctaid_x()
#define SYNC() __nvvm_bar_sync(0)
#endif

#ifndef CUDART_VERSION
#include "../support/gpu.h"
enum CopyKind { RUNTIME(MemcpyHostToDevice) = 1, RUNTIME(MemcpyDeviceToHost) = 2 };
extern "C" {
int RUNTIME(Malloc)(void **, size_t);
int RUNTIME(DeviceSynchronize)();
int RUNTIME(GetLastError)();
int RUNTIME(Memcpy)(void *, const void *, size_t, CopyKind);
int RUNTIME(MemcpyToSymbol)(const void *, const void *, size_t, size_t, CopyKind);
int RUNTIME(MemcpyFromSymbol)(void *, const void *, size_t, size_t, CopyKind);
__device__ int printf(const char *, ...);
}
#endif

typedef unsigned u32;
#define NOINLINE __attribute__((noinline))
#define KERNEL(name) __global__ void name(u32 *out)

// Calls the runtime's function, and ends the program if that fails.
#define CHECK(call)                                                                                \
  do {                                                                                             \
    if (int status = RUNTIME(call)) {                                                              \
      printf("error %d in %s\n", status, #call);                                                   \
      exit(1);                                                                                     \
    }                                                                                              \
  } while (0)
#define WRITE_SYMBOL(symbol, value)                                                                \
  CHECK(MemcpyToSymbol((const void *)&symbol, &value, sizeof value, 0, RUNTIME(MemcpyHostToDevice)))
#define READ_SYMBOL(symbol, value)                                                                 \
  CHECK(MemcpyFromSymbol(&value, (const void *)&symbol, sizeof value, 0,                           \
                         RUNTIME(MemcpyDeviceToHost)))

enum { THREADS = 128, DYNAMIC_SHARED_BYTES = 512 };
inline int wrong;        // the number of wrong values so far
inline u32 got[THREADS]; // what `fetch` found

// The array on the GPU that kernels write to.
inline u32 *output() {
  static u32 *array;
  if (!array)
    CHECK(Malloc((void **)&array, sizeof got));
  return array;
}

inline void finish_kernels() {
  CHECK(GetLastError());
  CHECK(DeviceSynchronize());
}

inline void fetch() {
  finish_kernels();
  CHECK(Memcpy(got, output(), sizeof got, RUNTIME(MemcpyDeviceToHost)));
}

inline void expect(const char *what, u32 value, u32 wanted) {
  static const char *shown; // only the first miss of each check
  if (value == wanted)
    return;
  if (what != shown)
    printf("WRONG %s: %u, not %u\n", what, value, wanted);
  shown = what;
  wrong++;
}

// Runs `kernel` as one block, in which thread `t` must store `wanted`.
#define RUN(kernel, wanted)                                                                        \
  do {                                                                                             \
    kernel<<<1, THREADS, DYNAMIC_SHARED_BYTES>>>(output());                                        \
    fetch();                                                                                       \
    u32 sum = 0;                                                                                   \
    for (u32 t = 0; t < THREADS; t++) {                                                            \
      expect(#kernel, got[t], wanted);                                                             \
      sum = sum * 31 + got[t];                                                                     \
    }                                                                                              \
    printf("%s %08x\n", #kernel, sum);                                                             \
  } while (0)
