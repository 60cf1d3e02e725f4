// Clang registers a variable in a team's memory, for which the image has no symbol. It is not lost.
// One with an initial value cannot be a team's, so upstream has lost that.
//#llvm 19 22
//#run $LINK -shared team.o -o lib.so
//#silent
//#run offlink check lib.so
//#shows ok: 1 of 1
//#shows not counted, as it may be in a team's memory: variable scratch
//#run llvm-ar rc lib.a ordinary.o
//#run clang --offload-link -shared -s team.o -u host_side lib.a -o lib.so
//#fails offlink check lib.so
//#shows BROKEN: 1 of 2
//#shows in no image: variable ordinary
//--- team.c -fopenmp --offload-arch=gfx90a -nogpulib -O2
#include <omp.h>
#pragma omp begin declare target
int scratch[64] __attribute__((loader_uninitialized));
#pragma omp allocate(scratch) allocator(omp_pteam_mem_alloc)
int plain;
#pragma omp end declare target
//--- ordinary.c -fopenmp --offload-arch=gfx942 -nogpulib -O2
int ordinary = 3, host_side;
#pragma omp declare target(ordinary)
