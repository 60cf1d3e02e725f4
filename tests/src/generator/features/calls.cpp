// Functions that pieces copy. Their bodies are other features' statements.

//// feature helper 2/3
//// header
DEVICE u32 helper(u32 x), second_helper(u32 x);
//// in owner
DEVICE $(|NOINLINE) $(||USED) u32 helper(u32 x) { $USE $USE return x; }
//// in owner
DEVICE $(|NOINLINE) u32 second_helper(u32 x) { $USE return x & 1 ? helper(x) : x; }
//// use
MIX(helper(x));
//// use
MIX(second_helper(x));

//// feature visibility 1/3
//// header
DEVICE u32 exported(u32 x);
DEVICE HIDDEN u32 concealed(u32 x);
//// in owner
DEVICE $(VISIBLE|PROTECTED) $(|NOINLINE) u32 exported(u32 x) { $USE return x + $N; }
//// in owner
DEVICE $(|NOINLINE) u32 concealed(u32 x) { $USE return x + $N; }
//// use
MIX(exported(x));
//// use
MIX(concealed(x));

// One name, and another function in each file.
//// feature static-function 1/3
//// header
static DEVICE u32 private_step(u32 x);
//// in all
static DEVICE $(|NOINLINE) u32 private_step(u32 x) { $USE return x ^ SALT; }
//// use
MIX(private_step(x));

// The kernel's descriptor must cover what a function of another file needs.
//// feature registers-and-stack 1/3
//// header
DEVICE u32 demanding(u32 x);
//// in owner
DEVICE NOINLINE u32 demanding(u32 x) {
  volatile u32 values[$(8|24|60)];
  OCCUPY($(40|52|63));
  for (u32 i = 0; i < 8; i++)
    values[i] = x + i;
  return values[x & 7];
}
//// use
MIX(demanding(x));

// nvlink warns of it.
//// feature recursion 1/5 hip openmp-cpu
//// header
DEVICE u32 ping(u32 x, u32 depth), pong(u32 x, u32 depth);
//// in owner
DEVICE NOINLINE u32 ping(u32 x, u32 depth) { return depth ? pong(x + $N, depth - 1) ^ x : x; }
//// in owner
DEVICE $(|NOINLINE) u32 pong(u32 x, u32 depth) { return depth ? ping(x * 3, depth - 1) ^ depth : x; }
//// use
MIX($(ping|pong)(x, x & 3));

// A header's large function, which most of the work of each piece is a copy of.
//// feature large-inline-function 1/6
//// header
#define FOUR_TIMES(code) code code code code
inline NOINLINE DEVICE u32 solve(u32 x) {
  FOUR_TIMES(FOUR_TIMES(FOUR_TIMES(FOUR_TIMES(MIX(__COUNTER__);))))
  return x;
}
//// use
MIX(solve(x));

// It is large and never returns, so it is compiled once, unless its statements rule that out. Plain C++ returns.
//// feature dead-end 1/2 hip
//// header
DEVICE void dead_end(u32 *out, u32 x);
//// in owner
DEVICE NOINLINE void dead_end(u32 *out, u32 x) {
  volatile u32 values[$(1|8|40)];
  OCCUPY($(9|44|63));
  values[0] = x;
  $(|$USE)
#define FOUR(code) code code code code
  FOUR(FOUR(FOUR(MIX(values[0]);)))
  *out = x;
#ifdef __AMDGCN__
  __builtin_amdgcn_endpgm();
  __builtin_unreachable();
#endif
}
//// use 0 1 2 3
if (x % 3 == 0) { dead_end(out, x); return; }
//// use 0 1 2 3
if (x % 4 == 0) { dead_end(out, x); return; }
//// use 0 1 2 3
if (x % 5 == 0) { dead_end(out, x); return; }
