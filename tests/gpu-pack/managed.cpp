// A variable that the host and the GPU both use directly.
#include "pack.h"

__managed__ unsigned offset = 7;

__global__ void shift(unsigned *out) { out[THREAD] = mix(THREAD + offset); }

int main() {
  double time;
  offset += 4;
  unsigned result = on_gpu(LAUNCH(shift), time);
  return report(result, checksum([](unsigned x) { return mixed(x + 11); }), time);
}
