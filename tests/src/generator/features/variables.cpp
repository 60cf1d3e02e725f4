// Each variable exists once, whichever pieces reach it.

//// feature extern-variable 1/3
//// header
extern DEVICE u32 total, history[4];
//// in owner
DEVICE u32 total $(|= $N), history[4] $(|= {$N, $N});
//// use
MIX(total += x);
//// use
history[x & 3] ^= x; MIX(history[x >> 2 & 3]);

// Each file has its own under the same name, and other files' kernels reach it through functions.
//// feature static-variable 1/2
//// header
static DEVICE u32 own = SALT;
template <int File> DEVICE u32 touch_own(u32 x);
template <> DEVICE u32 touch_own<0>(u32);
template <> DEVICE u32 touch_own<1>(u32);
template <> DEVICE u32 touch_own<2>(u32);
template <> DEVICE u32 touch_own<3>(u32);
template <> DEVICE u32 touch_own<4>(u32);
//// in all
template <> DEVICE $(|NOINLINE) u32 touch_own<FILE_NUMBER>(u32 x) { return own = own * 3 + x; }
//// use
MIX(own++);
//// use
MIX(touch_own<$(0|1|2|3|4)>(x));

//// feature local-static 1/3
//// header
inline $(|NOINLINE) DEVICE u32 ticket() { static u32 next = $N; return next++; }
DEVICE u32 serial();
//// in owner
DEVICE $(|NOINLINE) u32 serial() { static u32 next $(|= $N); return next += 2; }
//// use
MIX(ticket());
//// use
MIX(serial());

//// feature inline-variable 1/4
//// header
inline DEVICE u32 inline_state $(|= $N);
//// use
MIX(inline_state += x);

// Clang 19 leaves these undefined in OpenMP's device code.
//// feature variable-template 1/4 hip cuda nvcc
//// header
template <u32 N> DEVICE u32 template_state = N;
//// use
MIX(template_state<$(1|2)> += x);

// A piece that sees only the loads, or only the stores, must not optimize either away.
//// feature flag-set-elsewhere 1/3
//// header
DEVICE void raise_flag();
DEVICE u32 read_flag();
//// in owner
static DEVICE u32 flag = $N;
DEVICE $(|NOINLINE) void raise_flag() { flag = 7; }
DEVICE $(|NOINLINE) u32 read_flag() { return flag; }
//// use 3
raise_flag();
//// use
MIX(read_flag());

//// feature pointer-to-static 1/4
//// header
extern DEVICE u32 *indirect_state;
DEVICE u32 *state_behind();
//// in owner
static DEVICE u32 behind[4] = {$N, $N};
DEVICE u32 *indirect_state = behind + 1;
DEVICE $(|NOINLINE) u32 *state_behind() { return behind; }
//// use
MIX(*indirect_state += x); MIX(indirect_state - state_behind());
//// use
MIX(state_behind()[1]++);

// Device code never stores to it, yet its initializer must not be folded.
//// feature written-by-the-host 1/3
//// header
extern CONSTANT u32 setting;
//// in owner
CONSTANT u32 setting = $N;
//// step
TO_DEVICE(setting);
//// use
MIX(setting);

// Device code never loads it, yet the stores must stay.
//// feature read-by-the-host 1/4
//// header
DEVICE void report(u32 x);
//// in owner
DEVICE u32 reported;
DEVICE $(|NOINLINE) void report(u32 x) { reported = x; }
//// step
FROM_DEVICE(reported);
//// use
report(x);
