// Recursion through two files, from kernels of both.
//@ languages: hip cuda
#include "check.h"

__device__ u32 down(u32);
__device__ NOINLINE u32 up(u32 n) {
  volatile u32 keep[2] = {n, 1};
  return n ? down(n - 1) * 2 + keep[n & 1] : 1;
}
KERNEL(ka) { out[TID] = up(TID % 9); }
KERNEL(kb);
u32 model(u32 n, bool up) {
  return !n ? 2 - up : up ? model(n - 1, 0) * 2 + (n & 1 ? 1 : n) : model(n - 1, 1) * 3 + n;
}
int main() {
  RUN(ka, model(t % 9, 1));
  RUN(kb, model(t % 7, 0));
  return wrong != 0;
}
