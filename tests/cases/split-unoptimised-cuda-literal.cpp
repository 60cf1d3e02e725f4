// Pieces share a literal and a weak reference in a link below -O2, where LTO leaves what it was only shown.
//#llvm 19 22
//#run $CUT -O0 -Wl,--opt-level=O0 -shared one.o two.o text.o -o lib.so
//#cut
//#run $CUT -O1 -Wl,--opt-level=O1 -shared one.o two.o text.o -o lib.so
//#cut
//--- text.cu -foffload-lto
__device__ int value = 7;
__device__ const char *text() { return "one\0two"; }
//--- one.cu -foffload-lto
__device__ const char *text();
extern __device__ __attribute__((weak)) int value;
__global__ void one(const char **p) { *p = text() + value; }
//--- two.cu -foffload-lto
__device__ const char *text();
__global__ void two(const char **p) { *p = text() + text()[(long)*p]; }
