// Device malloc in one piece, free in another.
//@ languages: hip
#include "check.h"

extern "C" __device__ unsigned long __ockl_dm_alloc(unsigned long);
__device__ u32 *blocks[128];
KERNEL(ka) {
  u32 *p = blocks[TID] = (u32 *)__ockl_dm_alloc(32);
  p[5] = TID * 7;
  out[TID] = 1;
}
KERNEL(kb);
int main() {
  RUN(ka, 1);
  RUN(kb, t * 7);
  return wrong != 0;
}
