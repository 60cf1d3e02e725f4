# An AMDGPU kernel's register count, stack and LDS are fixed when it is compiled, and must cover
# the functions it calls in other files. A piece that sees only a declaration has to guess.
. "$SUPPORT/lib.sh"
. "$SUPPORT/split.sh"

gpu_support hip heavy <<'END'
DEVICE int heavy(int x) {
  __attribute__((shared)) int tile[1024];
  volatile int stack[500];
  asm volatile("" ::: "v100");
  tile[x & 1023] = stack[x % 500] = x;
  __builtin_amdgcn_s_barrier();
  return tile[x >> 10 & 1023] + stack[x % 499];
}
END
gpu_support hip middle <<< 'DEVICE int heavy(int); DEVICE int middle(int x) { return heavy(x) + 1; }'
gpu_files hip 'DEVICE int middle(int);' 'p[0] = middle(p[1]);'

gpu_image hip middle.o heavy.o
for kernel in work{0..7}; do
  described_once $kernel
  at_least $kernel vgpr_count 101
  at_least $kernel private_segment_fixed_size 2000
  at_least $kernel group_segment_fixed_size 4096
  [ "$(kernel_field $kernel uses_dynamic_stack)" = false ] || fail "$kernel needs a dynamic stack"
done
