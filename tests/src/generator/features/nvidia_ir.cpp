// What offlink has to tell from unoptimised PTX: a static that is only read is copied, and any other is not.

// The only store is through a pointer that may be either array's.
//// feature static-written-by-choice 1/2 nvcc
//// header
#ifdef __CUDA_ARCH__
#define STORE_BY_ASSEMBLY asm volatile("st.u32 [%0], %1;" : : "l"(chosen), "r"(x) : "memory")
#else
#define STORE_BY_ASSEMBLY *chosen = x
#endif
DEVICE void store_chosen(u32 x);
DEVICE u32 load_chosen(u32 x);
//// in owner
static DEVICE u32 access_chosen(u32 x, bool stores) {
  static u32 low[4] = {$N, $N}, high[4] = {$N};
  u32 *chosen = (x & 4 ? low : high) + (x & 3);
  if (stores) $(*chosen = x|STORE_BY_ASSEMBLY);
  return low[x & 3] + high[x >> 2 & 3];
}
DEVICE void store_chosen(u32 x) { access_chosen(x, true); }
DEVICE u32 load_chosen(u32 x) { return access_chosen(x, false); }
//// use 0
store_chosen(x);
//// use 1
MIX(load_chosen(x));

// Its own function only hands out its address, as a number.
//// feature static-behind-a-number 1/2 nvcc
//// header
inline $(|NOINLINE) DEVICE usize hidden_address() { static u32 hidden = $N; return (usize)&hidden ^ 1; }
//// use 2
*(u32 *)(hidden_address() ^ 1) = x;
//// use 3
MIX(*(u32 *)(hidden_address() ^ 1));

// nvlink keeps whatever has a name that contains one which it is told to keep.
//// feature names-within-names 1/2 nvcc
//// header
extern DEVICE u32 part, part_of_more;
//// in owner
DEVICE u32 part = $N, part_of_more = $N;
//// kernels 0
extern "C" KERNEL(walk) MIX(part++); END_KERNEL
extern "C" KERNEL(walk_on) MIX(part_of_more += x); END_KERNEL
extern "C" KERNEL(walk_on_more) MIX(part + part_of_more); END_KERNEL
//// step
LAUNCH(walk); LAUNCH(walk_on); LAUNCH(walk_on_more);
//// use
MIX(part++);

// A piece that sees the definition may align it for one wide load.
//// feature array-after-a-byte 1/2 nvcc
//// header
extern DEVICE char odd_bytes[3];
extern DEVICE u32 four_words[4];
//// in owner
DEVICE char odd_bytes[3] = {1, 2, 3};
DEVICE u32 four_words[4] = {$N, $N, $N, $N};
//// use
MIX(odd_bytes[x & 1]++); MIX(four_words[0] + four_words[1] + four_words[2] + four_words[3]); four_words[x & 3] = x;
