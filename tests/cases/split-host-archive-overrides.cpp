// Device code on the CPU calls into a plain host archive, whose member overrides a weak function.
// Regions of all files get the strong one. An archive that device code does not need keeps no job whole.
//#llvm 19 22
//#run ar rc libhost.a host.o
//#run $CUT -O2 -fuse-ld=lld main.o one.o two.o libhost.a $OPENMP -o app
//#says a member of a host archive is linked in for start
//#run ./app
//#prints 2 2
//#run ar rc libmain.a main.o
//#run $CUT -O2 -fuse-ld=lld libmain.a one.o two.o start.o $OPENMP -o app
//#cut
//#run ./app
//#prints 0 0
//--- host.c
void start(void) {}
int hook(void) { return 2; }
//--- start.omp -foffload-lto -O2
#pragma omp begin declare target
extern "C" void start() {}
#pragma omp end declare target
//--- one.omp -foffload-lto -O2
#pragma omp begin declare target
extern "C" void start();
extern "C" __attribute__((weak)) int hook() { return 0; }
#pragma omp end declare target
extern "C" long one() {
  long r = 0;
#pragma omp target map(tofrom : r)
  {
    start();
    r = hook();
  }
  return r;
}
//--- two.omp -foffload-lto -O2
#pragma omp begin declare target
extern "C" int hook();
#pragma omp end declare target
extern "C" long two() {
  long r = 0;
#pragma omp target map(tofrom : r)
  {
    r = hook();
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
