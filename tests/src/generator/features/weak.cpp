// A strong definition wins, and otherwise the first weak one in link order. nvcc ignores `weak`.

//// feature weak-function 1/3 hip cuda openmp-cpu openmp-gpu
//// header
DEVICE u32 hook(u32 x);
//// in rivals
DEVICE WEAK u32 hook(u32 x) { static u32 calls; $USE return x + $N + calls++; }
//// use
MIX(hook(x));

//// feature weak-and-strong 1/3 hip cuda openmp-cpu openmp-gpu
//// header
DEVICE u32 overridden(u32 x);
//// in owner
DEVICE $(|NOINLINE) u32 overridden(u32 x) { return x + $N; }
//// in others
DEVICE WEAK u32 overridden(u32 x) { return x ^ $N; }
//// use
MIX(overridden(x));

//// feature weak-variable 1/4 hip cuda openmp-cpu openmp-gpu
//// header
extern DEVICE u32 weak_state;
//// in rivals
DEVICE WEAK u32 weak_state = $N;
//// use
MIX(weak_state++);

// Clang itself may fold one that the file defines, unless the address hides it.
//// feature weak-constant 1/3 hip openmp-cpu openmp-gpu
//// header
extern DEVICE const u32 weak_limit, weak_limits[2];
//// in rivals
DEVICE WEAK const u32 weak_limit = $(1|2|$N), weak_limits[2] WEAK = {$N, 1};
//// use
MIX(*&weak_limit);
//// use
MIX(weak_limits[x & 1]);

// GPU loaders refuse an undefined symbol, weak or not.
//// feature weak-undefined 1/3 openmp-cpu
//// header
DEVICE WEAK u32 optional(u32 x);
extern DEVICE WEAK u32 optional_state[2];
//// in perhaps
DEVICE u32 optional(u32 x) { return x + $N; }
//// in perhaps
DEVICE u32 optional_state[2] = {$N, $N};
//// use 1 2
MIX(optional ? optional(x) : 1);
//// use
MIX(optional_state ? optional_state[x & 1] : 1);

// The member has no device code. It joins the CPU device's last link, after the pieces' LTO.
// Upstream 19 finishes all its LTO before that, and gets these two wrong.
//// feature overridden-by-host-archive 1/12 openmp-cpu-22
//// whole
//// header
u32 host_start(u32 x);
$(|VISIBLE) u32 host_hook(u32 x);
//// in rivals
WEAK u32 host_hook(u32 x) { return x + $N; }
//// host archive
extern u32 host_hook(u32 x) { return x ^ $N; }
u32 host_start(u32 x) { return host_hook(x) + 1; }
//// use
MIX(host_start(x));
//// use
MIX(host_hook(x));

//// feature called-by-host-archive 1/16 openmp-cpu-22
//// whole
//// header
u32 host_caller(u32 x);
$(|VISIBLE) u32 called_back(u32 x);
//// in owner
u32 called_back(u32 x) { static u32 calls; return x + calls++; }
//// host archive
u32 called_back(u32 x);
u32 host_caller(u32 x) { return called_back(x) * 3; }
//// use
MIX(host_caller(x));
//// use
MIX(called_back(x));
