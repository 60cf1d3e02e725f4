// __shared__ variables in functions that kernels of three files call, so that each kernel has its
// own layout.
//@ languages: hip cuda
//@ stays whole: hip-19, because its pieces may not tell `dynamic` where its memory is
//@ every gpu: hip-19, because a missing kernel number in `dynamic` faults only on some
#include "check.h"

__device__ u32 reverse(u32), rotate(u32), dynamic(u32), through(u32 *);
KERNEL(ka) {
  __shared__ u32 own[128];
  own[TID] = TID * 3;
  SYNC();
  u32 r = reverse(TID);
  out[TID] = r + own[TID ^ 1] + dynamic(TID);
}
KERNEL(kb);
KERNEL(kc);
KERNEL(kd);
int main() {
  RUN(ka, 127 - t + (t ^ 1) * 3 + (t ^ 64));
  RUN(kb, (127 - (t + 1) % 128) * 2);
  RUN(kc, (t + 1) % 128 + (t ^ 2) * 5 + (t ^ 64) * 9);
  RUN(kd, t + 1 + t * 2 + 1);
  return wrong != 0;
}
