// Only the host writes these variables, so LTO must not fold them.
__device__ int factor = 77;
static __constant__ int offset = 78;

__device__ float twice(float);

extern "C" __global__ void main_kernel(float *p) { *p = twice(*p * factor) / offset; }

int main(int argc, char **) {
  if (argc > 1) {
    cudaMemcpyToSymbol(factor, &argc, sizeof argc);
    cudaMemcpyToSymbol(offset, &argc, sizeof argc);
    main_kernel<<<1, 1>>>(nullptr);
  }
}
