#include "check.h"
#include "twins.h"

__device__ u32 calls[THREADS];
__device__ NOINLINE u32 counted(u32 x) { return x + (calls[TID] += 100); }
KERNEL(different) { out[TID] = calls[TID]; }

void run_others() {
  RUN(calling<long>, t + 300 + (t & 3) * (t & 3));
  RUN(with_a_static<long>, 5);
  RUN(reversing<int>, (127 - t) * 3);
  RUN(different, 300);
}
