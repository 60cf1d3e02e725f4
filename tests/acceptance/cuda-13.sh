# A user links CUDA objects with the CUDA 13 toolkit, whose fatbinary has dropped old options.
# The link must work as with CUDA 12.
. "$SUPPORT/lib.sh"

CUDA_ARCHS=sm_80,sm_90
gpu_main cuda

control
cuda_gives main main.o
trial
CUDA=$CUDA_13
[ "$LLVM" = 19 ] || gpu_main cuda # clang 19 compiles with CUDA 12 only
cuda_gives main main.o
