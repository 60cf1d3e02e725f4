// Function pointers merge the first file's piece with slices of the second. That piece must not get
// the name, and so the work files, of one of the first file's slices.
//#run OFFLINK_LOG=info $LINK -shared a.o b.o -o lib.so
//#cut
//#run offlink check lib.so
//--- many.h
template <int FILE, int N> __global__ void kernel(int *p) { p[N] = p[N + 1] * N; }
template <int FILE, int N> void launch() {
  kernel<FILE, N><<<1, 1>>>(nullptr);
  if constexpr (N > 1) launch<FILE, N - 1>();
}
//--- a.hip
#include "many.h"
template void launch<1, 130>();
__device__ int twice(int x) { return 2 * x; }
__device__ int (*pointer_to_twice)(int) = twice;
//--- b.hip
#include "many.h"
template void launch<2, 130>();
template <class T> __global__ void call_through(T *p, int (*f)(int)) { *p = f(3); }
template __global__ void call_through(int *, int (*)(int));
template __global__ void call_through(long *, int (*)(int));
template __global__ void call_through(float *, int (*)(int));
