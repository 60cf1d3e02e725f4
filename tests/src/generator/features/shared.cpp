// `__shared__` memory, which each kernel lays out for itself. It does not outlive a launch, so each
// use stores before it loads, with another statement in between that might overlap it.

//// feature shared-in-function 1/3 hip cuda nvcc
//// header
DEVICE volatile u32 *tile(u32 x);
//// in owner
DEVICE $(|NOINLINE|NOINLINE USED|NOINLINE VISIBLE) volatile u32 *tile(u32 x) { static SHARED u32 words[$(8|33|200)]; return words + (x & 7); }
//// use
{ volatile u32 *place = tile(x); *place = x; $USE MIX(*place); }

//// feature static-shared 1/3 hip cuda nvcc
//// header
DEVICE void stash(u32 index, u32 x);
DEVICE u32 unstash(u32 index);
//// in owner
static SHARED u32 stashed[$(8|50)];
DEVICE $(|NOINLINE) void stash(u32 index, u32 x) { stashed[index] = x; }
DEVICE $(|NOINLINE) u32 unstash(u32 index) { return stashed[index]; }
//// use
{ u32 index = x & 7; stash(index, x); $USE MIX(unstash(index)); }

//// feature shared-in-inline-function 1/3 hip cuda nvcc
//// header
template <u32 N> $(|NOINLINE) DEVICE u32 *scratch() { static SHARED u32 words[N]; return words; }
//// use
{ u32 index = x & 3; scratch<4>()[index] = x; scratch<70>()[index] = ~x; $USE MIX(scratch<4>()[index]); MIX(scratch<70>()[index]); }

//// feature shared-in-kernel 1/3 hip cuda nvcc
//// use 0 1 2 3
{ static SHARED volatile u32 words[$(8|40)]; u32 index = x & 7; words[index] = x; $USE MIX(words[index]); }

// It starts after the kernel's static memory, so a function that is not inlined has to look it up.
//// feature dynamic-shared-in-function 1/2 hip-22 cuda nvcc
//// header
DEVICE void store_dynamic(u32 index, u32 x);
DEVICE u32 load_dynamic(u32 index);
//// in owner
DYNAMIC_SHARED(launch_sized);
DEVICE $(|NOINLINE) void store_dynamic(u32 index, u32 x) { launch_sized[index] = x; }
DEVICE $(|NOINLINE) u32 load_dynamic(u32 index) { return launch_sized[index]; }
//// use
{ u32 index = x & 63; store_dynamic(index, x); $USE MIX(load_dynamic(index)); }

// For AMDGPU, LLVM 19 gets that right only in a kernel that also finds static memory in a table. It
// does so for a variable that it shares with another kernel, if more kernels share another variable.
// That holds in the whole program and in no piece, so this keeps the job whole.
//// feature dynamic-shared-beside-a-table 1/12 hip-19
//// whole
//// header
DEVICE u32 through_common(u32 x), through_table(u32 x), through_dynamic(u32 x);
//// in owner
static SHARED u32 common_words[4], table_words[4];
DYNAMIC_SHARED(after_the_table);
#define THROUGH(words) words[x & 3] = 0, words[x >> 2 & 3] = x; return words[x & 3]
DEVICE NOINLINE u32 through_common(u32 x) { THROUGH(common_words); }
DEVICE NOINLINE u32 through_table(u32 x) { THROUGH(table_words); }
DEVICE NOINLINE u32 through_dynamic(u32 x) { THROUGH(after_the_table); }
//// kernels 0 1 2
static KERNEL(without_table) MIX(through_common(x)); END_KERNEL
//// step
LAUNCH(without_table);
//// kernels 2 3
static KERNEL(with_table) MIX(through_table(x)); MIX(through_dynamic(x)); END_KERNEL
//// step
LAUNCH(with_table);

//// feature dynamic-shared-in-kernel 1/4 hip cuda nvcc
//// header
DYNAMIC_SHARED(kernel_sized);
//// use 0 1 2 3
{ volatile u32 *place = kernel_sized + (x & 63); *place = x; $USE MIX(*place); }
