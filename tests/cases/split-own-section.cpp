// Files put their own entries into .init_array. They run in link order, which is not that of pieces.
//#run $CUT -O2 main.o first.o one.o two.o $OPENMP -o app
//#says has a section of its own choice
//#run ./app
//#prints 12 12
//--- entry.h
#pragma omp begin declare target
extern volatile long order;
static void append() { order = order * 10 + DIGIT; }
__attribute__((used, section(".init_array"))) static void (*entry)() = append;
#pragma omp end declare target
//--- first.omp -foffload-lto -O2 -DDIGIT=1
#include "entry.h"
#pragma omp begin declare target
volatile long order;
#pragma omp end declare target
//--- one.omp -foffload-lto -O2 -DDIGIT=2
#include "entry.h"
extern "C" long one() {
  long r = 0;
#pragma omp target map(tofrom : r)
  {
    r = order;
  }
  return r;
}
//--- two.omp -foffload-lto -O2
#pragma omp begin declare target
extern volatile long order;
#pragma omp end declare target
extern "C" long two() {
  long r = 0;
#pragma omp target map(tofrom : r)
  {
    r = order;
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
