// The second file of most programs: a function for the first, and a kernel of its own.
#include "timed.h"

__device__ unsigned mix(unsigned x) {
  MIX(x);
  return x;
}

__global__ void mix_twice(unsigned *out) { out[THREAD] = mix(mix(THREAD)); }

void launch_mix_twice(unsigned *out) { mix_twice<<<COUNT / 64, 64>>>(out); }
