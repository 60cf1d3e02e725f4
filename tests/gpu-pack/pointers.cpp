// Calls through pointers, one of them into another file.
#include "pack.h"

static __device__ unsigned invert(unsigned x) { return ~x; }
__device__ unsigned (*functions[])(unsigned) = {invert, mix};

__global__ void call(unsigned *out) { out[THREAD] = functions[THREAD % 2](THREAD); }

int main() {
  double time;
  unsigned result = on_gpu(LAUNCH(call), time);
  return report(result, checksum([](unsigned x) { return x % 2 ? mixed(x) : ~x; }), time);
}
