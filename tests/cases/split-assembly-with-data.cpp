// Assembly code in a function makes a counter, of which each copy of the function would have its own.
//#run $CUT -O2 main.o one.o two.o count.o $OPENMP -o app
//#says count.o has assembly code that uses .pushsection
//#run ./app
//#prints 1 2
//--- count.omp -foffload-lto -O2
#pragma omp begin declare target
__attribute__((noinline)) long count() {
  long *counter;
  asm volatile(".pushsection .data\n1: .quad 0\n.popsection\nlea 1b(%%rip), %0" : "=r"(counter));
  return ++*counter;
}
#pragma omp end declare target
//--- one.omp -foffload-lto -O2
#pragma omp begin declare target
long count();
#pragma omp end declare target
extern "C" long one() {
  long r = 0;
#pragma omp target map(tofrom : r)
  {
    r = count();
  }
  return r;
}
//--- two.omp -foffload-lto -O2
#pragma omp begin declare target
long count();
#pragma omp end declare target
extern "C" long two() {
  long r = 0;
#pragma omp target map(tofrom : r)
  {
    r = count();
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
