__device__ int amd_variable;
extern "C" __global__ void amd_kernel() { amd_variable = 1; }
extern "C" void amd() { amd_kernel<<<1, 1>>>(); }
