//@ compile: -ffunction-sections
#include "check.h"

struct Large {
  u32 values[100];
};
__device__ u32 factor = 3;
static __device__ u32 only_unused_kernels_write = 1;

KERNEL(scale) { out[TID] = TID * factor + only_unused_kernels_write; }
__global__ __attribute__((launch_bounds(64))) void unused_with_arguments(u32 *out, Large large) {
  __shared__ u32 exchange[64];
  exchange[TID] = large.values[TID];
  SYNC();
  only_unused_kernels_write = out[TID] = exchange[63 - TID];
}
template <u32 N> static KERNEL(fill) { out[TID] = TID + N; }

void unused_function() { RUN(fill<1>, t + 1); }
void run_library() {
  void (*volatile chosen)(u32 *) = fill<2>;
  RUN(chosen, t + 2);
}
