// What HIP 5.2's headers use, and newer compilers and device libraries no longer have.
#pragma once
#ifdef __HIP__
#define DEVICE_INLINE inline __attribute__((device, always_inline))
extern "C" DEVICE_INLINE void __atomic_work_item_fence(unsigned, int, int) { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, ""); }
#if __clang_major__ >= 22
#define __AMDGCN_WAVEFRONT_SIZE 64
DEVICE_INLINE _Float16 __llvm_amdgcn_rcp_f16(_Float16 x) { return 1 / x; }
template <class Half2> DEVICE_INLINE Half2 __llvm_amdgcn_rcp_2f16(Half2 x) {
  _Float16 *halves = (_Float16 *)&x;
  halves[0] = 1 / halves[0], halves[1] = 1 / halves[1];
  return x;
}
#endif
#undef DEVICE_INLINE
#endif
