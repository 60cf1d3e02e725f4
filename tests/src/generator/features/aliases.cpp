// A second name for a definition.

//// feature function-alias 1/4 hip openmp-cpu
//// header
extern "C" DEVICE u32 first_name(u32 x), second_name(u32 x);
//// in owner
extern "C" DEVICE $(|NOINLINE) u32 first_name(u32 x) { static u32 calls; return x + $N + calls++; }
#if defined __HIP_DEVICE_COMPILE__ || !defined __HIP__
extern "C" DEVICE u32 second_name(u32 x) __attribute__((alias("first_name")));
#endif
//// use
MIX(first_name(x));
//// use
MIX(second_name(x));

// Each alias means its own file's function, and the first wins. This keeps the job whole.
//// feature weak-alias 1/30 hip
//// whole
//// header
extern "C" DEVICE u32 weak_name(u32 x);
//// in rivals
#if defined __HIP_DEVICE_COMPILE__ || !defined __HIP__
static DEVICE u32 weak_default(u32 x) { return x + $N; }
extern "C" DEVICE WEAK u32 weak_name(u32 x) __attribute__((alias("_ZL12weak_defaultj")));
#endif
//// use
MIX(weak_name(x));

// Clang makes one of a constructor's two symbols an alias of the other.
//// feature constructor-alias 1/5
//// header
struct Accumulator { u32 sum; DEVICE Accumulator(u32 x); DEVICE ~Accumulator(); };
inline DEVICE u32 accumulated;
//// in owner
DEVICE Accumulator::Accumulator(u32 x) : sum(x + $N) {}
DEVICE Accumulator::~Accumulator() { accumulated += sum; }
//// use
{ Accumulator accumulator(x); MIX(accumulator.sum + accumulated); }
