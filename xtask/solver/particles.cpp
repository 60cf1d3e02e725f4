// Particles that the gas carries, sorted by cell with the library's radix sort.
#include "solver.h"

#if defined(__HIP__)
#include <rocprim/device/device_radix_sort.hpp>

static unsigned *sorted(unsigned *keys, int count) {
  unsigned *result = allocate<unsigned>(count);
  std::size_t bytes = 0;
  (void)rocprim::radix_sort_keys(nullptr, bytes, keys, result, count);
  (void)rocprim::radix_sort_keys(allocate<char>(bytes), bytes, keys, result, count);
  return result;
}
#elif defined(__CUDA__) || defined(__NVCC__)
#include <thrust/execution_policy.h>
#include <thrust/sort.h>

static unsigned *sorted(unsigned *keys, int count) {
  thrust::sort(thrust::device, keys, keys + count);
  return keys;
}
#else
// OpenMP has no sort.
static unsigned *sorted(unsigned *keys, int) { return keys; }
#endif

void move_particles(Field state, int count, double step) {
  unsigned *homes = allocate<unsigned>(count);
  for_each(count, [=] ANYWHERE(int i) { homes[i] = i * 2654435761u % state.cells(); });
  homes = sorted(homes, count);
  double *speeds = allocate<double>(count);
  for_each(count, [=] ANYWHERE(int i) {
    Gas gas = gas_in(state, state.cell(homes[i]), 1.4);
    speeds[i] = step * gas.density * drag(gas.velocity[0]);
  });
}
