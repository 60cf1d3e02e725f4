// The script looks for the line that the kernel prints.
#include "pack.h"

__global__ void speak(unsigned *out) {
  out[THREAD] = mix(THREAD);
  if (THREAD == 1)
    printf("%s %d\n", "the GPU says", 42);
}

int main() {
  double time;
  unsigned result = on_gpu(LAUNCH(speak), time);
  return report(result, checksum(mixed), time);
}
