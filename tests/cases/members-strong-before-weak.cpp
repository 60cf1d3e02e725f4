// Device code needs two members. The first has a strong definition, and the second a weak one beside
// another function. A linker takes both, in their order, whichever name it meets first.
//#run ar rc libdevice.a strong.o weak.o
//#run $LINK main.o one.o libdevice.a $OPENMP -o app
//#run ./app
//#prints 2
//--- strong.omp
#pragma omp begin declare target
int value() { return 2; }
#pragma omp end declare target
//--- weak.omp
#pragma omp begin declare target
int other() { return 0; }
__attribute__((weak)) int value() { return 1; }
#pragma omp end declare target
//--- one.omp -O0 -foffload-lto
#pragma omp begin declare target
int other(), value();
#pragma omp end declare target
#pragma omp begin declare variant match(device = {kind(nohost)})
static int both() { return other() + value(); }
#pragma omp end declare variant
static int both() { return -1; }
extern "C" long one() {
  long r = 0;
#pragma omp target map(tofrom : r)
  {
    r = both();
  }
  return r;
}
//--- main.c
int printf(const char *, ...);
long one(void);
int main(void) { printf("%ld\n", one()); }
