// A device function and its table, which kernels of other files use.
#include "solver.h"

#pragma omp begin declare target
ANYWHERE double conductivity(double temperature) {
  static constexpr double FIT[] = {2.41e-2, 7.58e-3, -3.1e-4, 1.2e-5, -2.6e-7, 2.3e-9};
  assert(temperature > 0);
  double value = 0, power = 1;
  for (double coefficient : FIT) {
    value += coefficient * power;
    power *= log(temperature);
  }
  return value;
}
#pragma omp end declare target
