// A kernel that runs before main.
//@ languages: hip cuda
//@ needs clang, because nvcc's objects are registered only after all their constructors
#include "timed.h"

__global__ void early(unsigned *out) { out[THREAD] = mix(THREAD); }

struct Early {
  double time;
  unsigned result;
  Early() { result = on_gpu(launch<early>, time); }
} before_main;

int main() { return report(before_main.result, checksum(mixed), before_main.time); }
