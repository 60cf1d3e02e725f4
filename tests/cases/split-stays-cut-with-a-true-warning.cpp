// A loop that cannot be unrolled is in a function that two pieces copy. The job stays cut, and the
// warning is shown, from the cache too.
//#run $CUT -shared one.o two.o loop.o -o lib.so
//#cut
//#says loop not unrolled
//#run $CUT -shared one.o two.o loop.o -o lib.so
//#cut
//#says loop not unrolled
//#never-says cache miss
//--- loop.hip -O2 -w -Xclang -disable-llvm-passes
__device__ __attribute__((noinline)) void clear(volatile int *p) {
#pragma clang loop unroll(full)
  while (*p) *p++ = 0;
}
//--- one.hip
__device__ void clear(volatile int *);
__global__ void one(int *p) { clear(p); }
//--- two.hip
__device__ void clear(volatile int *);
__global__ void two(int *p) { clear(p + 1); }
