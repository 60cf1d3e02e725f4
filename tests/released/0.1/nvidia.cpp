__device__ int nvidia_variable;
extern "C" __global__ void nvidia_kernel() { nvidia_variable = 1; }
extern "C" void nvidia() { nvidia_kernel<<<1, 1>>>(); }
