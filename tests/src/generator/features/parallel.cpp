// OpenMP's parallel regions, whose outlined functions and captured values go to the runtime.

// Once optimized, the function's address is nothing but an argument of the runtime's call.
//// feature pointer-in-parallel-region 1/2 openmp-cpu openmp-gpu
//// header
u32 doubled(u32 x);
extern Function picked[4];
//// in 0
u32 doubled(u32 x) { return x * 2 + $N; }
Function picked[4];
//// kernels 1
KERNEL(pick)
  Function function = doubled;
#pragma omp parallel for firstprivate(function) num_threads(2)
  for (int i = 0; i < 4; i++)
    picked[i] = function;
END_KERNEL
//// step
LAUNCH(pick);
//// use 2
MIX(picked[x & 3] == doubled);

//// feature literal-in-parallel-region 1/4 openmp-cpu openmp-gpu
//// header
const char *shared_text();
extern const char *places[4];
//// in owner
const char *shared_text() { return "north\0south\0$N"; }
const char *places[4];
//// kernels 3
KERNEL(place)
  const char *text = shared_text();
#pragma omp parallel for firstprivate(text) num_threads(2)
  for (int i = 0; i < 4; i++)
    places[i] = text + i;
END_KERNEL
//// step
LAUNCH(place);
//// use
if (places[0]) MIX(places[x & 3] - shared_text());

// The region is in a function that the kernels of two files call.
//// feature parallel-region-in-helper 1/3 openmp-cpu openmp-gpu
//// header
u32 sum_in_parallel(u32 x);
//// in owner
static u32 parts[8];
$(|NOINLINE) u32 sum_in_parallel(u32 x) {
#pragma omp parallel for num_threads(2)
  for (u32 i = 0; i < 8; i++)
    parts[i] += x * i;
  return parts[x & 7];
}
//// kernels 0 3
static KERNEL(spread) MIX(sum_in_parallel(x)); END_KERNEL
//// step
LAUNCH(spread);

// A reduction passes a second function to the runtime, and has a lock that both files define.
//// feature reduction 1/4 openmp-cpu
//// kernels 1 2
static KERNEL(reduce)
  u32 sum = 0;
#pragma omp parallel for reduction(+ : sum) num_threads(2)
  for (u32 i = 0; i < 8; i++)
    sum += x >> i;
  MIX(sum);
END_KERNEL
//// step
LAUNCH(reduce);
