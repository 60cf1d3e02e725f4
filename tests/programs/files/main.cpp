// Calls across files, and a kernel in each.
//@ languages: hip cuda
#include "timed.h"

void launch_mix_twice(unsigned *out);

__global__ void mix_once(unsigned *out) { out[THREAD] = mix(THREAD); }

int main() {
  double first, second;
  unsigned result = on_gpu(launch<mix_once>, first) - on_gpu(launch_mix_twice, second);
  unsigned expected = checksum(mixed) - checksum([](unsigned x) { return mixed(mixed(x)); });
  return report(result, expected, first + second);
}
