// Two members of a device library define a name that a third needs. Which of them lld takes depends
// on the order of its references, so the job stays whole. Without the rival it is cut.
//#run llvm-ar rc librivals.a strong.o weak.o entry.o
//#run $CUT -shared one.o two.o -Xoffload-linker librivals.a -o lib.so
//#says several members of device libraries offer _Z5valuev
//#run llvm-ar rc libplain.a weak.o entry.o
//#run $CUT -shared one.o two.o -Xoffload-linker libplain.a -o lib.so
//#cut
//--- strong.hip --offload-device-only -emit-llvm
__device__ int value() { return 2; }
//--- weak.hip --offload-device-only -emit-llvm
__device__ int other() { return 0; }
__device__ __attribute__((weak)) int value() { return 1; }
//--- entry.hip --offload-device-only -emit-llvm
__device__ int other(), value();
__device__ int entry() { return other() + value(); }
//--- one.hip
__device__ int entry();
__global__ void one(int *p) { *p = entry(); }
//--- two.hip
__global__ void two(int *p) { *p = 0; }
