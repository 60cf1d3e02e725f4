#include "check.h"

#ifndef __HIP__
static __device__ volatile u32 one = 1;
// All 50 values are live at once.
__device__ NOINLINE u32 hungry(u32 x) {
  u32 a[50];
#pragma unroll
  for (u32 &v : a)
    v = one;
#pragma unroll
  for (int i = 49; i >= 0; i--)
    x += a[i] * (one + 3);
  return x;
}
#else
// There LLVM 19 keeps the upper half for accumulators, and warns in any link.
#if __clang_major__ == 19 && (defined __gfx90a__ || defined __gfx942__)
#define HIGH "v55"
#else
#define HIGH "v103"
#endif
__device__ NOINLINE u32 hungry(u32 x) {
  u32 r;
  asm volatile("v_mov_b32 v39, 200\nv_mov_b32 " HIGH ", v39\nv_mov_b32 %0, " HIGH
               : "=v"(r)
               :
               : "v39", HIGH);
  return x + r;
}
#endif
__device__ NOINLINE u32 stacky(u32 x) {
  volatile u32 a[40];
  for (u32 i = 0; i < 40; i++)
    a[i] = i * 3;
  return a[x % 40] + x;
}
__device__ NOINLINE u32 swaps(u32 x) {
  __shared__ u32 tile[256];
  tile[2 * TID] = x;
  SYNC();
  return tile[2 * (TID ^ 5)];
}
