# OpenMP kernels in eight files use the GPU runtime, which each piece must copy. The variables that
# the host fills in by name must exist once, and every kernel must keep its environment.
# Only LLVM 19's package has the OpenMP runtime for GPUs.
#llvm 19
. "$SUPPORT/lib.sh"
. "$SUPPORT/split.sh"
export LIBRARY_PATH=$LIB
flags=(-O2 -fopenmp --offload-arch=gfx90a -foffload-lto --rocm-device-lib-path="$ROCM_DEVICE_LIBS")

for i in "${FILES[@]}"; do
  cat > k$i.c <<END
#define N $i
int omp_get_num_devices(void);
void *malloc(unsigned long);
void work$i(float *p, void **q, int n) {
#pragma omp target teams distribute parallel for map(p[:64], q[:64])
  for (int i = 0; i < 64; i++) { float s = p[i]; $BUSY p[i] = s + omp_get_num_devices(); q[i] = malloc(n); }
}
END
  "$CC" "${flags[@]}" -fPIC -c k$i.c
done

links "$CC" "${B[@]}" "${flags[@]}" -shared k?.o -o app.so
"$BIN/llvm-objcopy" --dump-section .llvm.offloading=packed app.so || fail "no device image"
"$BIN/clang-offload-packager" packed --image=file=image,arch=gfx90a || fail "not one image for gfx90a"
IMAGE=image
stored_once __omp_rtl_device_environment __omp_rtl_device_memory_pool_tracker
exports > names
for name in __omp_rtl_device_{environment,memory_pool,memory_pool_tracker}; do
  grep -qx "$name OBJECT " names || fail "$name is not exported"
done
! grep undefined names || fail "the image has undefined symbols"
kernels=$(awk '$2 == "FUNC" && /^__omp_offloading_/ {print $1}' names)
[ "$(wc -l <<< "$kernels")" = 8 ] || fail "the kernels are: $(xargs <<< "$kernels")"
described_once $kernels
for kernel in $kernels; do
  grep -qx "${kernel}_kernel_environment OBJECT " names || fail "$kernel has no environment"
  [ "$(kernel_field $kernel uses_dynamic_stack)" = false ] || fail "$kernel needs a dynamic stack"
done
