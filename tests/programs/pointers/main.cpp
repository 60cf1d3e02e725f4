// Calls through pointers, one of them into another file.
//@ languages: hip cuda
//@ stays whole: cuda, because of the pointers to functions
#include "timed.h"

static __device__ unsigned invert(unsigned x) { return ~x; }
__device__ unsigned (*functions[])(unsigned) = {invert, mix};

__global__ void call(unsigned *out) { out[THREAD] = functions[THREAD % 2](THREAD); }

int main() {
  double time;
  unsigned result = on_gpu(launch<call>, time);
  return report(result, checksum([](unsigned x) { return x % 2 ? mixed(x) : ~x; }), time);
}
