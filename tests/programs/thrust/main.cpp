// A real library of templates.
//@ languages: cuda
//@ pack only: cuda, because Thrust needs NVIDIA's own runtime and whole warps
#include "timed.h"
#include <algorithm>
#include <thrust/device_vector.h>
#include <thrust/sort.h>
#include <vector>

int main() {
  std::vector<unsigned> values(COUNT), sorted(COUNT);
  for (unsigned i = 0; i < COUNT; i++)
    values[i] = mixed(i);
  thrust::device_vector<unsigned> on_device(values.begin(), values.end());
  double time = fastest([&] { thrust::sort(on_device.begin(), on_device.end()); });
  thrust::copy(on_device.begin(), on_device.end(), sorted.begin());
  std::sort(values.begin(), values.end());
  return report(checksum([&](unsigned i) { return sorted[i]; }),
                checksum([&](unsigned i) { return values[i]; }), time);
}
