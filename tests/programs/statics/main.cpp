// Static variables: one name in two files, one that two pieces reach, and ones in inline functions
// and templates.
//@ languages: hip cuda
#include "check.h"
#include "both.h"

static __device__ u32 state[128] = {1, 2, 3};
static __device__ u32 hosts = 40;
__device__ u32 bump_a() { return state[TID] += 10; }
KERNEL(ka) { out[TID] = bump_a() + bump_inline() + (each<1>[TID] += 1000); }
KERNEL(kb);
KERNEL(kc);
KERNEL(kd);
int main() {
  RUN(ka, (t < 3 ? t + 1 : 0) + 10 + 100 + 1000);
  RUN(kb, (t < 3 ? t + 1 : 0) + 20 + 200 + 2000 + 7);
  RUN(kc, (t < 3 ? t + 1 : 0) + 30 + 300 + 14);
  u32 x = 99;
  WRITE_SYMBOL(hosts, x);
  RUN(kd, 99);
  return wrong != 0;
}
// After the host uses `hosts`, or clang 22 leaves the name undefined.
__device__ u32 read_hosts() { return hosts; }
