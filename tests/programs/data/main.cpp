// Initialisers that point into other files, constants, and weak against strong.
//@ languages: hip cuda
//@ needs clang, because nvcc's LTO ignores `weak`
#include "check.h"

extern __device__ u32 far[4];
extern __device__ const char *words[2];
extern __constant__ u32 table[4];
__device__ u32 *near = &far[2];
__attribute__((weak)) __device__ u32 pick() { return 1; }
__attribute__((weak)) __device__ u32 level = 1;
KERNEL(ka) {
  out[TID] = *near + words[TID % 2][1] + table[TID % 4] + pick() * 1000 + level * 10000;
}
KERNEL(kb);
KERNEL(kc);
int main() {
  RUN(ka, 30 + "bz"[t % 2] + 5 + t % 4 + 2000 + 30000);
  u32 fresh[4] = {50, 51, 52, 53};
  WRITE_SYMBOL(table, fresh);
  RUN(kb, 50 + t % 4);
  RUN(kc, 2 + 77 + 50);
  RUN(ka, 77 + "bz"[t % 2] + 50 + t % 4 + 2000 + 30000);
  return wrong != 0;
}
