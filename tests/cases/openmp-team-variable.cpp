// Clang registers a variable in a team's memory, for which the image has no symbol. It is not lost.
//#llvm 19
//#run $LINK -shared team.o -o lib.so
//#silent
//#run llvm-nm team.o
//#shows entry.scratch
//--- team.c -fopenmp --offload-arch=gfx90a -nogpulib -O2
#include <omp.h>
#pragma omp begin declare target
int scratch[64] __attribute__((loader_uninitialized));
#pragma omp allocate(scratch) allocator(omp_pteam_mem_alloc)
#pragma omp end declare target
