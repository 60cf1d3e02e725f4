// What lets one generated source compile as HIP, CUDA, OpenMP or plain C++.
//
// A kernel has one thread, so plain C++ computes the same. It starts with `x`, each statement mixes
// what it sees into `x`, and LAUNCH returns the result.
#pragma once

typedef unsigned u32;
typedef unsigned long usize;
typedef u32 (*Function)(u32);

#define NOINLINE __attribute__((noinline))
#define WEAK __attribute__((weak))
#define USED __attribute__((used))
#define HIDDEN __attribute__((visibility("hidden")))
#define PROTECTED __attribute__((visibility("protected")))
#define VISIBLE __attribute__((visibility("default")))
#define MIX(value) x = (x ^ x >> 13) * 2654435761u + (u32)(value)
#define PRAGMA(text) _Pragma(#text)

// Clang gives device code the host's constant arrays, and nvcc does not.
#ifdef __NVCC__
#define TABLE __device__
#else
#define TABLE
#endif

// Occupies a register, which the kernel's descriptor must then allow. Up to 63 is always free.
#ifdef __AMDGCN__
#define OCCUPY(number) asm volatile("v_mov_b32 v" #number ", 0" : : : "v" #number)
#else
#define OCCUPY(number)
#endif

#if defined __HIP__ || defined __CUDA__ || defined __NVCC__

#ifdef __NVCC__
#define RUNTIME(name) cuda##name
#define THREAD threadIdx.x
#define TO_DEVICE_KIND cudaMemcpyHostToDevice
#define FROM_DEVICE_KIND cudaMemcpyDeviceToHost
#define SYMBOL(name) name
#else
#include "gpu.h"
#ifdef __HIP__
#define RUNTIME(name) hip##name
#define THREAD __builtin_amdgcn_workitem_id_x()
#else
#define RUNTIME(name) cuda##name
#define THREAD __nvvm_read_ptx_sreg_tid_x()
#endif
extern "C" int RUNTIME(Malloc)(void **, usize);
extern "C" int RUNTIME(Memcpy)(void *, const void *, usize, int);
extern "C" int RUNTIME(MemcpyToSymbol)(const void *, const void *, usize, usize, int);
extern "C" int RUNTIME(MemcpyFromSymbol)(void *, const void *, usize, usize, int);
enum { TO_DEVICE_KIND = 1, FROM_DEVICE_KIND = 2 };
#define SYMBOL(name) &name
#endif
enum { DYNAMIC_WORDS = 64 };

inline void must(int status) {
  if (status)
    __builtin_printf("the runtime's error %d\n", status), __builtin_abort();
}
inline u32 launch(void (*kernel)(u32 *, u32), u32 x) {
  static u32 *out;
  if (!out)
    must(RUNTIME(Malloc)((void **)&out, sizeof x));
  void *arguments[] = {&out, &x};
  must(RUNTIME(LaunchKernel)((void *)kernel, 1, 1, arguments, DYNAMIC_WORDS * sizeof x, 0));
  must(RUNTIME(Memcpy)(&x, out, sizeof x, FROM_DEVICE_KIND));
  return x;
}

#define DEVICE __device__
#define CONSTANT __constant__
#define SHARED __shared__
#define DYNAMIC_SHARED(name) extern __shared__ u32 name[]
// Adding the thread's number, 0, puts the work into vector registers.
#define KERNEL(name) __global__ void name(u32 *out, u32 x) { x += THREAD;
#define END_KERNEL *out = x; }
#define LAUNCH(kernel) x = launch(kernel, x)
#define TO_DEVICE(name) must(RUNTIME(MemcpyToSymbol)(SYMBOL(name), &x, sizeof x, 0, TO_DEVICE_KIND))
#define FROM_DEVICE(name) must(RUNTIME(MemcpyFromSymbol)(&x, SYMBOL(name), sizeof x, 0, FROM_DEVICE_KIND))

#else // Plain C++ ignores the pragmas.

#define DEVICE
#define CONSTANT
#define SHARED
// All such arrays are the same memory.
#define DYNAMIC_SHARED(name) extern u32 name[] asm("dynamic_shared")
#ifdef LANGUAGE_OPENMPGPU
// LLVM 19 may have all threads run a region's serial code, so there is only one.
#define REGION PRAGMA(omp target teams num_teams(1) thread_limit(1) map(tofrom : x))
#else
#define REGION PRAGMA(omp target map(tofrom : x))
#endif
#define KERNEL(name) void name(u32 *out, u32 x) { REGION {
#define END_KERNEL } *out = x; }
#define LAUNCH(kernel) (kernel)(&x, x)
#define TO_DEVICE(name) name = x; PRAGMA(omp target update to(name))
#define FROM_DEVICE(name) PRAGMA(omp target update from(name)) x = name

#endif
