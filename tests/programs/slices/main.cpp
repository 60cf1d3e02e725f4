// One file with so many kernels that it is itself cut. They share a static variable and a
// __shared__ one.
//@ languages: hip cuda
#include "check.h"

static __device__ u32 state[128];
static __device__ NOINLINE u32 step(u32 n) {
  __shared__ u32 tile[128];
  tile[TID] = state[TID] * 3 + n;
  SYNC();
  return state[TID] = tile[127 - TID];
}
template <u32 N> KERNEL(k) {
  u32 x = N + BLOCK;
  _Pragma("unroll") for (u32 i = 0; i < 24; i++) x = (x ^ x >> 7) * 5 + i;
  out[TID] = step(x);
}
template <u32 N> void all(u32 model) {
  u32 x = N;
  for (u32 i = 0; i < 24; i++)
    x = (x ^ x >> 7) * 5 + i;
  model = model * 3 + x;
  RUN(k<N>, model);
  if constexpr (N < 199)
    all<N + 1>(model);
}
int main() {
  all<0>(0);
  return wrong != 0;
}
