// A pointer into a literal is kept in a variable, and regions of two files measure it against the
// literal's start. There is one literal, so both get the same offset.
//#llvm 19 22
//#run $CUT -O2 main.o one.o two.o reader.o $OPENMP -o app
//#cut
//#run ./app
//#prints 4 4
//--- reader.omp -foffload-lto -O2
#pragma omp begin declare target
static const char *const NAMES = "red\0green\0blue\0black\0";
static const char *cursor;
void rewind_names() { cursor = NAMES; }
void next_name() { while (*cursor++) {} }
long position() { return cursor - NAMES; }
#pragma omp end declare target
//--- one.omp -foffload-lto -O2
#pragma omp begin declare target
void rewind_names(), next_name();
long position();
#pragma omp end declare target
extern "C" long one() {
  long r = 0;
#pragma omp target map(tofrom : r)
  {
    rewind_names();
    next_name();
    r = position();
  }
  return r;
}
//--- two.omp -foffload-lto -O2
#pragma omp begin declare target
long position();
#pragma omp end declare target
extern "C" long two() {
  long r = 0;
#pragma omp target map(tofrom : r)
  {
    r = position();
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
