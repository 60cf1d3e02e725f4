// A variable that the host and the GPU both use directly. Clang has those only for HIP.
//@ languages: hip cuda
//@ pack only: cuda, because nvcc's objects need NVIDIA's own runtime
//@ upstream fails: hip-19, because its program crashes
//@ stays whole: hip, because of the managed variable
//@ nvcc
#include "timed.h"

__managed__ unsigned offset = 7;

__global__ void shift(unsigned *out) { out[THREAD] = mix(THREAD + offset); }

int main() {
  double time;
  offset += 4;
  unsigned result = on_gpu(launch<shift>, time);
  return report(result, checksum([](unsigned x) { return mixed(x + 11); }), time);
}
