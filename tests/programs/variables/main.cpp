// Device and constant variables that the host sets, and that kernels of two files share.
//@ languages: hip cuda
#include "timed.h"

__device__ unsigned total;
__constant__ unsigned factors[2];
void launch_add_factors();

__global__ void scale(unsigned *out) { out[THREAD] = mix(THREAD) * factors[1] + total; }

int main() {
  unsigned chosen[] = {3, 5}, total_now = 0;
  double time;
  WRITE_SYMBOL(factors, chosen);
  launch_add_factors();
  unsigned result = on_gpu(launch<scale>, time);
  READ_SYMBOL(total, total_now);
  return report(result + total_now, checksum([](unsigned x) { return mixed(x) * 5 + 8; }) + 8,
                time);
}
