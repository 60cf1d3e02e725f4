// `__shared__` memory, which each kernel lays out for itself. It does not outlive a launch, so each
// use stores before it loads, with another statement in between that might overlap it.

//// feature shared-in-function 1/3 hip cuda
//// header
DEVICE volatile u32 *tile(u32 x);
//// in owner
DEVICE $(|NOINLINE) $(|USED|VISIBLE) volatile u32 *tile(u32 x) { static SHARED u32 words[$(8|33|200)]; return words + (x & 7); }
//// use
{ volatile u32 *place = tile(x); *place = x; $USE MIX(*place); }

//// feature static-shared 1/3 hip cuda
//// header
DEVICE void stash(u32 index, u32 x);
DEVICE u32 unstash(u32 index);
//// in owner
static SHARED u32 stashed[$(8|50)];
DEVICE $(|NOINLINE) void stash(u32 index, u32 x) { stashed[index] = x; }
DEVICE $(|NOINLINE) u32 unstash(u32 index) { return stashed[index]; }
//// use
{ u32 index = x & 7; stash(index, x); $USE MIX(unstash(index)); }

//// feature shared-in-inline-function 1/3 hip cuda
//// header
template <u32 N> $(|NOINLINE) DEVICE u32 *scratch() { static SHARED u32 words[N]; return words; }
//// use
{ u32 index = x & 3; scratch<4>()[index] = x; scratch<70>()[index] = ~x; $USE MIX(scratch<4>()[index]); MIX(scratch<70>()[index]); }

//// feature shared-in-kernel 1/3 hip cuda
//// use 0 1 2 3
{ static SHARED volatile u32 words[$(8|40)]; u32 index = x & 7; words[index] = x; $USE MIX(words[index]); }

// It starts after the kernel's static memory, so a function that is not inlined has to look it up by
// the kernel's number. LLVM 19 passes that only to functions of a kernel that also looks static memory
// up in a table. One of the two pairs of extra kernels does in the whole program, and none in a piece.
//// feature dynamic-shared-in-function 1/2 hip cuda
//// header
DEVICE void store_dynamic(u32 index, u32 x);
DEVICE u32 load_dynamic(u32 index);
template <u32 Pair> NOINLINE DEVICE u32 in_table(u32 x) { static SHARED volatile u32 words[4]; words[x & 3] = x; return words[x & 3]; }
//// in owner
DYNAMIC_SHARED(launch_sized);
DEVICE $(NOINLINE|NOINLINE|ALWAYS_INLINE) void store_dynamic(u32 index, u32 x) { launch_sized[index] = x; }
DEVICE $(NOINLINE|NOINLINE|ALWAYS_INLINE) u32 load_dynamic(u32 index) { return launch_sized[index]; }
//// kernels 0 1 2 3
template <u32 File> KERNEL(table_kernel)
  u32 index = x & 63;
  store_dynamic(index, x);
  MIX(in_table<File / 2>(x));
  MIX(load_dynamic(index));
END_KERNEL
//// step
LAUNCH(table_kernel<FILE_NUMBER>);
//// use 0 1 2 3
{ u32 index = x & 63; store_dynamic(index, x); $USE MIX(load_dynamic(index)); }

//// feature dynamic-shared-in-kernel 1/4 hip cuda
//// header
DYNAMIC_SHARED(kernel_sized);
//// use 0 1 2 3
{ volatile u32 *place = kernel_sized + (x & 63); *place = x; $USE MIX(*place); }
