// With --gc-sections, regions that nothing enters only trap. The runtime must still start.
//@ languages: openmp
//@ compile: -ffunction-sections
//@ link: -Wl,--gc-sections,-z,nostart-stop-gc
#include <stdio.h>

int sum_below(int n);
int main() {
  int x = sum_below(100);
#pragma omp target map(tofrom : x)
  x += 50;
  printf("%d\n", x);
  return x != 5000;
}
