# OpenMP for NVPTX: eight files share a template's target region and call into a file that has a
# kernel. LLVM 19 lists kernels in module metadata, and its optimiser crashes on a listed kernel
# that a piece leaves out. The runtime's variables must exist once.
# Only LLVM 19's package has the OpenMP runtime for GPUs.
#llvm 19
. "$SUPPORT/lib.sh"
. "$SUPPORT/split.sh"
export LIBRARY_PATH=$LIB
flags=(-O2 -fopenmp --offload-arch=sm_80 -foffload-lto -nogpuinc -fno-exceptions --cuda-path="$CUDA")

cat > shared.h <<'END'
extern "C" int omp_get_num_devices();
int ticket();
#pragma omp declare target(ticket)
template <class T> void clear(T *p) {
#pragma omp target parallel for map(p[:64])
  for (int i = 0; i < 64; i++) p[i] = 0;
}
END
for i in "${FILES[@]}"; do
  cat > k$i.cpp <<END
#define N $i
#include "shared.h"
#if N == 0
int ticket() { static int local_state; return local_state++; }
#endif
void work$i(float *p, int n) {
  clear(p);
#pragma omp target teams distribute parallel for map(p[:64])
  for (int i = 0; i < 64; i++) { float s = p[i]; $BUSY p[i] = s + omp_get_num_devices() + ticket(); }
}
END
  "$CXX" "${flags[@]}" -fPIC -c k$i.cpp
done

links "$CC" "${B[@]}" "${flags[@]}" -shared k?.o -o app.so
"$BIN/llvm-objcopy" --dump-section .llvm.offloading=packed app.so || fail "no device image"
"$BIN/clang-offload-packager" packed --image=file=image,arch=sm_80 || fail "not one image for sm_80"
IMAGE=image
stored_once __omp_rtl_device_environment __omp_rtl_device_memory_pool_tracker local_state
kernels=$(symbols | awk '$2 == "FUNC" && $3 != "LOCAL" && $5 ~ /^__omp_offloading_/ {print $5}')
[ "$(wc -l <<< "$kernels")" = 9 ] || fail "the kernels are: $(xargs <<< "$kernels")"
for kernel in $kernels; do stored_once "${kernel}_kernel_environment"; done
