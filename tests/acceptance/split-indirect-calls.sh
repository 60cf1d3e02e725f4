# One AMDGPU kernel stores a function pointer and another builds an object with a virtual function.
# Kernels in other files call them and name neither. Their registers and LDS must cover the targets.
. "$SUPPORT/lib.sh"
. "$SUPPORT/split.sh"

shared='struct Shape { __device__ virtual int area(int) = 0; };
__device__ inline void *operator new(unsigned long, void *p) { return p; }
#define HEAVY(x) __attribute__((shared)) int tile[512]; asm volatile("" ::: "v100"); \
  tile[x & 511] = x; __builtin_amdgcn_s_barrier(); return tile[x >> 9 & 511];'
gpu_file hip 0 "$shared
static __device__ int target(int x) { HEAVY(x) }" '*(int (**)(int))p = target;'
gpu_file hip 1 "$shared
struct Disc : Shape { __device__ int area(int x) override { HEAVY(x) } };" 'new (p) Disc;'
for i in 2 3; do gpu_file hip $i "$shared" 'p[2] = (*(int (**)(int))p)(p[3]);'; done
for i in 4 5; do gpu_file hip $i "$shared" 'p[2] = ((Shape *)p)->area(p[3]);'; done
for i in 6 7; do gpu_file hip $i '' ''; done

gpu_image hip
described_once work{0..7}
for kernel in work{2..5}; do
  at_least $kernel vgpr_count 101
  at_least $kernel group_segment_fixed_size 2048
  [ "$(kernel_field $kernel uses_dynamic_stack)" = true ] || fail "$kernel has no dynamic stack"
done
