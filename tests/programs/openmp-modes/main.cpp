// Regions of both execution modes in three files; parallel regions, escaping locals and runtime
// queries in functions of a fourth.
//@ languages: openmp
#include "lib.h"

int wrong;
void expect(const char *what, int value, int wanted) {
  printf("%s %d\n", what, value);
  if (value != wanted)
    wrong++, printf("WRONG %s: not %d\n", what, wanted);
}
int main() {
  int on_host = 1, first = 0;
#pragma omp target map(from : on_host, first) thread_limit(64)
  on_host = omp_is_initial_device(), first = bump() + parallel_sum(10);
  expect("on host", on_host, 0), expect("first", first, 6 + 45);
  expect("generic", generic_region(), 7 + 4950 + 300);
  expect("spmd", spmd_region(), 3 * 32 * 3032);
  expect("state", shared_runtime_state(), 8);
#pragma omp target update from(counter)
  expect("counter", counter, 8);
  return wrong != 0;
}
