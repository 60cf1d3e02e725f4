// Compiles as HIP or as CUDA. The kernel calls a function from another file.
__device__ float scale(float x);

__global__ void scale_all(float *values, int count) {
  for (int i = 0; i < count; i++)
    values[i] = scale(values[i]);
}

int main() { scale_all<<<1, 1>>>(nullptr, 0); }
