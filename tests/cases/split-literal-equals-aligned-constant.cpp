// One text is a literal that two pieces share, and also fills an array, for which it is aligned to 16.
// A piece that merged the two would load the literal with an alignment that its owner did not give it.
//#llvm 19 22
//#run $CUT -O2 main.o one.o two.o $OPENMP -o app
//#cut
//#run ./app
//#prints 116 72
//--- text.h
#define TEXT "the quick brown fox jumps over the lazy dog, and then does it again, and once more for luck"
#pragma omp begin declare target
extern const char *tag;
extern volatile int index;
void mark();
#pragma omp end declare target
//--- one.omp -foffload-lto -O2
#include "text.h"
#pragma omp begin declare target
const char *tag;
volatile int index = 1;
void mark() { tag = index ? TEXT : "ab"; }
#pragma omp end declare target
extern "C" long one() {
  long r = 0;
#pragma omp target map(tofrom : r)
  {
    mark();
    r = *tag;
  }
  return r;
}
//--- two.omp -foffload-lto -O2
#include "text.h"
extern "C" long two() {
  long r = 0;
#pragma omp target map(tofrom : r)
  {
    mark();
    char text[] = TEXT;
    text[index] = 'H';
    r = text[index * index];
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
