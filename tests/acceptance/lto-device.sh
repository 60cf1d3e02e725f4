# A user builds CUDA with -foffload-lto and an instruction that needs sm_80, and HIP with a target id.
# Code is made at link time, and must be for the CPU and features (PTX version too) that the compile asked for.
. "$SUPPORT/lib.sh"

cat > main.cu <<'END'
DEVICE int total(int);
KERNEL main_kernel(int *p) { *p = total(*p); }
int main() { main_kernel<<<1, 1>>>(nullptr); }
END
echo 'DEVICE int total(int x) { return __nvvm_redux_sync_add(x, -1); }' > total.cu
CUDA_ARCHS=sm_90
build() {
  cuda_cc main.cu "$@"; cuda_cc total.cu "$@"
  cuda_gives main "$@" main.o total.o
  "$CUDA/bin/nvdisasm" "$REC/1/sm_90" | grep -q REDUX || fail "the sm_90 image lacks the instruction"
}

control
build
trial
build -foffload-lto

HIP_ARCHS=gfx90a:sramecc-:xnack+
gpu_main hip
hip_gives main -foffload-lto main.o
image_flags $HIP_ARCHS gfx90a xnack+ sramecc-
