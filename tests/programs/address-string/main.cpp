// One kernel stores a pointer into a plain string literal. Kernels of the same file and of another
// compare it with the start, and subtract the start. The object is one, so all must agree.
//@ languages: hip cuda
#include "check.h"

__device__ const char *start();
__device__ const char *cursor[128];
KERNEL(store) { cursor[TID] = start() + TID % 8, out[TID] = 0; }
KERNEL(offset_here) { out[TID] = cursor[TID] - start(); }
KERNEL(equal_there);
KERNEL(offset_there);
int main() {
  RUN(store, 0);
  RUN(offset_here, t % 8);
  RUN(equal_there, t % 8 == 0);
  RUN(offset_there, t % 8);
  return wrong != 0;
}
