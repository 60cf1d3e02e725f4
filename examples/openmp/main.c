// Sums squares on the device, with a function from another file.
#include <omp.h>
#include <stdio.h>

long square(long x);
#pragma omp declare target(square)

int main(void) {
  long sum = 0;
  int on_host = 1;
#pragma omp target map(tofrom : sum, on_host)
  {
    for (long i = 1; i <= 1000; i++)
      sum += square(i);
    on_host = omp_is_initial_device();
  }
  printf("the sum is %ld, computed on the %s\n", sum, on_host ? "host" : "device");
  return on_host;
}
