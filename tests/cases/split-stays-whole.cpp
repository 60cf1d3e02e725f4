// What a file can do that its graph does not show keeps the job whole.
//#run llvm-as outside.ll
//#run $CUT -Wl,--dry-run -shared region.o -Xoffload-linker outside.bc
//#says outside.bc has assembly code outside functions
//#run $CUT -Wl,--dry-run -shared plain.o named.o
//#says named.o has assembly code that uses counter
//#run $CUT -Wl,--dry-run -shared plain.o buffered.o
//#says buffered.o uses buffered printf
//#run llvm-as label.ll
//#run $CUT -Wl,--dry-run -shared region.o -Xoffload-linker label.bc
//#says in label.bc has an assembler name
//#run $CUT -Wl,--dry-run -shared plain.o bounds.o
//#says __start_table in bounds.o concerns the whole program
//#run $CUT -Wl,--dry-run -shared plain.o list.o
//#says llvm.future in list.o is a list that offlink does not know
//#run $CUT -Wl,--dry-run -shared cuda.o managed.o
//#says managed.o has a texture, a surface or a managed variable
//#run llvm-as local.ll
//#run $CUT -Wl,--dry-run -shared region.o -Xoffload-linker local.bc
//#says seed in local.bc is thread-local
//#run $CUT -Wl,--dry-run -shared region.o other.o
//#says cut into 3 pieces
// The same job, with libraries that could take part in it.
//#run ar rcS libunindexed.a host.o
//#run $CUT -Wl,--dry-run -shared region.o other.o libunindexed.a
//#says libunindexed.a has no index of its symbols
//#run ar rc libhost.a host.o
//#run cc -shared caller.o -o libcaller.so
//#run $CUT -Wl,--dry-run -shared region.o other.o libcaller.so libhost.a
//#says a member of a host archive is linked in for in_archive
//#run $CUT -Wl,--dry-run -shared region.o other.o -Xoffload-linker libcaller.so
//#says the device linker is given a library of machine code
//--- plain.hip
__global__ void plain() {}
//--- outside.ll
module asm "nop"
//--- named.hip
extern "C" {
static __device__ __attribute__((used)) int counter asm("counter");
}
__global__ void named() { asm volatile("s_mov_b32 s0, counter@abs32@lo"); }
//--- buffered.hip -mprintf-kind=buffered $ROCM
extern "C" __device__ int printf(const char *, ...);
__global__ void buffered(int x) { printf("%d", x); }
//--- label.ll
@"\01other" = global i32 0
//--- bounds.hip
extern __device__ int __start_table[];
__global__ void bounds(int *p) { *p = __start_table[0]; }
//--- list.hip
__device__ int list asm("llvm.future");
//--- cuda.cu -foffload-lto
__global__ void cuda() {}
//--- managed.cu -foffload-lto
template <class T, int DIMENSIONS = 1, int MODE = 0>
struct __attribute__((device_builtin_texture_type)) texture { long handle; };
texture<float> picture;
//--- region.omp -foffload-lto
void region() {
#pragma omp target
  {}
}
//--- other.omp -foffload-lto
void other() {
#pragma omp target
  {}
}
//--- local.ll
@seed = thread_local global i32 0
//--- host.c
void in_archive(void) {}
//--- caller.c
void in_archive(void);
void caller(void) { in_archive(); }
