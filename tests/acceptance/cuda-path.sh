# The CUDA toolkit is not on PATH, and the user says where it is with --cuda-path.
# The link must use that toolkit.
# Clang 19's driver does not pass --cuda-path on for a link of CUDA objects.
#llvm 22
. "$SUPPORT/lib.sh"

gpu_main cuda

control
cuda_gives main main.o
trial
PATH=/usr/bin:/bin gpu_link --cuda-path="$CUDA" main.o "${STUB[@]}" -o app
gpu_run ./app
only_kernels main sm_80
