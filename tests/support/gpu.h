// The little that HIP and CUDA sources need when they are compiled without a vendor's headers.
#pragma once

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __managed__ __attribute__((managed))

struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x = 1) : x(x), y(1), z(1) {}
};

#define DECLARE_RUNTIME(name)                                                                      \
  extern "C" int name##LaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);     \
  extern "C" int __##name##PushCallConfiguration(dim3, dim3, unsigned long = 0, void * = 0);
DECLARE_RUNTIME(hip)
DECLARE_RUNTIME(cuda)
