// Code that runs when the image is loaded. CUDA has none, and HIP's runtime refuses an image with
// a variable that has a constructor, whoever links it.

// The compiler cannot run it, as it reads a volatile.
//// feature constructor 1/3 openmp-cpu openmp-gpu
//// header
struct Started { u32 value; DEVICE Started(u32 x); };
extern DEVICE Started started;
DEVICE u32 count_start();
//// in owner
DEVICE Started started($N);
//// in owner
static DEVICE volatile u32 starts = $N;
DEVICE $(|NOINLINE) u32 count_start() { return starts = starts + 1; }
DEVICE Started::Started(u32 x) : value(x + count_start()) {}
//// use
MIX(started.value++);
//// use
MIX(count_start());

// One in each of several files, which link-time optimization can run.
//// feature constructors-in-several-files 1/4 openmp-cpu openmp-gpu
//// header
DEVICE u32 scrambled(u32 x);
struct Seeded { u32 value; DEVICE Seeded(u32 x) : value(scrambled(x)) {} };
extern DEVICE Seeded first_seeded, second_seeded;
//// in owner
DEVICE u32 scrambled(u32 x) { return x * $N + 1; }
//// in owner
DEVICE Seeded first_seeded($N);
//// in owner
DEVICE Seeded second_seeded($N);
//// use
MIX(first_seeded.value++); MIX(second_seeded.value);

//// feature constructor-function 1/3 hip
//// header
extern DEVICE u32 prepared, also_prepared;
#if defined __HIP_DEVICE_COMPILE__ || !defined __HIP__
#define AT_LOAD(name, code) __attribute__((constructor)) static DEVICE void name() { code; }
#else
#define AT_LOAD(name, code)
#endif
//// in owner
DEVICE u32 prepared;
AT_LOAD(prepare, *(volatile u32 *)&prepared += $N)
//// in owner
DEVICE u32 also_prepared = $N;
AT_LOAD(prepare_more, $(*(volatile u32 *)&|)also_prepared += $N)
//// use
MIX(prepared++); MIX(also_prepared);

// They run in link order, and this keeps the job whole.
//// feature constructors-with-common-state 1/25 openmp-cpu
//// whole
//// header
extern volatile u32 arrivals;
struct Arrival { Arrival(u32 x) { arrivals = arrivals * 10 + x; } };
//// in owner
volatile u32 arrivals;
//// in rivals
static Arrival arrival(FILE_NUMBER + 1);
//// use
MIX(arrivals);
