// Device and constant variables that the host sets, and that kernels of two files share.
#include "pack.h"

__device__ unsigned total;
__constant__ unsigned factors[2];
void launch_add_factors();

__global__ void scale(unsigned *out) { out[THREAD] = mix(THREAD) * factors[1] + total; }

int main() {
  unsigned chosen[] = {3, 5}, total_now = 0;
  double time;
  CHECK(MemcpyToSymbol((const void *)factors, chosen, sizeof chosen, 0, RUNTIME(MemcpyHostToDevice)));
  launch_add_factors();
  unsigned result = on_gpu(LAUNCH(scale), time);
  CHECK(MemcpyFromSymbol(&total_now, (const void *)&total, sizeof total_now, 0, RUNTIME(MemcpyDeviceToHost)));
  return report(result + total_now, checksum([](unsigned x) { return mixed(x) * 5 + 8; }) + 8, time);
}
