# A user links HIP objects with --hip-link and --offload-compress, to make the program smaller.
# The registered fat binary must be compressed, and hold the kernel for both GPUs.
. "$SUPPORT/lib.sh"

HIP_ARCHS=gfx90a,gfx1100
gpu_main hip
line=(--offload-new-driver --hip-link -fgpu-rdc --offload-arch=$HIP_ARCHS -nogpulib -no-hip-rt main.o)

control
hip_gives main "${line[@]}"
trial
hip_gives main --offload-compress "${line[@]}"
[ "$(head -c4 "$REC/1.hip")" = CCOB ] || fail "the fat binary is not compressed"
