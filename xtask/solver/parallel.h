// Parallel loops over lambdas, for HIP with rocPRIM, for Thrust, for nvcc, and for OpenMP.
#pragma once
#include <cassert>
#include <cmath>
#include <cstddef>

#if defined(__HIP__)
#include <hip/hip_runtime.h>
#include <iostream> // rocPRIM uses it, and does not include it
#include <rocprim/device/device_reduce.hpp>
#include <rocprim/iterator/counting_iterator.hpp>
#include <rocprim/iterator/transform_iterator.hpp>
#define ANYWHERE __host__ __device__

template <class T> T *allocate(std::size_t count) {
  void *memory = nullptr;
  hipError_t status = hipMallocManaged(&memory, count * sizeof(T));
  assert(status == hipSuccess);
  return static_cast<T *>(memory);
}

template <class Body> __global__ __launch_bounds__(256) void for_each_kernel(int count, Body body) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) body(i);
}

template <class Body> void for_each(int count, Body body) {
  for_each_kernel<<<(count + 255) / 256, 256>>>(count, body);
}

template <class Term> double sum(int count, Term term) {
  static double *total = allocate<double>(1);
  auto terms = rocprim::make_transform_iterator(rocprim::make_counting_iterator(0), term);
  std::size_t bytes = 0;
  (void)rocprim::reduce(nullptr, bytes, terms, total, count, rocprim::plus<double>());
  char *scratch = allocate<char>(bytes);
  (void)rocprim::reduce(scratch, bytes, terms, total, count, rocprim::plus<double>());
  (void)hipFree(scratch);
  return *total;
}

#elif defined(__CUDA__) || defined(__NVCC__)
#define ANYWHERE __host__ __device__

template <class T> T *allocate(std::size_t count) {
  void *memory = nullptr;
  cudaError_t status = cudaMallocManaged(&memory, count * sizeof(T));
  assert(status == cudaSuccess);
  return static_cast<T *>(memory);
}

#ifdef __NVCC__
template <class Body> __global__ __launch_bounds__(256) void for_each_kernel(int count, Body body) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) body(i);
}

template <class Term> __global__ __launch_bounds__(256) void sum_kernel(int count, Term term, double *total) {
  double part = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) part += term(i);
  for (int distance = warpSize / 2; distance > 0; distance /= 2) part += __shfl_down_sync(~0u, part, distance);
  if (threadIdx.x % warpSize == 0) atomicAdd(total, part);
}

template <class Body> void for_each(int count, Body body) {
  for_each_kernel<<<(count + 255) / 256, 256>>>(count, body);
}

template <class Term> double sum(int count, Term term) {
  static double *total = allocate<double>(1);
  *total = 0;
  sum_kernel<<<(count + 255) / 256, 256>>>(count, term, total);
  cudaDeviceSynchronize();
  return *total;
}

#else
#include <thrust/execution_policy.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/transform_reduce.h>

template <class Body> void for_each(int count, Body body) {
  thrust::for_each_n(thrust::device, thrust::make_counting_iterator(0), count, body);
}

template <class Term> double sum(int count, Term term) {
  auto first = thrust::make_counting_iterator(0);
  return thrust::transform_reduce(thrust::device, first, first + count, term, 0.0, thrust::plus<double>());
}
#endif

#else
#include <omp.h>
#define ANYWHERE

template <class T> T *allocate(std::size_t count) {
  void *memory = omp_target_alloc(count * sizeof(T), omp_get_default_device());
  assert(memory);
  return static_cast<T *>(memory);
}

template <class Body> void for_each(int count, Body body) {
#pragma omp target teams distribute parallel for firstprivate(body)
  for (int i = 0; i < count; i++) body(i);
}

template <class Term> double sum(int count, Term term) {
  double total = 0;
#pragma omp target teams distribute parallel for firstprivate(term) reduction(+ : total)
  for (int i = 0; i < count; i++) total += term(i);
  return total;
}
#endif
