// One kernel stores function pointers; kernels of other files call them. The callees need many
// registers, stack and LDS.
//@ languages: hip cuda
#include "check.h"

typedef u32 (*F)(u32);
extern __device__ F slot[3];
__device__ u32 hungry(u32);
__device__ F for_host = hungry;
KERNEL(set);
KERNEL(same);
KERNEL(plain);
KERNEL(call) { out[TID] = slot[TID % 2](TID); }
KERNEL(call_lds) { out[TID] = slot[2](TID); }
__global__ void call_argument(u32 *out, F f) { out[TID] = f(TID); }
int main() {
  RUN(set, 0);
  RUN(call, t % 2 ? t % 40 * 3 + t : t + 200);
  RUN(call_lds, t ^ 5);
  RUN(same, 1);
  RUN(plain, t + 200);
  F f;
  READ_SYMBOL(for_host, f);
  call_argument<<<1, 64>>>(output(), f);
  fetch();
  expect("argument", got[9], 209);
  return wrong != 0;
}
