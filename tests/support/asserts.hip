// Each argument is the thread of a kernel whose assertion is to fail.
#include <cstdio>
#include <cstdlib>
#include <hip/hip_runtime.h>

__device__ __attribute__((noinline)) void check(int bad) { assert(threadIdx.x != bad); }
__global__ void first(int *out, int bad) {
  check(bad);
  *out = 1;
}
__global__ void other(int *out, int bad);

int main(int, char **arguments) {
  int *out, result = 0;
  (void)hipMalloc(&out, sizeof result);
  first<<<1, 8>>>(out, atoi(arguments[1]));
  other<<<1, 1>>>(out, atoi(arguments[2]));
  (void)hipMemcpy(&result, out, sizeof result, hipMemcpyDeviceToHost);
  printf("%d\n", result);
}
