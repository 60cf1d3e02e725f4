// A function that must stay in the image has __shared__ memory, and kernels of other files call it.
// In a piece without such a kernel, LLVM would warn of it.
//#llvm 19 22
//#run $CUT -shared one.o two.o swap.o -o lib.so
//#cut
//#never-says warning
//--- swap.hip -O2
__device__ __attribute__((used, noinline)) int swap(int i) {
  __shared__ int tile[64];
  tile[i] = i;
  return tile[i ^ 1];
}
__device__ __attribute__((visibility("default"))) int exported(int i) { return swap(i) + 1; }
//--- one.hip -O2
__device__ int swap(int);
__global__ void one(int *p) { *p = swap(*p); }
//--- two.hip -O2
__device__ int swap(int);
__global__ void two(int *p) { *p = swap(*p + 1); }
