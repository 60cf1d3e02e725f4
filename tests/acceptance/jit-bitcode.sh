# A user links two OpenMP files for an AMD GPU with -fopenmp-target-jit.
# The program must carry one bitcode module with the kernel and the function it calls.
. "$SUPPORT/lib.sh"

cat > main.c <<'END'
int twice(int);
#pragma omp declare target(twice)
int main(int x, char **argv) {
#pragma omp target map(tofrom : x)
  x = twice(x);
  return x;
}
END
cat > twice.c <<'END'
#pragma omp declare target
int twice(int x) { return 2 * x; }
int __kmpc_target_init(void *a, void *b) { return -1; } /* these stand in for the GPU runtime */
void __kmpc_target_deinit(void) {}
int __kmpc_get_hardware_thread_id_in_block(void) { return 0; }
#pragma omp end declare target
END
flags=(-fopenmp --offload-arch=gfx90a -nogpulib -fopenmp-target-jit -O1)
"$CC" "${flags[@]}" -c main.c twice.c

links "$CC" "${B[@]}" "${flags[@]}" -L"$LIB" main.o twice.o -o app
omp_image app gfx90a image
"$BIN/llvm-dis" image -o image.ll 2>/dev/null || fail "the image is not bitcode"
grep -q '^define .*amdgpu_kernel .*@__omp_offloading_' image.ll || fail "the module lacks the kernel"
! grep -q '^declare .*@twice' image.ll || fail "twice is still undefined in the module"
