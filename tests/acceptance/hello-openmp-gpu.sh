# A user builds one OpenMP program for an AMD and an NVIDIA GPU.
# The program must carry a linked image for each, holding the region's kernel.
. "$SUPPORT/lib.sh"

cat > main.c <<'END'
#ifdef NO_RUNTIME /* these stand in for the GPU runtime where it is not installed */
#pragma omp begin declare target device_type(nohost)
int __kmpc_target_init(void *a, void *b) { return -1; }
void __kmpc_target_deinit(void) {}
int __kmpc_get_hardware_thread_id_in_block(void) { return 0; }
#pragma omp end declare target
#endif
int main(void) {
  int x = 1;
#pragma omp target map(from : x)
  x = 0;
  return x;
}
END
flags=(-fopenmp --offload-arch=gfx90a,sm_80 --cuda-path="$CUDA" -Wno-unknown-cuda-version -O1)
if [ -e "$LIB/libomptarget.devicertl.a" ]; then
  export LIBRARY_PATH=$LIB
  flags+=(--rocm-device-lib-path="$ROCM_DEVICE_LIBS")
else
  flags+=(-nogpulib -DNO_RUNTIME)
fi
"$CC" "${flags[@]}" -c main.c

links "$CC" "${B[@]}" "${flags[@]}" -L"$LIB" main.o -o app
for arch in gfx90a sm_80; do
  omp_image app $arch image
  "$BIN/llvm-readelf" -hsW image > listing
  grep -qE 'Type: +(DYN|EXEC)' listing || fail "the $arch image is not linked"
  grep -qE 'FUNC.* [0-9]+ __omp_offloading_.*_main_l' listing || fail "the $arch image lacks the kernel"
done
