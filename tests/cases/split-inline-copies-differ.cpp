// One inline function is compiled with and without -ffast-math. The first file's copy is the
// program's, on the host and in every piece.
//#llvm 19 22
//#run $CUT -O2 main.o one.o two.o $OPENMP -o app
//#cut
//#run ./app
//#prints 0 0
//#run $CUT -O2 main.o two.o one.o $OPENMP -o app
//#cut
//#run ./app
//#prints 1 1
//--- lost.h
#pragma omp begin declare target
__attribute__((noinline)) inline double lost(double big, double x) { return (big + x) - big; }
#pragma omp end declare target
//--- one.omp -foffload-lto -O2
#include "lost.h"
extern "C" long one() {
  long r = 0;
#pragma omp target map(tofrom : r)
  {
    volatile double big = 1e30;
    r = lost(big, 1);
  }
  return r;
}
//--- two.omp -foffload-lto -O2 -ffast-math
#include "lost.h"
extern "C" long two() {
  long r = 0;
#pragma omp target map(tofrom : r)
  {
    volatile double big = 1e30;
    r = lost(big, 1);
  }
  return r;
}
//--- main.c
int printf(const char *, ...);
long one(void), two(void);
int main(void) {
  long first = one();
  printf("%ld %ld\n", first, two());
}
