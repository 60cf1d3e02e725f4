// A reduction over a function of another file, with a variable that both sides have.
//@ languages: openmp
#include "timed.h"

#pragma omp declare target
unsigned mix_with_offset(unsigned x);
extern unsigned offset;
#pragma omp end declare target
unsigned constructed_on_device();

int main() {
  unsigned sum = 0, expected = 0;
  offset = 11;
#pragma omp target update to(offset)
  offset = 0; // a region that fell back to the host would see this
  double time = fastest([&] {
    unsigned own = 0;
#pragma omp target teams distribute parallel for reduction(+ : own) map(own)
    for (unsigned i = 0; i < COUNT; i++)
      own += mix_with_offset(i);
    sum = own;
  });
  for (unsigned i = 0; i < COUNT; i++)
    expected += mixed(i + 11);
  return report(sum + constructed_on_device(), expected + mixed(1), time);
}
