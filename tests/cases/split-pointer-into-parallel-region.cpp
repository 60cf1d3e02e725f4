// A parallel region stores a firstprivate pointer to a function, which reaches it as an argument of
// __kmpc_fork_call. A region of another file compares it.
//#llvm 19 22
//#run $CUT -O2 main.o one.o two.o ops.o apart.o $OPENMP -o app
//#cut
//#run ./app
//#prints 0 1
//--- ops.h
#pragma omp begin declare target
int twice(int);
extern int (*chosen[4])(int);
#pragma omp end declare target
//--- ops.omp -foffload-lto -O2
#pragma omp begin declare target
static int doubled(int x) { return 2 * x; }
__attribute__((visibility("hidden"))) int twice(int x) { return doubled(x); }
int (*chosen[4])(int);
#pragma omp end declare target
//--- one.omp -foffload-lto -O2
#include "ops.h"
extern "C" long one() {
  long r = 0;
#pragma omp target map(tofrom : r)
  {
    int (*f)(int) = twice;
#pragma omp parallel for firstprivate(f)
    for (int i = 0; i < 4; i++) chosen[i] = f;
  }
  return r;
}
//--- two.omp -foffload-lto -O2
#include "ops.h"
extern "C" long two() {
  long r = 0;
#pragma omp target map(tofrom : r)
  {
    r = chosen[0] == twice;
  }
  return r;
}
//--- apart.omp -foffload-lto -O2
void apart(int x) {
#pragma omp target map(tofrom : x)
  x++;
}
//--- main.c
int printf(const char *, ...);
long one(void), two(void);
int main(void) {
  long first = one();
  printf("%ld %ld\n", first, two());
}
