# A user links clang's CUDA objects with one that nvcc -dc compiled.
# Its kernel must be linked and registered, as it is after a separate nvcc -dlink.
. "$SUPPORT/lib.sh"

cat > foo.cu <<'END'
extern "C" __global__ void foo_kernel(int *p) { *p = 1; }
extern "C" void foo() { foo_kernel<<<1, 1>>>(nullptr); }
END
# nvcc's generated code needs this one type from a header that not every packaging of the toolkit has
echo '#pragma once
typedef struct { int magic, version; const unsigned long long *data; void *more; } __fatBinC_Wrapper_t;' > fatbinary_section.h
"$CUDA/bin/nvcc" -I"$CUDA/include" -I. -gencode arch=compute_80,code=sm_80 -dc foo.cu
"$CUDA/bin/nvcc" -I"$CUDA/include" -I. -arch=sm_80 -L"$CUDA/lib64" -dlink foo.o -o dlink.o
gpu_main cuda foo

control
cuda_gives 'main foo' main.o foo.o dlink.o
trial
cuda_gives 'main foo' main.o foo.o
