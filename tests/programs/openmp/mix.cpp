#include "timed.h"

#pragma omp declare target
unsigned offset;

unsigned mix_with_offset(unsigned x) {
  x += offset;
  MIX(x);
  return x;
}

struct Constructed {
  unsigned value;
  Constructed() : value(mix_with_offset(1)) {}
} constructed;
#pragma omp end declare target

unsigned constructed_on_device() {
  unsigned value = 0;
#pragma omp target map(from : value)
  value = constructed.value;
  return value;
}
