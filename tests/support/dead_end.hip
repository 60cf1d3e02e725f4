// Two files, by PART, whose kernels end in one large function that needs much of them.
#include "gpu.h"

extern "C" int printf(const char *, ...), hipMalloc(void **, unsigned long);
extern "C" int hipMemcpy(void *, const void *, unsigned long, int);
#define NOINLINE __attribute__((noinline))
#define TEXT(name) #name
#define OCCUPY(name) asm volatile("" : : : TEXT(name))
#define ROUND(shift) x = (x ^ x >> shift) * 2654435761u;
#define TEN(code) code code code code code code code code code code
enum { GROUPS = 3, THREADS = 4, FIRST = 1, SECOND = 2 };

inline __host__ __device__ __attribute__((always_inline)) unsigned scramble(unsigned x) {
  TEN(TEN(ROUND(7)))
  return x;
}

extern "C" __device__ void finish(unsigned *out, unsigned x);
__global__ void second(unsigned *out);

#if PART == 0
static __device__ NOINLINE unsigned same(unsigned x, volatile unsigned *depth) {
  if (*depth == 0)
    return x;
  volatile unsigned less = *depth - 1;
  return same(x, &less) + less + 1 - *depth;
}

extern "C" __device__ NOINLINE void finish(unsigned *out, unsigned x) {
  unsigned place = __builtin_amdgcn_workgroup_id_y() * THREADS + __builtin_amdgcn_workitem_id_x();
#ifdef __AMDGCN__
  OCCUPY(REGISTER);
  // From the dispatch packet, which no caller reads.
  x += ((const unsigned short __attribute__((address_space(4))) *)__builtin_amdgcn_dispatch_ptr())[2];
#endif
#if WORDS
  volatile unsigned words[WORDS];
  for (unsigned i = 0; i < WORDS; i++)
    words[i] = x + i;
  x = words[WORDS - 1 - place % 2] - (WORDS - 1 - place % 2);
#endif
#ifdef RECURSIVE
  volatile unsigned depth = 2;
  x = same(x, &depth);
#endif
  out[place] = scramble(x);
  __builtin_amdgcn_endpgm();
}

__global__ void first(unsigned *out) { finish(out, FIRST); }

int main() {
  dim3 grid;
  grid.y = GROUPS;
  unsigned *out, results[GROUPS * THREADS], wrong = 0;
  hipMalloc((void **)&out, sizeof results);
  void *arguments[] = {&out};
  for (unsigned x = 1; x <= 2; x++) {
    hipLaunchKernel((void *)(x == 1 ? first : second), grid, THREADS, arguments, 0, 0);
    hipMemcpy(results, out, sizeof results, 2);
    for (unsigned result : results)
      wrong += result != scramble(x + THREADS);
  }
  printf("%u wrong\n", wrong);
}
#else
__global__ void second(unsigned *out) { finish(out, SECOND); }
#endif
