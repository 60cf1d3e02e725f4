// Template kernels.

// Several files instantiate the same kernel, and launch it.
//// feature kernel-in-header 1/3
//// header
inline DEVICE u32 launches;
//// kernels 1 2 3
template <u32 N> KERNEL(common_kernel) MIX(launches += N); END_KERNEL
//// step
LAUNCH(common_kernel<$(1|2)>);

// Enough of them that both files are sliced, and that the default mode cuts the job.
//// feature kernels-by-the-hundred 1/5 hip cuda nvcc openmp-cpu
//// large
//// header
extern DEVICE u32 many_state[8];
//// in owner
DEVICE u32 many_state[8];
//// in 0 1
static DEVICE u32 sliced_state = $N;
static DEVICE NOINLINE u32 sliced_helper(u32 x) { $USE return x; }
//// kernels 0 1
template <u32 File, u32 N> KERNEL(many)
  MIX(many_state[N & 7] += N);
  if constexpr (N % 5 == 0)
    MIX(sliced_state++);
  if constexpr (N % 31 == 0)
    MIX(sliced_helper(x));
#ifdef LANGUAGE_OPENMPCPU
  // On a CPU a kernel costs nothing but its instructions.
  MIX(1); MIX(2); MIX(3); MIX(4); MIX(5); MIX(6); MIX(7); MIX(8);
  MIX(1); MIX(2); MIX(3); MIX(4); MIX(5); MIX(6); MIX(7); MIX(8);
#endif
END_KERNEL
template <class, u32... N> struct Many {
  static constexpr decltype(&many<FILE_NUMBER, 0>) kernels[sizeof...(N)] = {many<FILE_NUMBER, N>...};
};
template <u32 Count, u32... N> struct ManyBelow : ManyBelow<Count - 1, Count - 1, N...> {};
template <u32... N> struct ManyBelow<0, N...> : Many<u32, N...> {};
//// step
auto &kernels = ManyBelow<$(90|120)>::kernels;
for (u32 i = x & 7; i < sizeof kernels / sizeof *kernels; i += 8)
  LAUNCH(kernels[i]);

// Instances that are equal unless a statement reaches something of its file's own, or the files' flags differ.
//// feature equal-kernels 1/3 hip cuda
//// header
inline DEVICE u32 twin_state;
//// kernels 0 1 2
template <u32 File, u32 N> $(static|) KERNEL(twin)
$(|$USE)
MIX(twin_state += $(7|7|SALT)); END_KERNEL
//// step
LAUNCH((twin<FILE_NUMBER, 0>));
LAUNCH((twin<FILE_NUMBER, 1>));
LAUNCH((twin<FILE_NUMBER, 2>));
//// kernels 0 1 2
static KERNEL(twin_of_each_file) $(||$USE) MIX(twin_state += 3); END_KERNEL
//// step
LAUNCH(twin_of_each_file);
