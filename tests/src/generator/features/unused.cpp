// Kernels that nothing launches, beside kernels that are launched in roundabout ways.

// An unused kernel has any statement, so the other features lose some of their users.
//// feature unused-kernels 1/3 hip cuda openmp-gpu openmp-cpu
//// collected
//// header
typedef void (*Kernel)(u32 *, u32);
//// kernels 0 1 2 3
static KERNEL(never_launched) $USE $USE END_KERNEL
template <u32 N> KERNEL(used_by_some) MIX(N); END_KERNEL
template <u32 File> u32 never_called(u32 x) {
  LAUNCH(never_launched);
  LAUNCH(used_by_some<$(1|2|3)>);
  return x;
}
template u32 never_called<FILE_NUMBER>(u32);
static KERNEL(from_a_table) $USE END_KERNEL
static KERNEL(from_a_constructor) MIX($N); END_KERNEL
static KERNEL(from_a_method) MIX($N); END_KERNEL
static Kernel const kernel_table[] = {from_a_table, used_by_some<$(1|2|3)>};
static Kernel constructed;
__attribute__((constructor)) static void choose_kernel() { constructed = from_a_constructor; }
namespace {
struct Launcher {
  virtual u32 run(u32 x) { LAUNCH(from_a_method); return x; }
} launcher, *volatile some_launcher = &launcher;
}
//// step
LAUNCH(kernel_table[x & 1]);
LAUNCH(constructed);
x = some_launcher->run(x);
