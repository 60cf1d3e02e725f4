// A host function pointer called on the GPU and a linked variable, across files.
//@ languages: openmp
#include <stdio.h>

int twice(int);
#pragma omp declare target to(twice) indirect
extern int linked[4];
#pragma omp declare target link(linked)
int other();
int main() {
  int (*f)(int) = twice, r = 0;
  linked[2] = 21;
#pragma omp target map(from : r) map(linked)
  r = f(linked[2]), linked[1] = 5;
  int o = other();
  printf("%d %d %d\n", r, linked[1], o);
  return r != 42 || linked[1] != 5 || o != 26;
}
