// A program and its one library share a large inline function, so every cut repeats too much of it.
//#run ar rc libk.a lib.o
//#run OFFLINK_LOG=info $LINK -shared main.o -Wl,--whole-archive libk.a -Wl,--no-whole-archive -o lib.so
//#says stays whole because its pieces would repeat too much code
//#run offlink check lib.so
//--- solve.h
template <int STEPS> __attribute__((always_inline)) inline __device__ float steps(volatile float *p, float s) {
#pragma unroll
  for (int i = 0; i < STEPS; i++) s = s * p[i] + i / (s + p[i + 1000]);
  return s;
}
__attribute__((noinline)) inline __device__ float solve(float *p) { return steps<600>(p, *p); }
//--- main.hip -O2 -g
#include "solve.h"
__global__ void in_program(float *p) { *p = steps<100>(p, solve(p)); }
//--- lib.hip -O2 -g
#include "solve.h"
__global__ void in_library(float *p) { *p = steps<100>(p, solve(p)); }
