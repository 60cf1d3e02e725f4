// Host bitcode with an ifunc, which takes a value number. If that is missed, so is the file's device
// code, and the device runs the weak function that it overrides.
//#llvm 19 22
//#run $LINK -flto -fuse-ld=lld main.o tuned.o $OPENMP -o app
//#run ./app
//#prints host 2, device 2
//--- main.omp -flto
extern "C" int printf(const char *, ...);
#pragma omp begin declare target
__attribute__((weak)) int scale() { return 1; }
#pragma omp end declare target
int main() {
  int x = 0;
#pragma omp target map(from : x)
  x = scale();
  printf("host %d, device %d\n", scale(), x);
}
//--- tuned.omp -flto
#pragma omp begin declare target
int scale() { return 2; }
#pragma omp end declare target
__attribute__((target_clones("avx2", "default"))) int twice(int x) { return 2 * x; }
