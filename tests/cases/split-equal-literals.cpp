// Each file has its own literal for a header's constant. One, which two pieces share, is stored, and
// a third piece compares its own with it.
//#llvm 19 22
//#run $CUT -O2 main.o one.o two.o three.o paint.o $OPENMP -o app
//#cut
//#run ./app
//#prints 1 1
//--- colour.h
inline constexpr const char *RED = "red";
#pragma omp begin declare target
extern const char *volatile colour;
void paint();
#pragma omp end declare target
//--- paint.omp -foffload-lto -O2
#include "colour.h"
#pragma omp begin declare target
const char *volatile colour;
void paint() { colour = RED; }
#pragma omp end declare target
//--- one.omp -foffload-lto -O2
#include "colour.h"
extern "C" long one() {
  long r = 0;
#pragma omp target map(tofrom : r)
  {
    paint();
    r = colour == RED;
  }
  return r;
}
//--- two.omp -foffload-lto -O2
#include "colour.h"
extern "C" long two() {
  long r = 0;
#pragma omp target map(tofrom : r)
  {
    r = colour == RED;
  }
  return r;
}
//--- three.omp -foffload-lto -O2
#include "colour.h"
void three() {
#pragma omp target
  paint();
}
//--- main.c
int printf(const char *, ...);
long one(void), two(void);
int main(void) {
  long first = one();
  printf("%ld %ld\n", first, two());
}
